"""Synthesised sounds that the corpus lacks: machine noise, keys, tones, music, and held vowels."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, signal

RATE = 16_000
Wave = NDArray[np.floating]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, length: int, per_second: float) -> Wave:
    """A curve through unit-variance random points."""
    points = rng.standard_normal(int(length / RATE * per_second) + 2)
    return np.interp(np.arange(length) * (per_second / RATE), np.arange(len(points)), points)


def equaliser(rng: Generator, bins: int, depth_db: float) -> Wave:
    """A random smooth gain for each of `bins` frequencies up to 8 kHz."""
    knots = np.concatenate([[0], np.geomspace(0.006, 1, rng.integers(4, 16))])
    decibels = depth_db * (rng.standard_normal(len(knots)) + rng.normal() * np.linspace(-1, 1, len(knots)))
    return np.interp(np.arange(bins), knots * bins, 10 ** (decibels / 20)).astype(np.float32)


def coloured(rng: Generator, length: int) -> Wave:
    bins = length // 2 + 1
    slope = (np.arange(bins) / bins + log_uniform(rng, 0.002, 0.1)) ** -rng.uniform(-0.3, 1.3)
    return fft.irfft(fft.rfft(rng.standard_normal(length)) * slope * equaliser(rng, bins, rng.uniform(0, 6)), length)


def gusts(rng: Generator, length: int) -> Wave:
    """Wind and traffic: layers of noise that swell on their own."""
    layers = [coloured(rng, length) for _ in range(3)]
    swell = rng.uniform(0.3, 1.2)
    return np.sum([x / x.std() * np.exp(swell * wander(rng, length, log_uniform(rng, 0.3, 8))) for x in layers], axis=0)


def whistling(rng: Generator, length: int) -> Wave:
    """Narrow bands of noise that drift in pitch."""
    sound = np.zeros(length)
    for _ in range(rng.integers(1, 4)):
        pitch = log_uniform(rng, 150, 2500) * np.exp(rng.uniform(0.03, 0.3) * wander(rng, length, rng.uniform(0.3, 2)))
        carrier = np.sin(2 * np.pi * np.cumsum(pitch) / RATE)
        sound += carrier * wander(rng, length, log_uniform(rng, 20, 400)) * np.exp(0.6 * wander(rng, length, 1))
    return _with_hiss(rng, sound, 0.05)


def _with_hiss(rng: Generator, sound: Wave, least: float) -> Wave:
    hiss = coloured(rng, len(sound))
    return sound / (sound.std() + 1e-9) + hiss / hiss.std() * log_uniform(rng, least, 1)


def _harmonics(pitch: Wave, amplitudes: Wave, phases: Wave) -> Wave:
    """A periodic sound that follows `pitch` (Hz for each sample), without the harmonics that would alias."""
    count = max(1, int(0.49 * RATE / pitch.max()))
    table = fft.irfft(np.concatenate([[0], (amplitudes * np.exp(1j * phases))[:count]]), 8192)
    return np.interp(np.cumsum(pitch) / RATE % 1 * 8192, np.arange(8193), np.append(table, table[0]))


def _buzz(rng: Generator, pitch: Wave) -> Wave:
    order = np.arange(1, rng.choice([2, 4, 8, 16, 40, 160]))
    amplitudes = order ** -rng.uniform(0, 2) * np.exp(rng.uniform(0, 1) * rng.standard_normal(len(order)))
    amplitudes[1::2] *= rng.choice([1, 1, 0.05])
    return _harmonics(pitch, amplitudes, rng.uniform(0, 2 * np.pi, len(order)) * rng.integers(2))


def hum(rng: Generator, length: int) -> Wave:
    """Mains and motors: harmonics whose pitch never moves."""
    pitch = rng.choice([50, 60, 100, 120]) if rng.random() < 0.5 else log_uniform(rng, 30, 1200)
    return _with_hiss(rng, _buzz(rng, np.full(length, pitch)), 0.001)


def drone(rng: Generator, length: int) -> Wave:
    """A hum at the pitch of a voice, with little or no hiss: only its steadiness tells it from a held vowel."""
    pitch = rng.choice([50, 60, 100, 120]) if rng.random() < 0.25 else log_uniform(rng, 80, 500)
    sound, hiss = _buzz(rng, np.full(length, pitch)), coloured(rng, length)
    shaped = signal.lfilter([1], np.poly(0.9 * np.exp(rng.uniform(0.1, 1.2) * np.array([1j, -1j]))).real, sound)
    sound = shaped if rng.random() < 0.3 else sound
    return sound / sound.std() + hiss / hiss.std() * log_uniform(rng, 1e-4, 0.2)


def machine(rng: Generator, length: int) -> Wave:
    """Fans, drums and rails: noise that beats at a regular rate, over a hum."""
    beat = np.sin(2 * np.pi * log_uniform(rng, 0.7, 40) * np.arange(length) / RATE)
    noise = coloured(rng, length) * np.exp(rng.uniform(0.2, 2.5) * beat)
    return noise / noise.std() + hum(rng, length) * log_uniform(rng, 0.03, 1)


def _scatter(rng: Generator, length: int, gap: float, event: Callable[[], Wave]) -> Wave:
    """Events about `gap` seconds apart, in bursts or in rhythm."""
    sound, start, spread = np.zeros(length), int(rng.uniform(0, gap) * RATE), rng.choice([0.03, 0.4, 0.9])
    while start < length:
        one = event()[: length - start]
        sound[start : start + len(one)] += one / (np.abs(one).max() + 1e-9) * np.exp(0.5 * rng.normal())
        start += int(gap * RATE * (np.exp(spread * rng.normal()) + 5 * (rng.random() < 0.08))) + 1
    return _with_hiss(rng, sound, 0.001) if rng.random() < 0.5 else sound


def impacts(rng: Generator, length: int) -> Wave:
    """Keys, knocks, hammers and cutlery: a burst of noise and a few ringing modes."""
    decay, ring = log_uniform(rng, 0.002, 0.08), log_uniform(rng, 0.005, 0.15)
    time = np.arange(8192) / RATE
    modes = np.exp(rng.uniform(np.log(80), np.log(7500), (rng.integers(1, 9), 1)))
    ringing = (np.sin(2 * np.pi * modes * time) * np.exp(-time / ring)).mean(axis=0) * log_uniform(rng, 0.05, 3)
    body = equaliser(rng, len(time) // 2 + 1, 7)

    def strike() -> Wave:
        burst = rng.standard_normal(len(time)) * np.exp(-time / (decay * rng.uniform(0.6, 1.6)))
        return fft.irfft(fft.rfft(np.roll(burst + ringing, 32)) * body * equaliser(rng, len(body), 3))

    return _scatter(rng, length, log_uniform(rng, 0.06, 0.7), strike)


def chirps(rng: Generator, length: int) -> Wave:
    """Birds, beeps and squeaks."""
    centre, duration = log_uniform(rng, 700, 6000), log_uniform(rng, 0.03, 0.4)
    bend, speed = rng.choice([0, 0.05, 0.15, 0.3]), log_uniform(rng, 4, 60)

    def call() -> Wave:
        size = int(duration * rng.uniform(0.6, 1.5) * RATE)
        pitch = np.minimum(centre * np.exp(bend * wander(rng, size, speed)), 7800)
        return _harmonics(pitch, np.array([1, 0.2, 0.1]), np.zeros(3)) * signal.windows.tukey(size, rng.uniform(0.1, 1))

    return _scatter(rng, length, duration * rng.uniform(1, 4), call)


def music(rng: Generator, length: int) -> Wave:
    root, decay = log_uniform(rng, 80, 500), log_uniform(rng, 0.1, 1.5)
    time = np.arange(int(min(3 * decay, 2) * RATE)) / RATE
    envelope = np.exp(-time / decay) * np.minimum(time / log_uniform(rng, 0.002, 0.03), 1) * (1 - time / time[-1])
    notes = [_buzz(rng, np.full(len(time), root * 2 ** (step / 12))) * envelope for step in rng.integers(0, 24, 6)]
    return _scatter(rng, length, log_uniform(rng, 0.1, 0.5), lambda: notes[rng.integers(len(notes))])


NOISES = (coloured, coloured, gusts, gusts, whistling, hum, hum, machine, impacts, impacts, impacts, chirps, music)

_FORMANTS = np.array([
    [730, 1090, 2440], [270, 2290, 3010], [300, 870, 2240], [530, 1840, 2480],
    [570, 840, 2410], [660, 1720, 2410], [500, 1500, 2500], [440, 1020, 2240],
])  # fmt: skip


def _vocal_tract(rng: Generator, talker: Wave) -> Wave:
    """The denominator of an all-pole filter: a textbook vowel, or the loudest of a few real frames."""
    if rng.random() < 0.5:
        frames = talker[rng.integers(0, len(talker) - 512, (8, 1)) + np.arange(512)].astype(np.float64)
        frame = signal.lfilter([1, -0.95], 1, frames[frames.std(axis=1).argmax()]) * np.hanning(512)
        lags = np.correlate(frame, frame, "full")[511:530] + np.eye(19)[0] * (1e-4 * frame @ frame + 1e-12)
        return np.concatenate([[1], -np.linalg.solve(lags[np.abs(np.arange(18) - np.arange(18)[:, None])], lags[1:])])
    centres = np.append(_FORMANTS[rng.integers(len(_FORMANTS))], [3400, 4400, 5500])[: rng.integers(3, 7)]
    centres = centres * rng.uniform(0.9, 1.25) * rng.uniform(0.93, 1.07, len(centres))
    poles = np.exp((-np.pi * (40 + 0.03 * centres) * rng.uniform(0.7, 1.8) + 2j * np.pi * centres) / RATE)
    return np.poly(np.concatenate([poles, poles.conj()])).real


def held_vowels(rng: Generator, length: int, talker: Wave) -> Wave:
    """Vowels held or sung for up to several seconds. Unlike a hum, a voice always wavers."""
    sound, start, register = np.zeros(length), int(rng.uniform(0, 0.8) * RATE), log_uniform(rng, 90, 380)
    while start < length - RATE // 4:
        size = min(int(log_uniform(rng, 0.6, 8) * RATE), length - start)
        vibrato = np.sin(2 * np.pi * rng.uniform(4, 7) * np.arange(size) / RATE) * log_uniform(rng, 0.004, 0.05)
        drift = log_uniform(rng, 0.004, 0.02) * wander(rng, size, rng.uniform(2, 10))
        jitter = log_uniform(rng, 0.0003, 0.008) * wander(rng, size, 100)
        waver = jitter + (vibrato, drift, vibrato + drift)[rng.integers(3)]
        order = np.arange(1, 120)
        pitch = register * 2 ** rng.uniform(-0.3, 0.3) * np.exp(waver)
        phases = rng.uniform(0, 2 * np.pi, len(order)) * (rng.random() < 0.3)
        pulses = _harmonics(pitch, order ** -rng.uniform(0.3, 1.8), phases)
        breath = rng.standard_normal(size) * pulses.std() * log_uniform(rng, 0.001, 0.05)
        vowel = signal.lfilter([1], _vocal_tract(rng, talker), pulses + breath)
        shimmer = np.exp(rng.uniform(0, 0.15) * wander(rng, size, 5))
        edges = signal.windows.tukey(size, min(1, rng.uniform(0.03, 0.3) * RATE / size))
        sound[start : start + size] = vowel / vowel.std() * shimmer * edges
        start += size + int(rng.uniform(0, 0.6) * RATE)
    return sound
