"""Inputs and outputs, by the names that users give them."""

import re
from dataclasses import dataclass, field

from rtsep.errors import RtsepError
from rtsep.live import portaudio

VIRTUAL_SOURCE, VIRTUAL_SINK = "rtsep", "rtsep_sink"
SERVER_RATE = 48_000  # the server converts, so a microphone's own rate never matters
_CARD_NUMBER = re.compile(r" \(hw:\d+,\d+\)$")  # ALSA's, which may change when a device is plugged in again


@dataclass(frozen=True)
class Device:
    name: str
    kind: str  # "input" or "output"
    channels: int
    rate: int
    api: str  # "server" or PortAudio's name for the host API
    index: int  # the server's or PortAudio's; a device that returns has a new one
    description: str = field(default="", compare=False)
    default: bool = field(default=False, compare=False)
    hears: str | None = None  # the output whose sound this input carries
    form: str | None = None  # "loudspeaker" or "headset", where the server says so

    @property
    def served(self) -> bool:
        return self.api == "server"

    @property
    def jack(self) -> bool:
        return self.api.startswith("JACK")

    @property
    def ours(self) -> bool:
        return self.served and (VIRTUAL_SINK in (self.name, self.hears) or self.name == VIRTUAL_SOURCE)


def portaudio_devices() -> list[Device]:
    return [
        Device(
            entry["name"],
            kind,
            channels,
            int(entry["default_samplerate"]),
            entry["api"],
            index,
            entry["api"],
            entry[f"default_{kind}"],
        )
        for index, entry in enumerate(portaudio.query())
        for kind in ("input", "output")
        if (channels := entry[f"max_{kind}_channels"])
    ]


def all_devices(served: list[Device] | None) -> list[Device]:
    """A sound server's devices and JACK's; without a server, PortAudio's."""
    direct = portaudio_devices()
    return direct if served is None else served + [device for device in direct if device.jack]


def portaudio_index(device: Device) -> int:
    if not device.served:
        return device.index
    for candidate in portaudio_devices():
        if (candidate.name, candidate.kind) == ("pulse", device.kind):
            return candidate.index
    raise RtsepError(
        "PortAudio cannot reach the sound server: install ALSA's plugin with `apt install libasound2-plugins`"
    )


def known(devices: list[Device], kind: str) -> str:
    names = dict.fromkeys(
        repr(device.name) for device in devices if device.kind == kind and device.name != VIRTUAL_SINK
    )
    return f"the {kind}s are {', '.join(names)}" if names else f"there is no audio {kind} device at all"


def find(devices: list[Device], kind: str, name: str) -> Device:
    """The device of exactly this name, or else the only one of this description. Nothing is guessed."""
    candidates = [device for device in devices if device.kind == kind]
    for device in candidates:
        if device.name == name:
            return device
    for alike in (
        [device for device in candidates if _CARD_NUMBER.sub("", device.name) == _CARD_NUMBER.sub("", name)],
        [device for device in candidates if device.served and device.description == name],
    ):
        if len(alike) == 1:
            return alike[0]
    raise RtsepError(f"there is no {kind} named {name!r}; {known(devices, kind)}")
