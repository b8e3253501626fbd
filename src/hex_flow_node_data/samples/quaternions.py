"""A quaternion and its negative are one rotation. A trainer does not know that, so rows keep to one sign."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..timing.pairing import Times, pair
from .vectors import EARLIER, Fields, Floats, state_named_for, stem_of


@dataclass(frozen=True, eq=False)
class Quaternion:
    topic: str
    field: str
    first: Floats  # its value in the first row
    follows: str | None = None  # for a command: the observed quaternion whose sign it has

    @property
    def entry(self) -> str:
        """What the names of its columns begin with."""
        return f"{stem_of(self.topic)}.{self.field}"


def _joined(fields: Fields, parts: list[str]) -> Floats:
    return np.hstack([fields.values(part) for part in parts])


def continuous_signs(quaternions: Floats) -> Floats:
    """For each row, the sign that puts it on the side of the row before. The first keeps its own."""
    turns = np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1.0, 1.0)
    return np.cumprod(np.append(1.0, turns))[: len(quaternions)]


def make_continuous(fields: Fields, times_ns: Times) -> None:
    """Changes the signs in `fields`, so that each message lies on the side of the one before it."""
    for parts in fields.quaternions().values():
        values = _joined(fields, parts)
        order = np.append(EARLIER, np.argsort(times_ns, kind="stable"))
        order = order[np.isfinite(values[order]).all(axis=1) & values[order].any(axis=1)]
        signs = continuous_signs(values[order])
        if len(order) > 1 and order[0] == EARLIER:  # the take's first message keeps the sign that it came with
            signs *= signs[1]
        for part in parts:
            fields.values(part)[order] *= signs[:, None]


def match_commands(
    observed: Mapping[str, Fields], commands: Mapping[str, Fields], times_ns: Mapping[str, Times], rows_ns: Times
) -> list[Quaternion]:
    """Gives each commanded quaternion the sign of the observed one that is closest to it. Returns them all."""

    def in_rows(fields: Fields, parts: list[str]) -> Floats:
        values = _joined(fields, parts)
        usable = np.flatnonzero(np.isfinite(values[:EARLIER]).all(axis=1))
        nearest = usable[pair(rows_ns, times_ns[fields.name][usable], np.inf).index] if len(usable) else [EARLIER]
        return np.nan_to_num(values[nearest])

    found, seen = [], {}
    for fields in observed.values():
        for field, parts in fields.quaternions().items():
            values = in_rows(fields, parts)
            found.append(Quaternion(fields.name, field, values[0]))
            seen[found[-1].entry] = values
    for name, fields in commands.items():
        if name in observed:
            continue
        for field, parts in fields.quaternions().items():
            values = in_rows(fields, parts)
            agreement = {entry: float((values * other).sum(axis=1).mean()) for entry, other in seen.items()}
            twin = f"{state_named_for(stem_of(fields.name))}.{field}"
            follows = twin if twin in agreement else max(agreement, key=lambda e: abs(agreement[e]), default=None)
            sign = -1 if follows and agreement[follows] < 0 else 1
            for part in parts:
                fields.values(part)[:] *= sign
            found.append(Quaternion(fields.name, field, sign * values[0], follows))
    return found


def to_negate(quaternions: list[Quaternion], near: Mapping[str, tuple[float, ...]]) -> list[str]:
    """The entries whose sign must change for an episode to begin on the side of `near`, which is by entry."""
    opposed = {q.entry: bool(np.dot(q.first, near[q.entry]) < 0) for q in quaternions if q.entry in near}
    return [q.entry for q in quaternions if opposed.get(q.follows or q.entry, opposed.get(q.entry))]
