"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, cast

from typer import Option

from rtsep.settings import OPTIONS

Json = Annotated[bool, Option("--json", help="Print one JSON object")]
Overwrite = Annotated[bool, Option("--overwrite", "--force", "-f", help="Replace what exists")]
Input = Annotated[str | None, Option("--input", help="The microphone, from `rtsep devices`; else the default one")]
Monitor = Annotated[str | None, Option(help="Also play the result to this headset")]
Block = Annotated[int | None, Option(help="Frames in each device callback")]
Cushion = Annotated[float | None, Option(help="Milliseconds that the worker may be late without a dropout")]
AllowFeedback = Annotated[bool, Option("--allow-feedback", help="Play even to an output that may howl")]
Duration = Annotated[float | None, Option(help="Stop after this many seconds", min=0)]


def meaning(name: str) -> str:
    return str(OPTIONS[name].metadata["meaning"])


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each of the engine's settings. Those given arrive in its `options`."""
    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[cast(Any, option.type) | None, Option(help=meaning(name))],
        )
        for name, option in OPTIONS.items()
    ]

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        options = {name: value for name in OPTIONS if (value := arguments.pop(name)) is not None}
        command(options=options, **arguments)

    wrapped.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return wrapped
