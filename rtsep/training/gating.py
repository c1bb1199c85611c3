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
from rtsep.dsp.features import FEATURES, Features
from rtsep.dsp.memory import Floats
from rtsep.dsp.sequences import split_all
from rtsep.dsp.voice import Split, describe
from rtsep.training import scenes
from rtsep.training.denoising import chunks
from rtsep.training.fit import Losses
from rtsep.training.mixtures import whole_spectra
from rtsep.training.sounds import RATE
from rtsep.training.sources import WHOLE_SPECTRA
from rtsep.training.twin import Memory, VoiceGate, forget

_STREAMS, _FRAMES, _HOP = 24, 64, 256
_ENROLMENT = 16 * RATE


@dataclass
class _Listener:
    """One stream's state, and the talker that it is enrolled for."""

    recording: Floats
    speed: float
    features: Features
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
        return cls(rest, speed, Features(1), Split(own, others, BANDS), describe(own))


def _speed(rng: Generator) -> float:
    return float(np.exp(rng.uniform(-0.15, 0.15)))


def _scene(rng: Generator, corpus: scenes.Corpus, listener: _Listener, length: int) -> Floats:
    """(3, length): the user, the other talker and the noise, together of unit power."""
    kind = rng.choice(["both", "user", "other"], p=[0.55, 0.3, 0.15])
    drift = np.exp(rng.normal(0, 0.012))  # nobody speaks at quite the same pitch every day
    user = scenes.play(rng, listener.recording, length, listener.speed * drift, rng.choice([0, 0, 1, 3]), 0.08)
    other = scenes.play(rng, scenes.pick(rng, corpus.talkers), length, _speed(rng), rng.choice([0, 2]), 0.2)
    user *= (kind != "other") * (scenes.switched(rng, length) if rng.random() < 0.2 else 1)
    other *= (
        (kind != "user") * (scenes.switched(rng, length) if rng.random() < 0.2 else 1) * 10 ** rng.uniform(-0.5, 0.2)
    )
    noisy = rng.random() < (0.7 if kind == "user" else 0.3)
    noise = (
        scenes.noise(rng, corpus, length) * 10 ** rng.uniform(-1.3, 0.2 if kind == "user" else -0.2)
        if noisy
        else 0 * user
    )
    scene = np.stack([user, other, noise])
    return (scene / (scene.sum(axis=0).std() + 1e-6)).astype(np.float32)


def _gate_loss(logits: Tensor, user: Tensor, unwanted: Tensor) -> dict[str, Tensor]:
    """From band powers (time, stream, BANDS). The gate multiplies the refiner's gains, so it sees little noise."""
    gate = logits.sigmoid()
    error = ((1 - gate).square() * user + gate.square() * unwanted).sum(2).mean(0)
    loudness = ((gate.square() * (user + unwanted) + 1e-3) ** 0.15 - (user + 1e-3) ** 0.15).square().mean((0, 2))
    # Fuller than a logarithm for large errors, so that giving up on a hard talker costs more than an easy one earns.
    return {
        "error": 10 * (error / 2**16 + 0.03).log10().mean() + 3 * error.mean() / 2**16,
        "loudness": 3 * loudness.mean(),
    }


def gating_losses(rng: Generator, network: VoiceGate, corpus: scenes.Corpus, others: Floats) -> Losses:
    listeners = [_Listener.enrolled(rng, corpus, others) for _ in range(_STREAMS)]
    memory: Memory = {}
    history = np.zeros((_STREAMS, 3, 2 * _HOP), np.float32)
    spread, device = torch.from_numpy(spreading()).T, network.encoder.position.device

    def next_scene(stream: int) -> Floats:
        if rng.random() < 0.6:
            listeners[stream], history[stream] = _Listener.enrolled(rng, corpus, others), 0
            forget(memory, stream, _STREAMS)
        return _scene(rng, corpus, listeners[stream], int(rng.choice([3, 4, 5, 6])) * _FRAMES * _HOP)

    for batch in chunks(_STREAMS, _FRAMES * _HOP, next_scene):
        waves = np.concatenate([history, batch.numpy()], axis=2)
        history[:] = waves[..., -2 * _HOP :]
        parts = spectra.transform(waves)
        mixed = parts.sum(axis=1)
        planes = np.stack([mixed.real, mixed.imag], axis=2)
        features = np.empty((_STREAMS, _FRAMES, BANDS, FEATURES), np.float32)
        for i, listener in enumerate(listeners):
            split_all(listener.features, listener.split, features[i], planes[i])
        described = torch.from_numpy(np.stack([listener.described for listener in listeners]))
        logits = network(
            torch.from_numpy(features).transpose(0, 1).contiguous().to(device), described.to(device), memory
        )
        user, other, noise = (
            (torch.from_numpy(np.abs(parts[:, :, 1:])).square() @ spread).permute(1, 2, 0, 3).to(device)
        )
        left_in = noise * ((user + other) / (user + other + noise + 1e-6)).square()  # by a Wiener filter
        yield _gate_loss(logits, user + left_in * user / (user + other + 1e-6), other + 1e-3 * noise)
