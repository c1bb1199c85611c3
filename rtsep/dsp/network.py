"""The networks, one hop at a time. `rtsep.training.twin` is their torch twin and names their weights."""

from collections.abc import Mapping

import numpy as np

from rtsep.dsp.architecture import COARSE, COARSE_POSITIONS, FINE_POSITIONS, TAPPED_BINS
from rtsep.dsp.bands import BANDS
from rtsep.dsp.fastmath import sigmoid
from rtsep.dsp.features import FEATURES
from rtsep.dsp.jit import kernel
from rtsep.dsp.layers import Layer, Lstm, add, add_to, apply, rectified, recur, softmax, squashed
from rtsep.dsp.memory import LANES, Floats, Struct, zeros

Weights = Mapping[str, Floats]


def named_layer(weights: Weights, name: str, positions: int, kernel: int = 1, stride: int = 1) -> Layer:
    return Layer(weights[f"{name}.weight"], weights[f"{name}.bias"], positions, kernel, stride)


def _lstm(weights: Weights, name: str, positions: int) -> Lstm:
    bias = weights[f"{name}.bias_ih_l0"] + weights[f"{name}.bias_hh_l0"]
    return Lstm(weights[f"{name}.weight_ih_l0"], weights[f"{name}.weight_hh_l0"], bias, positions)


def _joined_layers(
    weights: Weights, name: str, first: int, positions: int, kernel: int, stride: int
) -> tuple[Layer, Layer]:
    """A convolution over two inputs side by side, as one layer for each; the `first` channels' has the bias."""
    whole = weights[f"{name}.weight"]
    one, two = (
        part.reshape(len(whole), -1) for part in np.split(whole.reshape(len(whole), kernel, -1), [first], axis=2)
    )
    return Layer(one, weights[f"{name}.bias"], positions, kernel, stride), Layer(two, None, positions, kernel, stride)


class Encoder(Struct):
    salience: Layer
    combs: Layer
    fine: Layer
    fine_combs: Layer
    coarse: Layer

    def __init__(self, weights: Weights) -> None:
        self.salience, self.combs = (
            named_layer(weights, "encoder.pitch.salience", 1),
            named_layer(weights, "encoder.pitch.combs", 1),
        )
        self.fine, self.fine_combs = _joined_layers(weights, "encoder.fine", FEATURES, FINE_POSITIONS, 4, 2)
        bias = weights["encoder.coarse.bias"] + weights["encoder.position"]
        self.coarse = Layer(weights["encoder.coarse.weight"], bias, COARSE_POSITIONS, 4, 2)


@kernel
def encode(encoder: Encoder, features: Floats) -> Floats:
    apply(encoder.salience, features)
    combs = apply(encoder.combs, softmax(encoder.salience))
    add_to(apply(encoder.fine, features), encoder.fine_combs, combs)
    apply(encoder.coarse, rectified(encoder.fine))
    return rectified(encoder.coarse)


class Context(Struct):
    local: Lstm
    squeeze: Layer
    gather: Layer
    whole: Lstm
    scatter: Layer
    mix: Layer
    mix_scattered: Layer
    guess: Layer
    shares: Floats  # (BANDS): the wanted speech's share of each band

    def __init__(self, weights: Weights) -> None:
        self.local, self.whole = _lstm(weights, "context.local", COARSE_POSITIONS), _lstm(weights, "context.whole", 1)
        self.squeeze = named_layer(weights, "context.squeeze", COARSE_POSITIONS)
        self.gather, self.scatter = (
            named_layer(weights, "context.gather", 1),
            named_layer(weights, "context.scatter", 1),
        )
        self.mix, self.mix_scattered = _joined_layers(weights, "context.mix", COARSE, COARSE_POSITIONS, 3, 1)
        self.guess = named_layer(weights, "context.guess", COARSE_POSITIONS)
        self.shares = zeros(BANDS)


@kernel
def probabilities(out: Floats, logits: Layer) -> None:
    """The sigmoid of a layer with four outputs at each position, without its padding."""
    padded = logits.out
    for position in range(logits.positions):
        for k in range(4):
            out[4 * position + k] = padded[LANES * position + k]
    for i in range(4 * logits.positions):
        out[i] = sigmoid(out[i])


@kernel
def survey(context: Context, coarse: Floats) -> None:
    """Leave the context in `mix.out`, and the guess in `shares`."""
    local = recur(context.local, coarse)
    apply(context.gather, apply(context.squeeze, local))
    scattered = apply(context.scatter, recur(context.whole, squashed(context.gather)))
    add_to(apply(context.mix, local), context.mix_scattered, scattered)
    apply(context.guess, rectified(context.mix))
    probabilities(context.shares, context.guess)


class Detail(Struct):
    hints: Layer
    recent: Lstm
    widen: Layer
    logits: Layer
    taps: Layer  # its output is (TAPPED_BINS, 2, TAPS)
    gains: Floats  # (BANDS, 2): the last frame, and this one

    def __init__(self, weights: Weights) -> None:
        self.hints = named_layer(weights, "detail.hints", COARSE_POSITIONS, 4, 4)
        self.recent = _lstm(weights, "detail.recent", COARSE_POSITIONS)
        self.widen = named_layer(weights, "detail.widen", COARSE_POSITIONS, 3)
        self.logits = named_layer(weights, "detail.gains", FINE_POSITIONS, 3)
        self.taps = named_layer(weights, "detail.taps", TAPPED_BINS // 2, 3)
        self.gains = zeros(BANDS, 2)


@kernel
def design_filter(detail: Detail, fine: Floats, coarse: Floats, context: Floats, hints: Floats) -> None:
    """Leave the filter in `gains` and `taps.out`."""
    apply(detail.hints, hints)
    add(detail.hints, context)
    add(detail.hints, coarse)
    apply(detail.widen, recur(detail.recent, detail.hints.out))
    add(detail.widen, fine)
    wide = rectified(detail.widen)
    apply(detail.logits, wide)
    probabilities(detail.gains, detail.logits)
    apply(detail.taps, wide)
    squashed(detail.taps)
