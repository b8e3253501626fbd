"""A quaternion and its negative are one rotation. A trainer does not know that, so a set keeps to one sign."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Times
from ..robot.episode import RobotEpisode
from ..robot.fields import EARLIER, Column, gather
from ..timing.pairing import pair
from .columns import Choice

_SAME_ROTATION = 0.9  # the mean product of a command and the state that it moves, which then lie within 50°


@dataclass(frozen=True, eq=False)
class Quaternion:
    topic: str
    field: str
    places: list[tuple[str, str]]  # the feature and the name of each of its columns in a row
    first: Floats  # its value in the first row
    near: tuple[float, ...] | None  # the side that the user wants it on
    follows: "Quaternion | None"  # for a command: the observed one in the rows whose sign it has

    @property
    def key(self) -> str:
        """The same in every episode of a set."""
        return " ".join(min(self.places))


def match_commands(episode: RobotEpisode, choice: Choice, rows_ns: Times) -> list[Quaternion]:
    """Gives each commanded quaternion the sign of the observed one that agrees with it. Returns those in the rows."""
    observed = dict.fromkeys(column.fields for column in choice.columns(commanded=False))
    found, seen = [], list[tuple[Quaternion, Floats]]()
    for fields in observed | dict.fromkeys(column.fields for column in choice.columns(commanded=True)):
        own = {
            s.topic for limb in episode.limbs for s in limb.state.values() if fields in [c.fields for c in limb.tracks]
        }
        for name, columns in fields.quaternions.items():
            values, follows = _in_rows(columns, rows_ns), None
            agreement = {other: float((values * theirs).sum(axis=1).mean()) for other, theirs in seen}
            agreeing = [other for other in agreement if abs(agreement[other]) > _SAME_ROTATION]
            if fields not in observed and agreeing:
                follows = max(agreeing, key=lambda other: (other.topic in own, abs(agreement[other])))
                for column in columns:
                    column.values[:] *= np.sign(agreement[follows])
                values *= np.sign(agreement[follows])
            places = [(key, n) for key, named in choice.features.items() for n, c in named.items() if c in columns]
            near, follows = fields.facts.near.get(name), follows if follows and follows.places else None
            found.append(Quaternion(fields.name, name, places, values[0], near, follows))
            seen += [(found[-1], values)] if fields in observed else []
    return [quaternion for quaternion in found if quaternion.places]


def _in_rows(columns: list[Column], rows_ns: Times) -> Floats:
    values = gather(columns)
    usable = np.flatnonzero(np.isfinite(values[:EARLIER]).all(axis=1))
    nearest = usable[pair(rows_ns, columns[0].fields.times_ns[usable], np.inf).index] if len(usable) else [EARLIER]
    return np.nan_to_num(values[nearest])
