"""Multiplicative updates for KL-divergence NMF: V ≈ H @ W, one row a frame.

These are eqs. 2 and 3 of Joder et al. with optional cell weights, and with the sparseness and
Gamma-prior terms of Virtanen and Cemgil's eqs. 6 and 7. Every system in rtsep runs on them.
"""

import math

import numpy as np

from rtsep.dsp.fastmath import at_least
from rtsep.dsp.jit import kernel
from rtsep.dsp.matmul import dot_products, matmul
from rtsep.dsp.memory import LANES, Floats, Struct, aligned, copy, f32, padded, zeros
from rtsep.dsp.vector import load, splat, store

# A zero would be permanent under multiplication. The floors' products stay clear of denormals.
SPECTRUM_FLOOR = f32(1e-12)
ACTIVATION_FLOOR = f32(1e-16)
ATOM_FLOOR = f32(1e-8)
_TINY = f32(1e-30)
_LEAST_STEP = f32(1e-6)
BLOCK = 64  # frames handled at once, so that scratch stays in cache however long the window is


class Nmf(Struct):
    """The first `fixed` atoms never change; the `learnt` ones follow. Each atom sums to one."""

    bins: int
    width: int  # bins, padded
    frames: int
    fixed: int
    learnt: int
    stride: int  # atoms, padded
    weighted: int
    sparsity: float
    continuity: float  # the pull of each frame's activations towards its anchor
    relaxation: float  # the power that each activation update is raised to
    costs: Floats  # (stride): the sparseness penalty on each atom's activations
    anchors: Floats  # (frames, stride): the activations of the frame before
    spectra: Floats  # V (frames, width), already multiplied by the weights
    weights: Floats  # (frames, width)
    activations: Floats  # H (frames, stride)
    atoms: Floats  # W (fixed + learnt, width)
    sums: Floats  # (stride): one, unless the atom adapts under a prior
    fixed_part: Floats  # the fixed atoms' share of H @ W; it outlives a hop, which saves a product
    ratio: Floats
    above: Floats
    below: Floats

    def __init__(self, fixed: Floats, learnt: Floats, frames: int, weighted: bool = False) -> None:
        """`fixed` and `learnt` are (atoms, bins), at any scale."""
        atoms = np.maximum(normalised(np.concatenate([fixed, learnt])), ATOM_FLOOR)
        self.fixed, self.learnt, self.frames, self.weighted = len(fixed), len(learnt), frames, weighted
        self.bins = atoms.shape[1]
        self.width, self.stride = padded(self.bins), padded(len(atoms))
        self.atoms = aligned(atoms, self.stride, self.width)[: len(atoms)]
        self.spectra, self.fixed_part = zeros(frames, self.width), zeros(frames, self.width)
        self.weights = zeros(frames if weighted else 1, self.width)
        self.activations, self.anchors = zeros(frames, self.stride), zeros(frames, self.stride)
        self.costs, self.sums, self.relaxation = zeros(self.stride), aligned(np.ones(self.stride)), 1.0
        self.ratio = zeros(BLOCK, self.width)
        self.above, self.below = (zeros(max(BLOCK * self.stride, len(atoms) * self.width)) for _ in range(2))

    def regularise(self, atoms: int, sparsity: float, continuity: float = 0, relaxation: float = 1) -> None:
        """`sparsity` is λ on the first `atoms` atoms, as it would be with those scaled to unit length."""
        self.costs[:atoms] = sparsity * np.linalg.norm(self.atoms[:atoms], axis=1)
        self.sparsity, self.continuity, self.relaxation = sparsity, continuity, relaxation


def normalised(atoms: Floats) -> Floats:
    return atoms / np.maximum(atoms.sum(axis=-1, keepdims=True), _TINY)


@kernel
def estimate(nmf: Nmf, out: Floats, frame: int, first_atom: int, count: int) -> None:
    """out (width) = what `count` atoms explain of one frame."""
    if first_atom == 0 and count == nmf.fixed:
        copy(out, nmf.fixed_part[frame * nmf.width :], nmf.width)
    else:
        activations = nmf.activations[frame * nmf.stride + first_atom :]
        matmul(out, activations, nmf.atoms[first_atom * nmf.width :], 1, count, nmf.width, 0, 1, False)


@kernel
def refresh(nmf: Nmf, first: int, count: int) -> None:
    """Bring `fixed_part` up to date after the activations of these frames have changed."""
    if nmf.fixed:
        out, activations = nmf.fixed_part[first * nmf.width :], nmf.activations[first * nmf.stride :]
        matmul(out, activations, nmf.atoms, count, nmf.fixed, nmf.width, nmf.stride, 1, False)


@kernel
def _find_ratio(nmf: Nmf, first: int, count: int) -> None:
    """ratio = V / (H @ W) for at most BLOCK frames."""
    width, ratio = nmf.width, nmf.ratio
    activations = nmf.activations[first * nmf.stride + nmf.fixed :]
    matmul(ratio, activations, nmf.atoms[nmf.fixed * width :], count, nmf.learnt, width, nmf.stride, 1, False)
    spectra, fixed_part = nmf.spectra[first * width :], nmf.fixed_part[first * width :]
    for i in range(count * width):
        ratio[i] = spectra[i] / (fixed_part[i] + ratio[i] + _TINY)


