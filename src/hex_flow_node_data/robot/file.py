"""robot.yml: where it lies, how it is read, and how it is written."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from typing import Any

from ..errors import DataError
from ..jobs.places import Place
from ..settings import entries
from ..settings.document import parse_document
from .description import (
    CLOCKS,
    FEATURE_KEY,
    KINDS,
    NEXT_STATE,
    RADIAN_IN,
    Limits,
    Part,
    Robot,
    SendTo,
    TopicFacts,
    is_feature_key,
)

RobotSource = str | PathLike[str] | Mapping[str, Any] | None
Readers = Mapping[str, Callable[[Any, str], Any]]  # key → what turns its entry into a value

ROBOT_FILE = "robot.yml"
_NAME = re.compile(r"\w[\w-]*")  # it names columns, and for a camera a folder too


def nearest_file(folder: Place) -> Place | None:
    """That of a folder of takes, or else of its parent."""
    return next((file for home in (folder, folder.parent) if (file := home / ROBOT_FILE).exists()), None)


def load_robot(source: RobotSource) -> Robot | None:
    """From a file, or from what one would hold."""
    if source is None:
        return None
    title, document = "the robot", source
    if not isinstance(source, Mapping):
        title, file = str(source), Place.of(source)
        if file.is_folder() or (data := file.read()) is None:
            raise DataError(f"the robot file {file} is not a file")
        if (document := parse_document(data, title)) is None:
            raise DataError(f"{file} is empty; hex-flow-data robot --overwrite drafts it anew")
    try:
        return read_robot(document, "the file")
    except DataError as error:
        raise DataError(f"{title}: {error}") from None


def read_robot(value: Any, where: str) -> Robot:
    document = entries.mapping(value, where, ("type", "parts", "cameras", "topics", "features"))
    parts = {name: _part(part, f"parts: {name}") for name, part in _named(document.get("parts"), "parts").items()}
    cameras = {n: entries.text(t, f"cameras: {n}") for n, t in _named(document.get("cameras"), "cameras").items()}
    kind = entries.text(document["type"], "type") if "type" in document else None
    topics, features = read_topics(document.get("topics")), read_features(document.get("features"))
    return Robot(kind, parts, cameras if "cameras" in document else None, topics, features)


def read_features(value: Any) -> dict[str, tuple[str, ...]]:
    """The entry `features` of a robot file or a recipe."""
    for key, listed in (features := entries.mapping(value, "features")).items():
        if not FEATURE_KEY.fullmatch(key):
            raise DataError(f"features: {key!r} cannot name a feature; use letters, digits, _ and dots")
        if not is_feature_key(key):
            raise DataError(f"features: {key} is a reserved name; choose another, such as observation.force")
        if listed is None:
            raise DataError(f"features: {key} has no entries; list some, or write [] to leave it out")
    return {key: entries.texts(listed, f"features: {key}") for key, listed in features.items()}


def _named(value: Any, where: str) -> dict[str, Any]:
    named = entries.mapping(value or None, where)
    if wrong := [name for name in named if not _NAME.fullmatch(name)]:
        raise DataError(f"{where}: {wrong[0]!r} cannot be a name; use letters, digits and _")
    return named


def _read(value: Any, where: str, readers: Readers) -> dict[str, Any]:
    return {key: readers[key](item, f"{where}: {key}") for key, item in entries.mapping(value, where, readers).items()}


def _part(value: Any, where: str) -> Part:
    part = Part(**_read(value, where, _PART))
    if not (part.state or part.command):
        raise DataError(f"{where} needs a state or a command")
    if NEXT_STATE in part.command and not (part.is_next_state and part.state):
        raise DataError(f"{where}: the command {NEXT_STATE} goes alone, and needs a state")
    if part.timeout_s and part.kind != "velocity":
        raise DataError(f"{where}: timeout_s would make its command zero; it is for `kind: velocity` alone")
    return part


def _side_or_flag(value: Any, where: str) -> bool | str:
    return str(value) if value in ("state", "command") else entries.flag(value, f"{where} (state, command or a flag)")


def _limits(value: Any, where: str) -> Limits:
    limits = Limits(**_read(value, where, dict.fromkeys(("min", "max", "speed"), entries.numbers)))
    if min(limits.speed, default=0) < 0:
        raise DataError(f"{where}: speed must be 0 or more")
    return limits


_SEND_TO: Readers = {"key": entries.text, "type": entries.text, "constants": entries.constants}
_PART: Readers = {
    "state": entries.names,
    "joints": entries.names,
    "command": entries.names,
    "kind": partial(entries.choice, allowed=KINDS),
    "unit": partial(entries.choice, allowed=RADIAN_IN),
    "timeout_s": entries.positive,
    "on_change": _side_or_flag,
    "initial": entries.numbers,
    "limits": _limits,
    "send_to": lambda value, where: SendTo(**_read(value, where, _SEND_TO)),
}


def read_topics(value: Any) -> dict[str, TopicFacts]:
    """The entry `topics` of a robot file or a recipe."""
    topics = {n: TopicFacts(**_read(t, f"topics: {n}", _TOPIC)) for n, t in entries.mapping(value, "topics").items()}
    for name, facts in topics.items():
        if any(len(quaternion) != 4 for quaternion in facts.near.values()):
            raise DataError(f"topics: {name}: near must give four numbers for each quaternion")
        if not (0.01 <= (facts.hz or 1) <= 1e5 and abs(facts.delay_ms or 0) <= 6e4):
            raise DataError(f"topics: {name}: hz must lie between 0.01 and 100,000, and delay_ms within a minute")
    return topics


def _by_field(value: Any, where: str) -> dict[str, tuple[float, ...]]:
    return {field: entries.numbers(item, f"{where}: {field}") for field, item in entries.mapping(value, where).items()}


def _fields_or_flag(value: Any, where: str) -> bool | tuple[str, ...]:
    return entries.names(value, where) if isinstance(value, list | tuple) else entries.flag(value, where)


_TOPIC: Readers = {
    "names": entries.names,
    "on_change": entries.flag,
    "initial": _by_field,
    "near": _by_field,
    "quaternions": _fields_or_flag,
    "timeout_s": entries.positive,
    "hz": entries.positive,
    "clock": partial(entries.choice, allowed=CLOCKS),
    "delay_ms": entries.number,
}


def robot_document(robot: Robot) -> dict[str, Any]:
    """What `load_robot` reads."""
    document: dict[str, Any] = entries.plain(robot)
    for part in document.get("parts", {}).values():
        part |= {side: part[side][0] for side in ("state", "command") if len(part.get(side, ())) == 1}
    return document
