from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError
from .common import split_pair

_MAX_SECONDS = 1e6  # eleven days; more is a mistake


def check_seconds(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < _MAX_SECONDS:
        raise DataError(f"--seconds {seconds:g} is not valid: expected a number above 0")


def record(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where episodes go.")],
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=KEY", help="Record this Zenoh key; by default, every key with a known suffix."),
    ] = None,
    ros2: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Record these ROS 2 topics.")] = None,
    task: Annotated[str | None, typer.Option(help="The language instruction of every take.")] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="Record one episode of this length, then exit.")
    ] = None,
) -> int:
    """Record what is being published, with no launch file. It never commands a robot."""
    from ..nodes.record_command import Request, run_record

    check_seconds(seconds)
    remap: dict[str, str] = {}
    for name, key in (split_pair("--topic", text) for text in topic or ()):
        if remap.setdefault(name, key) != key:
            raise DataError(f"--topic gives {name!r} two keys, {remap[name]} and {key}")
    ros2_topics = [name for names in ros2 or () for name in names.replace(",", " ").split()]
    if ros2 and not ros2_topics:
        raise DataError("--ros2 names no topic; give some, such as /joint_states,/cam/image_raw")
    return run_record(Request(folder.expanduser().absolute(), remap, ros2_topics, task, seconds))
