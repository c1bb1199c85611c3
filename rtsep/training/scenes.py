"""Endless fresh mixtures from a small corpus. The variety here is most of what generalises."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

from rtsep.dsp.memory import Floats
from rtsep.training import sounds
from rtsep.training.sounds import RATE, Wave, equaliser, log_uniform, wander

_SYNTHETIC_LENGTH = 8 * RATE
_SYNTHETIC_NOISES, _SYNTHETIC_VOWELS = 780, 300


def unit(sound: Wave) -> Floats:
    return (sound / (np.sqrt(np.mean(np.square(sound))) + 1e-9)).astype(np.float32)


@dataclass
class Corpus:
    """Mono 16 kHz recordings, one for each talker or kind of noise, and sounds synthesised beside them."""

    talkers: list[Floats]
    noises: list[Floats]
    synthetic_noises: list[Floats]
    vowels: list[Floats]

    @classmethod
    def around(cls, talkers: list[Floats], noises: list[Floats], rng: Generator) -> "Corpus":
        share = min(1, len(talkers) / 100)  # a trial on a few files need not wait for them all
        makers = [sounds.NOISES[i % len(sounds.NOISES)] for i in range(int(share * _SYNTHETIC_NOISES) + 1)]
        singers = [pick(rng, talkers) for _ in range(int(share * _SYNTHETIC_VOWELS) + 1)]
        return cls(
            [unit(talker) for talker in talkers],
            noises,
            [unit(make(rng, _SYNTHETIC_LENGTH)) for make in makers],
            [unit(sounds.held_vowels(rng, _SYNTHETIC_LENGTH, singer)) for singer in singers],
        )


def pick(rng: Generator, recordings: list[Floats]) -> Floats:
    return recordings[rng.integers(len(recordings))]


def _excerpt(rng: Generator, recording: Floats, length: int) -> Floats:
    start = rng.integers(len(recording))
    head = recording[start : start + length]
    return np.concatenate([head, np.resize(recording, length - len(head))])


def _room(rng: Generator, length: int) -> Wave:
    """The spectrum of a direct sound and a decaying tail."""
    seconds = log_uniform(rng, 0.1, 0.8)
    time = np.arange(min(int(seconds * RATE), length)) / RATE
    tail = rng.standard_normal(len(time)) * np.exp(-6.9 * time / seconds) * (time > rng.uniform(0.002, 0.015))
    response = tail / np.linalg.norm(tail) * 10 ** (-rng.uniform(0, 18) / 20)
    response[0] = 1
    return fft.rfft(response.astype(np.float32), length)


def play(rng: Generator, recording: Floats, length: int, speed: float, depth_db: float, room_chance: float) -> Floats:
    """An excerpt at another speed, through a random equaliser and perhaps a room: all in one FFT pair."""
    spectrum = np.zeros(length // 2 + 1, np.complex64)
    played = fft.rfft(_excerpt(rng, recording, fft.next_fast_len(int(length * speed))))[: len(spectrum)]
    spectrum[: len(played)] = played
    spectrum *= equaliser(rng, len(spectrum), depth_db)
    if rng.random() < room_chance:
        spectrum *= _room(rng, length)
    return unit(fft.irfft(spectrum, length))


def switched(rng: Generator, length: int) -> Floats:
    """A gain that is off for one stretch, often the first."""
    start = -RATE if rng.random() < 0.4 else rng.uniform(0, length)
    stop = max(start, 0) + rng.uniform(0.15, 0.7) * length
    time = np.arange(length, dtype=np.float32)
    return np.clip(np.maximum(start - time, time - stop) / np.float32(rng.uniform(100, 800)), 0, 1).astype(np.float32)


def speech(rng: Generator, corpus: Corpus, length: int) -> Floats:
    if rng.random() < 0.05:
        sound = play(rng, pick(rng, corpus.vowels), length, log_uniform(rng, 0.9, 1.1), 2, 0.2)
    else:
        speed = 1 if rng.random() < 0.2 else np.exp(np.clip(rng.normal(0, 0.1), -0.25, 0.25))
        sound = play(rng, pick(rng, corpus.talkers), length, speed, rng.uniform(0, 4.5), 0.15)
    if rng.random() < 0.25:
        sound *= np.exp(rng.uniform(0, 0.6) * wander(rng, length, 1)).astype(np.float32)
    return unit(sound) * (switched(rng, length) if rng.random() < 0.2 else 1)


def babble(rng: Generator, corpus: Corpus, length: int) -> Floats:
    crowd = sum(_excerpt(rng, pick(rng, corpus.talkers), length) for _ in range(rng.integers(5, 14)))
    return play(rng, np.asarray(crowd), length, log_uniform(rng, 0.9, 1.1), 4, 0.8)


def _one_noise(rng: Generator, corpus: Corpus, length: int) -> Floats:
    kind = rng.random()
    if kind < 0.08:
        return babble(rng, corpus, length)
    if kind < 0.36:
        return play(rng, pick(rng, corpus.synthetic_noises), length, log_uniform(rng, 0.85, 1.2), 3, 0.25)
    recording = pick(rng, corpus.noises)[:: rng.choice([1, 1, 1, 1, -1])]
    return play(rng, recording, length, np.exp(np.clip(rng.normal(0.05, 0.3), -0.7, 0.7)), rng.uniform(0, 8), 0.15)


def noise(rng: Generator, corpus: Corpus, length: int) -> Floats:
    sound = _one_noise(rng, corpus, length)
    if rng.random() < 0.12:
        sound *= switched(rng, length)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        sound += _one_noise(rng, corpus, length) * log_uniform(rng, 0.1, 1)
    return unit(sound)


def through_microphone(rng: Generator, pair: Floats) -> Floats:
    """What befalls the (clean, mixed) pair as one: a band limit, clipping, an offset. The mixture gets unit power."""
    if rng.random() < 0.08:
        spectra = fft.rfft(pair)
        spectra[:, int(rng.choice([4000, rng.uniform(3400, 7500)]) / RATE * pair.shape[1]) :] = 0
        pair = fft.irfft(spectra)
    if rng.random() < 0.03:
        limit = np.abs(pair[1]).max() * rng.uniform(0.2, 0.9)
        pair = np.clip(pair, -limit, limit)
    if rng.random() < 0.02:
        pair[1] += rng.normal() * pair[1].std()
    return pair / (np.sqrt(np.mean(np.square(pair[1]))) + 1e-9)


def noisy_speech(rng: Generator, corpus: Corpus, length: int) -> Floats:
    """(2, length): the clean speech and the mixture."""
    kind, droning = rng.random(), rng.random() < 0.045
    clean = speech(rng, corpus, length) if kind > (0.4 if droning else 0.04) else np.zeros(length, np.float32)
    snr_db = rng.uniform(20, 60) if kind > 0.88 else rng.uniform(-7, 19)
    background = unit(sounds.drone(rng, length)) if droning else noise(rng, corpus, length)
    if droning and rng.random() < 0.3:
        background *= switched(rng, length)
    return through_microphone(rng, np.stack([clean, clean + background * 10 ** (-snr_db / 20)]))
