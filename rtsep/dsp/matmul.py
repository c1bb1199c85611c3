"""Register-blocked matrix products for the engine's small shapes.

BLAS reaches under half of a core's peak at these sizes, and may lock or start threads.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils

from rtsep.dsp.jit import intrinsic, kernel
from rtsep.dsp.memory import LANES, Floats, Halves, zeros
from rtsep.dsp.vector import FLAGS, VECTOR, emit_load, emit_splat, emit_store

_INDEX = ir.IntType(64)
_WORDS = ir.VectorType(ir.IntType(32), LANES)
PANEL = 8 * LANES  # columns of a packed matrix that are summed at once


def _emit_tile(builder: Any, starts: list[Any], depth: Any, factors: Any) -> list[Any]:
    """Sum `factors(k)`, one pair for each of `starts`, over k with the sums held in registers."""
    sums = [cgutils.alloca_once_value(builder, start) for start in starts]
    with cgutils.for_range(builder, depth) as loop:
        for total, (a, b) in zip(sums, factors(loop.index), strict=True):
            builder.store(builder.fadd(builder.load(total), builder.fmul(a, b, flags=FLAGS), flags=FLAGS), total)
    return [builder.load(total) for total in sums]


def _tile(height: int, vectors: int) -> Any:
    """The product for `height` rows and `vectors` registers' worth of columns."""

    @intrinsic
    def tile(_: Any, out: Any, left: Any, right: Any, shape: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            out, left, right, shape = args
            depth, width, row_step, depth_step, accumulate = cgutils.unpack_tuple(builder, shape)
            keep = builder.icmp_signed("!=", accumulate, _INDEX(0))

            def cell(row: Any, vector: int) -> Any:
                return builder.add(builder.mul(row, width), _INDEX(vector * LANES))

            def factors(k: Any) -> Any:
                column = builder.gep(left, [builder.mul(k, depth_step)])
                across = [emit_load(builder, right, cell(k, vector)) for vector in range(vectors)]
                for row in range(height):
                    value = builder.load(builder.gep(column, [builder.mul(_INDEX(row), row_step)]))
                    spread = emit_splat(builder, value)
                    yield from ((spread, vector) for vector in across)

            cells = [cell(_INDEX(row), vector) for row in range(height) for vector in range(vectors)]
            starts = [builder.select(keep, emit_load(builder, out, at), VECTOR(None)) for at in cells]
            for at, total in zip(cells, _emit_tile(builder, starts, depth, factors), strict=True):
                emit_store(builder, out, at, total)

        return types.void(out, left, right, shape), emit

    return tile


_tile_4x3, _tile_4x2, _tile_4x1 = _tile(4, 3), _tile(4, 2), _tile(4, 1)
_tile_1x8, _tile_1x4, _tile_1x1 = _tile(1, 8), _tile(1, 4), _tile(1, 1)


@kernel
def _matmul(out: Floats, left: Floats, right: Floats, rows: int, shape: tuple[int, int, int, int, int]) -> None:
    _, width, row_step, _, _ = shape
    blocked = rows - rows % 4
    column = 0
    while column < width:
        remaining = (width - column) // LANES
        vectors = 2 if remaining == 4 else min(remaining, 3)  # a lone vector would leave the FMA units half idle
        panel = right[column:]
        for row in range(0, blocked, 4):
            target, source = out[row * width + column :], left[row * row_step :]
            if vectors == 3:
                _tile_4x3(target, source, panel, shape)
            elif vectors == 2:
                _tile_4x2(target, source, panel, shape)
            else:
                _tile_4x1(target, source, panel, shape)
        column += vectors * LANES
    for row in range(blocked, rows):
        column = 0
        while column < width:
            target, source, panel = out[row * width + column :], left[row * row_step :], right[column:]
            if width - column >= 8 * LANES:
                _tile_1x8(target, source, panel, shape)
                column += 8 * LANES
            elif width - column >= 4 * LANES:
                _tile_1x4(target, source, panel, shape)
                column += 4 * LANES
            else:
                _tile_1x1(target, source, panel, shape)
                column += LANES


@intrinsic
def matmul(
    typing: Any, out: Any, left: Any, right: Any, rows: Any, depth: Any, width: Any,
    row_step: Any, depth_step: Any, accumulate: Any,
) -> Any:  # fmt: skip
    """out (rows, width) = left (rows, depth) @ right (depth, width), added to `out` if `accumulate`.

    `width` is a multiple of LANES. left[r, k] is at r * row_step + k * depth_step, so a transpose
    or the overlapping rows of a convolution need no copy.
    """
    shape = types.UniTuple(types.int64, 5)
    dispatcher = typeof(_matmul)
    inner = typing.resolve_function_type(dispatcher, (out, left, right, types.int64, shape), {})

    # An intrinsic, so that constant arguments do not each compile their own copy.
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call = context.get_function(dispatcher, inner)
        return call(builder, [*args[:4], context.make_tuple(builder, shape, args[4:])])

    return types.void(out, left, right, *[types.int64] * 6), emit


def to_bfloat16(values: Floats) -> Halves:
    return ((np.ascontiguousarray(values, np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def pack(matrix: Floats) -> Halves:
    """Lay a (depth, width) matrix out for `add_packed_product`; `width` is a multiple of PANEL.

    A matrix that meets one vector a hop is bound by memory, so it is kept as bfloat16, in reading order.
    """
    depth, width = matrix.shape
    packed = zeros(width // PANEL, depth, PANEL // (2 * LANES), LANES, 2, dtype=np.uint16)
    packed[:] = to_bfloat16(matrix).reshape(depth, width // PANEL, -1, 2, LANES).transpose(1, 0, 2, 4, 3)
    return packed


@intrinsic
def _packed_tile(_: Any, out: Any, vector: Any, panel: Any, depth: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, vector, panel, depth = args
        words = builder.bitcast(panel, _WORDS.as_pointer())
        pairs = PANEL // (2 * LANES)

        def factors(k: Any) -> Any:
            spread = emit_splat(builder, builder.load(builder.gep(vector, [k])))
            for pair in range(pairs):
                both = builder.load(builder.gep(words, [builder.add(builder.mul(k, _INDEX(pairs)), _INDEX(pair))]))
                yield spread, builder.bitcast(builder.shl(both, _WORDS([16] * LANES)), VECTOR)
                yield spread, builder.bitcast(builder.and_(both, _WORDS([-0x10000] * LANES)), VECTOR)

        cells = [_INDEX(column) for column in range(0, PANEL, LANES)]
        starts = [emit_load(builder, out, at) for at in cells]
        for at, total in zip(cells, _emit_tile(builder, starts, depth, factors), strict=True):
            emit_store(builder, out, at, total)

    return types.void(out, vector, panel, types.int64), emit


@kernel
def add_packed_product(out: Floats, vector: Floats, packed: Halves, depth: int, width: int) -> None:
    """out (width) += vector (depth) @ the matrix given to `pack`."""
    for column in range(0, width, PANEL):
        _packed_tile(out[column:], vector, packed[column * depth :], depth)
