"""Reading a ring for an output device at a steady delay, whatever the two clocks and the worker do.

The lag is the age of the next frame to be played, measured from the ring's origin, so it moves
smoothly even though frames come in blocks. A small error in it is paid off by resampling 0.1%
fast or slow; a large one, or an empty ring, by a fade and a fresh start at the target.
"""

import math

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, aligned, f32, padded, zeros
from rtsep.live.realtime.atomics import load_acquire
from rtsep.live.realtime.ring import ORIGIN, Ring, fetch, release, written

_ONE = 1 << 32  # a frame, in the fixed point of positions between frames
_SLEW = _ONE >> 10
_PHASES = 128
_PIECE = 256  # frames rendered at once
_FADE_SECONDS = 0.003
_REVIEW_SECONDS = 0.25
_STALE_SECONDS = 0.1
_START_SECONDS = 0.4  # a server links a new stream in fits and starts, which are no dropout


class Playout(Struct):
    ring: Ring
    rate: int  # of the ring
    step: int  # ring frames for each frame put out, in fixed point
    reach: int  # the resampler looks this many frames each way
    margin: int  # the lag, in frames, that is to be left when a block has been read
    tolerance: int  # an error in the lag that is left alone, so that one clock means no resampling
    jump: int  # an error that is too large to pay off
    playing: int
    position: int
    fraction: int
    debt: int
    fade: int
    risen: int  # frames into the fade-in
    echo: int  # frames left of the fade-out, which plays backwards from `echo_position`
    echo_position: int
    reviewed: int
    error_sum: int
    error: float  # the mean over the last review
    age: int  # frames since the first was played
    dropouts: int
    filters: Floats
    piece: Floats

    def __init__(self, rate: int, out_rate: int, block: int, hop: int, cushion: int) -> None:
        """The input comes in blocks and the worker's output in hops. `cushion` is how late that may be, in frames."""
        self.rate, self.step = rate, round(_ONE * rate / out_rate)
        self.reach = padded(min(32, rate // 500) if rate <= out_rate else rate // 500 - 7) // 2
        self._block, self.cushion = block, cushion
        self.expect_hops_of(hop)
        self.tolerance, self.jump = max(cushion // 4, rate // 4000), max(block, rate // 100)
        self.fade = round(_FADE_SECONDS * rate)
        self.ring = Ring(2 * rate + block + cushion)
        offsets = np.arange(1 - self.reach, self.reach + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
        cutoff = 1 if rate <= out_rate else 0.95 * out_rate / rate
        filters = np.sinc(cutoff * offsets) * np.i0(8 * np.sqrt(1 - (offsets / self.reach) ** 2))
        self.filters = aligned(filters / filters.sum(axis=1, keepdims=True))
        self.piece = zeros(_PIECE * (self.step // _ONE + 2) + 2 * self.reach)

    def expect_hops_of(self, hop: int) -> None:
        """A hop may have to wait for the rest of the block that completes it."""
        self.margin = self._block - math.gcd(self._block, hop) + self.cushion + self.reach + 2

    @property
    def delay(self) -> float:
        """Seconds that buffering adds to the engine's latency."""
        return (self.margin + self.error) / self.rate


@kernel
def _resample(state: Playout, out: Floats, frames: int) -> None:
    taps, fraction = 2 * state.reach, state.fraction
    fetch(state.ring, state.piece, state.position + 1 - state.reach, frames * (state.step + _SLEW) // _ONE + taps + 1)
    for n in range(frames):
        source, phase = state.piece[fraction >> 32 :], (fraction & (_ONE - 1)) * _PHASES
        row, between = state.filters[(phase >> 32) * taps :], f32(phase & (_ONE - 1)) / f32(_ONE)
        total = f32(0)
        for k in range(taps):
            total += source[k] * (row[k] + between * (row[taps + k] - row[k]))
        out[n] = total
        payment = max(-_SLEW, min(_SLEW, state.debt))
        state.debt -= payment
        fraction += state.step + payment
    state.position += fraction >> 32
    state.fraction = fraction & (_ONE - 1)


@kernel
def _review(state: Playout, error: int, frames: int) -> bool:
    """Keep the mean error, and set the debt from it. Returns whether it is too large for that."""
    state.error_sum += error * frames
    state.reviewed += frames
    if state.reviewed < _REVIEW_SECONDS * state.rate:
        return False
    mean = state.error_sum // state.reviewed
    state.error, state.error_sum, state.reviewed = mean, 0, 0
    if abs(mean) > state.tolerance:
        state.debt = mean * _ONE - state.fraction
    return abs(mean) > state.jump


@kernel
def play(state: Playout, out: Floats, frames: int, now: int) -> None:
    """Fill `out` with mono frames. `now` is in nanoseconds."""
    ring = state.ring
    end = written(ring)
    needed = frames * state.step // _ONE
    due = int((now - load_acquire(ring.words, ORIGIN)) * 1e-9 * state.rate + 0.5) - state.margin - needed
    needed += (frames >> 10) + state.reach + 2
    if state.playing:
        state.age += frames
        error = due - state.position
        if state.position + needed > end or error > _STALE_SECONDS * state.rate or _review(state, error, frames):
            state.playing, state.echo, state.echo_position = 0, state.risen, state.position
            state.dropouts += state.age > _START_SECONDS * state.rate
    if not state.playing:
        if state.position <= due <= end - needed:
            state.playing, state.position = 1, due
            state.fraction = state.debt = state.risen = state.reviewed = state.error_sum = 0
        elif due > end + _STALE_SECONDS * state.rate:
            state.position = max(state.position, end)  # what is in the ring must never be played
    if not state.playing:
        for n in range(frames):
            out[n] = 0
    elif state.step == _ONE and state.fraction == 0 and state.debt == 0:
        fetch(ring, out, state.position, frames)
        state.position += frames
    else:
        for start in range(0, frames, _PIECE):
            _resample(state, out[start:], min(_PIECE, frames - start))
    _fade(state, out, frames)
    if state.echo == 0:
        release(ring, state.position - state.fade - state.reach)


@kernel
def _fade(state: Playout, out: Floats, frames: int) -> None:
    if state.playing:
        for n in range(min(frames, state.fade - state.risen)):
            out[n] *= f32(state.risen) / f32(state.fade)
            state.risen += 1
    for n in range(min(frames, state.echo)):
        state.echo -= 1
        state.echo_position -= 1
        out[n] += (
            state.ring.samples[state.echo_position & (state.ring.capacity - 1)] * f32(state.echo) / f32(state.fade)
        )
