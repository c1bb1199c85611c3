"""Telling the enrolled voice from others: an NMF split on whole spectra, and a network that reads it."""

import numpy as np

from rtsep.dsp.architecture import COARSE, COARSE_POSITIONS
from rtsep.dsp.bands import BANDS
from rtsep.dsp.features import FEATURES, interleave
from rtsep.dsp.guided import log_ratio
from rtsep.dsp.jit import kernel
from rtsep.dsp.layers import with_margins
from rtsep.dsp.memory import Floats, Struct, aligned, f32, zeros
from rtsep.dsp.network import Context, Encoder, Weights, encode, survey
from rtsep.dsp.nmf import SPECTRUM_FLOOR, Nmf, carry_over, estimate, normalised, set_frame, update_activations

_ITERATIONS = 6  # few, because each frame starts from the last one's activations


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

    The split is made with the noise taken out. Phase is left out, so one network serves every window shape.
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
    """The weights with the user's profile folded into two biases, where it costs nothing to run."""

    def dense(name: str, x: Floats) -> Floats:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    profile = np.tanh(dense("summarise", np.maximum(dense("inspect", describe(own)), 0).mean(axis=0)))
    position = weights["encoder.position"] + dense("to_position", profile).reshape(COARSE_POSITIONS, COARSE)
    gather = weights["context.gather.bias"] + dense("to_gather", profile)
    return {**weights, "encoder.position": position, "context.gather.bias": gather}


class VoiceGate(Struct):
    split: Split
    encoder: Encoder
    context: Context
    inputs: Floats

    def __init__(self, weights: Weights, own: Floats, others: Floats, bands: int) -> None:
        weights = personalised(weights, own)
        self.split, self.encoder, self.context = Split(own, others, bands), Encoder(weights), Context(weights)
        self.inputs = with_margins(BANDS * FEATURES)


@kernel
def own_share(gate: VoiceGate, features: Floats, magnitudes: Floats, guess: Floats) -> Floats:
    """(BANDS): how much of the speech in each band is the user's."""
    split_features(gate.split, gate.inputs, features, magnitudes, guess)
    survey(gate.context, encode(gate.encoder, gate.inputs))
    return gate.context.shares
