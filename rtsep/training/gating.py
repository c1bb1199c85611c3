"""The voice gate's training task: an enrolled talker, another, and noise.

A talker is enrolled from one part of a recording and mixed from the rest, often through another
equaliser and room, so that the gate learns the voice and not the microphone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rtsep.dsp import spectra
from rtsep.dsp.bands import BANDS, spreading
from rtsep.dsp.memory import Floats
from rtsep.dsp.sequences import split_all
from rtsep.dsp.voice import Split, describe
from rtsep.models.source import SourceModel
from rtsep.training import scenes
from rtsep.training.denoising import chunks, varied_nmf
from rtsep.training.fit import Losses
from rtsep.training.loss import extraction_loss, share_loss
from rtsep.training.mixtures import whole_spectra
from rtsep.training.sounds import RATE, chirps, log_uniform
from rtsep.training.sources import WHOLE_SPECTRA
from rtsep.training.streams import Streams
from rtsep.training.twin import Memory, Refiner, VoiceGate, forget

Voices = list[tuple[Split, Floats]]  # for each stream: its NMF, and its user's spectra as `describe` gives them

_STREAMS, _FRAMES, _HOP = 20, 64, 256
_ENROLMENT = 16 * RATE


@dataclass
class _Listener:
    """One stream's state, and the talker that it is enrolled for."""

    recording: Floats
    speed: float
    split: Split
    described: Floats

    @classmethod
    def enrolled(cls, rng: Generator, corpus: scenes.Corpus, others: Floats) -> "_Listener":
        talker = scenes.pick(rng, corpus.talkers)
        enrolment, rest = np.split(np.roll(talker, rng.integers(len(talker))), [len(talker) * 3 // 5])
        speed = _speed(rng)  # a talker at another speed is a new talker
        heard = scenes.play(rng, enrolment, _ENROLMENT, speed, rng.choice([0, 0, 1, 3]), 0.08)
        bands = spectra.to_bands(spectra.sounding(np.abs(spectra.transform(heard))))
        own = whole_spectra(bands, WHOLE_SPECTRA, rng, iterations=2)
        return cls(rest, speed, Split(own, others, BANDS), describe(own))


def _speed(rng: Generator) -> float:
    return float(np.exp(rng.uniform(-0.15, 0.15)))


def _noise(rng: Generator, corpus: scenes.Corpus, length: int) -> Floats:
    """Often a strange one: the refiner knows the corpus's too well to let them through, as it does birds and dogs."""
    kind = rng.random()
    if kind < 0.45:
        return scenes.noise(rng, corpus, length)
    if kind < 0.6:
        source, speed = scenes.pick(rng, corpus.talkers), log_uniform(rng, 2.5, 6)
    elif kind < 0.75:
        source, speed = scenes.unit(chirps(rng, length)), log_uniform(rng, 0.6, 1.2)
    else:
        source, speed = scenes.pick(rng, corpus.noises), log_uniform(rng, 0.5, 3.5)
    return scenes.play(rng, source, length, speed, 6, 0.4)


def _scene(rng: Generator, corpus: scenes.Corpus, listener: _Listener, length: int) -> Floats:
    """(3, length): the user, the mixture (of unit power), and the other talker."""
    kind = rng.choice(["both", "user", "other"], p=[0.5, 0.42, 0.08])
    drift = np.exp(rng.normal(0, 0.02))  # nobody speaks at quite the same pitch every day
    user = scenes.play(rng, listener.recording, length, listener.speed * drift, rng.choice([0, 1, 3, 5]), 0.2)
    other = scenes.play(rng, scenes.pick(rng, corpus.talkers), length, _speed(rng), rng.choice([0, 1, 3, 5]), 0.2)
    user *= (kind != "other") * (scenes.switched(rng, length) if rng.random() < 0.2 else 1)
    other *= (
        (kind != "user") * (scenes.switched(rng, length) if rng.random() < 0.2 else 1) * 10 ** rng.uniform(-0.5, 0.2)
    )
    noisy = rng.random() < (0.9 if kind == "user" else 0.35)
    noise = (
        _noise(rng, corpus, length) * 10 ** rng.uniform(*((-0.9, 0.4) if kind == "user" else (-1.3, -0.2)))
        if noisy
        else 0 * user
    )
    scene = np.stack([user, user + other + noise, other])
    return (scene / (scene[1].std() + 1e-6)).astype(np.float32)


class Gated(NamedTuple):
    wave: Tensor
    ungated: Tensor
    clean: Tensor
    guess: Tensor
    spectra: Tensor  # of the batch


def _split_features(splits: list[Split], features: Tensor, magnitudes: Floats, guesses: Tensor) -> Tensor:
    by_stream, guessed = (one.transpose(0, 1).contiguous().cpu().numpy() for one in (features, guesses))
    out = np.empty_like(by_stream)
    for i, split in enumerate(splits):
        split_all(split, out[i], by_stream[i], magnitudes[i], guessed[i])
    return torch.from_numpy(out).transpose(0, 1).contiguous().to(guesses.device)


def run_gate(
    streams: Streams, network: VoiceGate, refiner: Refiner, voices: Voices, batch: Tensor, memory: Memory
) -> Gated:
    clean, spectra, features, magnitudes = streams.analyse(batch)
    with torch.no_grad():
        guesses, gains, taps = streams.design(refiner, features, magnitudes)
    splits, described = zip(*voices, strict=True)
    split, device = _split_features(list(splits), features, magnitudes, guesses), guesses.device
    guess, *gated = network(
        split, features.to(device), torch.tensor(np.stack(described)).to(device), (gains, taps), memory
    )
    mixture = spectra[:, 1]
    return Gated(
        streams.filter(mixture, *gated), streams.filter(mixture, gains, taps), clean.to(device), guess, spectra
    )


def _band_powers(spectra: Tensor) -> tuple[Tensor, Tensor]:
    """What the guess should keep and remove. It comes after the refiner, so it meets little noise."""
    parts = torch.stack([spectra[:, 0], spectra[:, 1] - spectra[:, 0] - spectra[:, 2], spectra[:, 2]])
    user, noise, other = (parts[:, :, 1:].square().sum(3) @ torch.from_numpy(spreading()).T).transpose(1, 2)
    left_in = noise * ((user + other) / (user + other + noise + 1e-6)).square()  # by a Wiener filter
    return user + left_in * user / (user + other + 1e-6), other + 1e-3 * noise


def gating_losses(
    rng: Generator, network: VoiceGate, refiner: Refiner, corpus: scenes.Corpus, speech: SourceModel
) -> Losses:
    listeners = [_Listener.enrolled(rng, corpus, speech.spectra) for _ in range(_STREAMS)]
    memory: Memory = {}
    streams = Streams(_STREAMS, 1, lambda: varied_nmf(rng, speech), signals=3)

    def next_scene(stream: int) -> Floats:
        if rng.random() < 0.6:
            listeners[stream] = _Listener.enrolled(rng, corpus, speech.spectra)
            streams.reset(stream)
            forget(memory, stream, _STREAMS)
        return _scene(rng, corpus, listeners[stream], int(rng.choice([3, 4, 5, 6])) * _FRAMES * _HOP)

    for batch in chunks(_STREAMS, _FRAMES * _HOP, next_scene):
        voices = [(listener.split, listener.described) for listener in listeners]
        gated = run_gate(streams, network, refiner, voices, batch, memory)
        device = gated.wave.device
        # With nobody else talking, the gate is to change nothing.
        alone = ~batch[:, 2].any(1).to(device)
        wanted = torch.where(alone[:, None], gated.ungated, gated.clean)
        powers = (power.to(device) for power in _band_powers(gated.spectra))
        yield {**extraction_loss(gated.wave, wanted, alone), "guess": 0.3 * share_loss(gated.guess, *powers)}
