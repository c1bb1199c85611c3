"""Fixed atoms that adapt under Gamma priors: eq. 7 of Virtanen and Cemgil."""

from rtsep.dsp.fastmath import at_least
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, aligned, f32, zeros
from rtsep.dsp.nmf import ATOM_FLOOR, Nmf, gather, publish_atom, refresh


class Prior(Struct):
    """A Gamma distribution for each bin of an NMF's first `count` atoms, with their present values as means."""

    count: int
    memory: float  # the share of past evidence that each update keeps; none, for eq. 7 as published
    shape: Floats  # k - 1
    rate: Floats  # 1/θ
    counts: Floats
    exposure: Floats

    def __init__(self, nmf: Nmf, shape: Floats, memory: float = 0) -> None:
        """`shape` is k, (atoms, bins)."""
        self.count, self.memory = len(shape), memory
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
        publish_atom(nmf, k)
    refresh(nmf, 0, nmf.frames)
