"""The daemon on real sound servers. `python -m bench.daemon --help`"""

import json
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import soxr
import typer

from bench.common import heading, level, row
from rtsep.live import portaudio
from rtsep.live.controls import Controls
from rtsep.live.daemon import Daemon
from rtsep.live.routing import Wiring
from rtsep.measure.demo import sample
from tests.listening import added_delay_ms, gaps, hiss, lined_up, tone
from tests.sound_server import RATE, SoundServer, until

app = typer.Typer(pretty_exceptions_enable=False)

# The least that a PortAudio program in Python can do: copy blocks from one stream to another.
PASS_THROUGH = """
import collections, os, sys, time, sounddevice as sd
os.environ.update(PULSE_SOURCE="mic_in", PULSE_SINK="plain")
block, latency, queue = int(sys.argv[1]), float(sys.argv[2]), collections.deque(maxlen=4)
def play(out, *_): out[:] = queue.popleft() if queue else bytes(len(out))
same = dict(device="pulse", samplerate=48000, channels=1, blocksize=block, latency=latency)
def take(data, *_): queue.append(bytes(data))
with sd.RawInputStream(callback=take, **same), sd.RawOutputStream(callback=play, **same):
    time.sleep(1e6)
"""


def memory_mib(pid="self"):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) // 256


def cpu_percent(pids, seconds):
    def spent():
        tasks = [Path(f"/proc/{pid}/task").glob("*/schedstat") for pid in pids]
        return np.array([sum(int(task.read_text().split()[0]) for task in one) for one in tasks])

    before = spent()
    time.sleep(seconds)
    return (spent() - before) / seconds / 1e7


@app.command()
def latency():
    """Mouth to ear on JACK."""
    heading("low-latency on JACK", "round trip ms", "status ms", "µs per hop: median", "99%", "dropouts")
    for period in 128, 64:
        with SoundServer("jack", period) as server:
            loop = "--input", "mic", "--output", "mic"
            found = json.loads(server.rtsep("latency", *loop, "--preset", "low-latency", "--json").stdout)
        compute = found["compute_us_per_hop"]
        row(
            f"period {period}",
            found["round_trip_ms"],
            found["reported_ms"],
            compute["p50"],
            compute["p99"],
            found["dropouts"],
        )


@app.command()
def busy(minutes: float = 10, cushion: float | None = None):
    """Live on JACK while a Python thread in the same process never lets go of the processor."""
    with SoundServer("jack") as server, server.applied():
        daemon = Daemon(Wiring("mic", "headset", cushion=cushion), Controls())

        def spin():
            while not daemon.stopping.is_set():
                sum(range(1_000_000))

        with daemon.running():
            until(lambda: daemon.state[0] == "running")
            threading.Thread(target=spin).start()
            heading("minute", "delay ms", "dropouts", "real-time factor", "MiB")
            for step in range(1, 6):
                time.sleep(12 * minutes)
                status = daemon.status()
                row(
                    step * minutes / 5,
                    status["latency_ms"],
                    status["dropouts"],
                    f"{status['real_time_factor']:.2%}",
                    memory_mib(),
                )
        portaudio.shut_down()


@app.command()
def microphone(kind: str, minutes: float = 10, block: int = 256, latency: float = 0.016):
    """The virtual microphone, beside a plain pass-through of the same input with this block and latency."""
    speech = np.pad(soxr.resample(sample()[0], 16_000, RATE)[: 6 * RATE], (2 * RATE, 0))
    noise = hiss(8, speech.std() / 2)
    heading(kind, "")
    with SoundServer(kind) as server:
        server.add_sink("plain")
        daemon = server.daemon("mic")
        time.sleep(1)  # the server's first events
        row("idle CPU %", *cpu_percent([daemon.pid], 12))
        plain = server.spawn(sys.executable, "-c", PASS_THROUGH, str(block), str(latency))
        server.daemons.append(plain)
        with server.recording("plain.monitor"), server.recording("rtsep"):
            heard = lined_up(speech, server.pass_through(speech + noise, "rtsep"))
            row(
                "noise, speech dB",
                f"{level(heard[RATE : 2 * RATE]) - level(noise):.1f}, {level(heard) - level(speech):.1f}",
            )
            server.rtsep("set", "--bypass")  # the engine still does all its work
            with server.playing(hiss(30)):
                row("added delay ms", np.median(added_delay_ms(server, "mic_in", "rtsep", 3)))
                row("status ms", server.status()["latency_ms"])
                daemon.send_signal(signal.SIGSTOP)
                time.sleep(2)
                daemon.send_signal(signal.SIGCONT)
                row("the same, in the 2 s after a 2 s freeze", np.max(added_delay_ms(server, "mic_in", "rtsep", 2)))
        server.await_state("idle")
        with server.playing(tone(60 * minutes + 5)):
            time.sleep(1)
            began = time.monotonic()
            with server.recording("rtsep") as ours:
                until(lambda: ours().any())
                row("resumes after ms", 1000 * (time.monotonic() - began))
                with server.recording("plain.monitor") as theirs:
                    before = server.status()["dropouts"]
                    row(
                        "CPU %: rtsep, pass-through",
                        "{:.2f}, {:.2f}".format(*cpu_percent([daemon.pid, plain.pid], 60 * minutes)),
                    )
                    row("gaps: rtsep, pass-through", f"{gaps(ours())}, {gaps(theirs())}")
                row(
                    "dropouts counted, delay ms",
                    f"{server.status()['dropouts'] - before}, {server.status()['latency_ms']}",
                )
        row("MiB", memory_mib(daemon.pid))


@app.command()
def soak(kind: str = "pipewire", minutes: float = 60, every: float = 30):
    """A fault `every` so many seconds; memory and measured delay after every ten."""
    with SoundServer(kind) as server:
        daemon = server.daemon("mic", "--input", "mic_in", "--strength", "0")

        def freeze():
            daemon.send_signal(signal.SIGSTOP)
            time.sleep(2)
            daemon.send_signal(signal.SIGCONT)

        def unplug():
            server.unplug(server.mic_modules)
            server.await_state("waiting")
            server.mic_modules = server.plug_in("mic")

        def restart():
            server.crash()
            server.start()

        def change():
            for preset in "low-latency", "default":
                assert server.rtsep("set", "--preset", preset).returncode == 0

        heading("minute", "faults", "measured delay ms: median", "highest", "MiB")
        delays, start = [], time.monotonic()
        for count in range(1, round(60 * minutes / every) + 1):
            with server.recording("rtsep"):
                server.await_state("running")
                (freeze, unplug, restart, change)[count % 4]()
            until(lambda: "rtsep" in server.sources())
            with server.recording("rtsep"), server.playing(hiss(every + 5)):
                time.sleep(max(2, start + every * count - 3 - time.monotonic()))
                delays.append(np.median(added_delay_ms(server, "mic_in", "rtsep")))
            if count % 10 == 0:
                row(count * every / 60, count, np.median(delays[-10:]), np.max(delays[-10:]), memory_mib(daemon.pid))


if __name__ == "__main__":
    app()
