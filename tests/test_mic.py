"""The virtual microphone on PulseAudio and PipeWire, judged by the recorded audio."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from rtsep.models import voices
from tests.listening import added_delay_ms, decibels, hiss, lined_up, pitch, tone
from tests.sound_server import RATE, RTSEP, SoundServer, until


@pytest.fixture(params=["pulse", "pipewire"])
def server(request):
    with SoundServer(request.param) as running:
        yield running


def hears(recorded, hertz):
    """Wait until the newest audio is this tone, at about its full level."""

    def newest_is_the_tone():
        newest = recorded()[-RATE // 5 :]
        return abs(pitch(newest) - hertz) < 6 and abs(decibels(newest, tone(1))) < 1

    until(newest_is_the_tone, what=f"a tone of {hertz} Hz")


def recorded_sources(server):
    return [line.split("\t")[1] for line in server.pactl("list", "short", "source-outputs").splitlines()]


def test_it_denoises_only_while_somebody_listens(server, clean_48k):
    def defaults():
        return [
            server.pactl(*ask)
            for ask in (["get-default-source"], ["get-default-sink"], ["get-source-volume", "mic_in"])
        ]

    before = defaults()
    server.daemon("mic", "--cushion", "60")
    idle_streams, speech = recorded_sources(server), np.pad(clean_48k[: 3 * RATE], (2 * RATE, 0))
    assert server.status()["state"] == "idle" and defaults() == before
    noise = hiss(5, speech.std() / 2)
    heard = lined_up(speech, server.pass_through(speech + noise, "rtsep"))
    assert decibels(heard[RATE : 2 * RATE], noise) < -15 and abs(decibels(heard, speech)) < 4
    until(lambda: server.status()["state"] == "idle" and recorded_sources(server) == idle_streams, 3)


def test_there_is_exactly_one_however_it_ends(server):
    first = server.daemon("mic")
    assert "already running" in server.rtsep("mic").stderr
    first.kill()
    until(lambda: not any("rtsep" in name for name in server.sources()), 5)
    second = server.daemon("mic")
    assert server.run("pkill", "-KILL", "-P", str(second.pid)).returncode == 0  # the child that would clean up
    second.kill()
    second.wait()
    third = server.daemon("mic")
    assert [name for name in server.sources() if "rtsep" in name] == ["rtsep_sink.monitor", "rtsep"]
    third.terminate()
    assert third.wait(2) == 0 and not any("rtsep" in name for name in server.sources())


def test_it_follows_the_default_microphone_but_never_to_itself(server):
    server.plug_in("usb", "channels=2", "channel_map=front-left,front-right")
    server.daemon("mic", "--strength", "0", "--monitor", "headset")
    one_dead_channel = tone(30, 700)[:, None] * [0, 1]
    with (
        server.playing(tone(30)),
        server.playing(one_dead_channel, "usb"),
        server.recording("headset.monitor") as headset,
    ):
        hears(headset, 440)
        server.set_default("source", "usb_in")
        hears(headset, 700)
        server.set_default("source", "rtsep")
        time.sleep(1)
        with server.recording("rtsep") as virtual:
            hears(virtual, 700)
        assert server.status()["input"] == "usb_in"


def test_a_named_microphone_is_waited_for_and_never_swapped(server):
    name = "usb"
    modules = server.plug_in(name)
    server.daemon("mic", "--input", f"{name}_in", "--strength", "0")
    with server.playing(tone(30, 900)), server.recording("rtsep") as virtual:
        server.await_state("running")
        server.unplug(modules)
        assert name in server.await_state("waiting", seconds=2)["reason"]
        time.sleep(0.7)
        assert np.abs(virtual()).max() < 1e-3
        server.plug_in(name, rate=44_100)
        with server.playing(tone(20), name):
            hears(virtual, 440)


def test_after_a_freeze_the_delay_returns(server):
    daemon = server.daemon("mic", "--strength", "0")
    with server.playing(hiss(40)), server.recording("rtsep") as virtual:
        usual = np.median(added_delay_ms(server, "mic_in", "rtsep"))
        daemon.send_signal(signal.SIGSTOP)
        time.sleep(2)
        daemon.send_signal(signal.SIGCONT)
        time.sleep(1)
        after = np.median(added_delay_ms(server, "mic_in", "rtsep"))
        assert 32 < usual < 150 and 32 < after < 150  # bench/daemon.py has the tight figures
        assert np.abs(virtual()).max() < 1.5 * np.abs(hiss(40)).max() and server.status()["dropouts"] >= 1


def test_it_returns_with_the_server_and_stops_while_that_is_frozen(server):
    daemon = server.daemon("mic", "--strength", "0")
    with server.recording("rtsep"):
        server.await_state("running")
        server.crash()
    server.await_state("waiting", seconds=3)
    server.start()
    until(lambda: "rtsep" in server.sources())
    with server.playing(tone(20)), server.recording("rtsep") as virtual:
        hears(virtual, 440)
        for process in server.processes:
            process.send_signal(signal.SIGSTOP)
        server.await_state("waiting", seconds=3)
        assert server.rtsep("stop").returncode == daemon.wait(1) == 0
        for process in server.processes:
            process.send_signal(signal.SIGCONT)


def test_a_server_that_delivers_in_large_bursts_gets_a_wider_cushion():
    with SoundServer("pipewire", period=1024) as server:
        server.daemon("mic", "--strength", "0")

        def a_tone_arrives_whole():
            heard = server.pass_through(tone(4), "rtsep")
            server.await_state("idle")
            return abs(decibels(heard[RATE : 4 * RATE], tone(1))) < 0.5

        until(a_tone_arrives_whole, 25, "a whole tone")  # it widens in steps, and only as far as needed
        assert server.status()["buffering_ms"] < 101


def test_it_shares_a_single_core_with_the_server():
    cores = os.sched_getaffinity(0)
    with SoundServer("pulse") as server:
        daemon = server.daemon("mic", "--strength", "0", "--cushion", "60")
        for process in daemon, *server.processes:
            for thread in Path(f"/proc/{process.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {min(cores)})
        with server.playing(tone(20)):
            for _ in range(3):
                with server.recording("rtsep") as recorded:
                    hears(recorded, 440)
                server.await_state("idle")


def test_enrolling_from_the_microphone(clean_48k):
    speech = np.tile(clean_48k[np.convolve(np.abs(clean_48k), np.ones(999), "same") > 0.5], 4)
    with SoundServer("pulse") as server, server.playing(np.tile(speech, 2)):
        result = server.run(*RTSEP, "enrol", "me", "--duration", "23")
        with server.applied():
            assert voices.names() == ["me"], result.stderr
    assert "Read this aloud" in result.stderr
