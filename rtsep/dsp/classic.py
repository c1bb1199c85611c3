"""Sliding-window NMF as published by Joder et al., sections 3.1 to 3.3."""

import math

import numpy as np

from rtsep.dsp.bands import WIDTH
from rtsep.dsp.fastmath import at_most
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Ints, Struct, aligned, c_function, copy, f32, zeros
from rtsep.dsp.nmf import Nmf, anchor, estimate, normalised, refresh, set_frame, update_activations, update_atoms
from rtsep.dsp.priors import Prior, keep_adapting
from rtsep.dsp.stft import Stft, analyse, apply_gains, overlap_add, spectrum
from rtsep.settings import Settings

_DRAWS = 251  # random starting columns, drawn once and used in turn
# After one iteration the start still acts as a prior, so its scale matters. Learnt noise starts as
# loud as the quietest recent frame, and the speech atoms share the rest as they did in training.
_QUIET_FRAMES, _MOST_NOISE = 20, f32(0.9)


class Classic(Struct):
    """Atoms that span several frames are fitted to that many frames laid end to end, oldest first."""

    nmf: Nmf  # the window, a ring
    prior: Prior
    separating: int  # channel n gets source n, instead of all getting the first
    bins: int
    count: int  # frames so far
    delay: int
    iterations: int
    bounds: Ints  # each source's first atom, then the number of atoms
    draws: Floats  # each source has an equal part
    totals: Floats  # (_QUIET_FRAMES), a ring
    magnitudes: Floats
    part: Floats
    whole: Floats
    gains: Floats

    def __init__(self, sources: list[Floats], shape: Floats, settings: Settings, separating: bool = False) -> None:
        """`sources` are fixed atoms, (atoms, span, bins) each; the learnt ones join the last.

        `shape` is the Gamma shape of the first source's atoms.
        """
        rng = np.random.default_rng(settings.seed)
        self.bins = sources[0].shape[2]
        fixed = np.concatenate(sources).reshape(-1, sources[0][0].size)
        learnt = rng.uniform(0.1, 1, (settings.noise_components, fixed.shape[1])).astype(np.float32)
        # With nothing to learn, frames are independent and only those not yet put out are needed.
        learning = len(learnt) or settings.adaptation
        self.nmf = nmf = Nmf(fixed, learnt, settings.window if learning else settings.delay + 1)
        nmf.regularise(
            len(fixed) if separating else len(sources[0]), settings.sparsity, settings.continuity, settings.relaxation
        )
        self.prior = Prior(nmf, shape.reshape(len(shape), -1), settings.adaptation)
        self.delay, self.iterations = settings.delay, settings.iterations
        sizes = np.array([len(source) for source in sources], np.int64)
        sizes[-1] += len(learnt)
        self.bounds = np.concatenate([[0], np.cumsum(sizes)])
        usage = [len(source) * normalised(source.sum(axis=(1, 2))) for source in sources]
        usage[-1] = np.append(usage[-1], np.ones(len(learnt), np.float32))
        draws = [rng.uniform(0.7, 1.3, (_DRAWS, len(used))).astype(np.float32) * used for used in usage]
        shares = [normalised(draw) / len(draws) for draw in draws]
        self.draws = aligned(np.concatenate(shares, axis=1), _DRAWS, nmf.stride)
        self.totals = aligned(np.full(_QUIET_FRAMES, np.inf))
        self.magnitudes, self.part, self.whole, self.gains = (zeros(nmf.width + WIDTH) for _ in range(4))
        self.separating, self.filter_hop = separating, _filter_hop()


@kernel
def _stack_magnitudes(state: Classic, stft: Stft) -> None:
    bins, older = state.bins, state.nmf.bins - state.bins
    copy(state.magnitudes, state.magnitudes[bins:], older)
    newest = state.magnitudes[older:]
    for f in range(bins):
        newest[f] = 0
    for part in range(2 * stft.channels):
        values = spectrum(stft, 0)[part * stft.plane :]
        for f in range(bins):
            newest[f] += values[f] * values[f]
    for f in range(bins):
        newest[f] = math.sqrt(newest[f])


@kernel
def _draw_activations(state: Classic, out: Floats, total: float) -> None:
    state.totals[state.count % _QUIET_FRAMES], noise = total, total / f32(2)
    if state.nmf.learnt:
        noise = _MOST_NOISE * total
        for t in range(_QUIET_FRAMES):
            noise = at_most(noise, state.totals[t])
    draw, speech_atoms = state.draws[state.count % _DRAWS * state.nmf.stride :], state.bounds[1]
    for k in range(state.nmf.stride):
        out[k] = f32(2) * draw[k] * (total - noise if k < speech_atoms else noise)


@kernel
def _factorise(state: Classic, stft: Stft) -> None:
    """Slide the window on by one frame and run the updates."""
    nmf = state.nmf
    _stack_magnitudes(state, stft)
    frame = state.count % nmf.frames
    total = set_frame(nmf, frame, state.magnitudes)
    anchor(nmf, frame, (frame - 1) % nmf.frames)
    _draw_activations(state, nmf.activations[frame * nmf.stride :], total)
    refresh(nmf, frame, 1)
    for _ in range(state.iterations):
        update_activations(nmf, 0, nmf.frames)
        update_atoms(nmf)
    state.count += 1
    keep_adapting(nmf, state.prior, total)


@kernel
def _wiener_mask(state: Classic, source: int) -> None:
    """Eq. 4: one source's share of the frame `delay` ago."""
    nmf, gains, first = state.nmf, state.gains, state.bounds[source]
    frame = (state.count - 1 - state.delay) % nmf.frames
    estimate(nmf, state.part, frame, first, state.bounds[source + 1] - first)
    estimate(nmf, state.whole, frame, nmf.fixed, nmf.learnt)
    older = nmf.bins - state.bins
    part, learnt, fixed = state.part[older:], state.whole[older:], nmf.fixed_part[frame * nmf.width + older :]
    for f in range(state.bins):
        gains[f] = part[f] / (fixed[f] + learnt[f] + f32(1e-30))


@c_function
def _filter_hop(state: Classic, stft: Stft) -> None:
    analyse(stft)
    _factorise(state, stft)
    for channel in range(stft.channels):
        if channel == 0 or state.separating:
            _wiener_mask(state, channel)
        apply_gains(stft, state.gains, spectrum(stft, stft.delay_hops)[channel * 2 * stft.plane :])
        overlap_add(stft, channel)
