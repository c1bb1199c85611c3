"""The voice gate's training task: an enrolled talker, another, and noise.

A talker is enrolled from one part of a recording and mixed from the rest, often through another
equaliser and room, so that the gate learns the voice and not the microphone.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rtsep.dsp import spectra
from rtsep.dsp.bands import BANDS, spreading
from rtsep.dsp.features import FEATURES
from rtsep.dsp.memory import Floats
from rtsep.dsp.sequences import split_all
from rtsep.dsp.voice import Split, describe
from rtsep.training import scenes
from rtsep.training.denoising import chunks
from rtsep.training.fit import Losses
from rtsep.training.mixtures import whole_spectra
from rtsep.training.sounds import RATE
from rtsep.training.sources import WHOLE_SPECTRA
from rtsep.training.streams import Streams
from rtsep.training.twin import Memory, Refiner, VoiceGate, forget

_STREAMS, _FRAMES, _HOP = 20, 64, 256
_UNIT_POWER = 2**16  # the sum of a frame's bin powers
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


def _scene(rng: Generator, corpus: scenes.Corpus, listener: _Listener, length: int) -> Floats:
    """(3, length): the user, the mixture (of unit power), and the other talker."""
    kind = rng.choice(["both", "user", "other"], p=[0.6, 0.3, 0.1])
    drift = np.exp(rng.normal(0, 0.02))  # nobody speaks at quite the same pitch every day
    user = scenes.play(rng, listener.recording, length, listener.speed * drift, rng.choice([0, 1, 3, 5]), 0.2)
    other = scenes.play(rng, scenes.pick(rng, corpus.talkers), length, _speed(rng), rng.choice([0, 1, 3, 5]), 0.2)
    user *= (kind != "other") * (scenes.switched(rng, length) if rng.random() < 0.2 else 1)
    other *= (
        (kind != "user") * (scenes.switched(rng, length) if rng.random() < 0.2 else 1) * 10 ** rng.uniform(-0.5, 0.2)
    )
    noisy = rng.random() < (0.8 if kind == "user" else 0.3)
    noise = (
        scenes.noise(rng, corpus, length) * 10 ** rng.uniform(-1.3, 0.2 if kind == "user" else -0.2)
        if noisy
        else 0 * user
    )
    scene = np.stack([user, user + other + noise, other])
    return (scene / (scene[1].std() + 1e-6)).astype(np.float32)


def _gate_loss(logits: Tensor, user: Tensor, unwanted: Tensor) -> dict[str, Tensor]:
    """From band powers (time, stream, BANDS). The gate multiplies the refiner's gains, so it sees little noise."""
    gate = logits.sigmoid()
    lost, let_in = (
        (part.sum(2).mean(0) / _UNIT_POWER) for part in ((1 - gate).square() * user, gate.square() * unwanted)
    )
    loudness = ((gate.square() * (user + unwanted) + 1e-3) ** 0.15 - (user + 1e-3) ** 0.15).square().mean((0, 2))
    # A logarithm alone would reward gambling on who is talking, and muting the user is far the worse mistake.
    return {
        "error": 10 * (lost + let_in + 0.05).log10().mean(),
        "lost": 25 * lost.square().mean() + 4 * lost.mean(),
        "loudness": 3 * loudness.mean(),
    }


def gate_inputs(streams: Streams, refiner: Refiner, splits: list[Split], batch: Tensor) -> tuple[Tensor, Tensor]:
    """The gate's features (frames, stream, BANDS, FEATURES), and the spectra of the batch."""
    _, spectra, features, magnitudes = streams.analyse(batch)
    with torch.no_grad():
        guesses = refiner.context(refiner.encoder(features)[1], streams.memory)[1].sigmoid()
    out = np.empty((len(splits), len(features), BANDS, FEATURES), np.float32)
    for i, split in enumerate(splits):
        split_all(split, out[i], features[:, i].contiguous().numpy(), magnitudes[i], guesses[:, i].contiguous().numpy())
    return torch.from_numpy(out).transpose(0, 1).contiguous(), spectra


def gating_losses(
    rng: Generator, network: VoiceGate, refiner: Refiner, corpus: scenes.Corpus, others: Floats
) -> Losses:
    listeners = [_Listener.enrolled(rng, corpus, others) for _ in range(_STREAMS)]
    memory: Memory = {}
    streams = Streams(_STREAMS, 1, None, signals=3)
    spread, device = torch.from_numpy(spreading()).T, network.encoder.position.device

    def next_scene(stream: int) -> Floats:
        if rng.random() < 0.6:
            listeners[stream] = _Listener.enrolled(rng, corpus, others)
            streams.reset(stream)
            forget(memory, stream, _STREAMS)
        return _scene(rng, corpus, listeners[stream], int(rng.choice([3, 4, 5, 6])) * _FRAMES * _HOP)

    for batch in chunks(_STREAMS, _FRAMES * _HOP, next_scene):
        features, parts = gate_inputs(streams, refiner, [listener.split for listener in listeners], batch)
        described = torch.from_numpy(np.stack([listener.described for listener in listeners]))
        logits = network(features.to(device), described.to(device), memory)
        parts[:, 1] -= parts[:, 0] + parts[:, 2]
        user, noise, other = (parts[:, :, 1:].square().sum(3) @ spread).permute(1, 2, 0, 3).to(device)
        left_in = noise * ((user + other) / (user + other + noise + 1e-6)).square()  # by a Wiener filter
        yield _gate_loss(logits, user + left_in * user / (user + other + 1e-6), other + 1e-3 * noise)
