"""Keeps the right devices open, through unplugging, freezes and server restarts."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum

from rtsep.errors import RtsepError
from rtsep.live import portaudio, routing, virtual
from rtsep.live.devices import VIRTUAL_SINK, VIRTUAL_SOURCE, all_devices
from rtsep.live.routing import Route
from rtsep.live.server import Server, ServerGone, View, connect
from rtsep.live.session import Session

_TICK_SECONDS = 0.2
_SILENT_SECONDS = 0.5
_UNLINKED = 0xFFFF_FFFF  # the device index of a stream that PipeWire has not placed yet


class State(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    IDLE = "idle"  # no application is listening
    WAITING = "waiting"  # for a device or the server
    HOWL = "howl"  # running, with the monitor muted
    STOPPED = "stopped"


class Wedged(Exception):
    """PortAudio cannot be used again in this process."""


class Supervisor:
    def __init__(self, session: Session, report: Callable[[State, str], None], patient: bool = False) -> None:
        """Unless `patient`, trouble before the first success is the user's mistake, and is raised."""
        self.state, self.reason, self.stopping = State.STARTING, "", threading.Event()
        self.looked = time.monotonic()
        self._session, self._wiring, self._report, self._patient = session, session.wiring, report, patient
        self._server: Server | None = None
        self._served = session.wiring.virtual  # once there has been a server, its devices are the only ones meant
        self._last_input: str | None = None
        self._needs_rescan = self._created = False

    def _enter(self, state: State, reason: str = "") -> None:
        if (state, reason) != (self.state, self.reason):
            self.state, self.reason = state, reason
            self._report(state, reason)

    def run(self) -> None:
        try:
            self._server = connect()
            while not self.stopping.is_set():
                self._attempt()
        finally:
            self._session.close()
            if self._server and self._wiring.virtual:
                with suppress(ServerGone):
                    virtual.remove(self._server, os.getpid())

    def _attempt(self) -> None:
        try:
            self._look()
            self._patient, self.looked = True, time.monotonic()
            if self._server:
                self._server.wait(_TICK_SECONDS)
            else:
                self.stopping.wait(_TICK_SECONDS)
        except RtsepError as error:
            if not self._patient:
                raise
            self._enter(State.WAITING, str(error))
            self._session.close()
            self._needs_rescan = True
            if isinstance(error, ServerGone) and self._server:
                self._server.close()
                self._server = None
            self.stopping.wait(_TICK_SECONDS)

    def _view(self) -> View | None:
        if not self._server and self._served:
            self._server = Server()
        if not self._server:
            return None
        view = self._server.view(fresh=self.state == State.WAITING)
        present = {VIRTUAL_SOURCE, VIRTUAL_SINK} <= {device.name for device in view.devices}
        if self._wiring.virtual and not (present and self._created):
            self._session.close()
            virtual.create(self._server)
            self._created, view = True, self._server.view(fresh=True)
        return view

    def _route(self, view: View | None) -> Route:
        route = routing.choose(all_devices(view.devices if view else None), self._wiring, self._last_input)
        self._last_input, self._served = route.input.name, self._served or route.input.served
        return route

    def _look(self) -> None:
        session = self._session
        if self._needs_rescan and not self._served:
            if portaudio.wedged():
                raise Wedged
            portaudio.rescan()
        self._needs_rescan = False
        view = self._view()
        route = self._route(view)
        if view and self._wiring.virtual and not view.listeners and not route.monitor:
            session.close()
            return self._enter(State.IDLE, "no application is listening")
        if session.pipeline and (session.pipeline.route != route or (view and _moved(view, route))):
            session.close()
            return None
        pipeline = session.pipeline or session.open(route)
        if time.monotonic() - self.looked > 3 * _TICK_SECONDS:  # this process was frozen, not the devices
            pipeline.excuse(_SILENT_SECONDS)
        if device := pipeline.silent_device(_SILENT_SECONDS):
            raise RtsepError(f"the {device.kind} {device.name!r} has stopped responding")
        pipeline.fit_cushion()
        if session.howled:
            return self._enter(
                State.HOWL, "the monitor fed back into the microphone and is muted; `rtsep set --no-mute` tries again"
            )
        return self._enter(State.RUNNING, f"from {route.input.name}")


def _moved(view: View, route: Route) -> bool:
    """Servers move a stream, unasked, when its device goes or a default changes."""
    wanted = {"input": route.input, **route.outputs}
    return any(role in wanted and index not in (wanted[role].index, _UNLINKED) for role, index in view.streams.items())
