"""Spectrograms of whole recordings, on the engine's frames or with Virtanen and Cemgil's front end."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from rtsep.dsp.bands import BINS, MEL_BANDS, pooling
from rtsep.dsp.memory import Floats
from rtsep.dsp.windows import window_pair

_PRE_EMPHASIS = 0.97
_SILENCE = 10 ** (-30 / 20)  # of a loud frame


def window(size: int, mel: bool) -> Floats:
    return np.hamming(size + 1)[:-1].astype(np.float32) if mel else window_pair(size, size // 2)[0]


def transform(samples: Floats, size: int = 512, mel: bool = False) -> NDArray[np.complex64]:
    """(..., frames, bins) for the whole frames in (..., time), at half overlap."""
    frames = sliding_window_view(samples, size, axis=-1)[..., :: size // 2, :]
    return fft.rfft(frames * window(size, mel))


@cache
def mel_triangles() -> Floats:
    """(MEL_BANDS, BINS). Each bin's weights sum to one."""
    mels = np.log1p(np.linspace(0, 8000, BINS) / 700)
    centres = np.linspace(0, mels[-1], MEL_BANDS + 2)[1:-1]
    return np.array([np.interp(mels, centres, row) for row in np.eye(MEL_BANDS)], np.float32)


def to_mel(magnitudes: Floats) -> Floats:
    """Pre-emphasis, applied as the filter's gain at each bin, then the mel bands."""
    bins = magnitudes.shape[-1]
    emphasis = np.abs(1 - _PRE_EMPHASIS * np.exp(-1j * np.pi * np.arange(bins) / (BINS - 1))).astype(np.float32)
    return (magnitudes * emphasis) @ mel_triangles()[:, :bins].T


def stacked(spectra: Floats, span: int) -> Floats:
    """(frames, span * bins): each frame behind the ones before it, as atoms of that span see it."""
    padded = np.pad(spectra, ((span - 1, 0), (0, 0)))
    return np.concatenate([padded[lag : lag + len(spectra)] for lag in range(span)], axis=1)


def magnitudes(blocks: Iterable[Floats], mel: bool, span: int) -> Iterator[Floats]:
    """Stacked magnitude frames of a 16 kHz stream, a batch at a time."""
    waiting, needed = np.empty(0, np.float32), 256 * (span + 1)
    for block in blocks:
        waiting = np.concatenate([waiting, block])
        if len(waiting) >= needed:
            batch = stacked(np.abs(transform(waiting, mel=mel)), span)[span - 1 :]
            waiting = waiting[256 * len(batch) :]
            yield batch.reshape(len(batch), span, BINS)


def sounding(frames: Floats) -> Floats:
    """The frames (frames, ...) that are not silent."""
    levels = np.sqrt(np.square(frames).sum(axis=tuple(range(1, frames.ndim))))
    return frames[levels > _SILENCE * np.percentile(levels, 95)] if len(frames) else frames


def to_bands(magnitudes: Floats) -> Floats:
    return np.sqrt(np.square(magnitudes) @ pooling())
