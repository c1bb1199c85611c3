"""`rtsep live` and `rtsep latency` against real sound servers, judged by the recorded audio."""

import json
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from rtsep.measure.latency import find_delays
from tests.listening import decibels, hiss, lined_up, pitch, roughness, tone
from tests.sound_server import RATE, SoundServer, until

ROOMY = "--cushion", "100"  # for tests that are not about delay, on machines that stall


def refusal(result):
    lines = result.stderr.splitlines()
    assert result.returncode == 1 and len(lines) == 1, result.stderr
    return lines[0]


@pytest.mark.parametrize(
    ("kind", "preset", "margin"), [("jack", "classic", 3), ("pulse", "default", 20), ("pipewire", "low-latency", 20)]
)
def test_steady_noise_falls_further_than_speech(clean_48k, kind, preset, margin):
    speech = np.pad(clean_48k[: 4 * RATE], (2 * RATE, 0))
    noise = hiss(6, speech.std() / 2)
    with SoundServer(kind) as server:
        daemon = server.live("--preset", preset, "--json", *ROOMY)
        heard = lined_up(speech + noise, server.pass_through(speech + noise))
        daemon.send_signal(signal.SIGINT)
        status = server.final_status(daemon)
    speech_change, noise_change = (
        decibels(heard[2 * RATE :], speech[2 * RATE :]),
        decibels(heard[RATE : 2 * RATE], noise),
    )
    assert speech_change > -5 and noise_change < speech_change - margin
    assert daemon.returncode == 0 and status["state"] == "stopped"
    assert 0 < status["real_time_factor"] <= status["worst_real_time_factor"]


