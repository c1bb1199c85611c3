"""What the user can change while audio runs, and the settings file that keeps it."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs
import tomli_w

from rtsep.atomic import atomically
from rtsep.errors import RtsepError
from rtsep.models import voices
from rtsep.settings import Settings

SWITCHES = ("bypass", "mute")


@dataclass(frozen=True)
class Controls:
    """Only what the user has chosen, so that another preset brings its own values for the rest."""

    chosen: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for switch in SWITCHES:
            if not isinstance(self.chosen.get(switch, False), bool):
                raise RtsepError(f"{switch} must be true or false, not {self.chosen[switch]!r}")
        _ = self.settings

    @property
    def settings(self) -> Settings:
        return Settings.of(**{name: value for name, value in self.chosen.items() if name not in SWITCHES})

    @property
    def bypass(self) -> bool:
        return bool(self.chosen.get("bypass"))

    @property
    def mute(self) -> bool:
        return bool(self.chosen.get("mute"))

    def changed(self, changes: dict[str, Any]) -> "Controls":
        """An empty text takes a voice or a noise model away."""
        merged = self.chosen | changes
        return Controls(
            {name: value for name, value in merged.items() if value != "" or name not in ("voice", "noise")}
        )


def with_absolute_paths(options: dict[str, Any]) -> dict[str, Any]:
    """The daemon has another working folder, and so has the next run."""
    files = [
        name for name in ("voice", "noise") if options.get(name) and (name == "noise" or voices.is_file(options[name]))
    ]
    return options | {name: str(Path(options[name]).absolute()) for name in files}


def settings_path() -> Path:
    return platformdirs.user_config_path("rtsep") / "settings.toml"


def load() -> Controls:
    path = settings_path()
    try:
        typed = tomllib.loads(path.read_text("utf-8-sig"))
        chosen = {name.lower().replace("-", "_"): value for name, value in typed.items()}
        if len(chosen) < len(typed):
            raise RtsepError("an option is given twice, in different spellings")
        return Controls().changed(chosen)
    except FileNotFoundError:
        return Controls()
    except (OSError, ValueError) as error:
        raise RtsepError(f"{path}: {error}") from None


def save(controls: Controls) -> None:
    with atomically(settings_path().resolve(), overwrite=True) as unfinished:
        unfinished.write_text(tomli_w.dumps(controls.chosen), "utf-8")
