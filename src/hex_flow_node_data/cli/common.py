"""Options and output that subcommands share."""

import json
import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import DataError
from ..terminal import printable, with_flags

if TYPE_CHECKING:
    from ..episodes.folder.locations import EpisodeFile

EpisodePath = Annotated[Path, typer.Argument(metavar="PATH", help="An episode, or a folder of episodes.")]
Locations = Annotated[
    list[str],
    typer.Argument(metavar="PATH...", help="Episodes, folders of them, or folders of such; also fsspec URLs."),
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes to use; by default one a core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Add metadata.")]
TaskFilter = Annotated[str | None, typer.Option("--task", help="Only episodes with this task.")]
OutcomeFilter = Annotated[str | None, typer.Option("--outcome", help="Only success, failure or none.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only episodes with this quality or metadata; also >=, <=, >, < and !=."),
]
RobotFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="Describes the robot; by default the robot.yml beside the episodes.")
]
_TOPICS = "Exactly these topics are {}, separated by commas; '' for none."
Video = Annotated[list[str] | None, typer.Option(metavar="TOPICS", help=_TOPICS.format("video"))]
Sensors = Annotated[list[str] | None, typer.Option(metavar="TOPICS", help=_TOPICS.format("sensors"))]
Actions = Annotated[list[str] | None, typer.Option(metavar="TOPICS", help=_TOPICS.format("actions"))]


def complain(text: str) -> None:
    print(f"error: {printable(with_flags(text))}", file=sys.stderr)


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def show_json(value: object) -> None:
    import orjson  # writes NaN as null, so the output is always JSON

    try:
        text = orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode()
        print(text if text.isascii() or sys.stdout.encoding == "utf-8" else json.dumps(json.loads(text), indent=2))
    except TypeError:  # a file name that is not UTF-8, or a huge integer
        print(json.dumps(value, default=str, indent=2))


def number_or_text(text: str) -> Any:
    """A number or a boolean if it reads back as it was typed, so that 007 and 1.10 stay text."""
    with suppress(ValueError, OverflowError, RecursionError):
        value = json.loads(text)
        if isinstance(value, int | float) and math.isfinite(value) and json.dumps(value) == text:
            return value
    return text


def split_pair(option: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise DataError(f"{option} {text!r} is not valid: expected KEY=VALUE")
    return key.strip(), value.strip()


def find(paths: list[str]) -> "list[EpisodeFile]":
    """For commands that take episodes alone."""
    from ..episodes.folder.locations import find_episodes, places_of
    from ..importing import refuse_unimported

    for place in places_of(paths):
        if place.local:
            refuse_unimported(place.local)
    return find_episodes(paths)


def metadata_of(assignments: list[str] | None) -> dict[str, Any]:
    pairs = [split_pair("--set", text) for text in assignments or ()]
    return {key: number_or_text(value) for key, value in pairs}
