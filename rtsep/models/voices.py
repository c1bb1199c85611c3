"""Enrolled voices, kept in the user's data folder where only they can read them."""

import os
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from rtsep.errors import RtsepError

if TYPE_CHECKING:
    from rtsep.models.source import SourceModel

_SUFFIX = ".npz"
_LONGEST_NAME_BYTES = 200


def _folder() -> Path:
    return platformdirs.user_data_path("rtsep") / "voices"


def _looks_like_a_path(text: str) -> bool:
    return "/" in text or "\\" in text or text.lower().endswith(_SUFFIX)


def path_of(name: str) -> Path:
    """Where a voice of this name is kept, whether or not it has been enrolled."""
    plain = name.isprintable() and name == name.strip() and not name.startswith(".") and ":" not in name
    if not plain or _looks_like_a_path(name) or not 0 < len(name.encode()) <= _LONGEST_NAME_BYTES:
        raise RtsepError(
            f"{name!r} cannot name a voice: use a short name without slashes, colons, a leading dot or .npz"
        )
    return _folder() / (unicodedata.normalize("NFC", name) + _SUFFIX)


def names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*" + _SUFFIX))


def _enrolled(name: str) -> Path:
    path = path_of(name)
    if not path.is_file():
        raise RtsepError(
            f"no voice is enrolled as {name!r}; enrolled: {', '.join(names()) or 'none (see rtsep enrol)'}"
        )
    return path


def is_file(voice: str | os.PathLike[str]) -> bool:
    """Whether a `voice` option means a model file rather than an enrolled name."""
    return not isinstance(voice, str) or _looks_like_a_path(voice)


def locate(voice: str | os.PathLike[str]) -> Path:
    return Path(voice) if is_file(voice) else _enrolled(str(voice))


def check_free(name: str, overwrite: bool) -> None:
    if path_of(name).exists() and not overwrite:
        raise RtsepError(f"a voice named {name!r} exists; --overwrite replaces it")


def store(name: str, model: "SourceModel", overwrite: bool = False) -> Path:
    path = path_of(name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    model.save(path, overwrite, mode=0o600)
    return path


def remove(name: str) -> None:
    _enrolled(name).unlink()
