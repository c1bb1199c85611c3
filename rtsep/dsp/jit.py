"""How kernels are compiled and cached.

Kernels are built without numba's runtime, so one that tried to allocate would not compile.
"""

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import platformdirs
from numba.core import event

from rtsep.dsp.linking import PartCompiler, WholeCompiler

intrinsic: Any = numba.extending.intrinsic  # whose own annotations miscount the arguments
Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIGURING = threading.RLock()
_njit: Any = numba.njit
# Not the whole of fastmath: the engine must still be able to see a NaN.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy", "_nrt": False}


@cache
def _cache_folder() -> str:
    """One folder for each state of the source: numba alone misses an edit to a callee's file."""
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("dsp/*.py"), *package.glob("live/realtime/*.py")])
    digest = hashlib.sha256(b"".join([bytes(package), *(path.read_bytes() for path in sources)])).hexdigest()
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path()) / "rtsep"
    return str(folder / f"{digest[:16]}-{numba.__version__}")


@cache
def _can_cache() -> bool:
    with suppress(OSError):
        Path(_cache_folder()).mkdir(parents=True, exist_ok=True)
    return os.access(_cache_folder(), os.W_OK)


def awaits_caching(module: str) -> bool:
    """Whether the kernels of this module, named without its package, can be cached and have not been."""
    return _can_cache() and not any(Path(_cache_folder()).glob(f"*/{module}.*.nbc"))


@contextmanager
def _own_cache() -> Iterator[bool]:
    """Numba reads its cache folder from a global setting when a function is decorated."""
    config: Any = numba.config
    with _CONFIGURING:
        theirs, config.CACHE_DIR = config.CACHE_DIR, _cache_folder()
        try:
            yield _can_cache()
        finally:
            config.CACHE_DIR = theirs


class _Announcer(event.Listener):
    """Says once why there is a wait."""

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("rtsep."):
            announce()

    def on_end(self, happening: Any) -> None:
        pass


@cache
def announce() -> None:
    logging.getLogger("rtsep").info("compiling for this machine; that happens once, and takes up to half a minute")


event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(
        Function,
        _njit(function, pipeline_class=PartCompiler, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS),
    )


def entry(function: Function) -> Function:
    """Compile and cache a kernel that Python calls. It runs without the GIL."""
    with _own_cache() as caching:
        return cast(
            Function,
            _njit(function, pipeline_class=WholeCompiler, nogil=True, cache=caching, no_cfunc_wrapper=True, **_OPTIONS),
        )


def compile_for_c(function: Callable[..., Any], signature: Any) -> Any:
    """Compile and cache a kernel that C calls, at the result's `address`."""
    with _own_cache() as caching:
        return numba.cfunc(signature, cache=caching, pipeline_class=WholeCompiler, **_OPTIONS)(function)
