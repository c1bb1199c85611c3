"""Fixed atoms that adapt under Gamma priors: eq. 7 of Virtanen and Cemgil."""

from rtsep.dsp.fastmath import at_least
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, aligned, f32, zeros
from rtsep.dsp.nmf import ATOM_FLOOR, Nmf, gather, refresh

_EVERY = 16  # frames between updates on a stream
_STREAM_MEMORY = 0.99  # for each of those: about 25 s
_LEVEL_FRAMES = 128


class Prior(Struct):
    """A Gamma distribution for each bin of an NMF's first `count` atoms, with their present values as means."""

    count: int
    memory: float  # the share of past evidence that each update keeps; none, for eq. 7 as published
    pace: float  # on a stream, the evidence in an average cell
    frames: int
    level: float
    shape: Floats  # k - 1
    rate: Floats  # 1/θ
    counts: Floats
    exposure: Floats

    def __init__(self, nmf: Nmf, shape: Floats, pace: float = 0) -> None:
        """`shape` is k, (atoms, bins)."""
        self.count, self.pace, self.memory = len(shape), pace, _STREAM_MEMORY if pace else 0
        self.shape = aligned(shape - 1, len(shape), nmf.width)
        self.rate = aligned(shape / nmf.atoms[: len(shape), : nmf.bins], len(shape), nmf.width)
        self.counts, self.exposure = zeros(len(shape), nmf.width), zeros(len(shape), nmf.width)


@kernel
def adapt_atoms(nmf: Nmf, prior: Prior, weight: float) -> None:
    """Move the atoms to their posterior's mode. `weight` turns the spectra into counts of evidence."""
    gather(nmf, 0, prior.count)
    for k in range(prior.count):
        total = f32(0)
        for at in range(k * nmf.width, k * nmf.width + nmf.bins):
            prior.counts[at] = prior.memory * prior.counts[at] + weight * nmf.atoms[at] * nmf.above[at]
            prior.exposure[at] = prior.memory * prior.exposure[at] + weight * nmf.below[at]
            mode = (prior.shape[at] + prior.counts[at]) / (prior.rate[at] + prior.exposure[at])
            nmf.atoms[at] = at_least(mode, ATOM_FLOOR)
            total += nmf.atoms[at]
        nmf.sums[k] = total
    refresh(nmf, 0, nmf.frames)


@kernel
def keep_adapting(nmf: Nmf, prior: Prior, total: float) -> None:
    """Adapt now and then to a stream whose newest frame sums to `total`, whatever its level."""
    if prior.pace:
        prior.frames += 1
        prior.level += (total - prior.level) / f32(min(prior.frames, _LEVEL_FRAMES))
        if prior.frames % _EVERY == 0:
            adapt_atoms(nmf, prior, f32(prior.pace * _EVERY * nmf.bins / nmf.frames) / prior.level)
