"""The API for separating known sources, on-line and off-line."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays import as_audio, as_recording, unusable_samples
from rtsep.assembly import Blueprint, common_span
from rtsep.dsp.classic import Classic
from rtsep.dsp.engine import LOUDEST, Engine, process
from rtsep.dsp.memory import Floats
from rtsep.dsp.stft import Stft, modelled_bins
from rtsep.dsp.unmix import Unmixer
from rtsep.errors import RtsepError
from rtsep.models import voices
from rtsep.models.source import SourceModel
from rtsep.settings import (
    OFFLINE,
    SEPARATION_ITERATIONS,
    SEPARATION_SMOOTHING,
    SEPARATION_SPARSITY,
    Settings,
    check_number,
    check_option,
    check_rate,
)

Source = SourceModel | str | PathLike[str]
_MOST_SOURCES = 16


def _models(sources: Sequence[Source], learnt: int = 0) -> list[SourceModel]:
    if isinstance(sources, str) or not 2 - bool(learnt) <= len(sources) <= _MOST_SOURCES:
        raise RtsepError(f"separation takes 2 to {_MOST_SOURCES} sources, or one and some noise components to learn")
    models = [one if isinstance(one, SourceModel) else SourceModel.load(voices.locate(one)) for one in sources]
    common_span(models)
    if len({model.mel for model in models}) > 1:
        raise RtsepError("either all the models must be trained with --mel, or none")
    return models


def unmixer(
    sources: Sequence[Source],
    *,
    adaptive: bool = False,
    sparsity: float | None = None,
    smoothing: float = SEPARATION_SMOOTHING,
    iterations: int = SEPARATION_ITERATIONS,
    noise_components: int = 0,
    seed: int = 0,
) -> Unmixer:
    if sparsity is None:  # learnt atoms bear no penalty, so beside them any would hand them everything
        sparsity = 0 if noise_components else SEPARATION_SPARSITY
    numbers = {"noise_components": noise_components, "iterations": iterations, "sparsity": sparsity, "seed": seed}
    checked = [check_option(name, value) for name, value in numbers.items()]
    checked.append(check_number("smoothing", smoothing, float, 0, 100))
    models = _models(sources, noise_components)
    return Unmixer([model.atoms for model in models], [model.shape for model in models] if adaptive else None, *checked)


def _channels_last(audio: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
    recording = as_recording(audio)
    if not (np.abs(recording) <= LOUDEST).all():
        raise unusable_samples()
    return recording[:, None] if recording.ndim == 1 else recording, recording.shape


def separate(audio: ArrayLike, rate: int, sources: Sequence[Source], **options: Any) -> list[Floats]:
    """One array like `audio` for each source (a model, its file, or an enrolled name). They sum to `audio`.

    `options` are those of `unmixer`. With `noise_components`, a last array holds whatever the sources are not.
    """
    samples, shape = _channels_last(audio)
    parts = np.concatenate(list(unmixer(sources, **options).stream(check_rate(rate), [samples])))
    return [part.reshape(shape) for part in parts.swapaxes(0, 1)]


def offline_settings(preset: str = "classic", **options: Any) -> Settings:
    given = {name: value for name, value in options.items() if value is not None}
    if str(preset).lower() != "classic" or given.keys() & {"window", "delay", "continuity", "relaxation"}:
        raise RtsepError("off-line NMF takes no preset, window, delay, continuity or relaxation")
    return Settings.of(preset, **OFFLINE | given)


def denoise_offline_stream(blueprint: Blueprint, rate: int, blocks: Iterable[Floats]) -> Iterator[Floats]:
    settings, models = blueprint.settings, [model for model in (blueprint.speech, blueprint.noise) if model]
    atoms, shapes = [model.atoms for model in models], [model.shape / (settings.adaptation or 1) for model in models]
    numbers = settings.noise_components, settings.iterations, settings.sparsity, settings.seed
    for parts in Unmixer(atoms, shapes if settings.adaptation else None, *numbers).stream(rate, blocks):
        yield parts[:, 0] + np.float32(settings.dry) * parts[:, 1:].sum(axis=1)


def denoise_offline(audio: ArrayLike, rate: int, **options: Any) -> Floats:
    """Joder et al.'s off-line semi-supervised NMF, which learns the noise from the whole recording."""
    samples, shape = _channels_last(audio)
    blocks = denoise_offline_stream(Blueprint(offline_settings(**options)), check_rate(rate), [samples])
    return np.concatenate(list(blocks)).reshape(shape)


class Separator:
    """Joder et al.'s on-line supervised NMF: splits a mono stream among known sources, block by block."""

    def __init__(
        self,
        rate: int,
        sources: Sequence[Source],
        *,
        iterations: int = SEPARATION_ITERATIONS,
        sparsity: float = SEPARATION_SPARSITY,
        seed: int = 0,
    ) -> None:
        self.rate, self._models = check_rate(rate), _models(sources)
        if self._models[0].mel:
            raise RtsepError("on-line separation takes models trained without --mel")
        # Nothing is learnt; `noise` only stands for the fixed atoms of the other sources.
        self._settings = Settings.of(
            "classic", noise="", noise_components=0, iterations=iterations, sparsity=sparsity, seed=seed
        )
        self.reset()
        self.latency: int = self._engine.latency

    def reset(self) -> None:
        bins = modelled_bins(self.rate)
        atoms = [model.atoms[..., :bins] for model in self._models]
        stage = Classic(atoms, self._models[0].shape[..., :bins], self._settings, separating=True)
        self._engine = Engine(Stft(self.rate, len(atoms), 1, 0), stage, self.rate, dry=0)

    def process(self, block: ArrayLike) -> Floats:
        """(frames, sources) for (frames,), late by `latency` samples."""
        audio = as_audio(block)
        if audio.shape[1:] not in ((), (1,)):
            raise RtsepError(f"on-line separation takes one channel, not {audio.shape[1]}")
        out = np.empty((len(audio), len(self._models)), np.float32)
        if not process(self._engine, out.reshape(-1), audio.repeat(len(self._models))):
            raise unusable_samples()
        return out
