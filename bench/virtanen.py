"""Virtanen and Cemgil's protocol on our corpus: their Table 1, and the curves over λ and q."""

from dataclasses import replace
from functools import cache

import numpy as np

import rtsep
from bench.common import FIGURES, RATE, at_level, folder, heading, level, read, row
from rtsep.dsp import spectra
from rtsep.measure.figures import new_figure, save_figure
from rtsep.separation import unmixer
from rtsep.settings import METHODS
from rtsep.training.sources import learn

SPARSITIES, VARIANCE_SCALES = (0, 0.1, 0.3, 1, 3, 10), (0.01, 0.1, 1, 10, 100)


def talkers(name, sex):
    return [at_level(read(path), -26) for path in folder(name) if path.name.startswith(sex)]


@cache
def models(method, components, mel=True):
    """One for women and one for men, from talkers who are not in the mixtures."""
    options = {"mel": True, "most_frames": 10_000} if mel else {}
    return [learn(([one] for one in talkers("train/speech", sex)), method, components, **options) for sex in "fm"]


@cache
def couples(corpus=""):
    women, men = ([at_level(one[: 6 * RATE], -26) for one in talkers("dev/speech", f"{sex}_{corpus}")] for sex in "fm")
    return list(zip(women, men, strict=False))


def spectrogram_snr(pair, **options):
    found = []
    for sources in couples():
        *parts, mixed = (spectra.to_mel(np.abs(spectra.transform(one, mel=True))) for one in (*sources, sum(sources)))
        shares = unmixer(pair, smoothing=0, **options).shares(mixed)
        found += [level(part) - level(part - share * mixed) for part, share in zip(parts, shares, strict=True)]
    return np.mean(found)


def waveform_snr(pair, corpus, **options):
    separated = [
        zip(sources, rtsep.separate(sum(sources), RATE, pair, **options), strict=True) for sources in couples(corpus)
    ]
    return np.mean([level(source) - level(source - part) for one in separated for source, part in one])


def main():
    heading("spectrogram SNR", "30 fixed", "30 adaptive", "70 fixed", "70 adaptive")
    for method in METHODS:
        row(
            method,
            *(spectrogram_snr(models(method, n), adaptive=adaptive) for n in (30, 70) for adaptive in (False, True)),
        )
    heading("waveform SNR, 70 components", "all", "all, adaptive", "audiobook readers", "speechocean762")
    for method, mel in ("gamma", False), ("gamma", True), ("nmf", False):
        cases = ("", False), ("", True), ("libri", False), ("ocean", False)
        found = (waveform_snr(models(method, 70, mel), corpus, adaptive=adaptive) for corpus, adaptive in cases)
        row(f"{method}{' --mel' * mel}", *found)
    gamma = models("gamma", 70)
    rescaled = [[replace(model, shape=model.shape * 0.1 / q) for model in gamma] for q in VARIANCE_SCALES]
    curves = {
        "sparseness λ": (SPARSITIES, [spectrogram_snr(gamma, adaptive=True, sparsity=value) for value in SPARSITIES]),
        "variance scale q": (VARIANCE_SCALES, [spectrogram_snr(pair, adaptive=True) for pair in rescaled]),
    }
    figure = new_figure(7, 2.8)
    for axes, (title, (values, found)) in zip(figure.subplots(1, 2, sharey=True), curves.items(), strict=True):
        print(title, dict(zip(values, np.round(found, 2).tolist(), strict=True)))
        axes.plot(list(map(str, values)), found, marker=".")
        axes.set(xlabel=title)
    figure.axes[0].set(ylabel="spectrogram SNR (dB)")
    save_figure(figure, FIGURES / "virtanen.png", overwrite=True)


if __name__ == "__main__":
    main()
