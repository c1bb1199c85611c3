"""The audio arrays that the API accepts."""

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.engine import LOUDEST
from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.settings import MOST_CHANNELS

_FULL_SCALE = {"int16": 2.0**15, "int32": 2.0**31}


def as_audio(audio: ArrayLike) -> Floats:
    """Contiguous float32 of shape (frames,) or (frames, channels), with full scale at 1."""
    try:
        array = np.asarray(audio)
    except ValueError as error:
        raise RtsepError(f"audio must be an array: {error}") from None
    if array.ndim not in (1, 2) or (array.ndim == 2 and not 1 <= array.shape[1] <= MOST_CHANNELS):
        raise wrong_shape(array)
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):  # the infinity is refused later, with the rest
            return np.ascontiguousarray(array, np.float32)
    if array.dtype.name not in _FULL_SCALE:
        raise RtsepError(f"audio must be floating point, int16 or int32, not {array.dtype}")
    return np.ascontiguousarray(array, np.float32) / np.float32(_FULL_SCALE[array.dtype.name])


def as_recording(audio: ArrayLike) -> Floats:
    """As `as_audio`, for a whole signal, where more channels than frames means swapped axes."""
    array = as_audio(audio)
    if array.ndim == 2 and 0 < len(array) < array.shape[1] and array.shape[1] > 8:
        raise wrong_shape(array)
    return array


def wrong_shape(array: np.ndarray) -> RtsepError:
    expected = f"(frames,) or (frames, channels) with at most {MOST_CHANNELS} channels"
    return RtsepError(f"audio must have the shape {expected}, not {array.shape}")


def unusable_samples() -> RtsepError:
    return RtsepError(f"audio must be finite: it holds a NaN, an infinity or a sample beyond ±{LOUDEST:g}")
