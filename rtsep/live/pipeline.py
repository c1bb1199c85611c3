"""One opening of the devices: their streams, the rings between them, and the worker's thread."""

import math
import threading
import time
from dataclasses import dataclass

from rtsep.dsp.engine import Engine
from rtsep.dsp.memory import Floats
from rtsep.live import portaudio, priority
from rtsep.live.devices import Device, portaudio_index
from rtsep.live.realtime import worker
from rtsep.live.realtime.callbacks import Capture, Playback, capture_callback, playback_callback
from rtsep.live.realtime.playout import Playout
from rtsep.live.realtime.worker import Timing, Worker
from rtsep.live.routing import Route, Wiring
from rtsep.live.server import stream_environment

_STARVED_DROPOUTS, _STARVED_SECONDS = 8, 2
_FIRST_CALLBACK_SECONDS = 3  # a Bluetooth headset takes a while to change profile


@dataclass(frozen=True)
class Buffering:
    block: int  # frames
    latency: float  # seconds, asked of PortAudio
    cushion: int  # frames

    @classmethod
    def of(cls, route: Route, wiring: Wiring) -> "Buffering":
        rate = route.input.rate
        if route.input.jack:
            block = wiring.block or portaudio.jack_period(route.input.index)
            latency, cushion = 0.0, 3 * block
        else:
            block = wiring.block or 2 ** int(math.log2(rate / 180))  # 256 frames at 48 kHz, which divide the hop
            latency, cushion = 3 * block / rate, round(0.009 * rate)
        return cls(block, latency, cushion if wiring.cushion is None else round(wiring.cushion * rate / 1000))


def open_stream(
    device: Device, role: str, state: Capture | Playback, rate: int, block: int, latency: float
) -> portaudio.Stream:
    capturing = isinstance(state, Capture)
    return portaudio.Stream(
        device.kind,
        device.name,
        capture_callback() if capturing else playback_callback(),
        state,
        stream_environment(device, role),
        device=portaudio_index(device),
        samplerate=rate,
        channels=state.ring.channels if isinstance(state, Capture) else state.channels,
        blocksize=block,
        latency=latency,
    )


