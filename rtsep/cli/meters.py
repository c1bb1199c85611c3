"""Levels and spectra as text."""

import numpy as np

from rtsep.dsp.memory import Floats

_FLOOR_DB = -70
_STEPS = " ▁▂▃▄▅▆▇█"
WIDTH = 48


def level_db(samples: Floats) -> float:
    return float(10 * np.log10(np.nan_to_num(np.square(samples)).mean() + 1e-12))


def level_bar(samples: Floats) -> str:
    level = level_db(samples)
    filled = round(WIDTH * np.clip(1 - level / _FLOOR_DB, 0, 1))
    return f"{'█' * filled}{'·' * (WIDTH - filled)} {max(level, -99):4.0f} dB"


def spectrum_rows(samples: Floats, rate: int, rows: int = 3) -> list[str]:
    """A bar chart of mono samples from 100 Hz to 8 kHz on a log scale, top row first."""
    power = np.square(np.abs(np.fft.rfft(samples * np.hanning(len(samples))) / len(samples)))
    edges = (np.geomspace(100, min(8000, rate / 2), WIDTH + 1) * len(samples) / rate).astype(int)
    levels = 10 * np.log10(np.add.reduceat(power, edges)[:-1] + 1e-12)
    heights = np.rint(8 * rows * np.clip((levels + 85) / 60, 0, 1)).astype(int)
    return ["".join(_STEPS[step] for step in np.clip(heights - 8 * row, 0, 8)) for row in reversed(range(rows))]
