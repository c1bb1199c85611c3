"""Telling the enrolled voice from others: an NMF split on whole spectra, and a network that reads it."""

import numpy as np

from rtsep.dsp.architecture import COARSE_POSITIONS, TAPPED_BINS, TAPS
from rtsep.dsp.bands import BANDS
from rtsep.dsp.features import FEATURES, interleave
from rtsep.dsp.guided import log_ratio
from rtsep.dsp.jit import kernel
from rtsep.dsp.layers import Layer, apply, with_margins
from rtsep.dsp.memory import Doubles, Floats, Struct, aligned, copy, f32, zeros
from rtsep.dsp.network import (
    Context,
    Detail,
    Encoder,
    Weights,
    design_filter,
    encode,
    named_layer,
    probabilities,
    survey,
)
from rtsep.dsp.nmf import SPECTRUM_FLOOR, Nmf, carry_over, estimate, normalised, set_frame, update_activations

_ITERATIONS = 6  # few, because each frame starts from the last one's activations
# A verdict is the trust in the refiner for each band, then the gate's own gains and taps.
_GAINS, _TAPS, VERDICT = BANDS, 3 * BANDS, 3 * BANDS + 2 * TAPPED_BINS * TAPS


def describe(spectra: Floats) -> Floats:
    """Whole spectra (..., BANDS) on the scale that the network takes."""
    return 0.5 * np.log(normalised(spectra) * BANDS + 0.01) + 0.5


class Split(Struct):
    """One frame, explained by the user's whole spectra against everybody else's."""

    nmf: Nmf
    own: int
    usual: Floats  # the user's mean level in each band
    part: Floats
    planes: Floats

    def __init__(self, own: Floats, others: Floats, bands: int) -> None:
        atoms = np.concatenate([own, others])[:, :bands]
        self.nmf, self.own = Nmf(atoms, atoms[:0], 1), len(own)
        self.usual, self.part, self.planes = aligned(describe(own).mean(axis=0)), zeros(BANDS), zeros(FEATURES, BANDS)


@kernel
def split_features(split: Split, out: Floats, features: Floats, magnitudes: Floats, guess: Floats) -> None:
    """Fill out (BANDS, FEATURES) from the refiner's own inputs and its guess at the speech.

    The split is made with the noise taken out. Phase is left out, so one guess serves every window shape.
    """
    nmf, own, planes = split.nmf, split.part, split.planes
    for b in range(BANDS):
        own[b] = magnitudes[b] * guess[b]
    total = set_frame(nmf, 0, own)
    carry_over(nmf, 0, 0, total)
    for _ in range(_ITERATIONS):
        update_activations(nmf, 0, 1)
    estimate(nmf, own, 0, 0, split.own)
    overall, both = f32(0), nmf.fixed_part
    for b in range(nmf.bins):
        overall += own[b] / total
    for b in range(nmf.bins):
        planes[3 * BANDS + b] = f32(4) * own[b] / (both[b] + SPECTRUM_FLOOR) - f32(2)
        planes[4 * BANDS + b] = log_ratio(own[b], nmf.spectra[b])
        planes[5 * BANDS + b] = log_ratio(abs(both[b] - own[b]), nmf.spectra[b])
    for b in range(BANDS):
        planes[b], planes[BANDS + b] = features[b * FEATURES], features[b * FEATURES + 1]
        planes[2 * BANDS + b] = f32(2) * (guess[b] - f32(1))
        planes[6 * BANDS + b], planes[7 * BANDS + b] = f32(4) * overall - f32(2), split.usual[b]
    interleave(out, planes)


def personalised(weights: Weights, own: Floats) -> Weights:
    """The weights with the user's profile folded into three biases, where it costs nothing to run."""

    def dense(name: str, x: Doubles) -> Doubles:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    inspected = np.maximum(dense("inspect", describe(own).astype(np.float64)), 0)
    profile = np.tanh(dense("summarise", inspected.mean(axis=0)))
    biases = {
        "encoder.pitch.salience.bias": "to_pitch",
        "encoder.position": "to_position",
        "context.gather.bias": "to_gather",
    }
    moved = {bias: weights[bias] + dense(layer, profile).reshape(weights[bias].shape) for bias, layer in biases.items()}
    return {**weights, **{bias: values.astype(np.float32) for bias, values in moved.items()}}


class VoiceGate(Struct):
    split: Split
    encoder: Encoder
    context: Context
    detail: Detail
    trust: Layer
    detailed: int  # the detail stage reads phase, so it serves only the frames that it was trained on
    inputs: Floats
    verdict: Floats  # (VERDICT)

    def __init__(self, weights: Weights, own: Floats, others: Floats, bands: int, hops_per_frame: int) -> None:
        weights = personalised(weights, own)
        self.split, self.encoder, self.context = Split(own, others, bands), Encoder(weights), Context(weights)
        self.detail, self.detailed = Detail(weights), hops_per_frame == 1
        self.trust = named_layer(weights, "trust", COARSE_POSITIONS)
        self.inputs, self.verdict = with_margins(BANDS * FEATURES), zeros(VERDICT)


@kernel
def judge(gate: VoiceGate, features: Floats, magnitudes: Floats, guess: Floats) -> None:
    split_features(gate.split, gate.inputs, features, magnitudes, guess)
    coarse, verdict = encode(gate.encoder, gate.inputs), gate.verdict
    survey(gate.context, coarse)
    apply(gate.trust, gate.context.mix.out)
    probabilities(verdict, gate.trust)
    if gate.detailed:
        design_filter(gate.detail, gate.encoder.fine.out, coarse, gate.context.mix.out, features)
        copy(verdict[_GAINS:], gate.detail.gains, _TAPS - _GAINS)
        copy(verdict[_TAPS:], gate.detail.taps.out, VERDICT - _TAPS)
    else:
        for i in range(2 * BANDS):
            verdict[_GAINS + i] = gate.context.shares[i // 2]


@kernel
def _chain_taps(first: Floats, scale: float, second: Floats) -> None:
    """first = scale * first, followed by second. Only the small products of two neighbours' weights are left out."""
    a_re, a_im, b_re, b_im = scale * first[0] + f32(1), scale * first[1], second[0] + f32(1), second[1]
    first[0], first[1] = a_re * b_re - a_im * b_im - f32(1), a_re * b_im + a_im * b_re
    for k in range(2, TAPS, 2):
        re, im = scale * first[k], scale * first[k + 1]
        first[k] = b_re * re - b_im * im + a_re * second[k] - a_im * second[k + 1]
        first[k + 1] = b_re * im + b_im * re + a_re * second[k + 1] + a_im * second[k]


@kernel
def overrule(refined: Detail, verdict: Floats) -> None:
    """Follow the refiner's filter by the gate's.

    Of two talkers the refiner tends to drop the weaker, who may be the user, so it acts only as far as it is trusted.
    """
    for i in range(2 * BANDS):
        heeded = verdict[i // 2] * refined.gains[i]
        gain = heeded + (f32(1) - verdict[i // 2])
        refined.gains[i] = gain * verdict[_GAINS + i]
        if i < 2 * TAPPED_BINS:
            _chain_taps(refined.taps.out[i * TAPS :], heeded / (gain + f32(1e-9)), verdict[_TAPS + i * TAPS :])
