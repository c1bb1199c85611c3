"""Files that appear under their name only when they are whole."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rtsep.errors import RtsepError


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise RtsepError(f"{path} is a folder")
    if path.exists() and not path.is_file():
        raise RtsepError(f"{path} is not a regular file")
    if os.path.lexists(path) and not overwrite:
        raise RtsepError(f"{path} exists; --overwrite replaces it")


@contextmanager
def atomically(path: Path, overwrite: bool, mode: int = 0o666) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds."""
    refuse_existing(path, overwrite)
    unfinished = path.with_name(f".rtsep-{secrets.token_hex(6)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.touch(mode & (path.stat().st_mode | 0o600) if path.exists() else mode, exist_ok=False)
        yield unfinished
        with unfinished.open("rb+") as file:
            os.fsync(file.fileno())
        refuse_existing(path, overwrite)
        unfinished.replace(path)
    except BrokenPipeError:  # another output's, and no fault of this one
        raise
    except OSError as error:
        raise RtsepError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def refuse_clashes(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """No output may be an input, through a link either, and no two outputs may be one file."""
    sources = {_identity(path): path for path in inputs if path.exists()}
    taken = set()
    for path in outputs:
        if path.exists() and (source := sources.get(_identity(path))):
            raise RtsepError(f"{path} is the input {source}, which is never overwritten")
        if (resolved := path.resolve()) in taken:
            raise RtsepError(f"two outputs would both be written to {path}")
        taken.add(resolved)
