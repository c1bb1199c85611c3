"""The engine and its controls, across any number of openings of the devices."""

import threading
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from rtsep.assembly import Blueprint
from rtsep.dsp.engine import Engine, process
from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.live.controls import Controls
from rtsep.live.devices import SERVER_RATE
from rtsep.live.pipeline import Pipeline
from rtsep.live.realtime.howl import CLEAR, HOWLED
from rtsep.live.realtime.worker import Timing
from rtsep.live.routing import Route, Wiring
from rtsep.live.warm_up import warm_up
from rtsep.settings import check_rate

_MOST_LOAD = 0.6  # of a core
_CHANGE_SECONDS = 6


def _load(blueprint: Blueprint, iterations: int) -> float:
    """The real-time factor with this many iterations."""
    engine = blueprint.varied(iterations=iterations).build(SERVER_RATE, 1)
    frame, times = np.random.default_rng(0).random(engine.stft.size // 2, np.float32), []
    for _ in range(4):
        start = time.thread_time()
        process(engine, np.empty_like(frame), frame)
        times.append(time.thread_time() - start)
    return min(times) * SERVER_RATE / len(frame)


def _affordable(controls: Controls) -> Blueprint:
    """The models loaded and the kernels compiled, unless the settings are too dear to keep up."""
    blueprint, iterations = Blueprint(controls.settings), controls.settings.iterations
    warm_up(controls.settings)
    load = _load(blueprint, 1)
    if load < _MOST_LOAD and iterations > 1:
        trial = min(iterations, 16)
        load += (_load(blueprint, trial) - load) * (iterations - 1) / (trial - 1)
    if load > _MOST_LOAD:
        raise RtsepError(
            f"these settings need {load:.0%} of a core or more, too much for live audio; lower iterations or window"
        )
    return blueprint


class Session:
    """`open` and `close` belong to one thread; any thread may call the rest."""

    def __init__(self, wiring: Wiring, controls: Controls, dropouts: int = 0) -> None:
        self.wiring, self.controls, self._blueprint = wiring, controls, _affordable(controls)
        self.pipeline: Pipeline | None = None
        self._rate, self._engine = SERVER_RATE, self._blueprint.build(SERVER_RATE, 1)
        self._timing, self._dropouts, self._xruns, self._howled = Timing(), dropouts, 0, False
        self._cushions: dict[Route, int] = {}  # what the last devices turned out to need
        self._last: dict[str, Any] = {}
        self._lock, self._changing = threading.Lock(), threading.Lock()

    def open(self, route: Route) -> Pipeline:
        """The engine is kept, with what it has learnt, unless the rate has changed."""
        rate = check_rate(route.input.rate)
        while True:
            engine = self._engine if rate == self._rate else self._blueprint.build(rate, 1)
            blueprint, pipeline = self._blueprint, Pipeline(route, self.wiring, engine, self._timing)
            with self._lock:
                if blueprint is self._blueprint:  # else a change came in between
                    self._rate, self._engine, self.pipeline = rate, engine, pipeline
                    self._apply_switches(fade=False)
                    break
        pipeline.set_cushion(self._cushions.get(route, pipeline.cushion))
        pipeline.worker.guard.verdict = HOWLED if self._howled else CLEAR
        try:
            pipeline.start()
        except RtsepError:
            self.pipeline = None
            raise
        return pipeline

    def close(self) -> None:
        if pipeline := self.pipeline:
            with self._lock:
                self._last, self._howled = self._devices(pipeline), self.howled
                self._dropouts, self._xruns, self.pipeline = self.dropouts, self._xruns + pipeline.xruns, None
            self._cushions = {pipeline.route: pipeline.cushion}
            pipeline.close()

    def _apply_switches(self, fade: bool = True) -> None:
        dry = 1.0 if self.controls.bypass else self.controls.settings.dry
        for engine in self.pipeline.engines if self.pipeline else [self._engine]:
            engine.dry_target = dry
            if not fade:
                engine.dry = dry
        if self.pipeline:
            self.pipeline.worker.muted = self.controls.mute

    def change(self, changes: dict[str, Any]) -> None:
        """Apply all the changes, or raise and apply none. Models load here, while the audio carries on."""
        with self._changing:
            controls = self.controls.changed(changes)
            same = replace(controls.settings, strength=0) == replace(self.controls.settings, strength=0)
            if not same or changes.get("voice") or changes.get("noise"):  # a voice may have been enrolled anew
                self._change_engine(_affordable(controls))
            with self._lock:
                self.controls = controls
                self._apply_switches()
                if changes.get("mute") is False and self.howled:
                    self._howled = False
                    if self.pipeline:
                        self.pipeline.worker.guard.verdict = CLEAR

    def _change_engine(self, blueprint: Blueprint) -> None:
        deadline = time.monotonic() + _CHANGE_SECONDS
        while (pipeline := self.pipeline) and not pipeline.settled:
            if time.monotonic() > deadline:
                raise RtsepError("the last change has not taken effect, since no audio is arriving")
            time.sleep(0.02)
        with self._lock:
            engine: Engine = blueprint.build(self._rate, 1)
            engine.dry = engine.dry_target = self._engine.dry_target
            self._blueprint, self._engine = blueprint, engine
            if self.pipeline:
                self.pipeline.change_engine(engine)

    @property
    def howled(self) -> bool:
        pipeline = self.pipeline
        return pipeline.worker.guard.verdict == HOWLED if pipeline else self._howled

    @property
    def dropouts(self) -> int:
        pipeline = self.pipeline
        return self._dropouts + (pipeline.dropouts if pipeline else 0)

    def latest(self, seconds: float) -> tuple[Floats, Floats, int]:
        """The newest audio before and after the engine, in step, and its rate."""
        pipeline, frames = self.pipeline, round(seconds * self._rate)
        if not pipeline:
            return np.zeros(frames, np.float32), np.zeros(frames, np.float32), self._rate
        before = pipeline.worker.meter.latest(frames + pipeline.engine.latency)[:frames]
        after = next(iter(pipeline.playbacks.values())).playout.ring.latest(frames)
        return before[:, 0], after[:, 0], pipeline.rate

    def _devices(self, pipeline: Pipeline) -> dict[str, Any]:
        outputs = [
            device.name.removesuffix("_sink") if device.ours else device.name
            for device in pipeline.route.outputs.values()
        ]
        named = {"input": pipeline.route.input.name, "outputs": outputs, "real_time_priority": pipeline.real_time}
        return named | {"rate": pipeline.rate, "block": pipeline.buffering.block} | pipeline.delays_ms()

    def figures(self) -> dict[str, Any]:
        """While the devices are closed, their figures are those of the last opening."""
        pipeline, timing = self.pipeline, self._timing
        figures = {"buffering_ms": 0.0, "device_ms": 0.0} | (self._devices(pipeline) if pipeline else self._last)
        figures["algorithmic_ms"] = round(1000 * self._engine.latency / self._rate, 2)
        return {
            "latency_ms": round(sum(value for name, value in figures.items() if name.endswith("_ms")), 2),
            "real_time_factor": round(timing.busy * 1e-9 * self._rate / max(timing.frames, 1), 5),
            "worst_real_time_factor": round(timing.worst, 5),
            "dropouts": self.dropouts,
            "device_xruns": self._xruns + (pipeline.xruns if pipeline else 0),
            **figures,
            "bypass": self.controls.bypass,
            "mute": self.controls.mute,
            **{name: None if value == np.inf else value for name, value in asdict(self.controls.settings).items()},
        }
