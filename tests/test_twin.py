"""The compiled networks against the torch ones that they were trained as, and the recipe end to end."""

import numpy as np
import pytest
import soundfile

import rtsep
from rtsep.dsp.bands import BANDS
from rtsep.dsp.guided import GuidedNmf
from rtsep.dsp.voice import Split, describe
from rtsep.models import shipped
from rtsep.models.source import SourceModel
from tests.listening import decibels

torch = pytest.importorskip("torch")
from rtsep.training import recipe, twin  # noqa: E402
from rtsep.training.gating import run_gate  # noqa: E402
from rtsep.training.streams import Streams  # noqa: E402


@pytest.mark.parametrize("preset", ["default", "low-latency"])
def test_the_refiner_equals_its_twin(noisy, preset):
    settings, audio, atoms = rtsep.Settings.of(preset), noisy[: 256 * 200], shipped.speech().atoms[:, 0]
    twin.load(network := twin.Refiner(), shipped.network(preset))
    streams = Streams(1, settings.hops_per_frame, lambda: GuidedNmf(atoms, atoms + 1, atoms[:0], settings))
    with torch.no_grad():
        chunks = [streams.run(network, torch.tensor(np.array([[part, part]])))[0][0] for part in np.split(audio, 4)]
    expected = torch.cat(chunks).numpy()[: -streams.hop]
    found = rtsep.Denoiser(16_000, preset, strength=np.inf).process(audio)[streams.hop :]
    assert decibels(found - expected, expected) < -45


def test_the_voice_gate_equals_its_twin(noisy, other_talker, talk_file):
    own, speech = SourceModel.load(rtsep.enrol("me", [talk_file])).spectra, shipped.speech()
    audio, atoms = (noisy + other_talker)[: 256 * 150], speech.atoms[:, 0]
    twin.load(refiner := twin.Refiner(), shipped.network("default"))
    twin.load(gate := twin.VoiceGate(), shipped.network("voice"))
    streams = Streams(1, 1, lambda: GuidedNmf(atoms, atoms + 1, atoms[:0], rtsep.Settings.of()))
    voices, batch = [(Split(own, speech.spectra, BANDS), describe(own))], torch.tensor(np.array([[audio, audio]]))
    with torch.no_grad():
        expected, ungated = (wave[0, :-256].numpy() for wave in run_gate(streams, gate, refiner, voices, batch, {})[:2])
    found = rtsep.Denoiser(16_000, voice="me", strength=np.inf).process(audio)[256:]
    assert decibels(found - expected, expected) < -35 < -15 < decibels(found - ungated, expected)


def test_the_recipe_makes_every_model_and_resumes(tmp_path, clean, noisy):
    soundfile.write("speech.wav", clean, 16_000)
    soundfile.write("noise.wav", noisy - clean, 16_000)
    sources = [tmp_path / "speech.wav"], [tmp_path / "noise.wav"]
    recipe.main(tmp_path / "run", *sources, only=["default", "low-latency", "voice"], length=1e-4)
    for name in "default", "low-latency", "voice":
        made = shipped.load_network(tmp_path / "run" / f"{name}.npz")
        assert {key: value.shape for key, value in made.items()} == {
            k: v.shape for k, v in shipped.network(name).items()
        }
        assert all(np.isfinite(value).all() for value in made.values())
    (tmp_path / "run" / "trunk.npz").unlink()
    recipe.main(tmp_path / "run", *sources, only=["trunk"], length=3.8e-4)
    assert [line.split()[0] for line in (tmp_path / "run" / "trunk.log").read_text().splitlines()] == ["1", "2", "3"]