def test_on_jack_the_audio_is_exact_and_status_knows_the_delay():
    with SoundServer("jack") as server:
        server.live("--strength", "0", *ROOMY)
        heard, status = server.pass_through(sound := hiss(2)), server.status()
    assert abs(np.median(find_delays(sound, heard, RATE // 5, RATE // 3)) - status["latency_ms"] * RATE / 1000) < 256
    assert np.mean(lined_up(sound, heard) == sound) > 0.99


def test_latency_is_measured_through_a_loopback_and_not_without():
    with SoundServer("jack", period=128) as server:
        result = json.loads(
            server.rtsep("latency", "--input", "mic", "--output", "mic", "--preset", "low-latency", "--json").stdout
        )
        assert "no loopback" in refusal(server.rtsep("latency", "--input", "mic", "--output", "headset"))
        swept = server.rtsep(
            "latency", "--input", "mic", "--output", "mic", "--sweep", "--preset", "classic", "--block", "128"
        )
    assert result["algorithmic_ms"] == 8 and 13 < result["round_trip_ms"] <= 25
    assert abs(result["round_trip_ms"] - result["reported_ms"]) < 128 / 48
    near, far = json.loads(Path("latency.json").read_text())["results"]
    assert far["round_trip_ms"] - near["round_trip_ms"] == pytest.approx(32, abs=5)
    assert swept.returncode == 0 and Path("latency.png").stat().st_size


def test_control_while_audio_runs():
    with SoundServer("jack") as server:
        daemon = server.live("--strength", "0", *ROOMY)
        path = server.folder / "rtsep" / "control.sock"
        assert [stat.S_IMODE(one.stat().st_mode) for one in (path, path.parent)] == [0o600, 0o700]

        def pester():
            assert "less than window" in refusal(server.rtsep("set", "--delay", "99"))
            assert "nobody" in refusal(server.rtsep("set", "--voice", "nobody", "--strength", "30"))
            assert "too much" in refusal(server.rtsep("set", "--window", "4096", "--iterations", "1024"))
            for garbage in (
                b"\xff\0\n",
                b"[1]\n",
                b'{"command": "set", "changes": {"mute": 3, "preset": []}}\n',
                b"[" * 70_000,
            ):
                with socket.socket(socket.AF_UNIX) as connection:
                    connection.connect(str(path))
                    connection.sendall(garbage)
                    assert "error" in json.loads(connection.recv(999))
            assert (
                server.rtsep("set", "--noise-components", "8", "--bypass", "--strength", "20", "--save").returncode == 0
            )

        heard = server.pass_through(tone(6), meanwhile=pester)[RATE : 5 * RATE]
        assert roughness(heard).max() < 0.002 and abs(decibels(heard, tone(1))) < 0.1
        assert "already running" in refusal(server.rtsep("live", "--input", "mic", "--output", "headset"))
        server.rtsep("set", "--mute", "--preset", "low-latency")
        assert not server.pass_through(tone(0.5)).any()
        assert server.rtsep("stop").returncode == daemon.wait(2) == 0
        assert "not running" in refusal(server.rtsep("status"))
        server.live("--window", "30")
        status = json.loads(server.rtsep("status", "--json").stdout)
        assert [status[name] for name in ("noise_components", "strength", "window", "mute")] == [8, 20, 30, False]


def test_a_jack_server_that_dies_and_returns():
    with SoundServer("jack") as server:
        daemon = server.live("--strength", "0", *ROOMY)
        server.crash()
        assert server.await_state("waiting", seconds=5)["reason"]
        server.start()
        server.await_state("running", seconds=20)
        assert pitch(server.pass_through(tone(1))) == pytest.approx(440, abs=2)
        server.crash()
        daemon.terminate()
        daemon.wait(5)


@pytest.mark.parametrize("kind", ["pulse", "pipewire"])
def test_the_output_never_moves_to_a_loudspeaker(kind):
    with SoundServer(kind) as server:
        earphones = server.add_sink("ear")
        server.daemon("live", "--input", "mic_in", "--output", "ear", "--strength", "0")
        with server.recording("headset.monitor") as room, server.playing(tone(20)):
            time.sleep(0.5)
            server.unplug([earphones])
            assert "ear" in server.await_state("waiting", seconds=2)["reason"]
            time.sleep(1)
            server.add_sink("ear")
            server.await_state("running")
            with server.recording("ear.monitor") as ear:
                until(lambda: np.abs(ear()).max() > 0.09)
            assert np.sum(np.abs(room()) > 0.001) < 0.1 * RATE


def test_feedback_is_refused_on_evidence_and_a_howl_is_muted():
    with SoundServer("pulse") as server:
        server.add_sink("desk", "sink_properties=device.form_factor=speaker")
        for source, output in ("headset.monitor", "headset"), ("mic_in", "mic"), ("mic_in", "desk"):
            assert "--allow-feedback" in refusal(server.rtsep("live", "--input", source, "--output", output))
        assert "--output" in refusal(server.rtsep("live"))
        server.add_sink("loudspeaker")  # a name is no evidence
        assert server.rtsep("live", "--output", "loudspeaker", "--duration", "0.5").returncode == 0
        server.pactl("set-source-volume", "mic_in", "6dB")
        server.daemon("live", "--input", "mic_in", "--output", "mic", "--allow-feedback", "--strength", "0")
        server.pass_through(hiss(0.2))
        server.await_state("howl", seconds=5)
        assert not server.pass_through(np.zeros(1), "mic.monitor")[-RATE // 4 :].any()


@pytest.mark.parametrize("kind", ["jack", "pipewire"])
def test_devices_are_listed_and_unknown_ones_refused(kind):
    with SoundServer(kind) as server:
        listed = json.loads(server.rtsep("devices", "--json").stdout)
        assert server.microphone in [device["name"] for device in listed["inputs"]]
        message = refusal(server.rtsep("live", "--input", "$(nope)", "--output", "headset"))
        assert "$(nope)" in message and server.microphone in message


def test_without_a_device_or_a_server(cli, monkeypatch):
    monkeypatch.setattr("rtsep.live.portaudio.query", list)
    assert "no audio device" in cli.error("devices")
    assert "no audio input" in cli.error("live")
    assert "no PulseAudio or PipeWire" in cli.error("mic")


def test_without_portaudio_files_still_work():
    hidden = "import ctypes.util as u; u.find_library = lambda name: None; from rtsep.cli.main import main; main()"
    results = [
        subprocess.run([sys.executable, "-c", hidden, one], capture_output=True, text=True) for one in ("live", "demo")
    ]
    assert "apt install libportaudio2" in refusal(results[0]) and results[1].returncode == 0
