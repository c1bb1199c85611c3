"""That the shipped models remove noise and leave speech alone. The real scores are in `bench/`."""

import numpy as np
import pytest
from scipy.signal import resample_poly

import rtsep
from rtsep.measure.scores import si_sdr
from rtsep.training import sounds
from tests.listening import decibels, hiss

refined = pytest.mark.parametrize("preset", ["default", "low-latency"])


@pytest.mark.parametrize(("preset", "least_gain"), [("default", 9), ("low-latency", 7), ("classic", 2)])
@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 48_000])
def test_the_sample_gains_at_any_rate(clean, noisy, preset, least_gain, rate):
    speech, mixture = (resample_poly(audio, rate, 16_000) for audio in (clean, noisy))
    assert si_sdr(speech, rtsep.denoise(mixture, rate, preset)) - si_sdr(speech, mixture) > least_gain


@refined
def test_clean_speech_is_left_alone(clean, preset):
    out = rtsep.denoise(clean, 16_000, preset)
    assert si_sdr(clean, out) > 25 and abs(decibels(out, clean)) < 1


@refined
@pytest.mark.parametrize("kind", ["hiss", "hum"])
def test_steady_noise_falls_within_a_second(preset, kind):
    time = np.arange(3 * 48_000) / 48_000
    noise = hiss(3) if kind == "hiss" else sum(np.sin(2 * np.pi * 100 * k * time) / k for k in range(1, 12)) / 20
    assert decibels(rtsep.denoise(noise, 48_000, preset)[48_000:-4800], noise) < -25


@refined
def test_a_held_vowel_stays(clean, preset):
    vowels = sounds.held_vowels(np.random.default_rng(77), 6 * 16_000, clean) / 20
    assert abs(decibels(rtsep.denoise(vowels + hiss(6, 0.002, 16_000), 16_000, preset), vowels)) < 2


@refined
def test_the_first_word_after_a_long_pause_stays(clean, preset):
    word = clean[np.argmax(np.abs(clean) > 0.02) :][:8000]
    audio = np.concatenate([np.zeros(30 * 16_000), word]) + hiss(30.5, 0.002, 16_000)
    assert abs(decibels(rtsep.denoise(audio, 16_000, preset)[-8000:][:1600], word[:1600])) < 2


@pytest.mark.parametrize("strength", [3, 10, 20])
def test_strength_limits_the_attenuation_evenly(strength):
    noise = hiss(4)
    out = rtsep.denoise(noise, 48_000, strength=strength)
    bands = [np.array_split(np.abs(np.fft.rfft(audio[48_000:-4800])), 200) for audio in (out, noise)]
    np.testing.assert_allclose([decibels(*pair) for pair in zip(*bands, strict=True)], -strength, atol=1.5)


@pytest.mark.parametrize(
    "options",
    [
        {"noise_components": 1},
        {"noise_components": 32},
        {"window": 2},
        {"window": 500},
        {"delay": 4},
        {"iterations": 8},
        {"sparsity": 1, "continuity": 1, "relaxation": 1.3},
    ],
)
@refined
def test_other_nmf_settings_cost_little(clean, noisy, preset, options):
    usual, other = (si_sdr(clean, rtsep.denoise(noisy, 16_000, preset, **given)) for given in ({}, options))
    assert usual != other and other > usual - 0.7


def test_quality_lasts(clean, noisy):
    rounds = rtsep.denoise(np.tile(noisy, 25), 16_000).reshape(25, -1)
    assert si_sdr(clean, rounds[-1]) > si_sdr(clean, rounds[0]) - 0.5
