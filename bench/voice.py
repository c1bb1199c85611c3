"""Enrolled voices, on talkers that no model was trained on. `python -m bench.voice`"""

import tempfile
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy import signal

import rtsep
from bench.common import RATE, folder, heading, level, mix, read, row
from rtsep.files.reading import Recording
from rtsep.measure.scores import si_sdr
from rtsep.training.enrolment import learn_voice


def enrolled(talker, scratch, seconds=60):
    """The model file of a talker in `corpus/speakers`."""
    path = Path(scratch, f"{talker.name}-{seconds}.npz")
    if not path.exists():
        audio = read(talker / "enrol.ogg")[: seconds * RATE, None]
        learn_voice([Recording(talker.name, RATE, 1, iter([audio]))]).save(path)
    return path


def another_microphone(speech):
    """A thin, peaky microphone in a small room."""
    time = np.arange(RATE // 5) / RATE
    tail = np.random.default_rng(0).standard_normal(len(time)) * np.exp(-time / 0.04)
    room = np.eye(1, len(time))[0] + 0.3 * tail / np.linalg.norm(tail)
    thin = signal.lfilter(*signal.butter(1, 250, "highpass", fs=RATE), signal.fftconvolve(speech, room)[: len(speech)])
    return (thin + signal.lfilter(*signal.iirpeak(2500, 1, RATE), thin)).astype(np.float32)


def gain(denoise, speech, interference, snr):
    noisy = mix(speech, interference, snr)
    return si_sdr(speech, denoise(noisy)) - si_sdr(speech, noisy)


def checks(scratch):
    talkers, noises = folder("speakers"), [read(path) for path in folder("dev/noise")]
    speech = {talker: read(talker / "test.flac")[: 15 * RATE] for talker in talkers}
    plain = partial(rtsep.denoise, rate=RATE)
    own = {talker: partial(plain, voice=enrolled(talker, scratch)) for talker in talkers}
    couples = list(permutations(talkers, 2))
    gains = np.array([gain(own[a], speech[a], speech[b], 0) for a, b in couples])
    same = np.array([a.name[0] == b.name[0] for a, b in couples])
    yield "another talker at 0 dB: SI-SDR gain", gains
    yield "the same, of the other sex", gains[~same]
    yield "the same, of the same sex", gains[same]
    low = {talker: partial(own[talker], preset="low-latency") for talker in talkers}
    yield "the same, with low-latency", [gain(low[a], speech[a], speech[b], 0) for a, b in couples]
    amid = [
        gain(own[a], speech[a], mix(speech[b], noises[index % len(noises)], 0), 0)
        for index, (a, b) in enumerate(couples)
    ]
    yield "the same, half of it noise", amid
    changed = {talker: another_microphone(audio) for talker, audio in speech.items()}
    yield "the same, through a changed microphone", [gain(own[a], changed[a], changed[b], 0) for a, b in couples]
    yield "another talker alone: level", [level(own[a](speech[b])) - level(speech[b]) for a, b in couples]
    for name, heard in ("the user alone: level", speech), ("the same, through a changed microphone", changed):
        yield name, [level(own[a](heard[a])) - level(heard[a]) for a in talkers]
    cases = [(a, noise) for index, a in enumerate(talkers) for noise in noises[index % 2 :: 2]]
    benefit = [gain(own[a], speech[a], noise, 5) - gain(plain, speech[a], noise, 5) for a, noise in cases]
    yield "noise at 5 dB: SI-SDR against no enrolment", benefit
    yield (
        "classic, noise at 0.6 dB: SI-SDR gain",
        [gain(partial(own[a], preset="classic"), speech[a], n, 0.6) for a, n in cases],
    )


if __name__ == "__main__":
    heading("dB", "mean", "lowest", "highest")
    with tempfile.TemporaryDirectory() as scratch:
        for name, values in checks(scratch):
            row(name, np.mean(values), np.min(values), np.max(values))
