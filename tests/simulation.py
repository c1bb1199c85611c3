"""The live path between scripted devices on a scripted clock, for what no real server can be made to do."""

import numpy as np

from rtsep.assembly import Blueprint
from rtsep.dsp.memory import pointer
from rtsep.live.realtime import worker
from rtsep.live.realtime.callbacks import Capture, take_in
from rtsep.live.realtime.playout import Playout, play
from rtsep.settings import Settings
from tests.compiled import compiled

RATE, BLOCK, CUSHION = 48_000, 256, 512


@compiled
def _cycle(state, playout, heard, out, now, awake):
    take_in(state.capture, pointer(heard), len(heard), now)
    play(playout, pointer(out), len(out), now)
    if awake:
        worker.catch_up(state, now)


def engine(**options):
    return Blueprint(Settings.of(**options)).build(RATE, 1)


class Simulation:
    def __init__(self, channels=1, **options):
        self.engine, self.now = engine(**options), 10**9
        self.playout = Playout(RATE, RATE, BLOCK, self.engine.stft.hop, CUSHION)
        self.worker = worker.Worker(Capture(RATE, channels), self.engine, worker.Timing(), None, self.playout.ring)
        self.delay = self.engine.latency + self.playout.margin

    def cycle(self, block, awake=True, frames_later=BLOCK):
        self.now += round(1e9 * frames_later / RATE)
        out = np.empty(BLOCK, np.float32)
        _cycle(self.worker, self.playout, np.ascontiguousarray(block, np.float32), out, self.now, awake)
        return out

    def run(self, audio, awake=lambda seconds: True):
        starts = range(0, len(audio) - BLOCK + 1, BLOCK)
        return np.concatenate([self.cycle(audio[start : start + BLOCK], awake(start / RATE)) for start in starts])
