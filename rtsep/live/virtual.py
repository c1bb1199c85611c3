"""The virtual microphone: a null sink that rtsep plays into, and a source that carries its sound.

The server keeps both after their owner dies, so a small child process waits to remove them:
`python -m rtsep.live.virtual PID`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from rtsep.errors import RtsepError
from rtsep.live.devices import SERVER_RATE, VIRTUAL_SINK, VIRTUAL_SOURCE
from rtsep.live.server import Server, connect

_OWNER = re.compile(r"rtsep\.pid=(\d+)")
_FORMAT = f"format=float32le rate={SERVER_RATE} channels=1 channel_map=mono"


def _modules(server: Server) -> list[tuple[int, int]]:
    """The index and the owner's process number of each of rtsep's modules, sources first."""
    modules = sorted(server.pulse.module_list(), key=lambda module: module.name != "module-remap-source")
    return [(module.index, int(owner[1])) for module in modules if (owner := _OWNER.search(module.argument or ""))]


def _running(pid: int) -> bool:
    try:
        return b"rtsep" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


def remove(server: Server, pid: int) -> None:
    with server.errors():
        for index, owner in _modules(server):
            if owner == pid:
                server.pulse.module_unload(index)


def create(server: Server) -> None:
    """Make the microphone, in place of any that a dead process left."""
    with server.errors():
        owners = {owner for _, owner in _modules(server)}
    for owner in owners:
        if owner != os.getpid() and _running(owner):
            raise RtsepError(f"rtsep is already running (process {owner} has the virtual microphone)")
        remove(server, owner)
    if any(device.ours for device in server.view(fresh=True).devices) and not owners:
        raise RtsepError(f"another program already has a device named {VIRTUAL_SOURCE} or {VIRTUAL_SINK}")
    pulse, mark = server.pulse, f"rtsep.pid={os.getpid()} priority.session=0"
    with server.errors("the sound server would not create the virtual microphone"):
        # Without norewinds an idle null sink renders two seconds at a time.
        sink = f"sink_name={VIRTUAL_SINK} {_FORMAT} norewinds=1"
        pulse.module_load("module-null-sink", f'{sink} sink_properties="{mark} device.description=rtsep-internal"')
        source = f"source_name={VIRTUAL_SOURCE} master={VIRTUAL_SINK}.monitor {_FORMAT}"
        pulse.module_load("module-remap-source", f'{source} source_properties="{mark} device.description=rtsep"')


def start_reaper() -> subprocess.Popen[bytes]:
    """Its standard input closes when this process ends, however that happens. Until then it is only a shell."""
    command = ["sh", "-c", 'read _; exec "$@"', "sh", sys.executable, "-P", "-m", __name__, str(os.getpid())]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)


if __name__ == "__main__" and (connection := connect()):
    remove(connection, int(sys.argv[1]))
