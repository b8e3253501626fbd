"""What a check learns of an episode besides its verdict: how it moves, and whether a set would take it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ...episodes.safe_values import safe_text
from ...quality.check import Judged
from ...samples.sets import Shape
from ...terminal import with_flags
from ..assets import to_json
from .motion import motion_of


@dataclass(frozen=True)
class Outlook:
    robot: str = ""  # a digest of the robot that it was judged by
    motion: str = "null"  # a `Motion` as JSON, which is passed on unread
    stop: str | None = None  # why an export of rows would stop at it
    shape: str = ""  # a digest of its rows' cameras and columns, which all episodes of a set share
    modes: dict[str, str] = field(default_factory=dict)  # of its commands, which they share too
    mistake: str | None = None  # in the robot file, for which a draft has stood in
    is_mismatch: bool = False  # `stop` is that the robot names what the episode lacks


def outlook_of(judged: Judged, mistake: str | None = None) -> Outlook:
    verdict, episode, rows = judged
    if episode is None or rows is None:
        return Outlook(stop=safe_text(verdict["reason"]))
    stop = rows.needs or rows.refusal
    return Outlook(
        robot=_digest(episode.robot),
        motion=to_json(motion_of(episode)).decode(),
        stop=stop and safe_text(with_flags(stop)),
        shape=_digest(sorted(replace(Shape.of(rows.table), modes={}).traits({}))) if rows.table else "",
        modes=rows.table.modes if rows.table else {},
        mistake=mistake and safe_text(with_flags(mistake)),
        is_mismatch=rows.is_mismatch,
    )


def robot_problem(outlooks: Iterable[Outlook | None]) -> str | None:
    """What is wrong with the robot file. To name what no episode has is a mistake in it too."""
    known = [outlook for outlook in outlooks if outlook and outlook.robot]
    if mistake := next((outlook.mistake for outlook in known if outlook.mistake), None):
        return f"{mistake.rstrip('.')}. Until that is mended, episodes are judged without the robot file."
    if known and all(outlook.is_mismatch for outlook in known):
        return f"The robot file fits no episode: {known[0].stop}"
    return None


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
