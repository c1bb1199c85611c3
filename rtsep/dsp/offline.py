"""NMF on a whole spectrogram at once."""

from collections.abc import Iterator

import numpy as np

from rtsep.dsp.jit import entry
from rtsep.dsp.memory import Floats
from rtsep.dsp.nmf import SPECTRUM_FLOOR, Nmf, refresh, update_activations, update_atoms
from rtsep.dsp.priors import Prior, adapt_atoms


@entry
def _iterate(nmf: Nmf, prior: Prior, weight: float, first: bool) -> None:
    if first:
        refresh(nmf, 0, nmf.frames)
    update_activations(nmf, 0, nmf.frames)
    update_atoms(nmf)
    if prior.count:
        adapt_atoms(nmf, prior, weight)


def start(spectra: Floats, fixed: Floats, learnt: int, rng: np.random.Generator) -> Nmf:
    """A factorisation of (frames, bins) from random values. It holds the spectra scaled to a mean of one."""
    frames, bins = spectra.shape
    nmf = Nmf(fixed, rng.uniform(0.1, 1, (learnt, bins)).astype(np.float32), frames)
    nmf.spectra[:, :bins] = np.maximum(spectra / (spectra.mean() + SPECTRUM_FLOOR), SPECTRUM_FLOOR)
    nmf.activations[:, : len(fixed) + learnt] = rng.uniform(0.1, 1, (frames, len(fixed) + learnt))
    return nmf


def iterations(nmf: Nmf, count: int, shape: Floats | None = None) -> Iterator[int]:
    """Update in place, yielding after each iteration. With their Gamma `shape`, the fixed atoms adapt."""
    prior = Prior(nmf, np.empty((0, nmf.bins), np.float32) if shape is None else shape)
    for iteration in range(count):
        _iterate(nmf, prior, 1.0, iteration == 0)
        yield iteration
