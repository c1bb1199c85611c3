"""CPU for each preset and feature through each interface, beside the peers. Run it on a quiet machine."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

import rtsep
from bench.common import PEER_CAVEATS, RATE, folder, heading, pairs, peers, row
from bench.voice import enrolled

RATES = 16_000, 44_100, 48_000
RTSEP = [sys.executable, "-m", "rtsep"]


def least(measure, times=3):
    return min(measure() for _ in range(times))


def api_cost(audio, rate, block=None, **options):
    """Microseconds of CPU for each second of audio."""
    engine = rtsep.Denoiser(rate, **options)
    blocks = np.split(audio, range(block, len(audio), block)) if block else [audio]

    def once():
        start = time.process_time()
        for one in blocks:
            engine.process(one)
        return time.process_time() - start

    return round(1e6 * least(once) * rate / len(audio))


def peer_cost(name, audio, rate):
    return round(1e6 * least(lambda: np.divide(*peers().run_timed(name, audio, rate)[1:])))


def command(*arguments, stdin=None):
    """Seconds on the clock, and the peak memory in MiB."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [*RTSEP, *map(str, arguments)], stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        while child.poll() is None:  # a child's ru_maxrss would include this process's own
            lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
            peak = max([peak] + [int(line.split()[1]) // 1024 for line in lines if line.startswith("VmHWM")])
            time.sleep(0.01)
    assert child.returncode == 0, arguments
    return time.perf_counter() - start, peak


def engines(audio, scratch):
    voice = enrolled(folder("speakers")[0], scratch)
    features = {name: {"preset": name} for name in ("default", "low-latency", "classic")}
    features |= {f"{name} --voice": {"preset": name, "voice": voice} for name in ("default", "low-latency")}
    features["classic --noise, supervised"] = {
        "preset": "classic",
        "noise": folder("dev/noise")[0],
        "noise_components": 0,
    }
    rnnoise, webrtc = peer_cost("rnnoise", audio[48_000], 48_000), peer_cost("webrtc", audio[16_000], 16_000)
    heading("µs of CPU per second", "16 kHz", "44.1 kHz", "48 kHz", "48 kHz / RNNoise", "16 kHz / WebRTC")
    for name, options in features.items():
        costs = [api_cost(audio[rate], rate, **options) for rate in RATES]
        row(name, *costs, f"{costs[2] / rnnoise:.3f}", costs[0] / webrtc)
    row("RNNoise", "", "", rnnoise, "", "")
    row("WebRTC", webrtc, "", peer_cost("webrtc", audio[48_000], 48_000), "", "")
    heading("the same at 48 kHz, by block", "32", "480", "4096", "whole", "silence", "µs added to a 10 ms call")
    for preset in "default", "low-latency", "classic":
        costs = [api_cost(audio[48_000], 48_000, block, preset=preset) for block in (32, 480, 4096, None)]
        row(
            preset,
            *costs,
            api_cost(np.zeros(60 * 48_000, np.float32), 48_000, preset=preset),
            (costs[1] - costs[3]) / 100,
        )


def doors(audio, scratch):
    def recording(name, rate, seconds):
        (path := Path(scratch, name)).parent.mkdir(exist_ok=True)
        with soundfile.SoundFile(path, "w", rate, 1) as file:
            for start in range(0, seconds * rate, len(audio[rate])):
                file.write(audio[rate][: seconds * rate - start])
        return path

    out = Path(scratch, "out.wav")
    heading("command, start-up included", "seconds", "MiB")
    row("--help", *least(lambda: command("--help")))
    row("denoise, 3 s file", *least(lambda: command("denoise", recording("a.wav", 48_000, 3), out, "-f")))
    for rate, minutes in (16_000, 6), (44_100, 6), (48_000, 60), (48_000, 6):
        row(
            f"denoise, {minutes} min at {rate / 1000:g} kHz",
            *command("denoise", recording("a.wav", rate, 60 * minutes), out, "-f"),
        )
    for preset in "low-latency", "classic":
        row(
            f"denoise, 6 min at 48 kHz, {preset}",
            *command("denoise", Path(scratch, "a.wav"), out, "-f", "--preset", preset),
        )
    with subprocess.Popen(["cat", Path(scratch, "a.wav")], stdout=subprocess.PIPE) as cat:
        row("pipe, 6 min at 48 kHz", *command("denoise", "-", "-", stdin=cat.stdout))
    for number in range(120):
        recording(f"many/{number}.wav", 48_000, 3)
    row("folder, 120 files of 3 s", *command("denoise", Path(scratch, "many"), Path(scratch, "outs")))
    os.environ["XDG_DATA_HOME"] = scratch
    row("enrol, 4 min", *command("enrol", "me", folder("speakers")[1] / "enrol.ogg"))
    row(
        "train, an hour, gamma",
        *command("train", Path(scratch, "m.npz"), recording("a.wav", 16_000, 3600), "--method", "gamma"),
    )
    sources = "--source", "me", "--source", Path(scratch, "m.npz")
    row("separate, 6 min", *command("separate", recording("a.wav", 16_000, 360), Path(scratch, "parts"), *sources))
    os.environ["XDG_CACHE_HOME"] = scratch
    row("denoise, 3 s file, first run", *command("denoise", recording("a.wav", 48_000, 3), out, "-f"))


if __name__ == "__main__":
    noisy = np.concatenate([noisy for _, noisy in pairs("dev")[::40]])
    with tempfile.TemporaryDirectory() as scratch:
        for part in [globals()[name] for name in sys.argv[1:]] or (engines, doors):
            part({rate: soxr.resample(noisy, RATE, rate) for rate in RATES}, scratch)
    print(f"\n{PEER_CAVEATS}")
