"""Noticing that the monitor output feeds back into the microphone.

A howl swells and then holds, or sits near full scale. A singer can do either, so suspicion only
ducks the monitor for a moment: if the microphone then falls quiet, it was hearing the monitor.
"""

from rtsep.dsp.fastmath import at_least, at_most, log
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, f32

CLEAR, DUCKED, HOWLED = range(3)

_SPELL_SECONDS = 0.064  # levels are measured, and the spans below counted, in these
_DIP_DB, _SWELL_DB, _LOUD_DB, _BLARING_DB, _COLLAPSE_DB = 4, 9, -28, -7.5, 10
_HOLD, _BLARE, _DUCK, _REST = 8, 3, 6, 48


class HowlGuard(Struct):
    verdict: int  # Python may set it back to CLEAR
    spell: int
    filled: int
    heard: float
    played: float
    peak: float  # of the output since its last dip, like the next four
    swell: float
    largest_step: float
    second_step: float
    loud: int
    blaring: int
    waiting: int  # spells left of the duck, or of the rest after a false alarm
    heard_before: float

    def __init__(self, rate: int) -> None:
        self.spell = round(_SPELL_SECONDS * rate)


@kernel
def _suspicious(state: HowlGuard, level: float) -> bool:
    step = level - state.peak
    if step < -_DIP_DB:
        state.peak, state.loud = level, 0
        state.swell = state.largest_step = state.second_step = f32(0)
    elif step > 0:
        state.peak, state.swell = level, state.swell + step
        state.second_step = at_least(state.second_step, at_most(step, state.largest_step))
        state.largest_step = at_least(state.largest_step, step)
    state.loud = state.loud + 1 if level > _LOUD_DB else 0
    state.blaring = state.blaring + 1 if level > _BLARING_DB else 0
    gradual = state.swell - state.largest_step - state.second_step  # any sound's onset spans two spells
    return state.blaring >= _BLARE or (state.loud >= _HOLD and gradual > _SWELL_DB)


@kernel
def watch(state: HowlGuard, heard: Floats, played: Floats, frames: int) -> None:
    """Take in the microphone and what would go to the monitor, which may sound only while the verdict is CLEAR."""
    heard_energy = played_energy = f32(0)
    for n in range(frames):
        heard_energy, played_energy = heard_energy + heard[n] * heard[n], played_energy + played[n] * played[n]
    state.heard, state.played, state.filled = (
        state.heard + heard_energy,
        state.played + played_energy,
        state.filled + frames,
    )
    if state.filled < state.spell:
        return
    heard_level = f32(4.343) * log(state.heard / f32(state.filled) + f32(1e-9))
    suspicious = _suspicious(state, f32(4.343) * log(state.played / f32(state.filled) + f32(1e-9)))
    state.heard, state.played, state.filled, state.waiting = f32(0), f32(0), 0, max(0, state.waiting - 1)
    if state.verdict == CLEAR and suspicious and state.waiting == 0:
        state.verdict, state.waiting, state.heard_before = DUCKED, _DUCK, heard_level
    elif state.verdict == DUCKED and heard_level < state.heard_before - _COLLAPSE_DB:
        state.verdict = HOWLED
    elif state.verdict == DUCKED and state.waiting == 0:
        state.verdict, state.waiting, state.swell = CLEAR, _REST, f32(0)
