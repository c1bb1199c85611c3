"""From settings to a ready engine: finds the models and joins the stages."""

from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.dsp.bands import bands_within
from rtsep.dsp.classic import Classic
from rtsep.dsp.engine import Engine
from rtsep.dsp.guided import GuidedNmf
from rtsep.dsp.memory import Floats
from rtsep.dsp.refiner import Refiner
from rtsep.dsp.stft import Stft, modelled_bins
from rtsep.dsp.voice import VoiceGate
from rtsep.errors import RtsepError
from rtsep.models import shipped, voices
from rtsep.models.source import SourceModel
from rtsep.settings import Settings

_NOISE_ATOMS = 50


def streaming_model(path: Path) -> SourceModel:
    model = SourceModel.load(path)
    if model.mel:
        raise RtsepError(f"{path} was trained with --mel, which only rtsep separate takes")
    return model


def common_span(models: list[SourceModel]) -> int:
    spans = {model.span for model in models}
    if len(spans) > 1:
        raise RtsepError(f"the models' atoms span different numbers of frames ({min(spans)} and {max(spans)})")
    return spans.pop()


class Blueprint:
    """Settings with their models loaded. It builds any number of fresh engines."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.voice = None if settings.voice is None else streaming_model(voices.locate(settings.voice))
        self.noise = None if settings.noise is None else self._noise_model(Path(settings.noise))
        if not settings.refined:
            common_span([model for model in (self.speech, self.noise) if model])

    def varied(self, **options: Any) -> "Blueprint":
        """The same models with other numeric options."""
        other = copy(self)
        other.settings = replace(self.settings, **options)
        return other

    @property
    def speech(self) -> SourceModel:
        return self.voice or shipped.speech()

    def _noise_model(self, path: Path) -> SourceModel:
        if path.suffix.lower() == ".npz":
            return streaming_model(path)
        from rtsep.training.sources import train  # only a recording needs the file readers

        return train([path], components=_NOISE_ATOMS, sparsity=0, span=self.speech.span)

    def noise_atoms(self, span: int, bins: int) -> Floats:
        return self.noise.atoms[:, -span:, :bins] if self.noise else np.empty((0, span, bins), np.float32)

    def _stage(self, bins: int) -> Classic | Refiner:
        settings = self.settings
        if not settings.refined:
            sources = [self.speech.atoms[..., :bins], self.noise_atoms(self.speech.span, bins)]
            return Classic(sources, self.speech.shape[..., :bins], settings)
        # The refiner always hears the generic speech atoms; a voice adds the gate behind it.
        generic, gate = shipped.speech(), None
        if self.voice:
            gate = VoiceGate(
                shipped.network("voice"),
                self.voice.spectra,
                generic.spectra,
                bands_within(bins),
                settings.hops_per_frame,
            )
        nmf = GuidedNmf(
            generic.atoms[:, 0, :bins], generic.shape[:, 0, :bins], self.noise_atoms(1, bins)[:, 0], settings
        )
        return Refiner(shipped.network(settings.preset), nmf, gate, settings.hops_per_frame)

    def build(self, rate: int, channels: int) -> Engine:
        settings = self.settings
        stft = Stft(rate, channels, settings.hops_per_frame, settings.delay * settings.hops_per_frame)
        return Engine(stft, self._stage(modelled_bins(rate)), rate, settings.dry)
