"""A systemd user unit that runs `rtsep mic` from login."""

import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from rtsep.atomic import atomically
from rtsep.errors import RtsepError

_NAME = "rtsep.service"
_UNIT = """\
[Unit]
Description=rtsep virtual microphone
After=pipewire-pulse.service pulseaudio.service
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=5
# A child removes the virtual microphone after the daemon has gone, and then ends by itself.
KillMode=process

[Install]
WantedBy=default.target
"""


def unit_path() -> Path:
    return platformdirs.user_config_path("systemd") / "user" / _NAME


def _quoted(word: str, is_program: bool) -> str:
    """One word of a command line, by the rules of systemd.service(5). Variables are not expanded in the program."""
    escaped = "".join(f"\\x{ord(letter):02x}" if letter < " " or letter in '\\"\x7f' else letter for letter in word)
    return '"' + (escaped if is_program else escaped.replace("$", "$$")).replace("%", "%%") + '"'


def _systemctl(*arguments: str) -> bool:
    if not shutil.which("systemctl"):
        return False
    return subprocess.run(["systemctl", "--user", *arguments], capture_output=True, check=False).returncode == 0


def install(arguments: list[str]) -> bool:
    """Write and enable the unit. Returns whether systemd was there to start it."""
    if sys.platform != "linux":
        raise RtsepError("rtsep service needs systemd, and so Linux")
    words = [sys.executable, "-P", "-m", "rtsep", "mic", *arguments]
    with atomically(unit_path(), overwrite=True) as unfinished:
        command = " ".join(_quoted(word, index == 0) for index, word in enumerate(words))
        unfinished.write_text(_UNIT.format(command=command), "utf-8")
    return _systemctl("daemon-reload") and _systemctl("enable", _NAME) and _systemctl("restart", _NAME)


def remove() -> None:
    if not unit_path().exists():
        raise RtsepError("the service is not installed")
    _systemctl("disable", "--now", _NAME)
    unit_path().unlink()
    (unit_path().parent / "default.target.wants" / _NAME).unlink(missing_ok=True)
    _systemctl("daemon-reload")
