"""One channel from a stereo microphone, at full level even if the other is dead or inverted."""

import math

from rtsep.dsp.engine import usable
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, f32

_MEMORY_SECONDS = 1.0


class Downmix(Struct):
    forgetting: float  # for each frame
    left_power: float
    right_power: float
    product: float
    left: float
    right: float

    def __init__(self, rate: int) -> None:
        self.forgetting, self.left, self.right = 1 / (_MEMORY_SECONDS * rate), 0.5, 0.5


@kernel
def downmix(state: Downmix, out: Floats, pairs: Floats, frames: int) -> None:
    """Each channel is weighted by its share of the recent power."""
    keep = f32(1) - state.forgetting * f32(frames)
    left_power, right_power = keep * state.left_power + f32(1e-15), keep * state.right_power + f32(1e-15)
    product = keep * state.product + f32(1e-15)
    for n in range(frames):
        a, b = usable(pairs[2 * n]), usable(pairs[2 * n + 1])
        left_power, right_power, product = left_power + a * a, right_power + b * b, product + a * b
    left = left_power / (left_power + right_power)
    right = left - f32(1) if product < -0.5 * math.sqrt(left_power) * math.sqrt(right_power) else f32(1) - left
    for n in range(frames):
        moved = f32(n + 1) / f32(frames)
        out[n] = usable(pairs[2 * n]) * (state.left + moved * (left - state.left))
        out[n] += usable(pairs[2 * n + 1]) * (state.right + moved * (right - state.right))
    state.left_power, state.right_power, state.product, state.left, state.right = (
        left_power,
        right_power,
        product,
        left,
        right,
    )
