"""Learning the user's voice."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.reading import MODEL_RATE, Recording, model_blocks
from rtsep.models import voices
from rtsep.models.source import SourceModel
from rtsep.training.sources import Progress, learn, recordings

LEAST_SECONDS = 20
_ATOMS = 50
_MOST_FRAMES = 6000
_FRAME = 256
_PAUSE_FRAMES = 10  # this long on each side of a sound still counts as speaking
_QUIETEST = 10 ** (-70 / 10)
_MOST_CLIPPED = 0.002  # of the samples


class _Inspector:
    """Judges the audio as it streams past on its way to the trainer."""

    def __init__(self) -> None:
        self.seconds, self.loudest = 0.0, 0.0

    def _watch_clipping(self, recording: Recording, blocks: Iterator[Floats]) -> Iterator[Floats]:
        peak, at_peak, samples = 0.0, 0, 0
        for block in blocks:
            sizes = np.abs(block).max(axis=1, initial=0)
            highest = (
                min(float(sizes.max(initial=0)), 1) if recording.subtype != "FLOAT" else float(sizes.max(initial=0))
            )
            if highest > 1.01 * peak:
                peak, at_peak = highest, 0
            at_peak, samples = at_peak + int(np.sum(sizes >= 0.99 * peak)), samples + len(block)
            yield block
        if peak > 0.05 and at_peak > _MOST_CLIPPED * samples:
            raise RtsepError(
                f"{recording.name} is clipped ({at_peak / samples:.1%} of it is at the peak); lower the input volume"
            )

    def inspect(self, recording: Recording) -> Iterator[Floats]:
        recording.blocks = self._watch_clipping(recording, recording.blocks)
        powers, waiting = [np.empty(0)], np.empty(0, np.float32)
        for block in model_blocks(recording):
            waiting = np.concatenate([waiting, block])
            whole, waiting = np.split(waiting, [len(waiting) // _FRAME * _FRAME])
            powers.append(whole.reshape(-1, _FRAME).var(axis=1))
            yield block
        self._count_speech(np.concatenate(powers))

    def _count_speech(self, powers: Floats) -> None:
        """Speech is what stands 10 dB above the background and within 30 dB of the loudest."""
        if len(heard := powers[powers > 0]):
            background, loud = np.percentile(heard, [5, 99])
            sounding = powers > max(10 * background, loud / 1000, _QUIETEST)
            speaking = np.convolve(sounding, np.ones(2 * _PAUSE_FRAMES + 1))[_PAUSE_FRAMES:-_PAUSE_FRAMES] > 0
            self.seconds += np.count_nonzero(speaking) * _FRAME / MODEL_RATE
            self.loudest = max(self.loudest, loud)

    def all_of(self, sources: Iterable[Recording]) -> Iterator[Iterator[Floats]]:
        yield from map(self.inspect, sources)
        if self.loudest <= _QUIETEST:
            raise RtsepError("the recording is silent; check that the microphone is the right one and not muted")
        if self.seconds < LEAST_SECONDS:
            raise RtsepError(
                f"only {int(self.seconds)} s of speech; enrolment needs {LEAST_SECONDS} s, and a minute is best"
            )


def learn_voice(sources: Iterable[Recording], progress: Progress = lambda done: None) -> SourceModel:
    return learn(_Inspector().all_of(sources), "nmf", _ATOMS, sparsity=0, most_frames=_MOST_FRAMES, progress=progress)


def enrol(name: str, files: Iterable[str | PathLike[str]], overwrite: bool = False) -> Path:
    """Learn a voice from audio files and folders, and keep it under `name`. Returns where it is kept."""
    voices.check_free(name, overwrite)
    return voices.store(name, learn_voice(recordings(files)), overwrite)
