"""The demo: the bundled sample before and after."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.assembly import Blueprint
from rtsep.denoiser import denoise_stream
from rtsep.dsp.memory import Floats
from rtsep.files.reading import Recording, open_recording
from rtsep.files.writing import open_output
from rtsep.measure.scores import si_sdr
from rtsep.measure.spectrograms import BeforeAndAfter
from rtsep.settings import Settings

SAMPLE = Path(__file__).parent / "data" / "sample.flac"


def sample() -> tuple[Floats, Floats, int]:
    """The clean speech, the same in noise, and their rate."""
    with open_recording(SAMPLE) as recording:
        clean, noise = recording.whole().T
        return clean.copy(), clean + noise, recording.rate


def run_demo(folder: Path, settings: Settings) -> dict[str, Any]:
    clean, noisy, rate = sample()
    blocks = denoise_stream(Blueprint(settings), rate, [noisy])
    start = time.perf_counter()
    denoised = np.concatenate(list(blocks))
    seconds = time.perf_counter() - start
    paths = [folder / name for name in ("demo-before.wav", "demo-after.wav", "demo-spectrograms.png")]
    for path, audio in zip(paths, (noisy, denoised), strict=False):
        with open_output(path, Recording("the sample", rate, 1, iter(()), subtype="PCM_16"), overwrite=True) as write:
            write(audio[:, None])
    picture = BeforeAndAfter(rate)
    picture.add(noisy[:, None], denoised[:, None])
    picture.save(paths[2], overwrite=True)
    before, after = si_sdr(clean, noisy), si_sdr(clean, denoised)
    figures = {
        "gain_db": after - before,
        "before_db": before,
        "after_db": after,
        "real_time_factor": seconds * rate / len(noisy),
    }
    return {name: round(value, 4) for name, value in figures.items()} | {"files": [str(path) for path in paths]}
