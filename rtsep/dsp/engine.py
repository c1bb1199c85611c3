"""Samples in, samples out: the one signal path behind the API, files, pipes and live audio."""

import numpy as np

from rtsep.dsp.classic import Classic
from rtsep.dsp.fastmath import at_least, at_most
from rtsep.dsp.jit import entry, kernel
from rtsep.dsp.memory import Floats, Struct, call, copy, f32, pointer
from rtsep.dsp.refiner import Refiner
from rtsep.dsp.stft import Stft, make_room

# Outside this range a sample's square would be denormal or overflow. It is taken as zero.
_QUIETEST, LOUDEST = f32(1e-15), f32(1e10)
_GLIDE_SECONDS = 0.03


class Engine(Struct):
    stft: Stft
    # The stage is called through a pointer, so that it is compiled once, and only if it is used.
    stage: int
    filter_hop: int
    latency: int
    filled: int  # samples of the present hop that have arrived
    dry: float  # the share of the unprocessed input in the output
    dry_target: float  # may be changed from any thread
    glide: float

    def __init__(self, stft: Stft, stage: Classic | Refiner, rate: int, dry: float) -> None:
        self.stft, self._stage, self.stage, self.filter_hop = stft, stage, stage.address, stage.filter_hop
        self.latency = (2 + stft.delay_hops) * stft.hop
        self.dry = self.dry_target = dry
        self.glide = stft.hop / rate / _GLIDE_SECONDS


@kernel
def _mix_in_dry(engine: Engine) -> None:
    """The input is exactly in step with the output, so mixing the two cannot comb."""
    stft, start = engine.stft, engine.dry
    engine.dry = at_most(at_least(engine.dry_target, start - engine.glide), start + engine.glide)
    slope = (engine.dry - start) / f32(stft.hop)
    for channel in range(stft.channels):
        ready, original = (
            stft.ready[channel * stft.hop :],
            stft.history[channel * stft.kept + stft.size - 2 * stft.hop :],
        )
        for n in range(stft.hop):
            wet = f32(1) - start - slope * f32(np.int32(n))
            ready[n] = original[n] + wet * (ready[n] - original[n]) if wet else original[n]


@kernel
def usable(sample: float) -> float:
    return sample if (abs(sample) > _QUIETEST) & (abs(sample) <= LOUDEST) else f32(0)


@kernel
def run(engine: Engine, out: Floats, samples: Floats, frames: int) -> None:
    """Both are (frames, channels). A NaN or an infinity is taken as zero."""
    stft, done = engine.stft, 0
    hop, channels = stft.hop, stft.channels
    while done < frames:
        count = min(hop - engine.filled, frames - done)
        for channel in range(channels):
            history = stft.history[(channel + 1) * stft.kept - hop + engine.filled :]
            ready, at = stft.ready[channel * hop + engine.filled :], done * channels + channel
            source, target = samples[at:], out[at:]
            if channels == 1:  # the same as below, in the form that vectorises
                for n in range(count):
                    history[n] = usable(source[n])
                copy(target, ready, count)
            else:
                for n in range(count):
                    history[n], target[n * channels] = usable(source[n * channels]), ready[n]
        done += count
        engine.filled = (engine.filled + count) % hop
        if engine.filled == 0:
            call(engine.filter_hop, engine.stage, stft)
            _mix_in_dry(engine)
            make_room(stft)


@entry
def process(engine: Engine, out: Floats, samples: Floats) -> bool:
    """Run on flat, interleaved arrays. Returns False, with nothing changed, if a sample is not usable."""
    values, bad = pointer(samples), 0
    for i in range(len(samples)):
        bad |= not abs(values[i]) <= LOUDEST
    if not bad:
        run(engine, pointer(out), values, len(samples) // engine.stft.channels)
    return not bad
