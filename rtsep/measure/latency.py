"""The round trip through a loopback and the live path, measured by correlating a probe."""

import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import correlate

from rtsep.assembly import Blueprint
from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.live.pipeline import Pipeline
from rtsep.live.realtime.worker import TIMED_HOPS, Timing
from rtsep.live.routing import Route, Wiring
from rtsep.live.warm_up import warm_up
from rtsep.settings import PRESETS, Settings

_PROBE_LEVEL = 0.03  # -30 dBFS: it may reach somebody's ears
_LEAD_IN_SECONDS = 0.7
_SEGMENT_SECONDS = 0.2
_DEVICE_SECONDS = 0.6  # the longest that the loop may add to what rtsep knows of
_CLEAR_PEAK = 8  # standard deviations; chance reaches about 5
SWEPT_DELAYS, SWEPT_BLOCKS = (0, 2), (128, 256, 512)


def find_delays(probe: Floats, returned: Floats, segment: int, longest: int) -> list[int]:
    """How many samples late each segment of the probe is in what returned, for those that are clearly there."""
    delays = []
    for start in range(0, len(probe) - segment + 1, segment):
        stretch = returned[start : start + segment + longest].astype(np.float64)
        energy = np.cumsum(np.square(np.pad(stretch, (1, 0))))
        # Against the energy under each lag, so that the edge of a burst or a gap is no match.
        energy = energy[segment:] - energy[:-segment] + 0.05 * energy[-1] * segment / len(stretch) + 1e-20
        likeness = np.abs(correlate(stretch, probe[start : start + segment], "valid")) / np.sqrt(energy)
        chance = np.sqrt(np.mean(np.square(probe[start : start + segment])))
        if likeness.max() > _CLEAR_PEAK * chance:
            delays.append(int(likeness.argmax()))
    return delays


def measure(route: Route, wiring: Wiring, settings: Settings, seconds: float = 2) -> dict[str, Any]:
    """The engine does all its work, but at strength 0, so that the probe comes through."""
    rate, timing = route.input.rate, Timing()
    warm_up(settings)
    engine = Blueprint(settings).varied(strength=0).build(rate, 1)
    probe = _PROBE_LEVEL * np.random.default_rng(0).standard_normal(round(seconds * rate), np.float32)
    lead_in = round(_LEAD_IN_SECONDS * rate)
    longest = engine.latency + round((_DEVICE_SECONDS + (wiring.cushion or 0) / 1000) * rate) + 8 * (wiring.block or 0)
    tape = np.pad(probe, (lead_in, longest))
    pipeline = Pipeline(route, wiring, engine, timing, tape)
    if pipeline.output_rates["monitor"] != rate:
        raise RtsepError(f"to measure latency, the output must take the input's rate of {rate} Hz")
    pipeline.start()
    try:
        while pipeline.playbacks["monitor"].tape_position < len(tape):
            time.sleep(0.1)
            if device := pipeline.silent_device(2):
                raise RtsepError(f"the {device.kind} {device.name!r} has stopped responding")
        reported = pipeline.delays_ms()
    finally:
        pipeline.close()
    segment = round(_SEGMENT_SECONDS * rate)
    delays = 1000 / rate * np.array(find_delays(probe, tape[lead_in:], segment, longest))
    if len(delays) < len(probe) // segment / 2:
        raise RtsepError(
            f"no loopback: the probe played to {route.outputs['monitor'].name!r} did not return on {route.input.name!r}"
        )
    round_trip, compute = float(np.median(delays)), timing.recent[: min(timing.hops, TIMED_HOPS)]
    percentiles = dict(
        zip(("p50", "p90", "p99", "max"), np.percentile(compute, [50, 90, 99, 100]).round(1).tolist(), strict=True)
    )
    return {
        "preset": settings.preset,
        "delay": settings.delay,
        "rate": rate,
        "block": pipeline.buffering.block,
        "round_trip_ms": round(round_trip, 2),
        **reported,
        "device_ms": round(round_trip - reported["algorithmic_ms"] - reported["buffering_ms"], 2),
        "jitter_ms": round(float(delays.std()), 2),
        "reported_ms": round(sum(reported.values()), 2),
        "compute_us_per_hop": percentiles,
        "dropouts": pipeline.dropouts,
    }


def sweep_points(options: dict[str, Any], block: int | None) -> list[tuple[Settings, int]]:
    """Every combination of preset, delay and block size, except those that the user has fixed."""
    presets = [options["preset"]] if "preset" in options else list(PRESETS)
    delays = [options["delay"]] if "delay" in options else SWEPT_DELAYS
    combinations = product(presets, delays, [block] if block else SWEPT_BLOCKS)
    return [(Settings.of(**options | {"preset": preset, "delay": delay}), size) for preset, delay, size in combinations]


def plot_sweep(results: list[dict[str, Any]], path: Path, overwrite: bool) -> None:
    from rtsep.measure.figures import new_figure, save_figure

    figure = new_figure(9, 1.2 + 0.28 * len(results))
    axes, left = figure.subplots(), np.zeros(len(results))
    labels = [f"{one['preset']}, d = {one['delay']}, block {one['block']}" for one in results]
    for part in ("algorithmic", "buffering", "device"):
        widths = np.array([one[f"{part}_ms"] for one in results])
        bars = axes.barh(labels, widths, left=left, label=part)
        left += widths
    axes.bar_label(bars, [f"{one['round_trip_ms']:.1f}" for one in results], padding=3)
    axes.set(xlabel="round trip (ms)", xlim=(0, 1.1 * left.max()))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=3)
    save_figure(figure, path, overwrite)
