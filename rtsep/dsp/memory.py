"""State that Python builds and kernels use in place.

A `Struct` reaches a kernel as one pointer, so a call costs the same however much state there is.
Inside a kernel its array fields are flat pointers: `a[i]` is an element, `a[i:]` is the pointer
moved along, and nothing is bounds-checked or reference-counted.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NoReturn, TypeAlias, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numpy.typing import ArrayLike, NDArray

from rtsep.dsp.jit import compile_for_c, intrinsic

Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.int8]
Shorts: TypeAlias = NDArray[np.int16]
Doubles: TypeAlias = NDArray[np.float64]
f32: Any = np.float32

LANES = 8  # floats in a vector register; matrix rows are padded to a multiple of it
_CACHE_LINE = 64
_SLOT = 8
_FIELD_TYPES = {
    int: types.int64,
    float: types.float32,
    Floats: types.CPointer(types.float32),
    Ints: types.CPointer(types.int64),
    Doubles: types.CPointer(types.float64),
    Shorts: types.CPointer(types.int16),
    Bytes: types.CPointer(types.int8),
}


def _numba_type(hint: Any) -> Any:
    return _FIELD_TYPES.get(hint) or hint._numba_type_


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def zeros(*shape: int, dtype: type = np.float32) -> NDArray[Any]:
    """A zeroed array that starts on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned(values: ArrayLike, *shape: int) -> Floats:
    """A float32 copy as from `zeros`, padded out to `shape` if one is given."""
    values = np.asarray(values)
    copy = zeros(*(shape or values.shape))
    copy[tuple(map(slice, values.shape))] = values
    return copy


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, types.Type]) -> None:
        self.fields = fields
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, tuple(self.fields.items())


class Struct:
    """Subclass and annotate fields as int, float, an array type above, or another Struct.

    Fields start as zero. Python and kernels see each other's writes.
    """

    _numba_type_: ClassVar[Any]
    _slot_of: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        hints = {name: hint for name, hint in get_type_hints(cls).items() if name in cls.__annotations__}
        fields = {name: _numba_type(hint) for name, hint in hints.items()}
        cls._numba_type_ = _StructType(cls.__name__, fields)
        cls._slot_of = {name: slot for slot, name in enumerate(fields)}

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        self._slots = zeros(len(cls._slot_of), dtype=np.int64)
        self.address = self._slots.ctypes.data
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("an engine cannot be copied or pickled, since its state is held by address; make a new one")

    def _scalar(self, name: str) -> NDArray[Any]:
        slot = self._slots[self._slot_of[name] :]
        return slot.view(np.float32) if self._numba_type_.fields[name] == types.float32 else slot

    def __getattr__(self, name: str) -> Any:
        if name not in self._slot_of:
            raise AttributeError(name)
        return self._scalar(name)[0].item()

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._slot_of:
            self.__dict__[name] = value
        elif isinstance(value, Struct | np.ndarray):
            if isinstance(value, np.ndarray):
                expected = self._numba_type_.fields[name].dtype.name
                assert value.flags.c_contiguous and value.dtype.name == expected, name
            self.__dict__[name] = value  # keeps alive what the slot points to
            self._scalar(name)[0] = value.address if isinstance(value, Struct) else value.ctypes.data
        else:
            self._scalar(name)[0] = value


register_model(_StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields.get(name)


def field_pointer(context: Any, builder: Any, struct: Any, value: Any, name: str) -> Any:
    slot = builder.gep(value, [ir.IntType(64)(_SLOT * list(struct.fields).index(name))])
    return builder.bitcast(slot, context.get_value_type(struct.fields[name]).as_pointer())


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, struct: Any, value: Any, name: str) -> Any:
    return builder.load(field_pointer(context, builder, struct, value, name))


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.fields[name])
    builder.store(value, field_pointer(context, builder, struct, args[0], name))


@unbox(_StructType)
def _unbox_struct(struct: Any, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "address")
    value = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(value)


@infer_global(operator.getitem)
class _PointerSlice(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if isinstance(args[0], types.CPointer) and isinstance(args[1], types.SliceType):
            return args[0](*args)
        return None


@lower_builtin(operator.getitem, types.CPointer, types.SliceType)
def _slice_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [context.make_helper(builder, signature.args[1], args[1]).start])


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """An array's first element, as the flat pointer that kernels take."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` floats; the two spans may overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.raw_memmove(builder, args[0], args[1], args[2], 4)

    return types.void(target, source, types.int64), emit


def c_function(function: Callable[..., Any]) -> Callable[[], int]:
    """Give a kernel a C signature, from its annotations. Calling the result compiles it and returns its address."""

    @cache
    def compiled() -> Any:
        hints = get_type_hints(function)
        result = types.void if hints.pop("return") is type(None) else types.intc
        return compile_for_c(function, result(*map(_numba_type, hints.values())))

    return lambda: int(compiled().address)


@intrinsic
def call(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Call a `c_function` of two structs, or of their addresses, that returns nothing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * 2)
        structs = [
            builder.inttoptr(arg, cgutils.voidptr_t) if isinstance(arg.type, ir.IntType) else arg for arg in args[1:]
        ]
        builder.call(builder.inttoptr(args[0], function.as_pointer()), structs)

    return types.void(types.int64, first, second), emit
