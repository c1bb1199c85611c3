"""What the refined presets must not damage, and the band above 8 kHz. `python -m bench.harm [PRESET]...`"""

import sys
from functools import partial

import numpy as np
import soxr
from scipy import signal

import rtsep
from bench.common import CORPUS, RATE, at_level, folder, heading, level, mix, pairs, read, row
from rtsep.measure.scores import si_sdr

RNG = np.random.default_rng(0)


def change(denoise, noisy, clean, span):
    return level(denoise(noisy, RATE)[span]) - level(clean[span])


def edges(denoise, speech):
    """The change in level of the first 100 ms after 20 s of room noise, and of the last 150 ms before more."""
    loud = np.flatnonzero(np.convolve(np.square(speech), np.ones(160) / 160, "same") > 0.02 * speech.var())
    clean = np.pad(speech[loud[0] : loud[-1]], (20 * RATE, RATE))
    out = denoise(
        clean + at_level(np.resize(read(CORPUS / "dev/noise/ceiling-fan.ogg"), len(clean)), level(speech) - 25), RATE
    )
    spans = slice(20 * RATE, 20 * RATE + 1600), slice(-RATE - 2400, -RATE)
    return [level(out[span]) - level(clean[span]) for span in spans]


def vowel(hertz, depth, formants):
    """Five seconds of pulses through three resonances: not the synthesiser that the network was trained with."""
    time = np.arange(5 * RATE) / RATE
    phase = np.cumsum(hertz * (1 + depth * np.sin(2 * np.pi * 5.5 * time))) / RATE
    sound = sum(np.sin(2 * np.pi * k * phase) / k for k in range(1, int(7000 / hertz)))
    for centre in formants:
        sound = signal.lfilter([1], [1, -2 * 0.98 * np.cos(2 * np.pi * centre / RATE), 0.98**2], sound)
    return at_level(np.pad(sound, (RATE, 0)), -26)


def stretched(speech):
    """A real vowel, held: its loudest pitch period repeated for five seconds with a slight vibrato."""
    middle = np.convolve(np.square(speech), np.ones(640), "same")[800:-800].argmax() + 800
    piece = speech[middle - 320 : middle + 320]
    period = 40 + np.correlate(piece, piece, "full")[639 + 40 : 639 + 220].argmax()
    position = np.cumsum(1 + 0.015 * np.sin(2 * np.pi * 5 * np.arange(5 * RATE) / RATE))
    return np.pad(np.interp(position, np.arange(period), piece[320 : 320 + period], period=period), (RATE, 0))


def steady_noises():
    time, white = np.arange(4 * RATE) / RATE, RNG.standard_normal(4 * RATE)
    hums = [sum(np.sin(2 * np.pi * mains * k * time + k * k) / k for k in range(1, 20)) for mains in (50, 60, 120, 220)]
    recorded = [
        read(CORPUS / f"dev/noise/{name}.ogg")[: 4 * RATE]
        for name in ("ceiling-fan", "inside-a-train", "washing-machine")
    ]
    return [white, signal.lfilter([1], [1, -0.98], white), *hums, *recorded]


def above_8k(sound):
    return level(signal.sosfilt(signal.butter(10, [8000, 16_000], "bandpass", fs=48_000, output="sos"), sound))


def full_band(denoise, rate):
    """Clean speech and noise alone above 8 kHz, and SI-SDR below it less that of 16 kHz audio."""

    def through(sound):
        return soxr.resample(denoise(soxr.resample(sound, 48_000, rate), rate), rate, 48_000)[: len(sound)]

    talkers = [read(CORPUS / f"fullband/speech/{name}.flac")[: 48_000 * 15] for name in ("p227", "p228")]
    noises = [read(path)[: 48_000 * 15] for path in folder("fullband/noise")]
    narrow = partial(soxr.resample, in_rate=48_000, out_rate=RATE)
    mixtures = [(narrow(speech), mix(speech, noise, 5)) for speech in talkers for noise in noises]
    return (
        [above_8k(through(speech)) - above_8k(speech) for speech in talkers],
        [above_8k(through(noise)[48_000:]) - above_8k(noise[48_000:]) for noise in noises],
        [
            si_sdr(clean, narrow(through(noisy))) - si_sdr(clean, denoise(narrow(noisy), RATE))
            for clean, noisy in mixtures
        ],
    )


def checks(preset):
    denoise, dev = partial(rtsep.denoise, preset=preset), pairs("dev")
    talkers = [read(path)[: 8 * RATE] for path in folder("dev/speech")]
    outputs = [denoise(speech, RATE) for speech in talkers]
    yield "clean speech: SI-SDR", list(map(si_sdr, talkers, outputs))
    yield "clean speech: level", [level(out) - level(speech) for speech, out in zip(talkers, outputs, strict=True)]
    yield from zip(
        ("beginning after a pause", "soft ending"),
        np.transpose([edges(denoise, one) for one in talkers[::2]]),
        strict=True,
    )
    shapes = (700, 1200, 2600), (300, 2300, 3000), (450, 800, 2800)
    sung = [vowel(hertz, depth, shape) for hertz in (110, 180, 330) for depth in (0.005, 0.02) for shape in shapes]
    for name, held in ("held vowel, synthetic", sung), ("held vowel, looped", map(stretched, talkers[::2])):
        yield (
            name,
            [change(denoise, mix(one, RNG.standard_normal(len(one)), 30), one, slice(3 * RATE, None)) for one in held],
        )
    yield "steady noise after 1 s", [change(denoise, one, one, slice(RATE, -RATE // 10)) for one in steady_noises()]
    typing = [pair for pair, path in zip(dev, folder("dev/clean"), strict=True) if "keyboard" in path.name]
    yield (
        "typing during speech: SI-SDR gain",
        [si_sdr(clean, denoise(noisy, RATE)) - si_sdr(clean, noisy) for clean, noisy in typing],
    )
    for rate in 44_100, 48_000:
        names = "clean speech above 8 kHz", "noise above 8 kHz", "SI-SDR against 16 kHz"
        yield from zip((f"{rate / 1000:g} kHz: {name}" for name in names), full_band(denoise, rate), strict=True)
    clean, noisy = (np.concatenate(side) for side in zip(*dev[2::12], strict=True))
    engine = rtsep.Denoiser(RATE, preset)
    minutes = [si_sdr(clean[: -engine.latency], engine.process(noisy)[engine.latency :]) for _ in range(60)]
    yield "SI-SDR, 60th minute less the first", [minutes[-1] - minutes[0]]


if __name__ == "__main__":
    for preset in sys.argv[1:] or ["default", "low-latency"]:
        heading(f"{preset} (dB)", "mean", "lowest", "highest")
        for name, values in checks(preset):
            row(name, np.mean(values), np.min(values), np.max(values))
