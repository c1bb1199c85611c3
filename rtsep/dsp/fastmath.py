"""Scalar functions without branches or library calls, so that loops over them vectorise."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from rtsep.dsp.jit import intrinsic, kernel
from rtsep.dsp.memory import f32

_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


def _selector(comparison: str) -> Any:
    @intrinsic
    def select(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return types.float32(types.float32, types.float32), emit

    return select


# One instruction each, unlike max and min. They give their second argument if the first is NaN.
at_least, at_most = _selector(">"), _selector("<")


@intrinsic
def _split(_: Any, x: Any) -> Any:
    """(m, e) with x = m * 2**e and m within a factor of √2 from 1."""
    result = types.UniTuple(types.float32, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        bits = builder.bitcast(args[0], word)
        exponent = builder.ashr(builder.sub(bits, word(_SQRT_HALF_BITS)), word(_MANTISSA_BITS))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, word(_MANTISSA_BITS))), ir.FloatType())
        return context.make_tuple(builder, result, [mantissa, builder.sitofp(exponent, ir.FloatType())])

    return result(types.float32), emit


@kernel
def log(x: float) -> float:
    """Natural logarithm of a positive number, to 2e-6, from the series for artanh."""
    mantissa, exponent = _split(x)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    return exponent * f32(math.log(2)) + z * (f32(2) + z * z * (f32(2 / 3) + z * z * f32(2 / 5)))


@kernel
def tanh(x: float) -> float:
    """To 1e-4, from Lambert's continued fraction. It never quite reaches ±1, so gated state never goes denormal."""
    x = at_most(at_least(x, f32(-4.95)), f32(4.95))
    s = x * x
    above = f32(135135) + s * (f32(17325) + s * (f32(378) + s))
    return x * above / (f32(135135) + s * (f32(62370) + s * (f32(3150) + s * f32(28))))


@kernel
def sigmoid(x: float) -> float:
    return f32(0.5) + f32(0.5) * tanh(f32(0.5) * x)


@kernel
def decay(x: float) -> float:
    """exp(-x) for x ≥ 0, to 1e-5, and never denormal: a short series for a sixteenth of x, squared four times."""
    x = at_most(x, f32(30)) * f32(1 / 16)
    y = f32(1) / (f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * f32(1 / 24)))))
    for _ in range(4):
        y *= y
    return y
