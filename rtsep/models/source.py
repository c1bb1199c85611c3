"""The model of one sound source: a voice, a noise, or speech in general."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from rtsep.dsp.bands import BANDS, BINS, MEL_BANDS
from rtsep.dsp.memory import Floats
from rtsep.models import archive
from rtsep.settings import LONGEST_SPAN, MOST_COMPONENTS


@dataclass(frozen=True)
class SourceModel:
    atoms: Floats  # (components, span, bins): the mean of each atom's prior, scaled by how much the atom is used
    shape: Floats  # likewise: the Gamma shape k, so that the scale θ is atoms / k
    spectra: Floats  # (any, BANDS): typical whole spectra, which tell one voice from another

    @property
    def mel(self) -> bool:
        return self.atoms.shape[2] == MEL_BANDS

    @property
    def span(self) -> int:
        return int(self.atoms.shape[1])

    def save(self, path: str | PathLike[str], overwrite: bool = False, mode: int = 0o666) -> None:
        arrays = {name: np.asarray(values, np.float32) for name, values in vars(self).items()}
        archive.write(Path(path), "source", arrays, overwrite, mode)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "SourceModel":
        path = Path(path)
        arrays = archive.read(path, "source")
        for name, dimensions in ("atoms", 3), ("shape", 3), ("spectra", 2):
            values = arrays.get(name)
            if values is None or values.dtype != np.float32 or values.ndim != dimensions:
                raise archive.damaged(path, f"{name} is missing or has the wrong form")
            if not 1 <= len(values) <= MOST_COMPONENTS:
                raise archive.damaged(path, f"{name} has {len(values)} rows, not 1 to {MOST_COMPONENTS}")
            if not ((values >= 0) & (values < 1e12)).all() or not values.reshape(len(values), -1).any(axis=1).all():
                raise archive.damaged(path, f"{name} has negative, non-finite or empty values")
        model = cls(arrays["atoms"], arrays["shape"], arrays["spectra"])
        sizes_agree = model.shape.shape == model.atoms.shape and model.spectra.shape[1] == BANDS
        if not (sizes_agree and model.atoms.shape[2] in (BINS, MEL_BANDS) and model.span <= LONGEST_SPAN):
            raise archive.damaged(path, "its arrays have the wrong sizes")
        return model
