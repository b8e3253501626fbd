from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError
from .common import split_pair

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Where episodes go.")]
Ros2 = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Record these ROS 2 topics.")]
Task = Annotated[str | None, typer.Option(help="The language instruction of every take.")]
Seconds = Annotated[float | None, typer.Option(metavar="N", help="Record one episode of this length, then exit.")]

_MAX_SECONDS = 1e6  # eleven days; more is a mistake


def check_seconds(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < _MAX_SECONDS:
        raise DataError(f"--seconds {seconds:g} is not valid: expected a number above 0")


def record(
    folder: Folder,
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=KEY", help="Record this Zenoh key; by default, every key with a known suffix."),
    ] = None,
    ros2: Ros2 = None,
    task: Task = None,
    seconds: Seconds = None,
) -> int:
    """Record what is being published, with no launch file. It never commands a robot."""
    from ..nodes.desk.command import DeskRequest, run_record

    check_seconds(seconds)
    return run_record(
        DeskRequest(folder.expanduser().absolute(), pairs_of("--topic", topic), ros2_topics(ros2), task, seconds)
    )


def pairs_of(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, key in (split_pair(option, text) for text in texts or ()):
        if pairs.setdefault(name, key) != key:
            raise DataError(f"{option} gives {name!r} two keys, {pairs[name]} and {key}")
    return pairs


def ros2_topics(texts: list[str] | None) -> list[str]:
    topics = [name for names in texts or () for name in names.replace(",", " ").split()]
    if texts and not topics:
        raise DataError("--ros2 names no topic; give some, such as /joint_states,/cam/image_raw")
    return topics
