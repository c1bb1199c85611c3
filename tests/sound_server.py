"""Private, headless sound servers for the tests and benchmarks.

Each has a `microphone` that can be spoken into and a `headset` that can be listened to. On PulseAudio
and PipeWire both are null sinks; on JACK they are pass-through clients.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

RATE = 48_000
FORMAT = ["format=float32le", "channels=1", "channel_map=mono"]
RTSEP = [sys.executable, "-m", "rtsep"]

# Plays standard input into one JACK device while recording another, on the server's clock.
JACK_RIG = """
import sys, numpy as np, sounddevice as sd
sound = np.frombuffer(sys.stdin.buffer.read(), np.float32)
heard = sd.playrec(np.stack([sound, sound], 1), 48000, 1, device=(sys.argv[2], sys.argv[1]), blocking=True)
sys.stdout.buffer.write(heard.tobytes())
"""


def until(condition, seconds=10, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about within {seconds} s"
        time.sleep(0.03)
    return result


class SoundServer:
    def __init__(self, kind, period=256):
        self.kind, self.period, self.processes, self.daemons = kind, period, [], []
        self._folder = tempfile.TemporaryDirectory(prefix="rtsep-")
        self.folder = Path(self._folder.name)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PULSE_", "PIPEWIRE_", "JACK_"))}
        self.environment = inherited | {
            "XDG_RUNTIME_DIR": str(self.folder),
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "XDG_STATE_HOME": str(self.folder / "state"),
            "XDG_DATA_HOME": str(self.folder / "data"),
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
            "PULSE_SERVER": f"unix:{self.folder}/pulse/native",
            "PULSE_COOKIE": str(self.folder / "cookie"),
            "JACK_DEFAULT_SERVER": self._jack_name() if kind == "jack" else "rtsep-absent",
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }
        self.microphone, self.headset = ("mic" if kind == "jack" else "mic_in"), "headset"
        self.headset_tap = "headset" if kind == "jack" else "headset.monitor"

    def _jack_name(self):
        """JACK keeps only eight server names for a machine, even of killed servers, so they are reused."""
        for name in (f"rtsep-test-{os.getuid()}-{number}" for number in range(3)):
            self._lock = Path(tempfile.gettempdir(), f"{name}.lock").open("w")  # noqa: SIM115
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return name
            except BlockingIOError:
                self._lock.close()
        raise RuntimeError("too many JACK servers are running")

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in [*self.daemons, *reversed(self.processes)]:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        if self.kind == "jack":
            self._lock.close()
        self._folder.cleanup()

    def spawn(self, *command, **streams):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(command, env=self.environment, **quiet | streams)

    def run(self, *command):
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=120, check=False)

    def pactl(self, *arguments):
        result = self.run("pactl", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def _configure(self, name, text):
        (path := self.folder / "config" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def _start_pipewire(self):
        clock = " ".join(f"default.clock.{name} = {self.period}" for name in ("quantum", "min-quantum", "max-quantum"))
        # Without the overrides, a virtual machine gets a quantum of at least 1024.
        self._configure(
            "pipewire/pipewire.conf.d/rtsep.conf", f"context.properties = {{ {clock} vm.overrides = {{}} }}"
        )
        self._configure("pipewire/pipewire-pulse.conf.d/rtsep.conf", "pulse.properties = { vm.overrides = {} }")
        policy = ('load_module("metadata")', "device_defaults.enable()", "stream_defaults.enable()")
        self._configure(
            "wireplumber/main.lua.d/90-enable-all.lua", "\n".join([*policy, 'load_script("suspend-node.lua")'])
        )
        self._configure("wireplumber/bluetooth.lua.d/90-enable-all.lua", "")
        self.processes.append(self.spawn("pipewire"))
        until(lambda: self.run("pw-cli", "info", "0").returncode == 0, what="PipeWire")
        self.processes += [self.spawn("wireplumber"), self.spawn("pipewire-pulse")]

    def _start_jack(self):
        name = self.environment["JACK_DEFAULT_SERVER"]
        self.processes.append(
            self.spawn("jackd", "-r", "-S", "-n", name, "-d", "dummy", "-r", str(RATE), "-p", str(self.period))
        )
        until(lambda: "system:" in self.run("jack_lsp").stdout, what="JACK")
        for client in "mic", "headset":
            self.processes.append(self.spawn("jack_thru", client))
            until(lambda client=client: f"{client}:output_2" in self.run("jack_lsp").stdout, what=client)

    def start(self):
        if self.kind == "jack":
            return self._start_jack()
        if self.kind == "pipewire":
            self._start_pipewire()
        else:
            options = "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"
            self.processes.append(
                self.spawn("pulseaudio", *options, "-L", "module-native-protocol-unix auth-anonymous=1")
            )
        until(lambda: self.run("pactl", "info").returncode == 0, what=self.kind)
        self.add_sink("headset")
        self.mic_modules = self.plug_in("mic")
        self.set_default("sink", "headset")
        return self.set_default("source", "mic_in")

    def set_default(self, kind, name):
        def chosen():
            self.run("pactl", f"set-default-{kind}", name)
            return self.pactl(f"get-default-{kind}") == name

        until(chosen, what=f"the default {kind}")

    def crash(self):
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.wait()
        self.processes = []

    def add_sink(self, name, *more, rate=RATE):
        return self.pactl(
            "load-module", "module-null-sink", f"sink_name={name}", f"rate={rate}", "norewinds=1", *(more or FORMAT)
        )

    def plug_in(self, name, *layout, rate=RATE):
        """What is played into `name` comes out of the source `name`_in. Returns the modules, for `unplug`."""
        sink = self.add_sink(name, *layout, rate=rate)
        source = f"source_name={name}_in", f"master={name}.monitor", f"rate={rate}", *(layout or FORMAT)
        return [self.pactl("load-module", "module-remap-source", *source), sink]

    def unplug(self, modules):
        for module in modules:
            self.pactl("unload-module", module)

    def sources(self):
        return [line.split("\t")[1] for line in self.pactl("list", "short", "sources").splitlines()]

    def rtsep(self, *arguments):
        return self.run(*RTSEP, *arguments)

    def status(self):
        from rtsep.live import control_socket

        with self.applied():
            try:
                return control_socket.request({"command": "status"})
            except control_socket.NotRunning:
                return {"state": None}

    @contextmanager
    def applied(self):
        """Point this process at the server."""
        before = dict(os.environ)
        os.environ.update(self.environment)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)

    def await_state(self, *states, seconds=10):
        try:
            return until(
                lambda: (status := self.status())["state"] in states and status, seconds, f"the state {states}"
            )
        except AssertionError as error:
            error.add_note(f"{self.status()}\n{self.log()[-1000:]}")
            raise

    def daemon(self, *arguments):
        with (self.folder / "daemon.log").open("a") as log:
            self.daemons.append(process := self.spawn(*RTSEP, *arguments, stdout=subprocess.PIPE, stderr=log))
        until(lambda: process.poll() is not None or self.status()["state"] in ("running", "idle"), 120, "the daemon")
        assert process.poll() is None, self.log()
        return process

    def live(self, *arguments):
        return self.daemon("live", "--input", self.microphone, "--output", self.headset, *arguments)

    def log(self):
        return (self.folder / "daemon.log").read_text()

    def final_status(self, process):
        return json.loads(process.communicate(timeout=5)[0])

    def raw(self, device, channels=1):
        return f"--device={device}", "--raw", "--format=float32le", f"--rate={RATE}", f"--channels={channels}"

    @contextmanager
    def recording(self, source):
        """Yields a function that returns all that has been recorded so far."""
        with tempfile.NamedTemporaryFile(dir=self.folder) as file:
            recorder = self.spawn("parec", *self.raw(source), "--latency-msec=20", stdout=file)
            try:
                until(lambda: Path(file.name).stat().st_size, what=f"a recording of {source}")
                yield lambda: np.fromfile(file.name, np.float32)
            finally:
                recorder.kill()
                recorder.wait()

    @contextmanager
    def playing(self, sound, sink="mic"):
        with tempfile.TemporaryFile(dir=self.folder) as file:
            np.asarray(sound, np.float32).tofile(file)
            file.seek(0)
            player = self.spawn("pacat", *self.raw(sink, np.ndim(sound)), "--latency-msec=200", stdin=file)
            try:
                yield player
            finally:
                player.kill()
                player.wait()

    def pass_through(self, sound, tap=None, sink="mic", meanwhile=lambda: None):
        """Speak `sound` into the microphone, and return what is heard at `tap`: by default, the headset."""
        sound = np.concatenate([sound, np.zeros((RATE // 2, *sound.shape[1:]))]).astype(np.float32)
        if self.kind == "jack":
            with tempfile.TemporaryFile(dir=self.folder) as file:
                sound.tofile(file)
                file.seek(0)
                rig = self.spawn(sys.executable, "-c", JACK_RIG, sink, "headset", stdin=file, stdout=subprocess.PIPE)
                meanwhile()
                return np.frombuffer(rig.communicate(timeout=2 * len(sound) / RATE + 30)[0], np.float32)
        with self.recording(tap or self.headset_tap) as heard, self.playing(sound, sink) as player:
            meanwhile()
            with suppress(subprocess.TimeoutExpired):  # PipeWire does not always tell a player that it has drained
                player.wait(len(sound) / RATE + 1)
            return heard()
