"""Recording from a microphone, for enrolment."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.reading import Recording
from rtsep.live import portaudio
from rtsep.live.devices import all_devices
from rtsep.live.pipeline import open_stream
from rtsep.live.realtime.callbacks import Capture
from rtsep.live.routing import choose_input
from rtsep.live.server import served_devices

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 3


@contextmanager
def microphone(name: str | None, seconds: float) -> Iterator[Recording]:
    """A recording whose blocks arrive as they are spoken."""
    device = choose_input(all_devices(served_devices()), name)
    capture = Capture(device.rate, min(2, device.channels))
    capture.ring.drain()  # compiled before the stream opens
    stream = open_stream(device, "input", capture, device.rate, 0, _POLL_SECONDS)

    def blocks() -> Iterator[Floats]:
        left, heard = round(seconds * device.rate), time.monotonic()
        stream.start()
        while left > 0:
            time.sleep(_POLL_SECONDS)
            if len(block := capture.ring.drain()[:left]):
                left, heard = left - len(block), time.monotonic()
                yield block
            elif time.monotonic() - heard > _PATIENCE_SECONDS:
                raise RtsepError(f"the input {device.name!r} has stopped responding")

    try:
        yield Recording(device.name, device.rate, capture.ring.channels, blocks())
    finally:
        portaudio.close([stream])
