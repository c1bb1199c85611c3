"""Commands that open audio devices."""

import json
import math
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rtsep.cli.display import log, progress, show
from rtsep.cli.options import AllowFeedback, Block, Cushion, Duration, Input, Json, Monitor, Overwrite, with_settings
from rtsep.settings import Settings

if TYPE_CHECKING:
    from rtsep.live.routing import Wiring

Output = Annotated[str | None, Option("--output", help="The headset, from `rtsep devices`")]
_CARRIED_OVER = "RTSEP_CARRIED_OVER"


def devices(as_json: Json = False) -> None:
    """List inputs and outputs."""
    from rtsep.errors import RtsepError
    from rtsep.live.devices import all_devices
    from rtsep.live.server import served_devices

    found = [device for device in all_devices(served_devices()) if not device.ours or device.name == "rtsep"]
    if not found:
        raise RtsepError("there is no audio device at all")
    groups = {f"{kind}s": [device for device in found if device.kind == kind] for kind in ("input", "output")}
    if as_json:
        fields = "name", "description", "channels", "default"
        return show(
            {
                title: [{name: getattr(one, name) for name in fields} for one in group]
                for title, group in groups.items()
            },
            True,
        )
    width = max(len(device.name) for device in found)
    for title, group in groups.items():
        print(f"{title}:")
        for device in group:
            print(f"  {device.name:{width}}  {device.description}{' (default)' * device.default}")
    return None


def _serve(wiring: "Wiring", options: dict[str, Any], duration: float | None, as_json: bool) -> None:
    from rtsep.live import controls
    from rtsep.live.daemon import Daemon
    from rtsep.live.supervisor import Wedged

    carried = json.loads(os.environ.pop(_CARRIED_OVER, "{}"))
    chosen = (
        controls.Controls(carried["chosen"])
        if carried
        else controls.load().changed(controls.with_absolute_paths(options))
    )
    in_terminal = sys.stderr.isatty()

    def report(state: str, reason: str) -> None:
        if not in_terminal:
            log.info("%s: %s", state, reason)

    daemon = Daemon(wiring, chosen, report, carried.get("dropouts"))

    def stop(*_: Any) -> None:
        threading.Thread(target=daemon.stopping.set).start()  # the interrupted thread may hold the event's lock

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and (name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN):
            signal.signal(getattr(signal, name), stop)
    try:
        with daemon.running():
            deadline = carried.get("deadline", time.monotonic() + (math.inf if duration is None else duration))
            if in_terminal:
                from rtsep.cli.dashboard import watch

                watch(daemon, deadline)
            while (left := deadline - time.monotonic()) > 0 and not daemon.stopping.wait(min(left, 1)):
                pass
    except Wedged:  # only a new process image gets a working PortAudio
        carried = {"chosen": daemon.session.controls.chosen, "dropouts": daemon.session.dropouts, "deadline": deadline}
        os.execve(sys.executable, sys.orig_argv, os.environ | {_CARRIED_OVER: json.dumps(carried)})
    status = daemon.status()
    summary = "stopped: delay %.1f ms, real-time factor %.2f%% (worst hop %.1f%%), %d dropouts"
    log.info(
        summary,
        status["latency_ms"],
        100 * status["real_time_factor"],
        100 * status["worst_real_time_factor"],
        status["dropouts"],
    )
    if as_json:
        show(status, as_json)


@with_settings
def live(
    options: dict[str, Any],
    source: Input = None,
    output: Output = None,
    duration: Duration = None,
    block: Block = None,
    cushion: Cushion = None,
    allow_feedback: AllowFeedback = False,
    as_json: Json = False,
) -> None:
    """Denoise a microphone into a headset or a virtual cable."""
    from rtsep.live.routing import Wiring

    _serve(Wiring(source, output, False, allow_feedback, block, cushion), options, duration, as_json)


@with_settings
def mic(
    options: dict[str, Any],
    source: Input = None,
    monitor: Monitor = None,
    duration: Duration = None,
    block: Block = None,
    cushion: Cushion = None,
    allow_feedback: AllowFeedback = False,
    as_json: Json = False,
) -> None:
    """Make a denoised microphone named rtsep, for any application to pick."""
    from rtsep.live.routing import Wiring

    _serve(Wiring(source, monitor, True, allow_feedback, block, cushion), options, duration, as_json)


@with_settings
def latency(
    options: dict[str, Any],
    output: Annotated[str, Option(help="Where to play the probe")],
    source: Input = None,
    block: Block = None,
    cushion: Cushion = None,
    sweep: Annotated[bool, Option("--sweep", help="Cover presets, delays and block sizes")] = False,
    report: Annotated[Path, Option(help="Where --sweep writes JSON, with a plot beside it")] = Path("latency.json"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure the round trip through a loopback from the output to the input."""
    from rtsep.atomic import atomically, refuse_clashes, refuse_existing
    from rtsep.live import routing
    from rtsep.live.devices import all_devices
    from rtsep.live.server import served_devices
    from rtsep.measure.latency import measure, plot_sweep, sweep_points

    wiring = routing.Wiring(source, output, allow_feedback=True, block=block, cushion=cushion)
    route = routing.choose(all_devices(served_devices()), wiring)
    if not sweep:
        return show(measure(route, wiring, Settings.of(**options)), as_json)
    picture, points, results = report.with_suffix(".png"), sweep_points(options, block), []
    refuse_clashes([], [report, picture])
    for path in report, picture:
        refuse_existing(path, overwrite)
    with progress("measuring", len(points)) as done:
        for settings, size in points:
            results.append(measure(route, replace(wiring, block=size), settings, seconds=1))
            done(len(results))
    with atomically(report, overwrite) as unfinished:
        unfinished.write_text(json.dumps({"results": results}, indent=1))
    plot_sweep(results, picture, overwrite)
    log.info("wrote %s and %s", report, picture)
    lines = {"{preset}, d = {delay}, block {block}".format(**one): f"{one['round_trip_ms']} ms" for one in results}
    return show({"results": results} if as_json else lines, as_json)
