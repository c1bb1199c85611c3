"""Analysis and synthesis windows whose products overlap-add to one."""

import numpy as np

from rtsep.dsp.memory import Floats


def window_pair(size: int, hop: int) -> tuple[Floats, Floats]:
    """The analysis window (size) and the synthesis window for a frame's last two hops.

    At half overlap both are sine windows. With a shorter hop the analysis window rises slowly and
    falls within one hop, which keeps its frequency resolution at a delay of only two hops.
    """

    def sine(length: int) -> Floats:
        return np.sin(np.pi * (np.arange(length) + 0.5) / length)

    analysis = np.concatenate([sine(2 * (size - hop))[: size - hop], sine(2 * hop)[hop:]])
    synthesis = sine(2 * hop) ** 2 / analysis[-2 * hop :]
    return analysis.astype(np.float32), synthesis.astype(np.float32)
