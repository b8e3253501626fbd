"""A quaternion and its negative are one rotation. A trainer does not know that, so rows keep to one sign."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..timing.pairing import Times, pair
from .vectors import EARLIER, Column, Fields, Floats, state_named_for, stem_of

_SAME_ROTATION = 0.9  # the mean product of a command and the state that it moves, which then lie within 50°


@dataclass(frozen=True, eq=False)
class Quaternion:
    topic: str
    field: str
    names: list[str]  # of its columns in a row
    first: Floats  # its value in the first row
    follows: str | None = None  # for a command: the observed quaternion whose sign it has

    @property
    def entry(self) -> str:
        return f"{stem_of(self.topic)}.{self.field}"


def _names(fields: Fields, columns: list[Column]) -> list[str]:
    return [fields.vector(field).names[number] for field, number in columns]


def continuous_signs(quaternions: Floats) -> Floats:
    """For each row, the sign that puts it on the side of the row before. The first keeps its own."""
    turns = np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1.0, 1.0)
    return np.cumprod(np.append(1.0, turns))[: len(quaternions)]


def make_continuous(fields: Fields, times_ns: Times) -> None:
    """Changes the signs in `fields`, so that each message lies on the side of the one before it."""
    for columns in fields.quaternions.values():
        values = fields.gather(columns)
        order = np.append(EARLIER, np.argsort(times_ns, kind="stable"))
        order = order[np.isfinite(values[order]).all(axis=1) & values[order].any(axis=1)]
        signs = continuous_signs(values[order])
        if len(order) > 1 and order[0] == EARLIER:  # the take's first message keeps the sign that it came with
            signs *= signs[1]
        for field, number in columns:
            fields.values(field)[order, number] *= signs


def match_commands(
    observed: Mapping[str, Fields], commands: Mapping[str, Fields], times_ns: Mapping[str, Times], rows_ns: Times
) -> list[Quaternion]:
    """Gives each commanded quaternion the sign of the observed one that it moves, if any. Returns them all."""

    def in_rows(fields: Fields, columns: list[Column]) -> Floats:
        values = fields.gather(columns)
        usable = np.flatnonzero(np.isfinite(values[:EARLIER]).all(axis=1))
        nearest = usable[pair(rows_ns, times_ns[fields.name][usable], np.inf).index] if len(usable) else [EARLIER]
        return np.nan_to_num(values[nearest])

    found, seen = [], {}
    for fields in observed.values():
        for field, columns in fields.quaternions.items():
            values = in_rows(fields, columns)
            found.append(Quaternion(fields.name, field, _names(fields, columns), values[0]))
            seen[found[-1].entry] = values
    for name, fields in commands.items():
        if name in observed:
            continue
        for field, columns in fields.quaternions.items():
            values = in_rows(fields, columns)
            agreement = {entry: float((values * other).sum(axis=1).mean()) for entry, other in seen.items()}
            agreement = {entry: value for entry, value in agreement.items() if abs(value) > _SAME_ROTATION}
            twin = f"{state_named_for(stem_of(fields.name))}.{field}"
            follows = twin if twin in agreement else max(agreement, key=lambda e: abs(agreement[e]), default=None)
            sign = -1 if follows and agreement[follows] < 0 else 1
            for part, number in columns:
                fields.values(part)[:, number] *= sign
            found.append(Quaternion(fields.name, field, _names(fields, columns), sign * values[0], follows))
    return found


def to_negate(quaternions: list[Quaternion], near: Mapping[str, tuple[float, ...]]) -> set[str]:
    """The columns whose sign must change for an episode to begin on the side of `near`, which is by entry."""
    opposed = {q.entry: bool(np.dot(q.first, near[q.entry]) < 0) for q in quaternions if q.entry in near}
    return {name for q in quaternions if opposed.get(q.follows or q.entry, opposed.get(q.entry)) for name in q.names}
