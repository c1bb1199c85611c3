"""Measurements on recorded audio, for the tests and benchmarks."""

import os
import selectors
import subprocess
import time

import numpy as np

from rtsep.measure.latency import find_delays
from tests.sound_server import RATE


def decibels(sound, reference=1.0):
    return 10 * np.log10((np.mean(np.square(sound)) + 1e-20) / np.mean(np.square(reference)))


def hiss(seconds, level=0.03, rate=RATE, seed=0):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * rate), np.float32)


def tone(seconds, hertz=440, level=0.1, rate=RATE):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def pitch(sound, rate=RATE):
    return np.abs(np.fft.rfft(sound * np.hanning(len(sound)))).argmax() * rate / len(sound)


def roughness(sound, hertz=440, rate=RATE):
    """What is left of each sample when a steady tone's recurrence is taken out: large at a click or a gap."""
    return np.abs(sound[2:] - 2 * np.cos(2 * np.pi * hertz / rate) * sound[1:-1] + sound[:-2])


def gaps(recording, hertz=440, level=0.1):
    """Breaks in a recorded tone, counting those within a quarter of a second of each other as one."""
    sounding = np.flatnonzero(np.abs(recording) > level / 2)
    inner = recording[sounding[0] + RATE // 2 : sounding[-1] - RATE // 2]
    breaks = np.flatnonzero(roughness(inner, hertz) > level / 300)
    return int(np.sum(np.diff(breaks, prepend=-RATE) > RATE // 4))


def lined_up(sent, heard):
    """`heard`, cut to match `sent`."""
    size = 1 << (len(sent) + len(heard)).bit_length()
    delay = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(sent, size).conj())[: len(heard)].argmax()
    return np.pad(heard[delay:], (0, len(sent)))[: len(sent)]


def added_delay_ms(server, before, after, seconds=1.5):
    """How much later hiss that is playing arrives from one source than from another, for each fifth of a second."""
    recorders = [
        server.spawn("parec", *server.raw(source), "--latency-msec=10", stdout=subprocess.PIPE)
        for source in (before, after)
    ]
    sounds, origins = [b"", b""], [[], []]
    with selectors.DefaultSelector() as selector:
        for index, recorder in enumerate(recorders):
            selector.register(recorder.stdout, selectors.EVENT_READ, index)
        while min(map(len, sounds)) < 4 * RATE * seconds:
            ready = selector.select(5)
            assert ready, "a source gives no audio"
            for key, _ in ready:
                sounds[key.data] += os.read(key.fd, 1 << 20)
                origins[key.data].append(time.monotonic() - len(sounds[key.data]) / 4 / RATE)
    for recorder in recorders:
        recorder.kill()
        recorder.communicate()
    first, second = (np.frombuffer(sound[: len(sound) // 4 * 4], np.float32) for sound in sounds)
    # When each recording's first sample would have arrived, going by the later half of its deliveries.
    starts = [np.percentile(origin[len(origin) // 2 :], 10) for origin in origins]
    lead, skipped = RATE // 4, RATE // 2
    delays = (
        np.array(find_delays(first[skipped : -RATE // 2], second[skipped - lead :], RATE // 5, lead + RATE // 3)) - lead
    )
    return 1000 * (delays / RATE + starts[1] - starts[0])
