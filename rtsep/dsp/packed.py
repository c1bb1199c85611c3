"""Products of one vector and a large matrix, in integers.

Such a matrix is read once a hop, so its size is the cost. It is kept as bytes, in reading order, and
the vector is rounded to 16 bits, which lets one instruction multiply and add two rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from rtsep.dsp.fastmath import at_least
from rtsep.dsp.jit import intrinsic, kernel
from rtsep.dsp.memory import LANES, Bytes, Floats, Shorts, Struct, aligned, f32, zeros
from rtsep.dsp.vector import VECTOR, emit_load, emit_splat, emit_store

PANEL = 8 * LANES  # columns that are summed at once
_LARGEST = 16_383  # in the rounded vector: a sum over 1,024 rows still fits 32 bits
_INDEX, _WORD = ir.IntType(64), ir.IntType(32)
_SUMS, _PAIRS = ir.VectorType(_WORD, LANES), ir.VectorType(_WORD, 2 * LANES)


class Packed(Struct):
    depth: int  # even
    width: int  # a multiple of PANEL
    panels: Bytes  # (panel, pair of rows, column, 2)
    steps: Floats  # what 1 stands for in each column
    rounded: Shorts

    def __init__(self, matrix: Floats) -> None:
        self.depth, self.width = matrix.shape
        self.steps = aligned(np.maximum(np.abs(matrix).max(axis=0), 1e-20) / 127)
        self.panels = zeros(self.width // PANEL, self.depth // 2, PANEL, 2, dtype=np.int8)
        self.panels[:] = np.rint(matrix / self.steps).reshape(self.depth // 2, 2, -1, PANEL).transpose(2, 0, 3, 1)
        self.rounded = zeros(self.depth, dtype=np.int16)


def _emit_sums(builder: Any, rounded: Any, panel: Any, pairs: Any) -> list[Any]:
    rows = builder.bitcast(panel, ir.VectorType(ir.IntType(8), 2 * LANES).as_pointer())
    values, count = builder.bitcast(rounded, ir.VectorType(ir.IntType(16), 2).as_pointer()), PANEL // LANES
    sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(count)]
    with cgutils.for_range(builder, pairs) as loop:
        pair = builder.load(builder.gep(values, [loop.index]))
        spread = builder.sext(builder.shuffle_vector(pair, pair, _PAIRS([0, 1] * LANES)), _PAIRS)
        for part, total in enumerate(sums):
            at = builder.add(builder.mul(loop.index, _INDEX(count)), _INDEX(part))
            products = builder.mul(builder.sext(builder.load(builder.gep(rows, [at])), _PAIRS), spread)
            halves = (builder.shuffle_vector(products, products, _SUMS(list(range(k, 2 * LANES, 2)))) for k in (0, 1))
            builder.store(builder.add(builder.load(total), builder.add(*halves)), total)
    return [builder.load(total) for total in sums]


@intrinsic
def _add_panel(_: Any, out: Any, rounded: Any, panel: Any, steps: Any, step: Any, pairs: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, rounded, panel, steps, step, pairs = args
        for part, total in enumerate(_emit_sums(builder, rounded, panel, pairs)):
            at = _INDEX(part * LANES)
            scale = builder.fmul(emit_load(builder, steps, at), emit_splat(builder, step))
            scaled = builder.fmul(builder.sitofp(total, VECTOR), scale)
            emit_store(builder, out, at, builder.fadd(emit_load(builder, out, at), scaled))

    return types.void(out, rounded, panel, steps, types.float32, types.int64), emit


@kernel
def add_packed_product(out: Floats, vector: Floats, matrix: Packed) -> None:
    """out (width) += vector (depth) @ matrix."""
    depth, rounded, largest = matrix.depth, matrix.rounded, f32(1e-6)
    for k in range(0, depth, 2):
        largest = at_least(at_least(abs(vector[k]), abs(vector[k + 1])), largest)
    scale = f32(_LARGEST) / largest
    for k in range(depth):
        rounded[k] = np.int32(np.rint(vector[k] * scale))
    for column in range(0, matrix.width, PANEL):
        panel = matrix.panels[column * depth :]
        _add_panel(out[column:], rounded, panel, matrix.steps[column:], f32(1) / scale, depth // 2)
