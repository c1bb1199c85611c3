"""Every option of the engine, with its meaning and limits. The API, the command line and the daemon all read it."""

import math
import os
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, cast

from rtsep.errors import RtsepError

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000
MOST_CHANNELS = 64
MOST_COMPONENTS = 1024  # in a model
LONGEST_SPAN = 8  # frames in an atom
METHODS = ("nmf", "gamma", "gaussian-log", "gaussian-lin")


def _option(default: Any, meaning: str, low: float | None = None, high: float | None = None) -> Any:
    return field(default=default, metadata={"meaning": meaning, "limits": (low, high)})


@dataclass(frozen=True)
class Settings:
    preset: str = _option("default", "default, classic or low-latency")
    strength: float = _option(40.0, "The most that is removed, in dB; 0 only delays the input", 0, math.inf)
    voice: str | None = _option(None, "An enrolled name or a model file")
    noise: str | None = _option(None, "A model or recording of the noise, for fixed noise atoms")
    noise_components: int = _option(4, "Noise atoms learnt as the audio runs (c_n)", 0, 256)
    window: int = _option(64, "Frames of 16 ms that the noise atoms are learnt on (ℓ)", 1, 4096)
    delay: int = _option(0, "Frames of 16 ms that the NMF looks ahead (d)", 0, 256)
    iterations: int = _option(1, "NMF updates for each frame", 1, 1024)
    sparsity: float = _option(0.0, "Penalty on the speech activations (λ)", 0, 100)
    continuity: float = _option(0.0, "Pull of the activations towards the last frame's", 0, 100)
    relaxation: float = _option(1.0, "Power that each activation update is raised to", 0.1, 1.9)
    adaptation: float = _option(0.0, "How fast the speech atoms adapt under their Gamma priors", 0, 100)
    seed: int = _option(0, "Seed of the random initial values", 0, 2**63 - 1)

    def __post_init__(self) -> None:
        for option in fields(self):
            if option.type in (int, float):
                object.__setattr__(self, option.name, check_option(option.name, getattr(self, option.name)))
            elif not isinstance(value := getattr(self, option.name), str | os.PathLike | None):
                raise RtsepError(f"{option.name} must be a name or a path, not {type(value).__name__}")
        if self.delay >= self.window:
            raise RtsepError(f"delay ({self.delay}) must be less than window ({self.window})")
        if self.noise_components == 0 and self.noise is None:
            raise RtsepError("there are no noise atoms: give noise_components above 0, or a noise model")

    @classmethod
    def of(cls, /, preset: str = "default", **options: Any) -> "Settings":
        """A preset's values, changed by the options that are not None."""
        if not isinstance(preset, str) or (known := preset.lower().replace("_", "-")) not in PRESETS:
            raise RtsepError(f"unknown preset {preset!r}; the presets are {', '.join(PRESETS)}")
        if unknown := options.keys() - OPTIONS:
            raise RtsepError(f"unknown option {min(unknown)!r}; the options are {', '.join(OPTIONS)}")
        given = {name: value for name, value in options.items() if value is not None}
        return cls(preset=known, **{**PRESETS[known], **given})

    @property
    def hops_per_frame(self) -> int:
        return 4 if self.preset == "low-latency" else 1

    @property
    def refined(self) -> bool:
        return self.preset != "classic"

    @property
    def dry(self) -> float:
        """The share of the input that is always let through."""
        return float(10 ** (-self.strength / 20))


OPTIONS = {option.name: option for option in fields(Settings)}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "classic": {"noise_components": 8, "window": 20},
    "low-latency": {},
}
OFFLINE = {"noise_components": 30, "iterations": 256}
# NMF atoms learnt with no sparsity suit `classic`, but are too narrow to tell two sources apart.
TRAINING_COMPONENTS, TRAINING_SPARSITY, TRAINING_VARIANCE_SCALE = 50, 1.0, 0.1
SEPARATION_ITERATIONS, SEPARATION_SPARSITY, SEPARATION_SMOOTHING = 30, 1.0, 2.0


def check_number(name: str, value: Any, kind: Any, low: float, high: float) -> Any:
    """`value` as a plain int or float, if it is one within the limits."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= cast(float, value) <= high:
        span = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise RtsepError(f"{name} must be a number {span}, not {value!r}")
    if kind is int and not (isinstance(value, Integral) or float(value).is_integer()):
        raise RtsepError(f"{name} must be a whole number, not {value!r}")
    return kind(value)


def check_option(name: str, value: Any) -> Any:
    return check_number(name, value, OPTIONS[name].type, *OPTIONS[name].metadata["limits"])


def check_rate(rate: Any) -> int:
    return int(check_number("the sample rate", rate, int, LOWEST_RATE, HIGHEST_RATE))
