"""The options of the commands that judge or correct timing."""

import inspect
import json
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import DataError
from ..settings.thresholds import Thresholds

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


def read_events(path: Path | None) -> dict[str, list[tuple[int, int]]]:
    if path is None:
        return {}
    try:
        document = json.loads(path.expanduser().read_bytes())
        events = {topic: [(int(ts), int(time)) for ts, time in moments] for topic, moments in document.items()}
        if all(abs(time) < 2**62 for moments in events.values() for moment in moments for time in moment):
            return events
        cause = "a time is out of range"
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = str(error)
    raise DataError(f'{path} must hold {{"topic": [[its ts_ns, recorder_ns], ...]}} ({cause})')
