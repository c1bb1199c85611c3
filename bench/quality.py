"""rtsep beside every peer: quality, CPU and delay. `python -m bench.quality --help`."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import soxr
import typer

import rtsep
from bench.common import PEER_CAVEATS, RATE, folder, heading, mix, pairs, peers, read, row
from rtsep.measure.scores import means, score
from rtsep.models import shipped
from rtsep.settings import PRESETS


def scores(denoise, test_set):
    mean = means([score(clean, denoise(noisy, RATE)) for clean, noisy in test_set])
    return "{si_sdr:.2f} / {pesq:.2f} / {stoi:.3f}".format(**mean)


def cost(name, audio):
    """CPU microseconds for each second of 48 kHz audio, and the delay in milliseconds."""
    if name not in PRESETS:
        _, spent, seconds = peers().run_timed(name, audio, 48_000)
        return round(1e6 * spent / seconds), peers().LATENCY_MS[name]
    engine, start = rtsep.Denoiser(48_000, name), time.process_time()
    engine.process(audio)
    return round(1e6 * (time.process_time() - start) * 48_000 / len(audio)), engine.latency / 48


def ablation(run, test_set):
    """Score the recipe's two short stages. The one without the NMF was trained with its hints at zero."""
    heading("network", "dev", "long recordings")
    for stage in "with-nmf", "without-nmf":
        weights = shipped.load_network(run / f"{stage}.npz")
        weights["detail.hints.weight"] *= stage == "with-nmf"
        shipped.network = lambda _, weights=weights: weights
        row(stage, *(scores(rtsep.denoise, one) for one in test_set))


def main(only: list[str] | None = None, sets: list[str] | None = None, ablation_run: Path | None = None):
    """`--only` takes presets and peers, `--sets` folders of the corpus, `--ablation-run` the recipe's output folder."""
    test_sets = {name: pairs(name) for name in sets or ("dev", "voicebank")}
    if ablation_run:
        return ablation(ablation_run, [test_sets["dev"], long_recordings()])
    timed = soxr.resample(np.concatenate([noisy for _, noisy in pairs("dev")[::24]]), RATE, 48_000)
    heading("", *(f"{name}: SI-SDR / PESQ / STOI" for name in test_sets), "CPU µs per s", "delay ms")
    for name in only or ["input", *PRESETS, *peers().PEERS]:
        if name == "input":
            row(name, *(scores(lambda audio, _: audio, one) for one in test_sets.values()), "", "")
        else:
            denoise = partial(rtsep.denoise, preset=name) if name in PRESETS else peers().PEERS[name]
            row(name, *(scores(denoise, one) for one in test_sets.values()), *cost(name, timed))
    return print(f"\n{PEER_CAVEATS}")


def long_recordings():
    """Half a minute of one talker in each dev noise, at 5 dB."""
    talkers = [read(path / "test.flac")[: 30 * RATE] for path in folder("speakers")]
    return [(talkers[i % 5], mix(talkers[i % 5], read(noise), 5)) for i, noise in enumerate(folder("dev/noise"))]


if __name__ == "__main__":
    typer.run(main)
