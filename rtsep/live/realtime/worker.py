"""The worker: wakes when the microphone has delivered a hop, runs the engine, and feeds the outputs."""

import numpy as np

from rtsep.dsp.engine import Engine, run, usable
from rtsep.dsp.fastmath import at_least, at_most
from rtsep.dsp.jit import entry, kernel
from rtsep.dsp.memory import Floats, Ints, Struct, copy, f32, zeros
from rtsep.live.realtime.atomics import load_acquire, store_release
from rtsep.live.realtime.callbacks import Capture
from rtsep.live.realtime.downmix import Downmix, downmix
from rtsep.live.realtime.howl import CLEAR, HowlGuard, watch
from rtsep.live.realtime.ring import ORIGIN, WRITTEN, Ring, fetch, release, write, written
from rtsep.live.realtime.system import nanoseconds, post, wait

STOP, CHANGING = range(2)  # the control words
TIMED_HOPS = 4096
_GLIDE_SECONDS = 0.02
_WARM_UP_SECONDS = 0.3  # a new engine listens for this long before it is heard
_FREEZE_SECONDS = 0.3
_SETTLE_SECONDS = 0.05


class Outlet(Struct):
    ring: Ring
    used: int
    gain: float


class Timing(Struct):
    hops: int
    busy: int  # nanoseconds in all
    frames: int
    this_hop: int
    worst: float  # real-time factor
    recent: Floats  # (TIMED_HOPS) microseconds, a ring

    def __init__(self) -> None:
        self.recent = zeros(TIMED_HOPS)


class Worker(Struct):
    capture: Capture
    engine: Engine
    incoming: Engine  # while CHANGING is set
    warmed: int  # frames that it has heard, plus one
    virtual: Outlet
    monitor: Outlet
    downmix: Downmix
    guard: HowlGuard
    guarded: int
    timing: Timing
    meter: Ring  # the mono input, for display
    muted: int  # may be changed from any thread
    position: int
    ahead: int  # frames of output sent beyond `position`
    blank: int  # frames of output that still hold audio from before a break
    last_wake: int
    settling_since: int
    settling_from: int
    control: Ints
    scratch: Ints
    raw: Floats
    mono: Floats
    clean: Floats
    spare: Floats

    def __init__(
        self, capture: Capture, engine: Engine, timing: Timing, virtual: Ring | None, monitor: Ring | None
    ) -> None:
        self.capture, self.engine, self.timing, self.blank = capture, engine, timing, engine.latency
        self.ahead = engine.stft.hop - engine.filled
        self.virtual, self.monitor = Outlet(), Outlet()
        for outlet, ring in (self.virtual, virtual), (self.monitor, monitor):
            if ring:
                outlet.ring, outlet.used = ring, 1
        self.downmix, self.guard, self.meter = Downmix(capture.rate), HowlGuard(capture.rate), Ring(capture.rate)
        self.control, self.scratch = zeros(2, dtype=np.int64), zeros(2, dtype=np.int64)
        self.raw, self.mono, self.clean, self.spare = (zeros(2 * engine.stft.size) for _ in range(4))


@kernel
def _take_ready(state: Worker) -> int:
    """Copy to `clean` all the output that is ready, faded over to any incoming engine, and return how much it is."""
    engine, rate = state.engine, state.capture.rate
    frames = engine.stft.hop - engine.filled
    copy(state.clean, engine.stft.ready[engine.filled :], frames)
    # An engine whose hops end where blocks do has its output ready soonest.
    if not state.warmed and load_acquire(state.control, CHANGING) and state.position % state.capture.block == 0:
        state.warmed = 1
    if state.warmed:
        incoming = state.incoming
        frames, ready = min(frames, incoming.stft.hop - incoming.filled), incoming.stft.ready[incoming.filled :]
        start, glide = incoming.latency + _WARM_UP_SECONDS * rate, _GLIDE_SECONDS * rate
        for n in range(frames):
            share = at_most(at_least((state.warmed + n - start) / glide, 0), 1)
            state.clean[n] += share * (ready[n] - state.clean[n])
        state.warmed += frames
        if state.warmed >= start + glide:
            state.engine, state.warmed = incoming, 0
            store_release(state.control, CHANGING, 0)
    return frames


