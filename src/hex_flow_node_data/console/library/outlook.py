"""What a check learns of an episode besides its verdict: how it moves, and whether a set would take it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Times
from ...episodes.safe_values import safe_text
from ...quality.check import Judged
from ...robot.episode import RobotEpisode
from ...robot.fields import EARLIER, Column
from ...robot.limb import PAUSE_NS, Limb
from ...samples.sets import Shape
from ...terminal import with_flags
from ...timing.pairing import pair
from ..assets import to_json
from ..review.plots import PlotLine, short_names, unit_of

_POINTS = 64
_DIGITS = 3  # of a line's travel, which is finer than a pixel


@dataclass(frozen=True, eq=False)
class PartMotion:
    name: str
    unit: str | None
    lines: list[PlotLine]  # of its state, or without one of its command


@dataclass(frozen=True, eq=False)
class Motion:
    """Each line's values lie evenly from `start_s` to `end_s`, which are seconds of recording."""

    start_s: float
    end_s: float
    parts: list[PartMotion]


def motion_of(episode: RobotEpisode) -> Motion:
    reader = episode.reader
    start_s, end_s = (min(seconds, reader.duration_s) for seconds in reader.facts.get("trim") or (0, np.inf))
    arrivals_ns = reader.start_ns + np.rint(np.linspace(start_s, end_s, _POINTS) * 1e9).astype(np.int64)
    times_ns = episode.timeline.place(arrivals_ns)
    parts = []
    for limb in episode.limbs:
        columns = limb.state or limb.command
        values = {name: _values_at(episode, limb, c, times_ns) for name, c in short_names(limb, columns).items()}
        parts.append(
            PartMotion(limb.name, unit_of(limb, columns), [PlotLine(n, _rounded(v)) for n, v in values.items()])
        )
    return Motion(float(start_s), float(end_s), parts)


def _values_at(episode: RobotEpisode, limb: Limb, column: Column, times_ns: Times) -> Floats:
    """NaN where it is silent, unless it is sent on change."""
    track = limb.tracks[column]
    if episode.is_on_change(column.topic, column):
        return np.append(column.values[EARLIER], track.values)[np.searchsorted(track.times_ns, times_ns, "right")]
    if not len(track.values):
        return track.at(times_ns)
    nearest_ns = track.times_ns[pair(times_ns, track.times_ns, np.inf, "nearest").index]
    reach_ns = max(PAUSE_NS, episode.period_ns(column.topic, track.times_ns))
    return np.where(np.abs(nearest_ns - times_ns) <= reach_ns, track.at(times_ns), np.nan)


def _rounded(values: Floats) -> NDArray[np.float32]:
    """Short numbers, since the page gets those of every episode."""
    finite = values[np.isfinite(values)]
    size = (np.ptp(finite) or np.abs(finite).max()) if len(finite) else 0
    with np.errstate(over="ignore", invalid="ignore"):  # a value beyond float32 is left out, as NaN is
        return values.round(_DIGITS - int(np.floor(np.log10(size or 1)))).astype(np.float32)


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
