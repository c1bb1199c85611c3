"""What PulseAudio, or PipeWire in its place, knows of devices and streams."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rtsep.errors import RtsepError
from rtsep.live.devices import SERVER_RATE, VIRTUAL_SOURCE, Device

_STREAM_PROPERTY = "rtsep.stream"
# PipeWire announces a stream before it is linked, so events alone are not trusted.
_SETTLING_SECONDS, _IDLE_RESURVEY_SECONDS, _RESURVEY_SECONDS = 0.4, 3, 15
_PORT_FORMS = {2: "loudspeaker", 3: "headset", 6: "headset"}  # pa_device_port_type_t
_FORM_FACTORS = {"speaker": "loudspeaker", "headphone": "headset", "headset": "headset"}


class ServerGone(RtsepError):
    pass


class _Port(ctypes.Structure):
    """pa_sink_port_info since PulseAudio 14. pulsectl's copy ends before the type."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("description", ctypes.c_char_p),
        ("priority", ctypes.c_uint32),
        ("available", ctypes.c_int),
        ("availability_group", ctypes.c_char_p),
        ("type", ctypes.c_uint32),
    )


def _keep_port_type(port: Any, struct: Any) -> None:
    port.type = _Port.from_address(ctypes.addressof(struct)).type


def stream_environment(device: Device, role: str) -> dict[str, str]:
    """What aims ALSA's pulse device at `device`, and lets `View.streams` recognise the stream."""
    if not device.served:
        return {}
    properties = f"application.name=rtsep node.dont-reconnect=true {_STREAM_PROPERTY}={os.getpid()}:{role}"
    return {"PULSE_SOURCE" if device.kind == "input" else "PULSE_SINK": device.name, "PULSE_PROP": properties}


@dataclass(frozen=True)
class View:
    devices: list[Device]
    listeners: int  # applications recording from the virtual microphone
    streams: dict[str, int]  # for the role of each of our streams, the index of the device that it is on


def _hears(source: Any, sources: dict[str, Any]) -> str | None:
    for _ in sources:  # through any filters, to the monitor behind them
        if source.monitor_of_sink_name and source.name.endswith(".monitor"):
            return str(source.monitor_of_sink_name)
        if (source := sources.get(source.proplist.get("device.master_device"))) is None:
            break
    return None


def _form(sink: Any) -> str | None:
    by_port = _PORT_FORMS.get(sink.port_active.type) if sink.port_active else None
    return by_port or _FORM_FACTORS.get(sink.proplist.get("device.form_factor"))


class Server:
    """One connection, for one thread."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise ServerGone("there is no PulseAudio or PipeWire on this system")
        try:
            import pulsectl
        except OSError:
            raise ServerGone("there is no PulseAudio or PipeWire: libpulse is not installed") from None
        self._errors = pulsectl.PulseError, pulsectl.PulseDisconnected
        self._stop_listening, self._view, self._outdated = pulsectl.PulseLoopStop, View([], 0, {}), True
        self._changed_at = self._surveyed_at = 0.0
        pulsectl.PulsePortInfo._init_from_struct = _keep_port_type
        self.pulse = pulsectl.Pulse("rtsep", connect=False)
        try:
            with self.errors("no PulseAudio or PipeWire server is running"):
                self.pulse.connect()
                self.pulse.event_callback_set(self._changed)
                self.pulse.event_mask_set("sink", "source", "sink_input", "source_output", "server")
        except ServerGone:
            self.close()
            raise

    def close(self) -> None:
        self.pulse.close()

    @contextmanager
    def errors(self, message: str = "the sound server has gone away") -> Iterator[None]:
        try:
            yield
        except self._errors:
            raise ServerGone(message) from None

    def _changed(self, event: Any) -> None:
        self._outdated, self._changed_at = True, time.monotonic()
        raise self._stop_listening

    def wait(self, seconds: float) -> None:
        """Sleep until something changes on the server, or the time is up."""
        if not self._outdated:
            settling = time.monotonic() - self._changed_at < _SETTLING_SECONDS
            with self.errors():
                self.pulse.event_listen(min(seconds, _SETTLING_SECONDS / 8) if settling else seconds)
            due = self._surveyed_at + (_RESURVEY_SECONDS if self._view.streams else _IDLE_RESURVEY_SECONDS)
            self._outdated |= settling or time.monotonic() > due

    def view(self, fresh: bool = False) -> View:
        if fresh or self._outdated:
            self._outdated, self._surveyed_at = False, time.monotonic()
            with self.errors():
                self._view = self._survey()
        return self._view

    def _survey(self) -> View:
        pulse = self.pulse
        info, sources = pulse.server_info(), {source.name: source for source in pulse.source_list()}

        def device(entry: Any, kind: str, default: str, **more: Any) -> Device:
            basics = entry.name, kind, entry.channel_count, SERVER_RATE, "server", entry.index
            return Device(*basics, entry.description or "", entry.name == default, **more)

        devices = [
            device(one, "input", info.default_source_name, hears=_hears(one, sources)) for one in sources.values()
        ]
        devices += [device(one, "output", info.default_sink_name, form=_form(one)) for one in pulse.sink_list()]
        recorders, streams = pulse.source_output_list(), {}
        for stream, index in [(one, one.source) for one in recorders] + [
            (one, one.sink) for one in pulse.sink_input_list()
        ]:
            owner, _, role = stream.proplist.get(_STREAM_PROPERTY, "").partition(":")
            if owner == str(os.getpid()):
                streams[role] = index
        virtual = sources.get(VIRTUAL_SOURCE)
        listeners = sum(virtual is not None and one.source == virtual.index and not one.corked for one in recorders)
        return View(devices, listeners, streams)


def connect() -> Server | None:
    try:
        return Server()
    except ServerGone:
        return None


def served_devices(required: bool = False) -> list[Device] | None:
    """A single look at the server's devices, if there is a server."""
    if not (server := Server() if required else connect()):
        return None
    try:
        return server.view().devices
    finally:
        server.close()