@kernel
def _time(timing: Timing, spent: int, frames: int, engine: Engine, rate: int) -> None:
    timing.busy, timing.frames, timing.this_hop = timing.busy + spent, timing.frames + frames, timing.this_hop + spent
    if engine.filled == 0:
        timing.recent[timing.hops % TIMED_HOPS] = timing.this_hop * 1e-3
        timing.worst = at_least(timing.worst, timing.this_hop * 1e-9 * rate / engine.stft.hop)
        timing.hops, timing.this_hop = timing.hops + 1, 0


@kernel
def _send(state: Worker, outlet: Outlet, frames: int, audible: bool) -> None:
    if outlet.used:
        capture, gain = state.capture, outlet.gain
        slope = f32((1 if audible else -1) / (_GLIDE_SECONDS * capture.rate))
        for n in range(frames):
            gain = at_most(at_least(gain + slope, 0), 1)
            state.spare[n] = gain * at_most(at_least(state.clean[n], -1), 1)
        outlet.gain = gain
        skipped = state.position - outlet.ring.words[WRITTEN]
        write(
            outlet.ring,
            state.spare,
            frames,
            load_acquire(capture.ring.words, ORIGIN) + int(skipped * (1e9 / capture.rate)),
        )


@kernel
def _stale(state: Worker, end: int, now: int) -> bool:
    """After a freeze, devices deliver their backlog in a rush. It is stale until frames come at their natural pace."""
    rate, block = state.capture.rate, state.capture.block
    gap, state.last_wake = (now - state.last_wake) * 1e-9 if state.last_wake else 0.0, now
    if max(gap, (end - state.position) / rate) > _FREEZE_SECONDS + block / rate:
        state.settling_since, state.settling_from = now, end
    elif state.settling_since and (now - state.settling_since) * 1e-9 > _SETTLE_SECONDS:
        rushing = end - state.settling_from > 1.5e-9 * (now - state.settling_since) * rate + block
        state.settling_since, state.settling_from = now if rushing else 0, end
    return state.settling_since != 0


@kernel
def _put_out(state: Worker) -> None:
    """Send a hop the moment that it is finished, which is up to a hop before `run` would hand it over."""
    frames = state.ahead = _take_ready(state)
    audible, state.blank = state.blank <= 0 and not state.muted, state.blank - frames
    if state.guarded and audible:
        fetch(state.meter, state.raw, state.meter.words[WRITTEN] - frames, frames)
        watch(state.guard, state.raw, state.clean, frames)
    _send(state, state.virtual, frames, audible)
    _send(state, state.monitor, frames, audible and state.guard.verdict == CLEAR)


@kernel
def _take_in(state: Worker, frames: int) -> None:
    ring = state.capture.ring
    fetch(ring, state.raw, state.position, frames)
    if ring.channels == 2:
        downmix(state.downmix, state.mono, state.raw, frames)
    else:
        for n in range(frames):
            state.mono[n] = usable(state.raw[n])
    write(state.meter, state.mono, frames, 0)
    release(state.meter, state.meter.words[WRITTEN])
    run(state.engine, state.spare, state.mono, frames)
    if state.warmed:
        run(state.incoming, state.spare, state.mono, frames)
    state.position, state.ahead = state.position + frames, state.ahead - frames


@kernel
def catch_up(state: Worker, now: int) -> None:
    """Process all that has been captured."""
    end = written(state.capture.ring)
    if _stale(state, end, now):
        state.position, state.blank = end, state.engine.latency
        state.virtual.gain = state.monitor.gain = 0
    while state.position < end:
        began, engine, frames = nanoseconds(state.scratch), state.engine, min(end - state.position, state.ahead)
        _take_in(state, frames)
        if state.ahead == 0:
            _put_out(state)
        _time(state.timing, nanoseconds(state.scratch) - began, frames, engine, state.capture.rate)
    release(state.capture.ring, end)
    store_release(state.capture.wanted, 0, end + state.ahead)


@entry
def work(state: Worker) -> None:
    while not load_acquire(state.control, STOP):
        wait(state.capture.wake)
        catch_up(state, nanoseconds(state.scratch))


@entry
def signal(state: Worker, word: int) -> None:
    """Set a control word, after everything that Python has written before."""
    store_release(state.control, word, 1)
    post(state.capture.wake)
