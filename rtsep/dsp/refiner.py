"""The refined presets: features, a first guess, the guided NMF, and from those a filter for each hop."""

import numpy as np

from rtsep.dsp.architecture import COARSE, COARSE_POSITIONS, FINE, FINE_POSITIONS, TAPPED_BINS, TAPS
from rtsep.dsp.bands import BANDS, SINGLE, WIDE, WIDTH, spreading
from rtsep.dsp.features import FEATURES, Features, extract
from rtsep.dsp.guided import HINTS, GuidedNmf, give_hints
from rtsep.dsp.jit import kernel
from rtsep.dsp.layers import with_margins
from rtsep.dsp.matmul import matmul
from rtsep.dsp.memory import Floats, Struct, aligned, c_function, copy, f32, zeros
from rtsep.dsp.network import Context, Detail, Encoder, Weights, design_filter, encode, survey
from rtsep.dsp.stft import Stft, analyse, apply_gains, overlap_add, spectrum
from rtsep.dsp.voice import VERDICT, VoiceGate, judge, overrule

# What waits in a ring while the NMF looks `delay` frames ahead: offsets of the fine and coarse
# encodings, the context, and the voice gate's verdict.
_FINE, _COARSE, _CONTEXT, _VERDICT, _TRACE = np.cumsum(
    [0, FINE_POSITIONS * FINE, COARSE_POSITIONS * COARSE, COARSE_POSITIONS * COARSE, VERDICT]
).tolist()


class Refiner(Struct):
    features: Features
    encoder: Encoder
    context: Context
    nmf: GuidedNmf
    detail: Detail
    gate: VoiceGate
    gated: int
    hops_per_frame: int
    count: int  # hops so far
    slots: int
    traces: Floats
    inputs: Floats
    hints: Floats
    spreading: Floats
    band_gains: Floats
    gains: Floats

    def __init__(self, weights: Weights, nmf: GuidedNmf, gate: VoiceGate | None, hops_per_frame: int) -> None:
        self.features, self.nmf, self.hops_per_frame = Features(hops_per_frame), nmf, hops_per_frame
        self.encoder, self.context, self.detail = Encoder(weights), Context(weights), Detail(weights)
        if gate:
            self.gate, self.gated = gate, 1
        self.slots = nmf.delay * hops_per_frame + 1
        self.traces = zeros(self.slots, _TRACE)
        self.inputs, self.hints = with_margins(BANDS * FEATURES), zeros(BANDS, HINTS)
        self.spreading, self.band_gains = aligned(spreading()[SINGLE:, SINGLE:], WIDE, WIDTH - SINGLE), zeros(2, BANDS)
        self.gains, self.filter_hop = zeros(WIDTH), _filter_hop()


@kernel
def _refine(state: Refiner, stft: Stft) -> None:
    """Take in the newest spectrum, and design the filter for the hop that is due out."""
    extract(state.features, state.inputs, spectrum(stft, 0), spectrum(stft, 1), stft.plane, stft.channels)
    coarse = encode(state.encoder, state.inputs)
    if state.count % state.hops_per_frame == 0:
        survey(state.context, coarse)
        magnitudes, guess = state.features.magnitudes, state.context.shares
        give_hints(state.nmf, state.hints, magnitudes, guess)
        if state.gated:
            judge(state.gate, state.inputs, magnitudes, guess)
    trace = state.traces[state.count % state.slots * _TRACE :]
    copy(trace[_FINE:], state.encoder.fine.out, _COARSE - _FINE)
    copy(trace[_COARSE:], coarse, _CONTEXT - _COARSE)
    copy(trace[_CONTEXT:], state.context.mix.out, _VERDICT - _CONTEXT)
    if state.gated:
        copy(trace[_VERDICT:], state.gate.verdict, VERDICT)
    state.count += 1
    trace = state.traces[state.count % state.slots * _TRACE :]
    design_filter(state.detail, trace[_FINE:], trace[_COARSE:], trace[_CONTEXT:], state.hints)
    if state.gated:
        overrule(state.detail, trace[_VERDICT:])
    gains, out = state.detail.gains, state.band_gains
    for b in range(BANDS):
        out[b], out[BANDS + b] = gains[2 * b], gains[2 * b + 1]


@kernel
def _spread_gains(state: Refiner, side: int) -> None:
    """The gain of each bin, for the last frame (side 0) or this one (side 1)."""
    gains, out = state.band_gains[side * BANDS :], state.gains
    copy(out, gains, SINGLE)
    matmul(out[SINGLE:], gains[SINGLE:], state.spreading, 1, WIDE, WIDTH - SINGLE, 0, 1, False)


@kernel
def _add_taps(state: Refiner, out: Floats, own: Floats, other: Floats, plane: int, side: int) -> None:
    """Add to each low bin of one channel's spectrum its weighted neighbours, in frequency and in the other frame."""
    gains, turn, direction = state.band_gains[side * BANDS :], state.features.turn, f32(1 - 2 * side)
    below_re = below_im = f32(0)
    for k in range(TAPPED_BINS):
        tap = state.detail.taps.out[(2 * k + side) * TAPS :]
        cos, sin = turn[k], direction * turn[WIDTH + k]
        re, im, above_re, above_im = own[k], own[plane + k], own[k + 1], own[plane + k + 1]
        other_re, other_im = other[k] * cos - other[plane + k] * sin, other[k] * sin + other[plane + k] * cos
        out[k] += gains[k] * (
            (tap[0] * re + tap[2] * below_re + tap[4] * above_re + tap[6] * other_re)
            - (tap[1] * im + tap[3] * below_im + tap[5] * above_im + tap[7] * other_im)
        )
        out[plane + k] += gains[k] * (
            (tap[0] * im + tap[2] * below_im + tap[4] * above_im + tap[6] * other_im)
            + (tap[1] * re + tap[3] * below_re + tap[5] * above_re + tap[7] * other_re)
        )
        below_re, below_im = re, im


@c_function
def _filter_hop(state: Refiner, stft: Stft) -> None:
    analyse(stft)
    _refine(state, stft)
    # The last frame is first filtered again, with hindsight. That replaces the tail which this
    # frame is added to, and so looks ahead without adding delay.
    for side in range(2):
        own, other = spectrum(stft, stft.delay_hops + 1 - side), spectrum(stft, stft.delay_hops + side)
        _spread_gains(state, side)
        for channel in range(stft.channels):
            at = channel * 2 * stft.plane
            apply_gains(stft, state.gains, own[at:])
            _add_taps(state, stft.filtered, own[at:], other[at:], stft.plane, side)
            overlap_add(stft, channel)
