"""Any audio file as a stream of blocks: libsndfile reads its own formats, and FFmpeg the rest."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.settings import MOST_CHANNELS, check_number, check_rate

BLOCK_FRAMES = 16_384
MODEL_RATE = 16_000
# A program that streams a WAV cannot know its length, and writes zero or a number near 2 or 4 GiB.
UNKNOWN_LENGTH = 0x7F00_0000
AUDIO_SUFFIXES = {
    ".3gp", ".aac", ".aif", ".aifc", ".aiff", ".amr", ".au", ".avi", ".caf", ".flac", ".m4a", ".m4b", ".m4v", ".mka",
    ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".oga", ".ogg", ".ogv", ".opus", ".rf64", ".w64", ".wav", ".wave", ".webm",
    ".wma", ".wmv", ".wv",
}  # fmt: skip
_LENGTH_NOTE = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_RIFF_NOTE = re.compile(r"^RIFF : (\d+) \(should be (\d+)\)", re.MULTILINE)
_OGG_STREAM_START = b"OggS\0\2"
_RF64_NOTE = "does not match value from 'ds64' chunk"


@dataclass
class Recording:
    name: str
    rate: int
    channels: int
    blocks: Iterator[Floats]  # each (frames, channels)
    frames: int | None = None  # as the header gives it
    container: str = ""  # libsndfile's name for it
    subtype: str = "FLOAT"  # likewise
    tags: dict[str, str] = field(default_factory=dict)
    path: Path | None = None

    def __post_init__(self) -> None:
        try:
            check_rate(self.rate)
            check_number("the number of channels", self.channels, int, 1, MOST_CHANNELS)
        except RtsepError as error:
            raise RtsepError(f"{self.name}: {error}") from None
        self.blocks = self._finite(self.blocks)

    def _finite(self, blocks: Iterator[Floats]) -> Iterator[Floats]:
        for block in blocks:
            if not np.isfinite(block).all():
                raise RtsepError(f"{self.name} holds samples that are NaN or infinite")
            yield block

    def whole(self) -> Floats:
        return np.concatenate([np.empty((0, self.channels), np.float32), *self.blocks])


def cut_short(path: Path, detail: str) -> RtsepError:
    return RtsepError(f"{path} is truncated or damaged: {detail}")


def _sound_blocks(path: Path, sound: soundfile.SoundFile) -> Iterator[Floats]:
    frames = 0
    try:
        while len(block := sound.read(BLOCK_FRAMES, "float32", always_2d=True)):
            frames += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise cut_short(path, error.error_string) from None
    if frames < sound.frames:
        raise cut_short(path, f"it ends after {frames} of {sound.frames} frames")


def _chained(path: Path) -> bool:
    """Whether an Ogg file holds several streams, as a recorded broadcast does. libsndfile reads only the first."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(_OGG_STREAM_START, 1) > 0


def _open_sound(path: Path) -> soundfile.SoundFile | None:
    """The file in libsndfile, unless FFmpeg must read it."""
    if path.suffix.lower() == ".mp3":  # its MP3 decoder prints warnings even while opening
        return None
    try:
        sound = soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)
    except (soundfile.LibsndfileError, TypeError):
        return None
    log = sound.extra_info
    lengths = _LENGTH_NOTE.search(log)
    if (lengths and int(lengths[2]) + 1 < int(lengths[1]) < UNKNOWN_LENGTH) or (
        _RF64_NOTE in log and "chunk (0)" not in log
    ):
        sound.close()
        raise cut_short(path, "it is shorter than its header says")
    if sound.format == "OGG" and "Junk after the last page" in log and "lacks an end-of-stream bit" in log:
        sound.close()
        raise cut_short(path, "it ends in the middle of a page")
    # libsndfile stops at the length it expects: a guess for an MP3, and nothing for a streamed header.
    outgrown = (riff := _RIFF_NOTE.search(log)) and UNKNOWN_LENGTH <= int(riff[1]) < int(riff[2])
    chained = sound.format == "OGG" and path.is_file() and _chained(path)
    if sound.subtype.startswith("MPEG") or outgrown or chained or not 0 < sound.frames < 1 << 62:
        sound.close()
        return None
    return sound


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    try:
        path.open("rb").close()
    except OSError as error:
        raise RtsepError(f"cannot read {path}: {error.strerror}") from None
    if sound := _open_sound(path):
        with sound:
            blocks, tags = _sound_blocks(path, sound), sound.copy_metadata()
            yield Recording(
                str(path),
                sound.samplerate,
                sound.channels,
                blocks,
                sound.frames,
                sound.format,
                sound.subtype,
                tags,
                path,
            )
    else:
        from rtsep.files.ffmpeg import open_media

        with open_media(path) as recording:
            yield recording


def downmix(block: Floats) -> Floats:
    return block.mean(axis=1, dtype=np.float32)


def model_blocks(recording: Recording) -> Iterator[Floats]:
    """The recording as mono at the rate that models are trained at."""
    import soxr

    resampler = soxr.ResampleStream(recording.rate, MODEL_RATE, 1)
    for block in recording.blocks:
        yield downmix(block) if recording.rate == MODEL_RATE else resampler.resample_chunk(downmix(block))
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def read_for_model(path: Path) -> Floats:
    with open_recording(path) as recording:
        return np.concatenate(list(model_blocks(recording)))


def audio_files(folder: Path) -> list[Path]:
    """The audio under a folder, by extension, without hidden files and folders."""

    def refuse(error: OSError) -> None:
        raise RtsepError(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    if audio := sorted(path for path in found if path.suffix.lower() in AUDIO_SUFFIXES):
        return audio
    raise RtsepError(f"there are no audio files in {folder}")


def expand(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in (audio_files(path) if path.is_dir() else [path])]
