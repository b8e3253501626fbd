"""How each part moves over what an episode keeps, in few enough points for Overview to overlay hundreds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Times
from ...robot.episode import RobotEpisode
from ...robot.fields import EARLIER, Column
from ...robot.limb import PAUSE_NS, Limb
from ...timing.pairing import pair
from ..review.plots import Line, short_names, unit_of

_POINTS = 64
_DIGITS = 3  # of a line's travel, which is finer than a pixel


@dataclass(frozen=True, eq=False)
class PartMotion:
    name: str
    unit: str | None
    lines: list[Line]  # of its state, or without one of its command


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
        parts.append(PartMotion(limb.name, unit_of(limb, columns), [Line(n, _rounded(v)) for n, v in values.items()]))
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
