"""The settings file and the systemd unit."""

import subprocess
import sys

import pytest

from rtsep.errors import RtsepError
from rtsep.live import controls, service
from rtsep.settings import Settings


def test_saving_without_a_daemon_adds_to_what_is_saved(cli):
    cli("set", "--preset", "classic", "--save")
    cli("set", "--strength", "inf", "--save")
    assert "delay" in cli.error("set", "--delay", 20, "--save") and "nobody" in cli.error(
        "set", "--voice", "nobody", "--save"
    )
    assert "not running" in cli.error("set", "--strength", 3)
    assert controls.load().chosen == {"preset": "classic", "strength": float("inf")}
    assert controls.load().changed({"preset": "default"}).settings.window == 64


def write_settings(data):
    controls.settings_path().parent.mkdir(parents=True, exist_ok=True)
    controls.settings_path().write_bytes(data)


def test_a_settings_file_as_windows_saves_it():
    write_settings(b"\xef\xbb\xbf# mine\r\nstrength = 12\r\nvoice = ''\r\n")
    assert controls.load().chosen == {"strength": 12}


def test_names_may_be_spelt_in_any_case_and_as_on_the_command_line():
    write_settings(b"Preset = 'Low_Latency'\nnoise-components = 7\n")
    assert controls.load().settings == Settings.of("low-latency", noise_components=7)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"mute = true\nMute = false", "twice"),
        (b"strength = 1,5", "line 1"),
        (b"strenght = 1", "strenght"),
        (b"mute = 'no'", "mute"),
    ],
)
def test_a_bad_settings_file_names_itself_and_the_cause(data, cause):
    write_settings(data)
    with pytest.raises(RtsepError, match=f"settings.toml.*{cause}"):
        controls.load()


def test_the_unit_is_valid_and_a_device_name_stays_text(cli, monkeypatch):
    monkeypatch.setattr(service, "_systemctl", lambda *_: False)
    cli("service", "install", "--input", 'my "mic" 100% $HOME \\ ;\nExecStartPre=/bin/false')
    (line,) = [line for line in service.unit_path().read_text().splitlines() if line.startswith("Exec")]
    assert line.endswith(r'"--input=my \x22mic\x22 100%% $$HOME \x5c ;\x0aExecStartPre=/bin/false"')
    verdict = subprocess.run(
        ["systemd-analyze", "--user", "verify", service.unit_path()], capture_output=True, text=True
    )
    assert verdict.returncode == 0 and "rtsep.service" not in verdict.stderr, verdict.stderr
    cli("service", "remove")
    assert not service.unit_path().exists() and "not installed" in cli.error("service", "remove")


def test_help_and_control_load_neither_numpy_nor_numba():
    code = (
        "import sys, rtsep.cli.main, rtsep.live.controls, rtsep.live.control_socket; sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
