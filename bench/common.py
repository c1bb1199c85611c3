"""Where the corpus and the peers are, and how results are printed."""

import importlib
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SHARED = Path(os.environ.get("RTSEP_SHARED", Path(__file__).parents[2] / "shared"))
CORPUS = SHARED / "corpus"
FIGURES = Path(__file__).parents[1] / "docs" / "images"
RATE = 16_000
PEER_CAVEATS = (
    "RNNoise is the PyPI wheel; its own AVX2 build is about 2.4 times as fast. DeepFilterNet was fed 16 kHz audio."
)


def peers():
    sys.path.append(str(SHARED / "tools"))
    return importlib.import_module("peers")


@cache
def read(path):
    return soundfile.read(path, dtype="float32")[0]


def folder(name):
    return sorted((CORPUS / name).iterdir())


def pairs(name):
    """The clean and noisy audio of each file of a test set."""
    return [(read(path), read(CORPUS / name / "noisy" / path.name)) for path in folder(f"{name}/clean")]


def level(sound):
    return 10 * np.log10(np.mean(np.square(sound, dtype=float)) + 1e-20)


def at_level(sound, decibels):
    return sound * np.float32(10 ** ((decibels - level(sound)) / 20))


def mix(speech, noise, snr):
    return speech + at_level(np.resize(noise, len(speech)), level(speech) - snr)


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def heading(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
