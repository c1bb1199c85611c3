"""The control socket: one line of JSON each way, in a folder that only its owner can enter."""

import json
import os
import signal
import socket
import socketserver
import stat
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from rtsep.errors import RtsepError

Message = dict[str, Any]
_LONGEST_MESSAGE = 1 << 16
_PATIENCE_SECONDS = 2
_TAKEN = "rtsep is already running; `rtsep stop` ends it"
_STOP_SECONDS = 1.3


class NoAnswer(RtsepError):
    pass


class NotRunning(RtsepError):
    def __init__(self) -> None:
        super().__init__("rtsep is not running; `rtsep mic` or `rtsep live` starts it")


def _folder() -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that XDG_RUNTIME_DIR is not set
        folder = platformdirs.user_runtime_path("rtsep")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise RtsepError(f"{folder} belongs to another user; set XDG_RUNTIME_DIR")
    folder.chmod(0o700)
    return folder


def _reply(line: bytes, handle: Callable[[Message], Message]) -> Message:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        request = None
    try:
        if not isinstance(request, dict):
            raise RtsepError("a request is one JSON object on one line")
        return handle(request)
    except (ValueError, OSError) as error:
        return {"error": str(error)}


@contextmanager
def listening(handle: Callable[[Message], Message]) -> Iterator[None]:
    """Answer requests in the background. Only one process at a time can."""
    if not hasattr(socket, "AF_UNIX"):
        yield
        return
    import fcntl

    class Handler(socketserver.StreamRequestHandler):
        timeout = _PATIENCE_SECONDS

        def handle(self) -> None:
            with suppress(OSError):
                self.wfile.write(json.dumps(_reply(self.rfile.readline(_LONGEST_MESSAGE), handle)).encode() + b"\n")

    path = _folder() / "control.sock"
    with (_folder() / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RtsepError(_TAKEN) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        path.unlink(missing_ok=True)
        server = socketserver.ThreadingUnixStreamServer(str(path), Handler)
        path.chmod(0o600)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def request(message: Message, timeout: float = _PATIENCE_SECONDS) -> Message:
    if not hasattr(socket, "AF_UNIX"):
        raise RtsepError("this system has no control socket; use the keys of `rtsep live`")
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(str(_folder() / "control.sock"))
            connection.sendall(json.dumps(message).encode() + b"\n")
            line = connection.makefile("rb").readline()
    except (FileNotFoundError, ConnectionError):
        raise NotRunning from None
    except (TimeoutError, BlockingIOError):
        raise NoAnswer("rtsep is running but does not answer") from None
    if not line:
        raise NotRunning
    reply: Message = json.loads(line)
    if "error" in reply:
        raise RtsepError(reply["error"])
    return reply


def _holder() -> int | None:
    """The process that holds the lock."""
    import fcntl

    with (_folder() / "lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            return int(lock.read() or 0) or None
    return None


def refuse_second_daemon() -> None:
    if hasattr(socket, "AF_UNIX") and _holder():
        raise RtsepError(_TAKEN)


def stop() -> None:
    """End the daemon, by force if it is frozen."""
    deadline = time.monotonic() + _STOP_SECONDS
    try:
        request({"command": "stop"}, timeout=_STOP_SECONDS / 2)
    except NoAnswer:
        deadline = 0
    while pid := _holder():
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
            return
        time.sleep(0.02)
