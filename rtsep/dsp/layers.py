"""Network layers on (positions, channels) arrays."""

import numpy as np

from rtsep.dsp.fastmath import at_least, decay, tanh
from rtsep.dsp.jit import kernel
from rtsep.dsp.matmul import matmul
from rtsep.dsp.memory import LANES, Floats, Struct, aligned, copy, f32, padded, zeros
from rtsep.dsp.packed import Packed, add_packed_product
from rtsep.dsp.vector import load, splat, store

_MARGIN = 64


def with_margins(size: int) -> Floats:
    """Room for a layer's input, between the zeros that a convolution reads past either end."""
    return zeros(size + 2 * _MARGIN)[_MARGIN:]


class Layer(Struct):
    """A convolution along frequency; at a single position, a dense layer."""

    positions: int
    depth: int
    width: int
    step: int
    lead: int
    matrix: Floats
    packed: Packed
    bias: Floats
    out: Floats

    def __init__(self, weight: Floats, bias: Floats | None, positions: int, kernel: int = 1, stride: int = 1) -> None:
        """`weight` is (outputs, kernel * inputs). `bias` may differ from position to position."""
        outputs, depth = weight.shape
        self.positions, self.depth, self.width = positions, depth, padded(outputs)
        self.step, self.lead = stride * depth // kernel, (kernel - stride) // 2 * depth // kernel
        if positions == 1:
            self.packed = Packed(weight.T)
        else:
            self.matrix = aligned(weight.T, depth, self.width)
        if bias is not None:
            self.bias = aligned(np.broadcast_to(bias, (positions, outputs)), positions, self.width)
            self.out = with_margins(positions * self.width)


@kernel
def add_to(out: Floats, layer: Layer, x: Floats) -> None:
    if layer.positions == 1:
        add_packed_product(out, x, layer.packed)
    else:
        matmul(out, x[-layer.lead :], layer.matrix, layer.positions, layer.depth, layer.width, layer.step, 1, True)


@kernel
def apply(layer: Layer, x: Floats) -> Floats:
    copy(layer.out, layer.bias, layer.positions * layer.width)
    add_to(layer.out, layer, x)
    return layer.out


@kernel
def rectified(layer: Layer) -> Floats:
    out = layer.out
    for i in range(layer.positions * layer.width):
        out[i] = at_least(out[i], f32(0))
    return out


@kernel
def squashed(layer: Layer) -> Floats:
    out = layer.out
    for i in range(layer.positions * layer.width):
        out[i] = tanh(out[i])
    return out


@kernel
def softmax(layer: Layer) -> Floats:
    out, width = layer.out, layer.width
    highest, total = out[0], f32(0)
    for i in range(width):
        highest = at_least(highest, out[i])
    for i in range(width):
        out[i] = decay(highest - out[i])
        total += out[i]
    for i in range(width):
        out[i] /= total
    return out


@kernel
def add(layer: Layer, x: Floats) -> None:
    out = layer.out
    for i in range(layer.positions * layer.width):
        out[i] += x[i]


class Lstm(Struct):
    """An LSTM shared by all positions, added to its input."""

    size: int
    gates: Layer
    feedback: Layer
    cell: Floats
    hidden: Floats
    out: Floats

    def __init__(self, inputs: Floats, feedback: Floats, bias: Floats, positions: int) -> None:
        """Gates are in torch's order: input, forget, candidate, output."""
        self.size = size = inputs.shape[1]
        # sigmoid(x) = (1 + tanh(x/2))/2, so one loop of tanh serves all four gates.
        scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), size)
        self.gates = Layer(inputs * scale[:, None], bias * scale, positions)
        self.feedback = Layer(feedback * scale[:, None], None, positions)
        self.cell, self.hidden, self.out = (
            zeros(positions, size),
            zeros(positions, size),
            with_margins(positions * size),
        )


@kernel
def recur(lstm: Lstm, x: Floats) -> Floats:
    size, positions, cell, hidden, out = lstm.size, lstm.gates.positions, lstm.cell, lstm.hidden, lstm.out
    add_to(apply(lstm.gates, x), lstm.feedback, hidden)
    gates, half = squashed(lstm.gates), splat(0.5)
    for position in range(positions):
        for k in range(0, size, LANES):
            gate, at = gates[4 * position * size + k :], position * size + k
            admit, keep = half + half * load(gate, 0), half + half * load(gate, size)
            store(cell, at, keep * load(cell, at) + admit * load(gate, 2 * size))
            store(hidden, at, half + half * load(gate, 3 * size))
    for i in range(positions * size):
        hidden[i] *= tanh(cell[i])
        out[i] = x[i] + hidden[i]
    return out
