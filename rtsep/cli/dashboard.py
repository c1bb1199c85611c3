"""The live view in a terminal, and its keys."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rtsep.cli.meters import level_bar, level_db, spectrum_rows
from rtsep.live.daemon import Daemon

REFRESH_SECONDS = 0.125
_STRENGTH_STEP, _FULL_STRENGTH = 5, 60
_STATE_COLOURS = {"running": "green", "idle": "blue", "waiting": "yellow", "howl": "red"}


def _in_foreground() -> bool:
    """A background job that touched the terminal's mode would be stopped, audio and all."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


@contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    """Yield a function that returns the keys pressed since it was last called."""
    if sys.platform == "win32":
        import msvcrt

        yield lambda: msvcrt.getwch() if msvcrt.kbhit() else ""
    elif not _in_foreground():
        yield str
    else:
        import select
        import termios
        import tty

        usual = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        try:
            yield (
                lambda: (
                    os.read(0, 64).decode("latin-1") if _in_foreground() and select.select([0], [], [], 0)[0] else ""
                )
            )
        finally:
            if _in_foreground():
                termios.tcsetattr(sys.stdin, termios.TCSADRAIN, usual)


def _press(daemon: Daemon, key: str) -> None:
    session = daemon.session
    strength = min(session.controls.settings.strength, _FULL_STRENGTH)
    changes: dict[str, dict[str, float]] = {
        "b": {"bypass": not session.controls.bypass},
        "m": {"mute": not (session.controls.mute or session.howled)},
        "+": {"strength": min(strength + _STRENGTH_STEP, _FULL_STRENGTH)},
        "-": {"strength": max(strength - _STRENGTH_STEP, 0)},
    }
    if key == "q":
        daemon.stopping.set()
    elif key in changes:
        session.change(changes[key])


def _view(daemon: Daemon, powers: deque[list[float]]) -> Table:
    status, (before, after, rate) = daemon.status(), daemon.session.latest(REFRESH_SECONDS)
    powers.append([10 ** (level_db(samples) / 10) for samples in (before, after)])
    power_before, power_after = np.sum(powers, axis=0)
    switches = [name for name in ("bypass", "mute") if status[name]]
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    colour = _STATE_COLOURS.get(status["state"], "")
    table.add_row("rtsep", Text.assemble((status["state"], f"bold {colour}"), " ", status["reason"]))
    table.add_row("in", Text(level_bar(before), "yellow"))
    table.add_row("out", Text(level_bar(after), "green"))
    table.add_row("before", Text("\n".join(spectrum_rows(before, rate)), "yellow"))
    table.add_row("after", Text("\n".join(spectrum_rows(after, rate)), "green"))
    table.add_row("", Text(f"{'100 Hz':<22}{'1 kHz':<21}8 kHz", "dim"))
    strength = "no limit" if status["strength"] is None else f"at most {status['strength']:g} dB"
    removed = f"{10 * np.log10(power_before / power_after):4.1f} dB ({status['preset']}, {strength})"
    table.add_row("removed", Text.assemble(removed, (" " + " ".join(switches).upper(), "bold red")))
    table.add_row("delay", f"{status['latency_ms']:.1f} ms    dropouts {status['dropouts']}")
    load = f"real-time factor {status['real_time_factor']:.2%}, worst hop {status['worst_real_time_factor']:.1%}"
    table.add_row("load", load)
    table.add_row("keys", Text("b bypass   m mute   + - strength   q quit", "dim"))
    return table


def watch(daemon: Daemon, deadline: float) -> None:
    powers: deque[list[float]] = deque(maxlen=round(1 / REFRESH_SECONDS))
    with _keyboard() as pressed, Live(console=Console(stderr=True), auto_refresh=False, transient=True) as display:
        while time.monotonic() < deadline and not daemon.stopping.wait(REFRESH_SECONDS):
            for key in pressed():
                _press(daemon, key.lower().replace("=", "+"))
            display.update(_view(daemon, powers), refresh=True)
