"""WAV and raw PCM through pipes, passed on as it arrives. libsndfile would wait for whole blocks and a length."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import soundfile

from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.reading import UNKNOWN_LENGTH, Recording
from rtsep.files.writing import SAMPLE_BYTES, Write, saturated

RAW_ENCODINGS = {
    "u8": "PCM_U8",
    "s16le": "PCM_16",
    "s24le": "PCM_24",
    "s32le": "PCM_32",
    "f32le": "FLOAT",
    "f64le": "DOUBLE",
}
_WAV_TAGS = {**dict.fromkeys(RAW_ENCODINGS.values(), 1), "FLOAT": 3, "DOUBLE": 3, "ALAW": 6, "ULAW": 7}
_EXTENSIBLE = 0xFFFE
_CHUNK_BYTES = 1 << 18
_LARGEST_HEADER_CHUNK = 1 << 26
_ENDLESS = 0xFFFF_FFFF


@dataclass(frozen=True)
class RawFormat:
    subtype: str
    rate: int
    channels: int


def _blocks(stream: io.BufferedIOBase, layout: RawFormat, length: int | None) -> Iterator[Floats]:
    frame_bytes, waiting = layout.channels * SAMPLE_BYTES[layout.subtype], b""
    while length != 0 and (data := stream.read1(min(_CHUNK_BYTES, length or _CHUNK_BYTES))):
        length = None if length is None else length - len(data)
        waiting += data
        whole = len(waiting) - len(waiting) % frame_bytes
        raw = io.BytesIO(waiting[:whole])
        with soundfile.SoundFile(raw, "r", layout.rate, layout.channels, layout.subtype, "LITTLE", "RAW") as sound:
            yield sound.read(whole // frame_bytes, "float32", always_2d=True)
        waiting = waiting[whole:]
    while stream.read1(_CHUNK_BYTES):  # trailing tags: the program before us must be able to finish
        pass


def _read_header(stream: io.BufferedIOBase) -> tuple[RawFormat, int | None]:
    start, layout = stream.read(12), None
    if start[:4] not in (b"RIFF", b"RF64") or start[8:] != b"WAVE":
        raise RtsepError("standard input is not a WAV stream; for bare samples give --raw and --rate")
    try:
        while True:
            name, size = struct.unpack("<4sI", stream.read(8))
            if name == b"data" and layout:
                return layout, size if 0 < size < UNKNOWN_LENGTH else None
            body = stream.read(min(size + size % 2, _LARGEST_HEADER_CHUNK))
            if name == b"fmt ":
                tag, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", body)
                tag = struct.unpack_from("<H", body, 24)[0] if tag == _EXTENSIBLE else tag
                subtypes = [one for one, its in _WAV_TAGS.items() if (its, 8 * SAMPLE_BYTES[one]) == (tag, bits)]
                if not subtypes:
                    raise RtsepError("the WAV on standard input is compressed; a pipe takes PCM or floating point")
                layout = RawFormat(subtypes[0], rate, channels)
    except struct.error:
        raise RtsepError("the WAV header on standard input is cut short or damaged") from None


def read_pipe(stream: io.BufferedIOBase, raw: RawFormat | None) -> Recording:
    layout, length = (raw, None) if raw else _read_header(stream)
    return Recording(
        "standard input", layout.rate, layout.channels, _blocks(stream, layout, length), subtype=layout.subtype
    )


def _header(layout: RawFormat, length: int) -> bytes:
    size = SAMPLE_BYTES[layout.subtype]
    frame = size * layout.channels
    form = _WAV_TAGS[layout.subtype], layout.channels, layout.rate, layout.rate * frame, frame, 8 * size
    sizes = min(length + 36, _ENDLESS), min(length, _ENDLESS)
    return struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", sizes[0], b"WAVE", b"fmt ", 16, *form, b"data", sizes[1])


@contextmanager
def write_pipe(stream: BinaryIO, like: Recording, raw: RawFormat | None) -> Iterator[Write]:
    subtype = raw.subtype if raw else like.subtype if like.subtype in _WAV_TAGS else "FLOAT"
    layout, written = RawFormat(subtype, like.rate, like.channels), 0
    rewindable = stream.seekable() and stream.tell() == 0
    if not raw:
        known = _ENDLESS if like.frames is None else like.frames * like.channels * SAMPLE_BYTES[subtype]
        stream.write(_header(layout, known))

    def write(block: Floats) -> None:
        nonlocal written
        encoded = io.BytesIO()
        soundfile.write(encoded, saturated(block, subtype), like.rate, subtype, "LITTLE", "RAW")
        written += stream.write(encoded.getbuffer())
        stream.flush()

    yield write
    if rewindable and not raw and like.frames is None:
        stream.seek(0)
        stream.write(_header(layout, written))
    stream.flush()
