"""What a check learns of an episode besides its verdict: how it moves, and whether a set would take it."""

import hashlib
from dataclasses import dataclass, field, replace

from ..episodes.safe_values import safe_text
from ..quality.check import Judged
from ..samples.sets import Shape
from ..terminal import with_flags
from .assets import to_json
from .motion import motion_of


@dataclass(frozen=True)
class Outlook:
    robot: str = ""  # a digest of the robot that it was judged by
    motion: str = "null"  # a `Motion` as JSON, which is passed on unread
    stop: str | None = None  # why an export of rows would stop at it
    shape: str = ""  # a digest of its rows' cameras and columns, which all episodes of a set share
    modes: dict[str, str] = field(default_factory=dict)  # of its commands, which they share too


def outlook_of(judged: Judged) -> Outlook:
    verdict, episode, rows = judged
    if episode is None or rows is None:
        return Outlook(stop=safe_text(verdict["reason"]))
    stop = rows.needs or rows.refusal
    outlook = Outlook(
        _digest(episode.robot), to_json(motion_of(episode)).decode(), stop and safe_text(with_flags(stop))
    )
    if rows.table is None:
        return outlook
    traits = replace(Shape.of(rows.table), modes={}).traits({})
    return replace(outlook, shape=_digest(sorted(traits)), modes=rows.table.modes)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
