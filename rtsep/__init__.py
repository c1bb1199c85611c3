"""Real-time removal of background noise from speech."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rtsep.errors import RtsepError
from rtsep.settings import Settings

if TYPE_CHECKING:
    from rtsep.denoiser import Denoiser, denoise
    from rtsep.models.source import SourceModel
    from rtsep.separation import Separator, denoise_offline, separate
    from rtsep.training.enrolment import enrol
    from rtsep.training.sources import train

__all__ = [
    "Denoiser",
    "RtsepError",
    "Separator",
    "Settings",
    "SourceModel",
    "denoise",
    "denoise_offline",
    "enrol",
    "separate",
    "train",
]

# Loaded on first use, so that `rtsep --help` and `rtsep status` need not wait for numba.
_HOMES = {
    "Denoiser": "denoiser",
    "denoise": "denoiser",
    "SourceModel": "models.source",
    "Separator": "separation",
    "separate": "separation",
    "denoise_offline": "separation",
    "enrol": "training.enrolment",
    "train": "training.sources",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtsep' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"rtsep.{_HOMES[name]}"), name)
    return globals()[name]
