"""Install the committed code from its git URL, away from the checkout, and run the demo and `rtsep live` with it."""

import json
import subprocess
import tempfile
import venv
from pathlib import Path

from tests.sound_server import SoundServer

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, SoundServer("pulse") as server:
        venv.create(folder, with_pip=True)
        subprocess.run(
            [f"{folder}/bin/pip", "install", "-q", f"git+{Path(__file__).resolve().parents[1].as_uri()}"], check=True
        )

        def rtsep(*arguments):
            command = [f"{folder}/bin/rtsep", *arguments, "--json"]
            return json.loads(subprocess.check_output(command, cwd=folder, env=server.environment))

        assert rtsep("demo")["gain_db"] > 9
        assert rtsep("live", "--input", "mic_in", "--output", "headset", "--duration", "2")["real_time_factor"] > 0
    print("the installed package runs the demo and live audio")