@kernel
def update_activations(nmf: Nmf, first: int, count: int) -> None:
    width, stride, above, below = nmf.width, nmf.stride, nmf.above, nmf.below
    costs, continuity = nmf.costs, nmf.continuity
    for start in range(first, first + count, BLOCK):
        rows = min(BLOCK, first + count - start)
        activations, anchors = nmf.activations[start * stride :], nmf.anchors[start * stride :]
        _find_ratio(nmf, start, rows)
        dot_products(above, nmf.ratio, nmf.atoms, rows, nmf.fixed + nmf.learnt, width)
        if nmf.weighted:
            dot_products(below, nmf.weights[start * width :], nmf.atoms, rows, nmf.fixed + nmf.learnt, width)
        pull, tiny = splat(continuity), splat(_TINY)
        for row in range(rows):
            seen = below[row * stride :] if nmf.weighted else nmf.sums
            for k in range(0, stride, LANES):
                at = row * stride + k
                gathered = load(activations, at) * load(above, at) + pull * load(anchors, at)
                store(above, at, gathered / (load(seen, k) + load(costs, k) + pull + tiny))
        if nmf.relaxation != 1:
            for i in range(rows * stride):
                above[i] *= (above[i] / (activations[i] + _TINY) + _LEAST_STEP) ** (nmf.relaxation - f32(1))
        for i in range(rows * stride):
            activations[i] = at_least(above[i], ACTIVATION_FLOOR)
        refresh(nmf, start, rows)


@kernel
def gather(nmf: Nmf, first_atom: int, count: int) -> None:
    """The two halves of the atom update, over all frames: above = Hᵀ @ ratio and below = Hᵀ @ weights."""
    width, stride, below = nmf.width, nmf.stride, nmf.below
    for start in range(0, nmf.frames, BLOCK):
        rows = min(BLOCK, nmf.frames - start)
        activations = nmf.activations[start * stride + first_atom :]
        _find_ratio(nmf, start, rows)
        matmul(nmf.above, activations, nmf.ratio, count, rows, width, 1, stride, start > 0)
        if nmf.weighted:
            matmul(below, activations, nmf.weights[start * width :], count, rows, width, 1, stride, start > 0)
    if not nmf.weighted:
        for k in range(count):
            used = f32(0)
            for t in range(nmf.frames):
                used += nmf.activations[t * stride + first_atom + k]
            for f in range(0, width, LANES):
                store(below, k * width + f, splat(used))


@kernel
def _length(atom: Floats, bins: int) -> float:
    total = f32(0)
    for f in range(bins):
        total += atom[f] * atom[f]
    return math.sqrt(total)


@kernel
def update_atoms(nmf: Nmf) -> None:
    """Update the learnt atoms on all frames, and move their scale into the activations."""
    bins, width, stride, frames = nmf.bins, nmf.width, nmf.stride, nmf.frames
    if nmf.learnt:
        gather(nmf, nmf.fixed, nmf.learnt)
    for k in range(nmf.learnt):
        atom, above, below = nmf.atoms[(nmf.fixed + k) * width :], nmf.above[k * width :], nmf.below[k * width :]
        activations = nmf.activations[nmf.fixed + k :]
        sparse = nmf.costs[nmf.fixed + k] > 0
        if sparse:  # the penalty depends on the atom's length, so it has a slope here too
            slope = nmf.sparsity * below[0] / _length(atom, bins)
            for f in range(bins):
                below[f] += slope * atom[f]
        total = f32(0)
        for f in range(width):
            above[f] = atom[f] * (above[f] / (below[f] + _TINY))
            total += above[f]
        if total > _TINY:
            for f in range(bins):
                atom[f] = at_least(above[f] / total, ATOM_FLOOR)
            for t in range(frames):
                activations[t * stride] *= total
            if sparse:
                nmf.costs[nmf.fixed + k] = nmf.sparsity * _length(atom, bins)


@kernel
def set_frame(nmf: Nmf, frame: int, magnitudes: Floats) -> float:
    """Store one frame of V, unweighted, and return its sum."""
    spectrum = nmf.spectra[frame * nmf.width :]
    total = f32(0)
    for f in range(nmf.bins):
        spectrum[f] = at_least(magnitudes[f], SPECTRUM_FLOOR)
        total += spectrum[f]
    return total


@kernel
def anchor(nmf: Nmf, frame: int, previous: int) -> None:
    copy(nmf.anchors[frame * nmf.stride :], nmf.activations[previous * nmf.stride :], nmf.stride)


@kernel
def carry_over(nmf: Nmf, frame: int, source: int, total: float) -> None:
    """Start a frame's activations from another frame's, summing to `total`.

    A tenth is spread evenly, so that an atom which has faded can return at once.
    """
    count, activations = nmf.fixed + nmf.learnt, nmf.activations[frame * nmf.stride :]
    anchor(nmf, frame, source)
    copy(activations, nmf.activations[source * nmf.stride :], count)
    before = _TINY
    for k in range(count):
        before += activations[k]
    for k in range(count):
        activations[k] = total * (f32(0.9) * (activations[k] / before) + f32(0.1) / f32(count))
    refresh(nmf, frame, 1)
