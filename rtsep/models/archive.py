"""A model file: a versioned `.npz` of plain arrays, checked before it is trusted."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.atomic import atomically
from rtsep.errors import RtsepError

FORMAT = 1
LARGEST_BYTES = 64 << 20


def write(path: Path, kind: str, arrays: Mapping[str, Any], overwrite: bool, mode: int = 0o666) -> None:
    with atomically(path, overwrite, mode) as unfinished, unfinished.open("wb") as file:
        np.savez_compressed(file, format=FORMAT, kind=kind, **arrays)


def damaged(path: Path, reason: object) -> RtsepError:
    return RtsepError(f"{path} is damaged or not an rtsep model: {reason}")


def read(path: Path, kind: str) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
                raise ValueError(f"it unpacks to more than {LARGEST_BYTES >> 20} MiB")
        with np.load(path, allow_pickle=False) as loaded:
            arrays = {name: np.asarray(values) for name, values in loaded.items()}
        version, found = int(arrays.pop("format")), str(arrays.pop("kind"))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise RtsepError(f"cannot read the model {path}: {error.strerror}") from None
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from None
    except (
        OSError,
        ValueError,
        TypeError,
        EOFError,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise damaged(path, error) from None
    if version != FORMAT:
        raise RtsepError(f"{path} has model format {version}, and this rtsep reads format {FORMAT}; upgrade rtsep")
    if found != kind:
        raise RtsepError(f"{path} holds a {found} model, not a {kind} model")
    return arrays
