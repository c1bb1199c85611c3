"""Choosing devices for what the user asked, and refusing the choices that would feed back."""

from dataclasses import dataclass

from rtsep.errors import RtsepError
from rtsep.live.devices import VIRTUAL_SINK, Device, find, known
from rtsep.settings import check_number

_OVERRIDE = "--allow-feedback overrides this"


@dataclass(frozen=True)
class Wiring:
    """What the user asked for."""

    input: str | None = None  # None follows the default microphone
    monitor: str | None = None
    virtual: bool = False
    allow_feedback: bool = False
    block: int | None = None  # frames
    cushion: float | None = None  # milliseconds

    def __post_init__(self) -> None:
        if self.block is not None:
            check_number("block", self.block, int, 16, 8192)
        if self.cushion is not None:
            check_number("cushion", self.cushion, float, 0, 1000)


@dataclass(frozen=True)
class Route:
    input: Device
    monitor: Device | None = None
    virtual: Device | None = None

    @property
    def outputs(self) -> dict[str, Device]:
        return {role: device for role, device in (("virtual", self.virtual), ("monitor", self.monitor)) if device}


def choose_input(devices: list[Device], name: str | None, last: str | None = None) -> Device:
    """The named input, or else the default. If that is rtsep itself, the `last` real one carries on."""
    if name is not None:
        return find(devices, "input", name)
    inputs = [device for device in devices if device.kind == "input"]
    # When the last microphone goes, servers make a monitor of the loudspeakers the default.
    microphones = [device for device in inputs if not device.ours and device.name != f"{device.hears}.monitor"]
    candidates = [device for device in microphones if device.default]
    if any(device.default and device.ours for device in inputs):
        candidates = [device for device in microphones if device.name == last] or microphones
    if not candidates:
        raise RtsepError(f"there is no default microphone; {known(devices, 'input')}")
    return candidates[0]


def _choose_monitor(devices: list[Device], wiring: Wiring) -> Device | None:
    if wiring.monitor is not None:
        return find(devices, "output", wiring.monitor)
    if wiring.virtual:
        return None
    for device in devices:
        if device.default and device.form == "headset":
            return device
    raise RtsepError(f"name the headset with --output, since loudspeakers would howl; {known(devices, 'output')}")


def feedback_risk(source: Device, monitor: Device) -> str | None:
    if source.hears == monitor.name:
        return f"{source.name!r} carries the sound of {monitor.name!r}, so it would feed back; {_OVERRIDE}"
    if monitor.form == "loudspeaker":
        return f"{monitor.name!r} is a loudspeaker, so it would howl; {_OVERRIDE}"
    return None


def choose(devices: list[Device], wiring: Wiring, last_input: str | None = None) -> Route:
    source, monitor = choose_input(devices, wiring.input, last_input), _choose_monitor(devices, wiring)
    if wiring.virtual and (source.ours or (monitor and monitor.ours)):
        raise RtsepError("rtsep cannot record from or monitor into its own virtual microphone")
    if monitor and not wiring.allow_feedback and (risk := feedback_risk(source, monitor)):
        raise RtsepError(risk)
    virtual = next((device for device in devices if device.name == VIRTUAL_SINK), None)
    return Route(source, monitor, virtual if wiring.virtual else None)
