"""Threads inherit the priority of the one that starts them. Where a higher one is not granted, they run without."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_REAL_TIME = 5  # low among real-time priorities: below the sound servers' own threads
_NICENESS = -11  # what the sound servers give their other threads


@contextmanager
def real_time() -> Iterator[bool]:
    """Yields whether it was granted."""
    with ExitStack() as restore:
        granted = False
        with suppress(AttributeError, OSError):
            usual = os.sched_getscheduler(0), os.sched_getparam(0)
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_REAL_TIME))
            restore.callback(os.sched_setscheduler, 0, *usual)
            granted = True
        yield granted


@contextmanager
def raised() -> Iterator[None]:
    with ExitStack() as restore:
        if sys.platform == "linux":  # only there does niceness belong to a thread
            with suppress(OSError):
                usual = os.getpriority(os.PRIO_PROCESS, 0)
                os.setpriority(os.PRIO_PROCESS, 0, min(usual, _NICENESS))
                restore.callback(os.setpriority, os.PRIO_PROCESS, 0, usual)
        yield
