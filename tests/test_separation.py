"""Separating known sources, and scoring the result."""

from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

import rtsep
from rtsep.dsp import unmix
from rtsep.dsp.nmf import normalised
from rtsep.measure.scores import si_sdr
from rtsep.training.sources import learn
from tests.listening import hiss, tone


@pytest.fixture(scope="module")
def models(clean, other_talker):
    return [learn([[voice]], "gamma", 30) for voice in (clean, other_talker)]


@pytest.mark.parametrize("training", [["--method", "gaussian-log", "--mel"], ["--sparsity", 0.3, "--span", 2]])
def test_train_then_separate(cli, clean, other_talker, training):
    for name, voice in ("A", clean), ("B", other_talker):
        sf.write(f"{name}.flac", voice, 16_000)
        cli("train", f"{name}.npz", f"{name}.flac", "--components", 20, *training)
    sf.write("mix.wav", resample_poly(clean + other_talker, 3, 1), 48_000)
    for mode in ["--fixed", "--adaptive"] + ["--online"] * ("--mel" not in training):
        cli("separate", "mix.wav", mode[2:], "--source", "A.npz", "--source", "B.npz", mode)
        a, b = (sf.read(f"{mode[2:]}/{name}.wav")[0] for name in "AB")
        np.testing.assert_allclose(a + b, sf.read("mix.wav")[0], atol=1e-5)
        assert si_sdr(clean, a[::3]) > si_sdr(clean, clean + other_talker) + 2
    assert "two outputs" in cli.error("separate", "mix.wav", "out", "--source", "A.npz", "--source", "A.npz")
    assert "2 to" in cli.error("separate", "mix.wav", "out", "--source", "A.npz")


@given(
    st.integers(0, 9000), st.sampled_from([8000, 16_000, 44_100]), st.integers(1, 2), st.booleans(), st.integers(0, 2)
)
def test_the_parts_sum_to_the_mixture(models, noisy, frames, rate, channels, adaptive, learnt):
    audio = noisy[: frames * channels].reshape(frames, channels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unmix, "_STRETCH_FRAMES", 6)
        parts = rtsep.separate(audio, rate, models, adaptive=adaptive, noise_components=learnt, iterations=3)
    assert len(parts) == 2 + bool(learnt)
    np.testing.assert_allclose(sum(parts), audio, atol=1e-5)


def test_on_line_supervised_nmf_scores_as_off_line_does(models, clean, other_talker):
    separator, mixture = rtsep.Separator(16_000, models), clean + other_talker
    online = np.concatenate([separator.process(block) for block in np.array_split(mixture, 77)])[separator.latency :, 0]
    offline = rtsep.separate(mixture, 16_000, models, smoothing=0)[0]
    assert si_sdr(offline[: len(online)], online) > 20


def test_off_line_semi_supervised_nmf(cli, clean):
    noisy = clean + sum(tone(len(clean) / 16_000, hertz, clean.std(), 16_000) for hertz in (60, 1230, 3100))
    learn([[clean]]).save("voice.npz")
    sf.write("in.wav", noisy, 16_000, "FLOAT")
    cli("denoise", "in.wav", "out.wav", "--offline", "--voice", "voice.npz")
    out = rtsep.denoise_offline(noisy, 16_000, voice="voice.npz")
    np.testing.assert_allclose(sf.read("out.wav")[0], out, atol=1e-6)
    assert si_sdr(clean, out) > si_sdr(clean, noisy) + 3


@pytest.mark.parametrize("preset", ["classic", "default"])
def test_live_atoms_adapt_by_the_pace_asked_and_not_by_the_level(clean, preset):
    def distance(adaptation, level=1):
        engine = rtsep.Denoiser(16_000, preset, adaptation=adaptation)
        nmf = engine._engine._stage.nmf
        atoms = (nmf if preset == "classic" else nmf.speech).atoms[:50]
        start = atoms.copy()
        engine.process(level * clean[10_000:])
        return np.abs(normalised(atoms) - start).sum(axis=1).mean()

    assert distance(0) < 1e-4 < distance(0.1) < distance(3) / 2
    assert distance(1, level=0.01) == pytest.approx(distance(1), rel=0.05)


def test_a_long_file_is_scored_in_pieces_around_its_silence(cli, clean, monkeypatch):
    monkeypatch.setattr("rtsep.measure.scores._PIECE_SAMPLES", len(clean))
    speech = np.concatenate([clean, 0 * clean, clean])
    sf.write("clean.wav", speech, 16_000)
    sf.write("out.wav", speech + hiss(len(speech) / 16_000, clean.std() / 10, 16_000), 16_000)
    scores = cli.json("evaluate", "clean.wav", "out.wav")
    assert scores["sdr"] == pytest.approx(20, abs=0.2) and 0.9 < scores["stoi"] < 1


def test_evaluate(cli, clean):
    noise = hiss(len(clean) / 16_000, clean.std(), 16_000)
    for folder, audio, suffix in (
        ("clean", clean, "flac"),
        ("out", clean + noise / 10, "wav"),
        ("mix", clean + noise, "WAV"),
    ):
        Path(folder).mkdir()
        for stem in "ab":
            sf.write(f"{folder}/{stem}.{suffix}", audio, 16_000)
    scores = cli.json("evaluate", "clean", "out", "--mixture", "mix")
    assert scores["files"] == 2 and scores["sar"] > 50 and 1.1 < scores["pesq"] < 3 and 0.9 < scores["stoi"] < 1
    np.testing.assert_allclose([scores[name] for name in ("si_sdr", "sdr", "sir")], 20, atol=0.2)
    assert cli.json("evaluate", "clean/a.flac", "clean/a.flac")["pesq"] > 4.5
    sf.write("out/a.wav", clean[:-800], 16_000)
    assert "lasts" in cli.error("evaluate", "clean", "out")
    Path("out/a.wav").unlink()
    assert "a.flac" in cli.error("evaluate", "clean", "out")
