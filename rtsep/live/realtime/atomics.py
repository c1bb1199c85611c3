"""Ordered access to an `Ints` word that two threads share. Plain accesses promise no order."""

from typing import Any

from numba import types

from rtsep.dsp.jit import intrinsic


@intrinsic
def load_acquire(_: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "acquire", 8)

    return types.int64(words, types.int64), emit


@intrinsic
def store_release(_: Any, words: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], builder.gep(args[0], [args[1]]), "release", 8)

    return types.void(words, types.int64, types.int64), emit
