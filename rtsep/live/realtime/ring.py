"""A lock-free ring of frames for one writer and one reader.

Positions count frames from the start and never wrap. Each thread changes only its own.
"""

import numpy as np

from rtsep.dsp.jit import entry, kernel
from rtsep.dsp.memory import Floats, Ints, Struct, copy, pointer, zeros
from rtsep.live.realtime.atomics import load_acquire, store_release

WRITTEN, ORIGIN = 0, 1  # the writer's words
RELEASED = 8  # the reader's, on a cache line of its own


class Ring(Struct):
    """ORIGIN is when frame 0 would have been captured, in nanoseconds, going by the latest frame."""

    capacity: int
    channels: int
    words: Ints
    samples: Floats

    def __init__(self, frames: int, channels: int = 1) -> None:
        self.capacity, self.channels = 1 << (frames - 1).bit_length(), channels
        self.words, self.samples = zeros(16, dtype=np.int64), zeros(self.capacity, channels)

    def latest(self, frames: int) -> Floats:
        """A look at the newest frames from any thread, for meters."""
        end = self.words[WRITTEN]
        return self.samples[np.arange(end - frames, end) % self.capacity]

    def drain(self) -> Floats:
        """Read all that has been written, when Python is the reader."""
        out = np.empty((self.capacity, self.channels), np.float32)
        return out[: _drain(self, out)].copy()


@kernel
def written(ring: Ring) -> int:
    return load_acquire(ring.words, WRITTEN)


@kernel
def write(ring: Ring, frames: Floats, count: int, origin: int) -> bool:
    """Append all the frames, or none if there is no room."""
    end = ring.words[WRITTEN]
    if end + count - load_acquire(ring.words, RELEASED) > ring.capacity:
        return False
    start, channels = end & (ring.capacity - 1), ring.channels
    first = min(count, ring.capacity - start)
    copy(ring.samples[start * channels :], frames, first * channels)
    copy(ring.samples, frames[first * channels :], (count - first) * channels)
    store_release(ring.words, ORIGIN, origin)
    store_release(ring.words, WRITTEN, end + count)
    return True


@kernel
def fetch(ring: Ring, out: Floats, position: int, count: int) -> None:
    """Copy out frames that have been written and not yet released."""
    start, channels = position & (ring.capacity - 1), ring.channels
    first = min(count, ring.capacity - start)
    copy(out, ring.samples[start * channels :], first * channels)
    copy(out[first * channels :], ring.samples, (count - first) * channels)


@kernel
def release(ring: Ring, position: int) -> None:
    """Let the writer reuse everything before `position`."""
    store_release(ring.words, RELEASED, position)


@entry
def _drain(ring: Ring, out: Floats) -> int:
    position, end = ring.words[RELEASED], written(ring)
    fetch(ring, pointer(out), position, end - position)
    release(ring, end)
    return end - position
