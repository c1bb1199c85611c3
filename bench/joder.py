"""Joder et al.'s protocol on our corpus: their sweeps, their four systems, and their future work."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import rtsep
from bench.common import FIGURES, RATE, folder, heading, mix, read, row
from rtsep.measure.figures import new_figure, save_figure
from rtsep.measure.scores import bss_eval, means
from rtsep.training.sources import learn

SWEEPS = {
    "iterations": (1, 2, 4, 8, 16, 32, 64),
    "window": (2, 4, 6, 8, 12, 16, 20, 25, 30),
    "noise_components": (1, 2, 4, 8, 12, 16),
    "delay": (0, 1, 2, 3, 4, 5, 6, 7),
}
FUTURE_WORK = {"sparsity": (0.3, 1), "continuity": (0.3, 1), "relaxation": (0.7, 1.4), "adaptation": (0.03, 0.3)}
SEGMENT, SNR = 6 * RATE, 0.6


class Experiment:
    """Twelve segments, as in the paper: each dev noise against one of five talkers, with that talker's own atoms."""

    def __init__(self, scratch):
        self.scratch, self.talkers, self.noises = Path(scratch), folder("speakers"), folder("dev/noise")
        self.cases = []
        for index, noise in enumerate(self.noises):
            talker = self.talkers[index % len(self.talkers)]
            speech = read(talker / "test.flac")[index // len(self.talkers) * SEGMENT :][:SEGMENT]
            self.cases.append((talker, speech, mix(speech, read(noise)[:SEGMENT], SNR)))

    def model(self, name, sounds, **training):
        path = self.scratch / f"{name}{''.join(map(str, training.values()))}.npz"
        if not path.exists():
            learn(([sound] for sound in sounds), most_frames=5000, **{"sparsity": 0} | training).save(path)
        return path

    def scores(self, denoise=partial(rtsep.denoise, preset="classic"), training=None, **options):  # noqa: B008
        rows = []
        for talker, speech, noisy in self.cases:
            voice = self.model(talker.name, [read(talker / "enrol.ogg")], **training or {})
            rows.append(bss_eval(speech, denoise(noisy, RATE, **{"voice": voice} | options), noisy))
        return list(means(rows).values())


def main(experiment):
    matched = experiment.model("matched", (read(path)[SEGMENT:] for path in experiment.noises))
    mismatched = experiment.model("mismatched", (read(path)[: 20 * RATE] for path in folder("train/noise")))
    heading("system", "SDR", "SIR", "SAR")
    row("input", experiment.scores(strength=0)[0], "", "")
    row("supervised, matched noise", *experiment.scores(noise=matched, noise_components=0))
    row("supervised, mismatched noise", *experiment.scores(noise=mismatched, noise_components=0))
    row("on-line semi-supervised", *experiment.scores())
    row("off-line semi-supervised", *experiment.scores(rtsep.denoise_offline))
    row("on-line, generic dictionary", *experiment.scores(voice=None))
    for name, values in FUTURE_WORK.items():
        for value in values:
            row(f"--{name} {value}", *experiment.scores(**{name: value}))
    row("train --span 2", *experiment.scores(training={"span": 2}))
    row("train --sparsity 1", *experiment.scores(training={"sparsity": 1}))
    row("generic, --adaptation 0.03", *experiment.scores(voice=None, adaptation=0.03))
    curves = {name: (name, values, {}) for name, values in SWEEPS.items()}
    curves["supervised: iterations"] = "iterations", SWEEPS["iterations"], {"noise": matched, "noise_components": 0}
    figure = new_figure(12, 2.8)
    for axes, (title, (name, values, options)) in zip(
        figure.subplots(1, len(curves), sharey=True), curves.items(), strict=True
    ):
        found = np.array([experiment.scores(**options, **{name: value}) for value in values])
        print(title, dict(zip(values, found.round(2).tolist(), strict=True)))
        lines = axes.plot(list(map(str, values)), found, marker=".")
        axes.set(xlabel=title)
    figure.axes[0].set(ylabel="dB")
    figure.legend(lines, ["SDR", "SIR", "SAR"], loc="outside right center")
    save_figure(figure, FIGURES / "joder.png", overwrite=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Experiment(scratch))
