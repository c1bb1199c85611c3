"""Compiling in child processes: side by side, and without the compiler's memory staying in the daemon."""

import subprocess
import sys

from rtsep.denoiser import Denoiser
from rtsep.dsp import jit
from rtsep.dsp.engine import Engine
from rtsep.dsp.stft import Stft
from rtsep.live.realtime import worker
from rtsep.live.realtime.callbacks import Capture, capture_callback, playback_callback
from rtsep.settings import Settings


def load_live_kernels() -> None:
    """So that no stream is ever open while numba works."""
    capture_callback(), playback_callback()
    engine = Engine.__new__(Engine)  # the worker stops before it would run this
    engine.stft = Stft(8000, 1, 1, 0)
    idle = worker.Worker(Capture(8000, 1), engine, worker.Timing(), None, None)
    worker.signal(idle, worker.STOP)
    worker.work(idle)


def warm_up(settings: Settings) -> None:
    """If a child fails, the same work is simply done here, where its error can be seen."""
    stage = "refiner" if settings.refined else "classic"
    cold = [job for job, module in (("live", "worker"), (settings.preset, stage)) if jit.awaits_caching(module)]
    if cold:
        jit.announce()
    quiet = subprocess.DEVNULL
    children = [
        subprocess.Popen([sys.executable, "-P", "-m", __name__, job], stdin=quiet, stderr=quiet) for job in cold
    ]
    try:
        for child in children:
            child.wait()
    finally:
        for child in children:
            child.kill()
    load_live_kernels()


if __name__ == "__main__":
    if sys.argv[1] == "live":
        load_live_kernels()
    else:
        Denoiser(8000, sys.argv[1])
