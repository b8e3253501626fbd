"""The options of the commands that judge or correct timing."""

import inspect
import json
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import DataError
from ..settings.thresholds import Thresholds

if TYPE_CHECKING:
    from ..timing.clocks import Events

EventsFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help='Shared events, as JSON: {"topic": [[its ts_ns, recorder_ns], ...]}.'),
]


def with_thresholds(command: Callable[..., int]) -> Callable[..., int]:
    """Turns a command's `limits` parameter into one option a threshold."""

    @wraps(command)
    def run(**arguments: Any) -> int:
        limits = Thresholds(**{item.name: arguments.pop(item.name) for item in fields(Thresholds)})
        return command(limits=limits, **arguments)

    parameters = [item for name, item in inspect.signature(command).parameters.items() if name != "limits"]
    for item in fields(Thresholds):
        annotation = Annotated[float, typer.Option(help=item.metadata["meaning"])]
        parameters.append(
            inspect.Parameter(item.name, inspect.Parameter.KEYWORD_ONLY, default=item.default, annotation=annotation)
        )
    run.__annotations__ = {item.name: item.annotation for item in parameters}
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def read_events(path: Path | None) -> "dict[str, Events]":
    from ..timing.clocks import checked_events

    if path is None:
        return {}
    try:
        document = json.loads(path.expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} must hold JSON ({error})") from None
    return checked_events(document, str(path))
