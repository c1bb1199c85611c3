"""Eight floats in a register, for loops that LLVM does not vectorise by itself.

`load`, `store`, `splat` and + - * / work inside kernels. The IR is portable: LLVM splits a
vector on a CPU with narrower registers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from rtsep.dsp.jit import intrinsic
from rtsep.dsp.memory import LANES

VECTOR = ir.VectorType(ir.FloatType(), LANES)
FLAGS = ("contract",)
_LANE_NUMBERS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


_vector = _VectorType("float32x8")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def emit_load(builder: Any, floats: Any, index: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(floats, [index]), VECTOR.as_pointer()), align=4)


def emit_store(builder: Any, floats: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(floats, [index]), VECTOR.as_pointer()), align=4)


def emit_splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _LANE_NUMBERS(None))


def emit_sums(builder: Any, vectors: list[Any]) -> Any:
    """The sum of each of eight vectors, as one. The shuffles are those that stay within a half, until the last."""
    neighbours, halves = ([0, 2, 8, 10, 4, 6, 12, 14], 1), ([0, 1, 2, 3, 8, 9, 10, 11], 4)
    for lanes, apart in neighbours, neighbours, halves:
        orders = _LANE_NUMBERS(lanes), _LANE_NUMBERS([lane + apart for lane in lanes])
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [builder.fadd(*(builder.shuffle_vector(a, b, order) for order in orders)) for a, b in pairs]
    return vectors[0]


@intrinsic
def load(_: Any, floats: Any, index: Any) -> Any:
    return _vector(floats, types.int64), lambda context, builder, signature, args: emit_load(builder, *args)


@intrinsic
def load_backwards(_: Any, floats: Any, index: Any) -> Any:
    """floats[index], floats[index - 1], and so on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = emit_load(builder, args[0], builder.sub(args[1], args[1].type(LANES - 1)))
        return builder.shuffle_vector(value, value, _LANE_NUMBERS(list(reversed(range(LANES)))))

    return _vector(floats, types.int64), emit


@intrinsic
def store(_: Any, floats: Any, index: Any, value: Any) -> Any:
    signature = types.void(floats, types.int64, _vector)
    return signature, lambda context, builder, signature, args: emit_store(builder, *args)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return _vector(types.float32), lambda context, builder, signature, args: emit_splat(builder, *args)


@intrinsic
def transpose_tile(_: Any, target: Any, target_step: Any, source: Any, source_step: Any) -> Any:
    """Transpose 8 by 8 floats; each step is the distance between rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, target_step, source, source_step = args
        half = LANES // 2
        zips = [_LANE_NUMBERS([start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, half)]
        rows = [emit_load(builder, source, builder.mul(source_step, source_step.type(i))) for i in range(LANES)]
        for _ in range(3):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zips]
        for i, row in enumerate(rows):
            emit_store(builder, target, builder.mul(target_step, target_step.type(i)), row)

    return types.void(target, types.int64, source, types.int64), emit


def _define(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class Typing(ConcreteTemplate):
        cases = (_vector(_vector, _vector),)

    @lower_builtin(operation, _VectorType, _VectorType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=FLAGS)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
