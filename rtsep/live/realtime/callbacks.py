"""The PortAudio callbacks."""

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Doubles, Floats, Ints, Struct, c_function, zeros
from rtsep.live.realtime.atomics import load_acquire
from rtsep.live.realtime.playout import Playout, play
from rtsep.live.realtime.ring import WRITTEN, Ring, write
from rtsep.live.realtime.system import Semaphore, nanoseconds, post

_CONTINUE = 0
_XRUN_FLAGS = 0xF  # paInputUnderflow to paOutputOverflow
_ADC_TIME, _CURRENT_TIME, _DAC_TIME = range(3)  # PaStreamCallbackTimeInfo
_LONG = 0xFFFF_FFFF  # `unsigned long` has only 32 bits on Windows


class Tally(Struct):
    """What a callback counts, for others to read."""

    calls: int
    xruns: int  # as the device reports them
    delay: float  # the device's own, in seconds
    scratch: Ints

    def __init__(self) -> None:
        self.scratch = zeros(2, dtype=np.int64)


@kernel
def _count(tally: Tally, flags: int, delay: float) -> None:
    tally.calls += 1
    tally.xruns += flags & _XRUN_FLAGS != 0
    if 0 <= delay < 4:  # some host APIs give nonsense
        tally.delay += (delay - tally.delay) / min(tally.calls, 64)


class Capture(Struct):
    ring: Ring
    wake: Semaphore
    wanted: Ints  # the worker has nothing to do until this many frames have been written
    tally: Tally
    rate: int
    block: int  # frames in the last callback
    frames: int  # in all of them
    # JACK runs every callback in one cycle. Counting frames is then exact, where a clock sees its jitter.
    lockstep: int

    def __init__(self, rate: int, channels: int) -> None:
        self.ring, self.wake, self.tally, self.rate = Ring(2 * rate, channels), Semaphore(), Tally(), rate
        self.wanted = zeros(1, dtype=np.int64)


@kernel
def _now(capture: Capture, tally: Tally) -> int:
    return int(capture.frames * (1e9 / capture.rate)) if capture.lockstep else nanoseconds(tally.scratch)


@kernel
def take_in(state: Capture, samples: Floats, frames: int, now: int) -> None:
    state.block = max(frames, 1)
    write(state.ring, samples, frames, now - int((state.ring.words[WRITTEN] + frames) * (1e9 / state.rate)))
    if state.ring.words[WRITTEN] >= load_acquire(state.wanted, 0):
        post(state.wake)


@c_function
def capture_callback(samples: Floats, _: Floats, frames: int, times: Doubles, flags: int, state: Capture) -> int:
    state.frames += frames & _LONG
    take_in(state, samples, frames & _LONG, _now(state, state.tally))
    _count(state.tally, flags, times[_CURRENT_TIME] - times[_ADC_TIME])
    return _CONTINUE


class Playback(Struct):
    capture: Capture
    playout: Playout
    tally: Tally
    channels: int
    silenced: int  # set from outside the moment the stream is found on the wrong device
    # For measuring latency: the tape is played in place of the worker's output, which is recorded over it.
    tape: Floats
    tape_length: int
    tape_position: int

    def __init__(self, capture: Capture, playout: Playout, channels: int) -> None:
        self.capture, self.playout, self.tally, self.channels = capture, playout, Tally(), channels


@c_function
def playback_callback(_: Floats, out: Floats, frames: int, times: Doubles, flags: int, state: Playback) -> int:
    frames, channels = frames & _LONG, state.channels
    play(state.playout, out, frames, _now(state.capture, state.tally))
    taped = min(frames, state.tape_length - state.tape_position)
    for n in range(taped):
        out[n], state.tape[state.tape_position + n] = state.tape[state.tape_position + n], out[n]
    state.tape_position += taped
    audible = 0 if state.silenced else taped if state.tape_length else frames
    for n in range(frames - 1, -1, -1):
        for channel in range(channels - 1, -1, -1):
            out[n * channels + channel] = out[n] if n < audible else 0
    _count(state.tally, flags, times[_DAC_TIME] - times[_CURRENT_TIME])
    return _CONTINUE
