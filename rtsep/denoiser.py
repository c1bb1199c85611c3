"""The Python API."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays import as_audio, as_recording, unusable_samples
from rtsep.assembly import Blueprint
from rtsep.dsp.engine import process
from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.settings import Settings, check_rate

_FLOAT32 = np.dtype(np.float32)


class Denoiser:
    """Removes noise from one stream of audio, block by block. Use it from one thread at a time.

    `options` are the fields of `rtsep.Settings`. The first block sets the number of channels.
    """

    def __init__(self, rate: int, preset: str = "default", **options: Any) -> None:
        self._start(check_rate(rate), Blueprint(Settings.of(preset, **options)))

    @classmethod
    def from_blueprint(cls, rate: int, blueprint: Blueprint) -> "Denoiser":
        """For many streams with the same settings, whose models need loading only once."""
        self = cls.__new__(cls)
        self._start(check_rate(rate), blueprint)
        return self

    def _start(self, rate: int, blueprint: Blueprint) -> None:
        self.rate, self.settings, self._blueprint = rate, blueprint.settings, blueprint
        self.reset()
        self.latency: int = self._engine.latency
        """How many samples late the output is."""
        process(self._engine, np.empty(0, np.float32), np.empty(0, np.float32))  # compile now, not in the first block

    def reset(self) -> None:
        """Forget everything heard so far."""
        self._engine = self._blueprint.build(self.rate, 1)
        self._channels: int | None = None

    def process(self, block: ArrayLike) -> Floats:
        """Denoise (frames,) or (frames, channels) of any length. The result is float32, of the same shape."""
        plain = type(block) is np.ndarray and block.dtype is _FLOAT32 and block.ndim == 1
        audio: Any = block if plain else as_audio(block)
        channels = 1 if audio.ndim == 1 else audio.shape[1]
        if channels != self._channels:
            self._settle_channels(channels)
        samples = audio.ravel()
        if not samples.flags.writeable:  # a read-only array is another type to numba, which would compile again
            samples = samples.copy()
        out = np.empty(len(samples), np.float32)
        if not process(self._engine, out, samples):
            raise unusable_samples()
        return out if audio.ndim == 1 else out.reshape(audio.shape)

    def _settle_channels(self, channels: int) -> None:
        if self._channels is not None:
            raise RtsepError(f"the stream has {self._channels} channel(s), not {channels}; reset() starts a new one")
        if channels > 1:
            self._engine = self._blueprint.build(self.rate, channels)
        self._channels = channels


def aligned(process: Callable[[Floats], Floats], latency: int, blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Process a whole stream, yielding as many frames as it has, with the delay taken out."""
    early, tail = latency, None
    for block in blocks:
        yield process(block)[early:]
        early, tail = max(0, early - len(block)), (latency, *block.shape[1:])
    if tail:
        yield process(np.zeros(tail, np.float32))[early:]


def denoise_stream(blueprint: Blueprint, rate: int, blocks: Iterable[Floats]) -> Iterator[Floats]:
    engine = Denoiser.from_blueprint(rate, blueprint)
    return aligned(engine.process, engine.latency, blocks)


def denoise(audio: ArrayLike, rate: int, preset: str = "default", **options: Any) -> Floats:
    """Denoise a whole array, (frames,) or (frames, channels). The result lines up with the input."""
    recording = as_recording(audio)
    return np.concatenate(list(denoise_stream(Blueprint(Settings.of(preset, **options)), rate, [recording])))
