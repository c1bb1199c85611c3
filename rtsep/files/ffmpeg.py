"""The formats that libsndfile lacks, through PyAV: m4a, AAC, WebM, MP3 input, and videos."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.reading import BLOCK_FRAMES, Recording, cut_short

# Extension: FFmpeg's container and codec, and whether the picture of a video goes along.
OUTPUTS = {
    ".m4a": ("ipod", "aac", False),
    ".aac": ("adts", "aac", False),
    ".mka": ("matroska", "flac", False),
    ".mp4": ("mp4", "aac", True),
    ".mov": ("mov", "aac", True),
    ".mkv": ("matroska", "flac", True),
    ".webm": ("webm", "libopus", True),
}
_SUBTYPES = {"u8": "PCM_U8", "s16": "PCM_16", "s32": "PCM_24"}
_RENAMED_TAGS = {"track": "tracknumber"}  # FFmpeg's name, and libsndfile's
_BITS_PER_SECOND = 96_000  # for each channel
_LENGTH_TOLERANCE_SECONDS = 0.25


def _open_input(path: Path) -> Any:
    # The prefix keeps a name like "http:x" a file's name, and a playlist gets no other protocol.
    # A WAV gets here only when its header has no true length.
    return av.open(f"file:{path}", options={"protocol_whitelist": "file", "ignore_length": "1"})


def _declared_seconds(container: Any, stream: Any) -> float | None:
    """The length, where the file states it and FFmpeg has not merely guessed from the bit rate."""
    kind = container.format.name
    if stream.duration and ("mp4" in kind or (kind == "mp3" and stream.start_time)):
        return float(stream.duration * stream.time_base)
    if "matroska" in kind and container.duration and len(container.streams) == 1:
        return float((container.duration - max(container.start_time or 0, 0)) / av.time_base)
    return None


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    """Junk before or after the sound, such as a stray tag, is passed over. Junk within it would shift what follows."""
    started, junk = False, None
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if not bytes(packet).startswith((b"ID3", b"TAG")):  # where MP3s were joined end to end
                junk = error
            continue
        if frames and packet.size:
            if junk and started:
                raise junk
            started, junk = True, None
        yield from frames
    if junk and not started:
        raise junk


def _decode(path: Path, container: Any, stream: Any, rate: int, layout: Any) -> Iterator[Floats]:
    seconds, frames = _declared_seconds(container, stream), 0
    resampler = av.AudioResampler("flt", layout, rate, frame_size=BLOCK_FRAMES)
    try:
        for decoded in chain(_frames(container, stream), [None]):
            for frame in resampler.resample(decoded):
                block: Any = frame.to_ndarray().reshape(-1, layout.nb_channels)
                frames += len(block)
                yield block
    except (av.FFmpegError, ValueError) as error:
        raise cut_short(path, getattr(error, "strerror", None) or str(error)) from None
    if seconds and frames / rate < seconds - _LENGTH_TOLERANCE_SECONDS:
        raise cut_short(path, f"it ends after {frames / rate:.1f} of {seconds:.1f} s")


@contextmanager
def open_media(path: Path) -> Iterator[Recording]:
    try:
        container = _open_input(path)
    except av.FFmpegError:
        raise RtsepError(f"{path} is not audio in a format that rtsep knows, or it is damaged") from None
    with container:
        stream = container.streams.best("audio")
        if stream is None:
            raise RtsepError(f"{path} has no sound in it")
        codec = stream.codec_context
        if codec is None or codec.format is None or not codec.sample_rate:
            raise RtsepError(f"{path} is not audio in a format that rtsep knows, or it is damaged")
        tags = {
            _RENAMED_TAGS.get(key.lower(), key.lower()): value.encode(errors="surrogateescape").decode(errors="replace")
            for key, value in (stream.metadata | container.metadata).items()
        }
        subtype = "PCM_24" if codec.name == "pcm_s24le" else _SUBTYPES.get(codec.format.packed.name, "FLOAT")
        subtype = {"pcm_s32le": "PCM_32"}.get(codec.name, subtype)
        blocks = _decode(path, container, stream, codec.sample_rate, codec.layout)
        yield Recording(str(path), codec.sample_rate, codec.layout.nb_channels, blocks, None, "", subtype, tags, path)


def _pictures(stack: ExitStack, output: Any, like: Recording) -> tuple[Iterator[Any], float]:
    """The input's video packets, addressed to `output`, and when its sound starts."""
    if like.path is None or like.container:
        return iter(()), 0
    source = stack.enter_context(_open_input(like.path))
    sound, videos = source.streams.best("audio"), source.streams.video
    if not videos or videos[0].disposition & av.stream.Disposition.attached_pic:
        return iter(()), 0
    copied = output.add_stream_from_template(videos[0], opaque=True)

    def packets() -> Iterator[Any]:
        for packet in source.demux(videos[0]):
            if packet.size:
                packet.stream = copied
                yield packet

    return packets(), max(0, float((sound.start_time or 0) * sound.time_base))


@contextmanager
def media_writer(unfinished: Path, name: Path, like: Recording) -> Iterator[Callable[[Floats], None]]:
    kind, codec, with_picture = OUTPUTS[name.suffix.lower()]
    try:
        with ExitStack() as stack:
            output = stack.enter_context(av.open(f"file:{unfinished}", "w", format=kind))
            names = {theirs: ours for ours, theirs in _RENAMED_TAGS.items()}
            output.metadata.update(
                {names.get(key, key): value for key, value in like.tags.items() if key != "duration"}
            )
            pictures, start = _pictures(stack, output, like) if with_picture else (iter(()), 0)
            layout = av.AudioLayout(f"{like.channels}c")
            stream: Any = output.add_stream(codec, rate=like.rate, layout=layout, time_base=Fraction(1, like.rate))
            stream.codec_context.bit_rate = min(_BITS_PER_SECOND, 4 * like.rate) * like.channels
            output.start_encoding()
            position = round(start * like.rate)

            def write(block: Floats) -> None:
                nonlocal position
                if len(block):
                    frame = av.AudioFrame.from_ndarray(np.clip(block, -1, 1).reshape(1, -1), "flt", layout)
                    frame.sample_rate, frame.pts, frame.time_base = like.rate, position, Fraction(1, like.rate)
                    position += len(block)
                    output.mux(stream.encode(frame))
                for packet in pictures:  # keep the picture abreast of the sound
                    ahead = (packet.pts or 0) * packet.time_base > position / like.rate
                    output.mux(packet)
                    if ahead:
                        break

            yield write
            output.mux(stream.encode(None))
            for packet in pictures:
                output.mux(packet)
    except RtsepError:
        raise
    except (av.FFmpegError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise RtsepError(f"cannot write {name} at {like.rate} Hz with {like.channels} channel(s): {reason}") from None
