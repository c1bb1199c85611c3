"""Commands that talk to the running daemon."""

from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from rtsep.cli.display import log, show
from rtsep.cli.options import Input, Json, Monitor, with_settings
from rtsep.errors import RtsepError

_CHANGE_SECONDS = 90  # it may have to compile, or learn a noise recording


def status(as_json: Json = False) -> None:
    """Show the state of the running daemon."""
    from rtsep.live import control_socket

    try:
        show(control_socket.request({"command": "status"}), as_json)
    except control_socket.NotRunning as error:
        if not as_json:
            raise
        log.error("%s", error)
        show({"state": "stopped", "reason": str(error)}, as_json)
        raise Exit(1) from None


@with_settings
def set_(
    options: dict[str, Any],
    bypass: Annotated[bool | None, Option("--bypass/--no-bypass", help="Pass the input through, as late")] = None,
    mute: Annotated[bool | None, Option("--mute/--no-mute", help="Put out silence")] = None,
    save: Annotated[bool, Option("--save", help="Keep the settings for later runs")] = False,
) -> None:
    """Change settings while audio runs. An empty --voice or --noise takes it away."""
    from rtsep.live import control_socket, controls

    changes = options | {name: value for name, value in (("bypass", bypass), ("mute", mute)) if value is not None}
    if not changes and not save:
        raise RtsepError("there is nothing to set; see `rtsep set --help`")
    changes = controls.with_absolute_paths(changes)
    try:
        chosen = control_socket.request({"command": "set", "changes": changes}, _CHANGE_SECONDS)["chosen"]
    except control_socket.NotRunning:
        if not save:
            raise
        from rtsep.assembly import Blueprint

        chosen = controls.load().changed(changes).chosen
        Blueprint(controls.Controls(chosen).settings)  # the models must open
    if save:
        # A microphone that starts muted or bypassed is a surprise, unless this very command asks for it.
        controls.save(
            controls.Controls(
                {name: value for name, value in chosen.items() if name in changes or name not in controls.SWITCHES}
            )
        )
        log.info("saved in %s", controls.settings_path())


def stop() -> None:
    """Stop the running daemon."""
    from rtsep.live import control_socket

    control_socket.stop()


def service(
    action: Annotated[Literal["install", "remove"], Argument()], source: Input = None, monitor: Monitor = None
) -> None:
    """Install or remove a systemd user unit that runs `rtsep mic` from login."""
    from rtsep.live import service

    if action == "remove":
        service.remove()
        return log.info("removed %s", service.unit_path())
    started = service.install(
        [f"--{name}={value}" for name, value in (("input", source), ("monitor", monitor)) if value]
    )
    rest = " and started it" if started else "; start it with `systemctl --user enable --now rtsep`"
    return log.info("installed %s%s", service.unit_path(), rest)
