"""The 96 bands that the networks see: single bins up to 2 kHz, then log-spaced triangles to 8 kHz."""

from functools import cache

import numpy as np

from rtsep.dsp.memory import Floats, padded

BINS = 257  # 0 to 8 kHz in steps of 31.25 Hz
WIDTH = padded(BINS)
SINGLE = 64
WIDE = 32
BANDS = SINGLE + WIDE
MEL_BANDS = 80  # of Virtanen and Cemgil's front end


@cache
def spreading() -> Floats:
    """(BANDS, BINS): interpolates a value for each band into one for each bin."""
    centres = np.concatenate([np.arange(SINGLE, dtype=float), np.geomspace(SINGLE, BINS - 7, WIDE)])
    return np.array([np.interp(np.arange(BINS), centres, row) for row in np.eye(BANDS)], np.float32)


@cache
def pooling() -> Floats:
    """(BINS, BANDS): averages bins into bands."""
    return np.ascontiguousarray((spreading() / spreading().sum(axis=1, keepdims=True)).T)


def bands_within(bins: int) -> int:
    """How many bands audio with only this many bins reaches."""
    return int(np.count_nonzero(pooling()[:bins].sum(axis=0) > 0.5))
