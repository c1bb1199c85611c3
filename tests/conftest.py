import os

import numpy as np
import pytest
import soundfile
from hypothesis import settings
from scipy.signal import resample_poly

from rtsep.measure.demo import sample
from tests.commands import Commands

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test sees the user's voices, settings, daemon or sound server."""
    for variable in "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR":
        (folder := tmp_path.with_name(f"{tmp_path.name[-12:]}-{variable[4:7]}")).mkdir(0o700, exist_ok=True)
        monkeypatch.setenv(variable, os.fspath(folder))
    monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/absent")
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "rtsep-absent")
    monkeypatch.setenv("JACK_NO_START_SERVER", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def clean():
    return sample()[0]


@pytest.fixture(scope="session")
def noisy():
    return sample()[1]


@pytest.fixture(scope="session")
def clean_48k(clean):
    return resample_poly(clean, 3, 1).astype(np.float32)


@pytest.fixture(scope="session")
def other_talker(clean):
    """The sample's voice, a great deal lower, saying things in another order."""
    return resample_poly(np.roll(clean, len(clean) // 3), 9, 5).astype(np.float32)[: len(clean)]


@pytest.fixture(scope="session")
def talk_file(tmp_path_factory, clean):
    """Enough of the sample's voice to enrol."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    soundfile.write(path, np.tile(clean, 3), 16_000)
    return path


@pytest.fixture
def cli(monkeypatch, capsys, caplog):
    return Commands(monkeypatch, capsys, caplog)
