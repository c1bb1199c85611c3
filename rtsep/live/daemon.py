"""The running daemon: audio under supervision, and the requests that it answers."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rtsep.errors import RtsepError
from rtsep.live import control_socket, routing, virtual
from rtsep.live.control_socket import Message
from rtsep.live.controls import Controls
from rtsep.live.devices import all_devices, portaudio_index
from rtsep.live.routing import Wiring
from rtsep.live.server import served_devices
from rtsep.live.session import Session
from rtsep.live.supervisor import State, Supervisor

_STOP_SECONDS = 0.8
_STUCK_SECONDS = 1.0


def _refuse_mistakes(wiring: Wiring) -> None:
    """Before anything is compiled or created, so that the answer is quick."""
    control_socket.refuse_second_daemon()
    portaudio_index(routing.choose(all_devices(served_devices(required=wiring.virtual)), wiring).input)


class Daemon:
    def __init__(
        self,
        wiring: Wiring,
        controls: Controls,
        report: Callable[[State, str], None] = lambda state, reason: None,
        dropouts_before: int | None = None,
    ) -> None:
        """`dropouts_before` marks the continuation of an earlier process, which waits for missing devices."""
        if dropouts_before is None:
            _refuse_mistakes(wiring)
        self.session = Session(wiring, controls, dropouts_before or 0)
        self._supervisor = Supervisor(self.session, report, patient=dropouts_before is not None)
        self.stopping = self._supervisor.stopping
        self._failure: BaseException | None = None
        self._stopped = False

    def _supervise(self) -> None:
        try:
            self._supervisor.run()
        except BaseException as failure:
            self._failure = failure
        finally:
            self.stopping.set()

    @contextmanager
    def running(self) -> Iterator["Daemon"]:
        """Audio runs until the block ends. It should end when `stopping` is set; the cause is then raised."""
        with control_socket.listening(self._answer):
            self._reaper = virtual.start_reaper() if self.session.wiring.virtual else None
            # A frozen server blocks its callers for ever, so they have a thread that can be abandoned.
            thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
            thread.start()
            try:
                while self._supervisor.state == State.STARTING and not self.stopping.wait(0.01):
                    pass
                yield self
            finally:
                self.stopping.set()
                thread.join(_STOP_SECONDS)
                self._stopped = True
        if self._failure:
            raise self._failure

    @property
    def state(self) -> tuple[State, str]:
        supervisor = self._supervisor
        if self._stopped:
            return State.STOPPED, ""
        if supervisor.state in (State.RUNNING, State.IDLE) and time.monotonic() - supervisor.looked > _STUCK_SECONDS:
            return State.WAITING, "the sound server does not answer"
        return supervisor.state, supervisor.reason

    def status(self) -> dict[str, Any]:
        state, reason = self.state
        return {"state": state.value, "reason": reason, **self.session.figures(), "pid": os.getpid()}

    def _answer(self, request: Message) -> Message:
        match request:
            case {"command": "status"}:
                return self.status()
            case {"command": "set", "changes": dict(changes)}:
                self.session.change(changes)
                return {"chosen": self.session.controls.chosen}
            case {"command": "stop"}:
                self.stopping.set()
                return {}
        raise RtsepError('a request has the "command" status, stop, or set with its "changes"')
