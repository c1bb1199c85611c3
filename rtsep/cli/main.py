"""The `rtsep` command."""

import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

import typer

from rtsep.cli import control, files, live, models
from rtsep.errors import RtsepError
from rtsep.live import portaudio

app = typer.Typer(
    help="Remove background noise from speech, live or in files.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(files.demo, live.mic, live.live, live.devices, control.status),
    *(control.set_, control.stop, control.service, live.latency, files.denoise),
    *(models.enrol, models.voices, models.train, files.separate, files.evaluate),
):
    app.command(command.__name__.rstrip("_"))(command)


def _terminate(number: int, _: Any) -> NoReturn:
    """Unwind as for Ctrl-C, so that unfinished files are removed."""
    sys.exit(128 + number)


def main() -> None:
    # rtsep's own products are small, and BLAS threads would only add start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="rtsep: %(message)s")
    logging.getLogger("rtsep").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        app(prog_name="rtsep")
    except (RtsepError, OSError) as error:
        sys.exit(f"rtsep: {error}")
    except MemoryError:
        sys.exit("rtsep: there is not enough memory")


def main_and_exit() -> NoReturn:
    """End without the interpreter's teardown, which frees what a stuck stream's thread is still running."""
    code = 0
    try:
        main()
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
    with suppress(OSError):
        sys.stderr.flush()
        sys.stdout.flush()
    portaudio.shut_down()
    os._exit(code)
