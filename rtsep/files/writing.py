"""Writing audio in the format that a name asks for, as like its source as that format allows."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from rtsep.atomic import atomically
from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.reading import BLOCK_FRAMES, Recording

Write = Callable[[Floats], None]

# Extension: libsndfile's container, and its encodings from most to least exact.
_PCM = ("FLOAT", "PCM_24")
CONTAINERS = {
    ".wav": ("WAV", _PCM), ".wave": ("WAV", _PCM), ".rf64": ("RF64", _PCM), ".w64": ("W64", _PCM),
    ".aif": ("AIFF", ("PCM_24",)), ".aiff": ("AIFF", ("PCM_24",)), ".aifc": ("AIFF", _PCM),
    ".au": ("AU", _PCM), ".caf": ("CAF", _PCM), ".flac": ("FLAC", ("PCM_24",)),
    ".ogg": ("OGG", ("VORBIS",)), ".oga": ("OGG", ("VORBIS",)), ".opus": ("OGG", ("OPUS",)),
    ".mp3": ("MP3", ("MPEG_LAYER_III",)),
}  # fmt: skip
SAMPLE_BYTES = {
    "PCM_U8": 1,
    "PCM_S8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
_EIGHT_BITS = {"PCM_U8": "PCM_S8", "PCM_S8": "PCM_U8"}
_LARGEST_RIFF = 0xFFFF_0000
_UPDATE_HEADER_NOW = 0x1060
_TAGS = ("title", "copyright", "software", "artist", "comment", "date", "album", "license", "tracknumber", "genre")


def saturated(block: Floats, subtype: str) -> Floats:
    """Samples that this encoding holds without wrapping, rounded to its steps: libsndfile would round down."""
    if subtype in ("FLOAT", "DOUBLE"):
        return block
    if subtype in ("PCM_U8", "PCM_S8", "PCM_16"):
        steps = np.float32(1 << 8 * SAMPLE_BYTES[subtype] - 1)
        block = np.rint(block * steps) / steps
    return np.clip(block, -1, 1)


def _format(path: Path, like: Recording) -> tuple[str, str]:
    container, encodings = CONTAINERS[path.suffix.lower()]
    # ADPCM and its kin are written in blocks that would change the length.
    keeps_encoding = like.subtype in SAMPLE_BYTES or (
        path.suffix.lower() in (".ogg", ".oga") and like.container == "OGG"
    )
    wanted = [like.subtype, _EIGHT_BITS.get(like.subtype, like.subtype)] if keeps_encoding else []
    if container == "AIFF" and like.container != "AIFF":  # many programs read only its integer forms
        wanted = [subtype for subtype in wanted if subtype.startswith("PCM") and subtype != "PCM_U8"]
    subtype = next(one for one in (*wanted, *encodings) if soundfile.check_format(container, one))
    if container == "WAV":
        if like.container == "RF64" or (like.frames or 0) * like.channels * SAMPLE_BYTES[subtype] > _LARGEST_RIFF:
            container = "RF64"
        elif like.container == "WAVEX":
            container = "WAVEX"
    return container, subtype


class _WatchedFile(io.FileIO):
    """Remembers a failed write, which libsndfile's encoders would pass over in silence."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def check(self) -> None:
        if self.failure:
            raise self.failure


@contextmanager
def _sound_writer(unfinished: Path, name: Path, like: Recording) -> Iterator[Write]:
    container, subtype = _format(name, like)
    with _WatchedFile(unfinished, "r+") as file:
        try:
            with soundfile.SoundFile(file, "w", like.rate, like.channels, subtype, format=container) as sound:
                for tag in _TAGS:
                    if like.tags.get(tag):
                        with suppress(soundfile.LibsndfileError):  # not every container has every tag
                            setattr(sound, tag, like.tags[tag])

                def write(block: Floats) -> None:
                    for start in range(0, len(block), BLOCK_FRAMES):  # the Vorbis encoder puts a block on the stack
                        sound.write(saturated(block[start : start + BLOCK_FRAMES], subtype))
                    file.check()
                    if container in ("WAV", "WAVEX", "AIFF") and file.tell() > _LARGEST_RIFF:
                        raise RtsepError(f"{name} would pass the format's 4 GiB; name the output .flac or .rf64")

                yield write
                if sound.frames == 0:  # FLAC's header is otherwise written with the first block
                    soundfile._snd.sf_command(sound._file, _UPDATE_HEADER_NOW, soundfile._ffi.NULL, 0)
        except soundfile.LibsndfileError as error:
            file.check()
            shape = f"{like.rate} Hz with {like.channels} channel(s)"
            raise RtsepError(f"cannot write {name} at {shape}: {error.error_string.removeprefix('Error : ')}") from None
        file.check()


@contextmanager
def open_output(path: Path, like: Recording, overwrite: bool) -> Iterator[Write]:
    """Yield a function that appends (frames, channels). The file appears when the block ends well."""
    writer = _sound_writer
    if path.suffix.lower() not in CONTAINERS:
        from rtsep.files.ffmpeg import OUTPUTS, media_writer

        if path.suffix.lower() not in OUTPUTS:
            raise RtsepError(f"cannot tell the format of {path}: end it in one of {' '.join([*CONTAINERS, *OUTPUTS])}")
        writer = media_writer
    with atomically(path, overwrite) as unfinished, writer(unfinished, path, like) as write:
        yield write
