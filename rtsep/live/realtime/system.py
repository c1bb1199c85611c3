"""A semaphore and a clock that kernels can use, on each operating system."""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types

from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Ints, Struct, zeros

_WORDS = types.CPointer(types.int64)
_FOR_EVER = -1


def _external(name: str, *arguments: Any) -> Any:
    return types.ExternalFunction(name, types.intc(*arguments))


class Semaphore(Struct):
    """Posting never blocks."""

    handle: int

    def __init__(self) -> None:
        if sys.platform == "win32":
            self.handle = ctypes.windll.kernel32.CreateEventW(None, False, False, None)
        elif sys.platform == "darwin":  # it has no unnamed POSIX semaphores
            create = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_long)(("dispatch_semaphore_create", ctypes.CDLL(None)))
            self.handle = create(0)
        else:
            self._storage = zeros(8, dtype=np.int64)
            self.handle = self._storage.ctypes.data
            ctypes.CDLL(None).sem_init(ctypes.c_void_p(self.handle), 0, 0)


if sys.platform == "win32":
    binding.load_library_permanently("kernel32.dll")
    _post, _wait = _external("SetEvent", types.int64), _external("WaitForSingleObject", types.int64, types.int32)
    _counter, _frequency = _external("QueryPerformanceCounter", _WORDS), _external("QueryPerformanceFrequency", _WORDS)

    @kernel
    def nanoseconds(scratch: Ints) -> int:
        _counter(scratch)
        _frequency(scratch[1:])
        return int(scratch[0] * (1e9 / scratch[1]))

else:
    import time

    _CLOCK, _clock_gettime = time.CLOCK_MONOTONIC, _external("clock_gettime", types.intc, _WORDS)
    if sys.platform == "darwin":
        _post = _external("dispatch_semaphore_signal", types.int64)
        _wait = _external("dispatch_semaphore_wait", types.int64, types.int64)
    else:
        _post, _sem_wait = _external("sem_post", types.int64), _external("sem_wait", types.int64)
        _wait = kernel(lambda handle, timeout: _sem_wait(handle))

    @kernel
    def nanoseconds(scratch: Ints) -> int:
        """A monotonic clock. `scratch` is two words that belong to the calling thread."""
        _clock_gettime(_CLOCK, scratch)
        return scratch[0] * 1_000_000_000 + scratch[1]


@kernel
def post(semaphore: Semaphore) -> None:
    _post(semaphore.handle)


@kernel
def wait(semaphore: Semaphore) -> None:
    """May return early, so the caller looks again at what it is waiting for."""
    _wait(semaphore.handle, _FOR_EVER)
