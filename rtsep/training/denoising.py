"""The refiner's training task: streams of noisy speech, each a run of scenes."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rtsep.dsp.guided import GuidedNmf
from rtsep.dsp.memory import Floats
from rtsep.models.source import SourceModel
from rtsep.settings import Settings
from rtsep.training.fit import Losses
from rtsep.training.loss import enhancement_loss
from rtsep.training.scenes import Corpus, noisy_speech
from rtsep.training.streams import Streams
from rtsep.training.twin import Refiner

_FRAME = 256


def chunks(count: int, length: int, next_scene: Callable[[int], Floats]) -> Iterator[Tensor]:
    """Batches (count, signals, length), cut from the scenes that `next_scene(stream)` gives as each runs out."""
    left = [np.empty((0, 0), np.float32)] * count
    while True:
        left = [scene if scene.shape[1] else next_scene(stream) for stream, scene in enumerate(left)]
        yield torch.from_numpy(np.stack([scene[:, :length] for scene in left]))
        left = [scene[:, length:] for scene in left]


def varied_nmf(rng: Generator, speech: SourceModel) -> GuidedNmf:
    """Mostly the presets' settings; sometimes others, so that users can change them."""
    options = {"noise_components": [1, 2, 8, 16], "window": [8, 20, 40, 128], "iterations": [1, 1, 3]}
    chosen = {name: rng.choice(values) for name, values in options.items()} if rng.random() < 0.25 else {}
    return GuidedNmf(
        speech.atoms[:, 0], speech.shape[:, 0], speech.atoms[:0, 0], Settings.of(seed=rng.integers(1 << 30), **chosen)
    )


def denoising_losses(
    rng: Generator, network: Refiner, corpus: Corpus, speech: SourceModel | None, hops_per_frame: int
) -> Losses:
    """Without `speech`, the network is trained with no NMF inputs."""
    count, frames = (16, 64) if hops_per_frame == 1 else (8, 48)
    streams = Streams(count, hops_per_frame, None if speech is None else lambda: varied_nmf(rng, speech))

    def next_scene(stream: int) -> Floats:
        scene = noisy_speech(rng, corpus, int(rng.choice([2, 3, 4, 4, 5, 8])) * frames * _FRAME)
        if rng.random() < 0.5:
            streams.reset(stream)
        return scene

    for pairs in chunks(count, frames * _FRAME, next_scene):
        estimate, clean, guess_error = streams.run(network, pairs)
        yield {**enhancement_loss(estimate, clean), "guess": 10 * guess_error}
