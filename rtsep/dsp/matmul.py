"""Register-blocked matrix products for the engine's small shapes.

BLAS reaches under half of a core's peak at these sizes, and may lock or start threads.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils

from rtsep.dsp.jit import intrinsic, kernel
from rtsep.dsp.memory import LANES, Floats
from rtsep.dsp.vector import FLAGS, VECTOR, emit_load, emit_splat, emit_store, emit_sums, splat, store

_INDEX = ir.IntType(64)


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


def _dot_tile(height: int) -> Any:
    """The dot products of `height` rows with as many others as make LANES sums."""
    others = LANES // height

    @intrinsic
    def tile(_: Any, out: Any, left: Any, right: Any, width: Any, stride: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            out, left, right, width, stride = args

            def factors(k: Any) -> Any:
                def column(matrix: Any, rows: int) -> list[Any]:
                    top = builder.gep(matrix, [builder.mul(k, _INDEX(LANES))])
                    return [emit_load(builder, top, builder.mul(width, _INDEX(row))) for row in range(rows)]

                return product(column(left, height), column(right, others))

            vectors = builder.udiv(width, _INDEX(LANES))
            sums = emit_sums(builder, _emit_tile(builder, [VECTOR(None)] * LANES, vectors, factors))
            for lane in range(LANES):
                at = builder.add(builder.mul(stride, _INDEX(lane // others)), _INDEX(lane % others))
                builder.store(builder.extract_element(sums, _INDEX(lane)), builder.gep(out, [at]))

        return types.void(out, left, right, types.int64, types.int64), emit

    return tile


_dots_4x2, _dots_1x8 = _dot_tile(4), _dot_tile(1)


@kernel
def dot_products(out: Floats, left: Floats, right: Floats, rows: int, count: int, width: int) -> None:
    """out (rows, count) = left (rows, width) @ right (count, width)ᵀ.

    `width` is a multiple of LANES, and in `out` and `right`, `count` is padded to one with zeros.
    """
    stride, blocked = -(-count // LANES) * LANES, rows - rows % 4
    for row in range(blocked):
        store(out, (row + 1) * stride - LANES, splat(0))
    for k in range(0, count, 2):
        for row in range(0, blocked, 4):
            _dots_4x2(out[row * stride + k :], left[row * width :], right[k * width :], width, stride)
    for row in range(blocked, rows):
        for k in range(0, count, LANES):
            _dots_1x8(out[row * stride + k :], left[row * width :], right[k * width :], width, stride)
