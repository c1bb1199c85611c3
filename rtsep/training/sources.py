"""Learning the model of a source from recordings of it."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.dsp import offline, spectra
from rtsep.dsp.bands import BINS
from rtsep.dsp.memory import Floats
from rtsep.dsp.nmf import normalised
from rtsep.errors import RtsepError
from rtsep.files.reading import Recording, expand, model_blocks, open_recording
from rtsep.models.source import SourceModel
from rtsep.settings import (
    LONGEST_SPAN,
    METHODS,
    MOST_COMPONENTS,
    TRAINING_COMPONENTS,
    TRAINING_SPARSITY,
    TRAINING_VARIANCE_SCALE,
    check_number,
)
from rtsep.training import mixtures

Progress = Callable[[float], None]  # takes the fraction done

NMF_ITERATIONS = 256
MOST_FRAMES = 24_000  # a random sample stands for longer recordings, so that time and memory stay flat
WHOLE_SPECTRA = 150


def _sample(batches: Iterable[Floats], most: int, span: int, rng: np.random.Generator) -> Floats:
    """A uniform sample of at most `most` frames, in one pass."""
    kept, seen = np.empty((most, span, BINS), np.float32), 0
    for batch in batches:
        order = seen + np.arange(len(batch))
        slots = np.where(order < most, order, rng.integers(0, order + 1))
        kept[slots[slots < most]] = batch[slots < most]
        seen += len(batch)
    return kept[:seen]


def _nmf_atoms(frames: Floats, count: int, sparsity: float, rng: np.random.Generator, progress: Progress) -> Floats:
    nmf = offline.start(frames, frames[:0], count, rng)
    nmf.regularise(count, sparsity)
    for iteration in offline.iterations(nmf, NMF_ITERATIONS):
        progress((iteration + 1) / NMF_ITERATIONS)
    return nmf.atoms[:, : nmf.bins] * (normalised(nmf.activations[:, :count].mean(axis=0)) + np.float32(1e-6))[:, None]


def learn(
    sounds: Iterable[Iterable[Floats]],
    method: str = "nmf",
    components: int = TRAINING_COMPONENTS,
    *,
    span: int = 1,
    mel: bool = False,
    sparsity: float = TRAINING_SPARSITY,
    variance_scale: float = TRAINING_VARIANCE_SCALE,
    seed: int = 0,
    most_frames: int = MOST_FRAMES,
    progress: Progress = lambda done: None,
) -> SourceModel:
    """Learn from recordings, each a series of blocks of mono audio at 16 kHz."""
    if method not in METHODS:
        raise RtsepError(f"unknown method {method!r}; the methods are {', '.join(METHODS)}")
    components = check_number("components", components, int, 1, MOST_COMPONENTS)
    span = check_number("span", span, int, 1, LONGEST_SPAN)
    check_number("sparsity", sparsity, float, 0, 100)
    check_number("variance_scale", variance_scale, float, 1e-6, 1e6)
    rng = np.random.default_rng(check_number("seed", seed, int, 0, 2**63 - 1))
    batches = (batch for blocks in sounds for batch in spectra.magnitudes(blocks, mel, span))
    frames = spectra.sounding(_sample(batches, most_frames // span, span, rng))
    if len(frames) < components:
        raise RtsepError(f"{len(frames) * 0.016:.1f} s of sound is too little to learn {components} components from")
    frames /= frames.max()
    typical = mixtures.whole_spectra(spectra.to_bands(frames[:, -1]), WHOLE_SPECTRA, rng)
    points = (spectra.to_mel(frames) if mel else frames).reshape(len(frames), -1)
    if method == "nmf":
        mean = _nmf_atoms(points, components, sparsity, rng, progress)
        shape = np.ones_like(mean)
    else:
        steps = iter(np.arange(1, mixtures.ITERATIONS + 1) / mixtures.ITERATIONS)
        points = mixtures.observations(points)
        # Counted alike, the many weak bins of a linear scale would sort frames by microphone rather than by pitch.
        emphasis = 1 if mel else np.square(points).mean(axis=0)
        fitted = mixtures.fit_mixture(points, method, components, rng, lambda _: progress(next(steps)), emphasis)
        mean, shape = fitted[0].astype(np.float32), (fitted[0] ** 2 / fitted[1]).astype(np.float32)
    atoms, shape = (values.reshape(components, span, -1) for values in (mean / mean.sum(), shape / variance_scale))
    return SourceModel(atoms, np.minimum(shape, np.float32(1e9)), typical)


def recordings(files: Iterable[str | PathLike[str]]) -> Iterator[Recording]:
    for path in expand([Path(files)] if isinstance(files, str | PathLike) else [Path(file) for file in files]):
        with open_recording(path) as recording:
            yield recording


def train(
    files: Iterable[str | PathLike[str]], method: str = "nmf", components: int = TRAINING_COMPONENTS, **options: Any
) -> SourceModel:
    """Learn the model of a source from audio files and folders. `options` are those of `learn`."""
    return learn(map(model_blocks, recordings(files)), method, components, **options)
