"""Model files, trainers and enrolled voices."""

import stat
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf

import rtsep
from rtsep.measure.scores import si_sdr
from rtsep.models import shipped, voices
from rtsep.settings import METHODS
from rtsep.training import mixtures, sources
from tests.listening import decibels, hiss, tone


def stored(**changes):
    arrays = {"format": 1, "kind": "source", **vars(shipped.speech()), **changes}
    np.savez("model.npz", **{name: values for name, values in arrays.items() if values is not None})
    return "model.npz"


def test_format_1_opens_as_documented(noisy):
    np.testing.assert_array_equal(*(rtsep.denoise(noisy, 16_000, "classic", voice=voice) for voice in (stored(), None)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "upgrade"),
        ({"format": None}, "damaged"),
        ({"kind": "network"}, "network"),
        ({"atoms": None}, "atoms"),
        ({"atoms": np.array([{}])}, "damaged"),
        ({"atoms": np.full((50, 1, 257), np.nan, np.float32)}, "non-finite"),
        ({"atoms": np.zeros((50, 1, 257), np.float32)}, "empty"),
        ({"atoms": np.ones((50, 1, 99), np.float32)}, "sizes"),
        ({"atoms": np.ones((2000, 1, 257), np.float32)}, "1024"),
        ({"ballast": np.zeros(70 << 20, np.uint8)}, "MiB"),
    ],
)
def test_a_bad_model_is_refused(changes, cause):
    with pytest.raises(rtsep.RtsepError, match=cause):
        rtsep.Denoiser(16_000, voice=stored(**changes))


def test_any_damage_to_a_model_is_a_clear_error_or_harmless():
    whole, rng = (shipped.FOLDER / "speech.npz").read_bytes(), np.random.default_rng(0)
    for at in [*range(0, 300, 7), *range(len(whole) - 300, len(whole), 3), *rng.integers(len(whole), size=20)]:
        for data in whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]:
            Path("model.npz").write_bytes(data)
            try:
                np.testing.assert_array_equal(rtsep.SourceModel.load("model.npz").atoms, shipped.speech().atoms)
            except rtsep.RtsepError as error:
                assert "model.npz" in str(error) and "\n" not in str(error)


@pytest.mark.parametrize("method", mixtures.FAMILIES)
def test_em_recovers_a_known_mixture_and_its_likelihood_never_falls(method):
    rng, likelihoods = np.random.default_rng(1), []
    means, shape = rng.uniform(0.3, 3, (3, 12)), 25
    points = rng.gamma(shape, means[rng.choice(3, 6000, p=[0.5, 0.3, 0.2])] / shape).astype(np.float32)
    mean, variance = mixtures.fit_mixture(points, method, 3, rng, likelihoods.append)
    order = np.abs(mean[None] - means[:, None]).sum(axis=2).argmin(axis=1)
    np.testing.assert_allclose(mean[order], means, rtol=0.03)
    np.testing.assert_allclose(mean**2 / variance, shape, rtol=0.2)
    assert np.diff(likelihoods).min() > -1e-3 and len(likelihoods) == 100


def test_the_variance_has_a_floor():
    points = np.ones((50, 4), np.float32)
    variance = mixtures.fit_mixture(points, "gamma", 2, np.random.default_rng(0), lambda _: None)[1]
    np.testing.assert_allclose(variance, mixtures.LEAST_VARIANCE)


@pytest.mark.parametrize("method", METHODS)
def test_every_trainer_finds_the_notes_that_were_played(method):
    notes = [tone(2, hertz, rate=16_000) + hiss(2, 0.001, 16_000) for hertz in (500, 2000)]
    model, wider = (sources.learn([[note] for note in notes], method, 2, variance_scale=q) for q in (0.1, 1))
    assert sorted(model.atoms[:, 0].argmax(axis=1) * 31.25) == [500, 2000]
    np.testing.assert_allclose(model.shape, 10 * wider.shape, rtol=1e-5)


def test_train_refuses_what_it_cannot_learn(cli, talk_file):
    sf.write("silence.wav", np.zeros(99_000), 16_000)
    assert "too little" in cli.error("train", "out.npz", "silence.wav")
    assert ".npz" in cli.error("train", "silence.wav", talk_file, "--overwrite")
    assert "gamma" in cli.error("train", "out.npz", talk_file, "--method", "magic")
    assert "components" in cli.error("train", "out.npz", talk_file, "--components", 10**9)


def test_voices_are_private_listed_kept_and_removed(cli, talk_file):
    name = "Zoë $(at) work"
    cli("enrol", name, talk_file)
    assert cli.json("voices") == {"voices": [name]}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (voices.path_of(name), voices.path_of(name).parent)] == [
        0o600,
        0o700,
    ]
    assert "--overwrite" in cli.error("enrol", name, talk_file)
    cli("voices", "--remove", name)
    assert cli("voices") == "" and "no voice" in cli.error("voices", "--remove", name)


@pytest.mark.parametrize("name", ["../up", "a/b", "a\\b", "", ".", "..", "a\nb", "me.npz", "x" * 300])
def test_a_name_is_never_a_path(cli, talk_file, name):
    assert "cannot name" in cli.error("enrol", name, talk_file)
    assert "cannot name" in cli.error("voices", "--remove", name)


@pytest.mark.parametrize("cause", ["silent", "clipped", "only 1", "only 0"])
def test_enrolment_says_why_it_refuses(cli, clean, cause):
    talk = np.tile(clean, 3)
    audio = {"silent": 0 * talk, "clipped": np.clip(20 * talk, -0.8, 0.8), "only 1": np.pad(clean, 400_000)}
    sf.write("take.wav", audio.get(cause, hiss(40, rate=16_000)), 16_000)
    assert cause in cli.error("enrol", "me", "take.wav") and not voices.names()


@pytest.mark.parametrize("preset", ["default", "low-latency"])
def test_an_enrolled_voice_removes_another_talker_and_keeps_its_own(clean, other_talker, talk_file, preset):
    rtsep.enrol("me", [talk_file])
    both, own, theirs = (
        rtsep.denoise(x, 16_000, preset, voice="me") for x in (clean + other_talker, clean, other_talker)
    )
    assert si_sdr(clean, both) > si_sdr(clean, rtsep.denoise(clean + other_talker, 16_000, preset)) + 3
    assert abs(decibels(own, clean)) < 1 and decibels(theirs, other_talker) < -10


def test_an_enrolled_voice_and_a_noise_recording_help_classic(clean, noisy, talk_file):
    rtsep.enrol("me", [talk_file])
    sf.write("noise.flac", noisy - clean, 16_000)
    supervised = {"voice": "me", "noise": "noise.flac", "noise_components": 0}
    generic, *informed = (
        si_sdr(clean, rtsep.denoise(noisy, 16_000, "classic", **o)) for o in ({}, {"voice": "me"}, supervised)
    )
    assert min(informed) > generic + 0.5
    assert si_sdr(clean, rtsep.denoise(noisy, 16_000, **supervised)) > generic + 5
