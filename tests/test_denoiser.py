"""What the API promises for every preset."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtsep
from rtsep.settings import PRESETS
from tests.listening import decibels, hiss

every_preset = pytest.mark.parametrize("preset", PRESETS)
presets = st.sampled_from(list(PRESETS))
rates = st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000, 96000, 192_000]) | st.integers(8000, 192_000)


@given(presets, rates, st.integers(0, 4))
def test_at_strength_zero_the_output_is_the_input_exactly_latency_later(preset, rate, delay):
    engine, audio = rtsep.Denoiser(rate, preset, strength=0, delay=delay), hiss(0.2, rate=rate)
    np.testing.assert_array_equal(engine.process(audio), np.pad(audio, (engine.latency, 0))[: len(audio)])
    assert engine.latency / rate <= (0.008 if preset == "low-latency" else 0.032) + 0.016 * delay


@every_preset
@pytest.mark.parametrize("delay", [0, 3])
def test_what_is_kept_is_as_late_as_the_latency_says(clean, preset, delay):
    out = rtsep.denoise(clean, 16_000, preset, delay=delay)
    assert np.argmax([out @ np.roll(clean, lag) for lag in range(-300, 301)]) == 300


@given(presets, st.sampled_from([8000, 16000, 44100]), st.lists(st.integers(0, 6000), max_size=12), st.integers(1, 3))
def test_output_is_the_same_however_the_input_is_cut(noisy, preset, rate, cuts, channels):
    audio = noisy[12_000 : 12_000 + 6000 * channels].reshape(-1, channels)
    engine = rtsep.Denoiser(rate, preset, delay=1)
    whole = engine.process(audio)
    engine.reset()
    np.testing.assert_array_equal(
        np.concatenate([engine.process(part) for part in np.split(audio, sorted(cuts))]), whole
    )


@every_preset
@pytest.mark.parametrize("scale", [1e-4, 32768])
def test_level_does_not_matter(noisy, preset, scale):
    usual = rtsep.denoise(noisy, 16_000, preset)
    assert decibels(rtsep.denoise(noisy * scale, 16_000, preset) / scale - usual, usual) < -55


@every_preset
@pytest.mark.parametrize("kind", ["silence", "clipping", "dc", "quiet", "denormal", "huge", "click"])
def test_awkward_input_gives_finite_output_and_leaves_no_harm(noisy, preset, kind):
    base = hiss(2, 1, 16_000)
    awkward = {
        "silence": 0 * base, "clipping": np.sign(base), "dc": 0 * base + 0.9, "quiet": 1e-12 * base,
        "denormal": 1e-42 * base, "huge": 1e9 * base, "click": np.eye(1, len(base), 9000)[0],
    }[kind]  # fmt: skip
    engine = rtsep.Denoiser(16_000, preset)
    out = engine.process(awkward)
    assert np.abs(out).max() <= 4 * np.abs(awkward).max()
    for _ in range(5 if kind == "huge" else 2):
        later = engine.process(noisy)
    assert abs(decibels(later, rtsep.denoise(noisy, 16_000, preset))) < 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_bad_sample_is_refused_and_changes_nothing(noisy, bad):
    engine = rtsep.Denoiser(16_000)
    with pytest.raises(ValueError, match="finite"):
        engine.process(np.append(noisy, bad))
    np.testing.assert_array_equal(engine.process(noisy), rtsep.Denoiser(16_000).process(noisy))


@every_preset
@pytest.mark.parametrize("balance", [0.3, 0, -1])
def test_stereo_keeps_its_image(noisy, preset, balance):
    left, right = rtsep.denoise(np.stack([noisy, balance * noisy], axis=1), 16_000, preset).T
    np.testing.assert_allclose(right, balance * left, atol=1e-5)
    assert decibels(left - rtsep.denoise(noisy, 16_000, preset), left) < -55


@pytest.mark.parametrize("shape", [(0,), (1,), (100,), (0, 2), (1, 2), (3, 6)])
def test_short_arrays_keep_their_shape(shape):
    assert rtsep.denoise(np.ones(shape), 48_000).shape == shape


def test_other_kinds_of_array_give_the_same(noisy):
    whole = np.rint(noisy[:9000] * 32768).astype(np.int16)
    expected = rtsep.denoise(whole / 32768, 16_000)
    frozen = np.frombuffer((whole / np.float32(32768)).tobytes(), np.float32)
    for audio in whole, whole.astype(np.int32) << 16, list(whole / 32768), frozen, frozen.repeat(2)[::2]:
        np.testing.assert_array_equal(rtsep.denoise(audio, 16_000), expected)


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (np.zeros((2, 48_000)), r"\(frames, channels\)"),
        (np.zeros((2, 40)), r"\(frames, channels\)"),
        (np.zeros((4, 4, 4)), "shape"),
        (np.zeros(9, np.int64), "int64"),
        (np.zeros(9, complex), "complex"),
    ],
)
def test_wrong_arrays_are_refused(audio, cause):
    with pytest.raises(rtsep.RtsepError, match=cause):
        rtsep.denoise(audio, 48_000)


def test_a_stream_keeps_its_channels():
    engine = rtsep.Denoiser(48_000)
    engine.process(np.zeros((10, 2)))
    with pytest.raises(rtsep.RtsepError, match="2 channel"):
        engine.process(np.zeros(10))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "classic", "delay": 20}, "less than window"),
        ({"iterations": 0}, "iterations"),
        ({"iterations": 1.5}, "whole"),
        ({"noise_components": 0}, "no noise atoms"),
        ({"window": 10**400}, "window"),
        ({"strength": -1}, "strength"),
        ({"strength": np.nan}, "strength"),
        ({"preset": "loud"}, "classic"),
        ({"colour": 1}, "colour"),
        ({"voice": "nobody"}, "nobody"),
        ({"voice": 3}, "voice"),
        ({"noise": "absent.wav"}, "absent"),
        ({"rate": 7999}, "rate"),
        ({"rate": 192_001}, "rate"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(rtsep.RtsepError, match=cause):
        rtsep.Denoiser(**{"rate": 16_000} | options)


def test_the_seed_sets_the_random_start(noisy):
    first, again, other = (rtsep.denoise(noisy, 16_000, "classic", seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_an_engine_cannot_be_copied():
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(rtsep.Denoiser(16_000))
