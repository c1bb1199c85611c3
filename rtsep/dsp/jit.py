"""How kernels are compiled and cached.

Kernels are built without numba's runtime, so one that tried to allocate would not compile.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import platformdirs
from numba.core import event

intrinsic: Any = numba.extending.intrinsic  # whose own annotations miscount the arguments
Function = TypeVar("Function", bound=Callable[..., Any])

# Not the whole of fastmath: the engine must still be able to see a NaN.
_njit: Any = numba.njit
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy", "_nrt": False}


@cache
def _cache_folder() -> str:
    """One folder for each state of the source: numba alone misses an edit to a callee's file."""
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("dsp/*.py"), *package.glob("live/realtime/*.py")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return str(platformdirs.user_cache_path("rtsep") / digest[:16])


@contextmanager
def _own_cache() -> Iterator[None]:
    config: Any = numba.config
    theirs = config.CACHE_DIR
    config.CACHE_DIR = theirs or _cache_folder()
    try:
        yield
    finally:
        config.CACHE_DIR = theirs


class _Announcer(event.Listener):
    """Says once why there is a wait."""

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("rtsep."):
            _announce()

    def on_end(self, happening: Any) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("rtsep").info("compiling for this machine; that happens once, and takes up to half a minute")


event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile and cache a kernel that Python calls. It runs without the GIL."""
    with _own_cache():
        return cast(Function, _njit(nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def compile_for_c(function: Callable[..., Any], signature: Any) -> Any:
    """Compile and cache a kernel that C calls, at the result's `address`."""
    with _own_cache():
        return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
