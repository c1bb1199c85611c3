"""The models that come with rtsep. `rtsep.training.recipe` makes them."""

from functools import cache
from pathlib import Path

import numpy as np

from rtsep.dsp.network import Weights
from rtsep.models import archive
from rtsep.models.source import SourceModel

FOLDER = Path(__file__).parent / "data"


@cache
def speech() -> SourceModel:
    return SourceModel.load(FOLDER / "speech.npz")


@cache
def network(name: str) -> Weights:
    return load_network(FOLDER / f"{name}.npz")


def load_network(path: Path) -> Weights:
    return {name: values.astype(np.float32) for name, values in archive.read(path, "network").items()}


def save_network(path: Path, weights: Weights) -> None:
    archive.write(
        path, "network", {name: values.astype(np.float16) for name, values in weights.items()}, overwrite=True
    )
