"""PortAudio streams with compiled callbacks. The only module that touches sounddevice."""

import atexit
import ctypes
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from rtsep.errors import RtsepError

_CLOSE_SECONDS = 0.4
_closing: list[threading.Thread] = []
_open: set["Stream"] = set()


@cache
def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError:
        raise RtsepError(
            "live audio needs PortAudio: install it with `apt install libportaudio2 libasound2-plugins`"
            " (Fedora: `dnf install portaudio alsa-plugins-pulseaudio`)"
        ) from None
    # Its own exit handler hangs or aborts once a server has gone away.
    atexit.unregister(sounddevice._exit_handler)
    # These libraries print from the audio thread. What matters is counted, so give them a handler that does nothing.
    for library, setter in ("libasound.so.2", "snd_lib_error_set_handler"), ("libjack.so.0", "jack_set_error_function"):
        with suppress(OSError):
            getattr(ctypes.CDLL(library), setter)(ctypes.CDLL(None).getpid)
    return sounddevice


def query() -> list[dict[str, Any]]:
    """PortAudio's devices, each with its host API's name as "api" and whether it is a "default_input" or output."""
    sd = _sounddevice()
    apis, defaults = sd.query_hostapis(), list(sd.default.device)
    return [
        {
            **device,
            "api": apis[device["hostapi"]]["name"],
            "default_input": index == defaults[0],
            "default_output": index == defaults[1],
        }
        for index, device in enumerate(sd.query_devices())
    ]


def jack_period(index: int) -> int:
    """JACK's period in frames, as the first callback of a stream that takes any block size sees it."""
    sd, sizes = _sounddevice(), queue.SimpleQueue[int]()
    try:
        with sd.RawInputStream(device=index, channels=1, callback=lambda data, frames, *_: sizes.put(frames)):
            return sizes.get(timeout=2)
    except (sd.PortAudioError, queue.Empty):
        raise RtsepError("the JACK server does not answer") from None


def wedged() -> bool:
    """Whether closing a stream has hung, as it does for good when a JACK server dies."""
    _closing[:] = [thread for thread in _closing if thread.is_alive()]
    return bool(_closing)


def rescan() -> None:
    """PortAudio lists devices only when it starts. No stream may be open."""
    _sounddevice()._terminate()
    _sounddevice()._initialize()


def accepts_output(index: int, channels: int, rate: int) -> bool:
    try:
        _sounddevice().check_output_settings(index, channels, "float32", samplerate=rate)
    except _sounddevice().PortAudioError:
        return False
    return True


class Stream:
    def __init__(
        self, kind: str, name: str, callback: int, state: Any, environment: dict[str, str], **parameters: Any
    ) -> None:
        """Open a stream whose C `callback` gets `state`. `environment` aims ALSA's pulse device."""
        sd, before = _sounddevice(), dict(os.environ)
        self._name, self._state = name, state  # the callback uses the state until the stream has closed
        os.environ.update(environment)
        try:
            self._stream = sd._StreamBase(
                kind,
                dtype="float32",
                callback=sd._ffi.cast("PaStreamCallback*", callback),
                userdata=sd._ffi.cast("void*", state.address),
                **parameters,
            )
            _open.add(self)
        except sd.PortAudioError as error:
            raise RtsepError(f"cannot open the {kind} {name!r}: {error}") from None
        finally:
            for variable in environment:
                del os.environ[variable]
            os.environ.update({variable: before[variable] for variable in environment.keys() & before.keys()})

    def start(self) -> None:
        try:
            self._stream.start()
        except _sounddevice().PortAudioError as error:
            raise RtsepError(f"cannot start {self._name!r}: {error}") from None


def _close_patiently(closer: Callable[[], None]) -> None:
    _closing.append(thread := threading.Thread(target=closer, daemon=True))
    thread.start()
    thread.join(_CLOSE_SECONDS)


def shut_down() -> None:
    """Leave the servers in good order, unless that would hang."""
    if _sounddevice.cache_info().currsize and not wedged() and not _open:
        _close_patiently(_sounddevice()._terminate)


def close(streams: list[Stream]) -> None:
    """Close the streams, giving up the wait if their server does not answer."""

    def close_all() -> None:
        for stream in streams:
            stream._stream.close()
            _open.discard(stream)

    _close_patiently(close_all)