class Pipeline:
    def __init__(
        self, route: Route, wiring: Wiring, engine: Engine, timing: Timing, tape: Floats | None = None
    ) -> None:
        """A `tape` is played to the monitor, and what the worker puts out is recorded over it."""
        self.route, self.rate, self.buffering = route, route.input.rate, Buffering.of(route, wiring)
        self.engine, self.capture = engine, Capture(self.rate, min(2, route.input.channels))
        self.capture.lockstep = all(device.jack for device in (route.input, *route.outputs.values()))
        rates = {role: self._output_rate(device) for role, device in route.outputs.items()}
        self.playbacks = {role: self._playback(route.outputs[role], rate) for role, rate in rates.items()}
        if tape is not None:
            self.playbacks["monitor"].tape, self.playbacks["monitor"].tape_length = tape, len(tape)
        rings = {role: playback.playout.ring for role, playback in self.playbacks.items()}
        self.worker = Worker(self.capture, engine, timing, rings.get("virtual"), rings.get("monitor"))
        self.worker.guarded = route.monitor is not None and tape is None
        self.output_rates = rates
        self.engines, self.real_time = [engine], False
        self._thread = threading.Thread(target=worker.work, args=(self.worker,), name="worker", daemon=True)
        self._streams: dict[str, portaudio.Stream] = {}
        self.cushion, self._adjustable = self.buffering.cushion, wiring.cushion is None
        self._recent: list[tuple[float, int]] = []
        self._progress: dict[str, tuple[int, float]] = {}

    def start(self) -> None:
        block, latency = self.buffering.block, self.buffering.latency
        try:
            with priority.real_time() as self.real_time:
                self._thread.start()
                self._streams["input"] = open_stream(self.route.input, "input", self.capture, self.rate, block, latency)
                for role, device in self.route.outputs.items():
                    self._streams[role] = open_stream(
                        device, role, self.playbacks[role], self.output_rates[role], block, latency
                    )
            # PortAudio's own threads spin while they wait for a stream's first data. At real-time priority
            # they would keep the server from a shared core, and so spin for ever.
            with priority.raised():
                for stream in self._streams.values():
                    stream.start()
        except BaseException:
            self.close()
            raise
        self.excuse(_FIRST_CALLBACK_SECONDS)

    def _output_rate(self, device: Device) -> int:
        same = device.served or portaudio.accepts_output(device.index, min(2, device.channels), self.rate)
        return self.rate if same else device.rate

    def _playback(self, device: Device, rate: int) -> Playback:
        playout = Playout(self.rate, rate, self.buffering.block, self.engine.stft.hop, self.buffering.cushion)
        return Playback(self.capture, playout, 1 if device.served else min(2, device.channels))

    def close(self) -> None:
        for playback in self.playbacks.values():
            playback.silenced = True
        worker.signal(self.worker, worker.STOP)
        portaudio.close(list(self._streams.values()))
        self._thread.join()

    def change_engine(self, engine: Engine) -> None:
        """Have the worker fade over to another engine, once the last such change is `settled`."""
        self.engines = [self.engine, engine]  # the worker is still using the old one
        self.worker.incoming = self.engine = engine
        self.set_cushion(self.cushion)
        worker.signal(self.worker, worker.CHANGING)

    @property
    def settled(self) -> bool:
        return not self.worker.control[worker.CHANGING]

    def _tallies(self) -> dict[str, int]:
        return {"input": self.capture.tally.calls} | {role: one.tally.calls for role, one in self.playbacks.items()}

    def excuse(self, seconds: float) -> None:
        """Do not hold the time until now, and `seconds` more, against the devices."""
        until = max([time.monotonic() + seconds, *(since for _, since in self._progress.values())])
        self._progress = {role: (calls, until) for role, calls in self._tallies().items()}

    def silent_device(self, seconds: float) -> Device | None:
        """A device that has not called back for this long. A dead stream raises nothing."""
        now = time.monotonic()
        for role, calls in self._tallies().items():
            if calls != self._progress[role][0]:
                self._progress[role] = calls, now
            elif now - self._progress[role][1] > seconds:
                return self.route.outputs.get(role, self.route.input)
        return None

    def fit_cushion(self) -> None:
        """Widen the default cushion for a device that always delivers in bursts, as a stream of dropouts shows.

        A stall gives only a dropout or two, and so never adds to the delay.
        """
        now, dropouts = time.monotonic(), self.dropouts
        self._recent = [(when, count) for when, count in self._recent if now - when < _STARVED_SECONDS]
        self._recent.append((now, dropouts))
        if self._adjustable and dropouts - self._recent[0][1] >= _STARVED_DROPOUTS:
            self._recent = []
            self.set_cushion(min(self.cushion + self.rate // 100, self.rate // 10))

    def set_cushion(self, frames: int) -> None:
        self.cushion = frames
        for playback in self.playbacks.values():
            playback.playout.cushion = frames
            playback.playout.expect_hops_of(self.engine.stft.hop)

    @property
    def dropouts(self) -> int:
        return sum(playback.playout.dropouts for playback in self.playbacks.values())

    @property
    def xruns(self) -> int:
        return self.capture.tally.xruns + sum(playback.tally.xruns for playback in self.playbacks.values())

    def delays_ms(self) -> dict[str, float]:
        """The parts of the delay from the microphone to the first output."""
        playback = next(iter(self.playbacks.values()))
        least = self.buffering.block / self.rate + self.buffering.latency  # PortAudio's own buffers
        devices = max(self.capture.tally.delay + playback.tally.delay, least)
        seconds = {
            "algorithmic_ms": self.engine.latency / self.rate,
            "buffering_ms": playback.playout.delay,
            "device_ms": devices,
        }
        return {part: round(1000 * value, 2) for part, value in seconds.items()}
