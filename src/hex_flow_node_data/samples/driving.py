"""Whether a mobile base's commands were lost. A velocity is no place to settle on, so the odometry must tell."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..timing.pairing import Times, pair
from .vectors import EARLIER, Fields, Floats

_TWIST = ("linear", "angular")
_STILL = 0.05  # in m/s or rad/s: above an odometry's drift, and its noise once that is evened out
_EVEN_NS = 300e6  # over this long
_SLACK = 0.25  # of the highest command, and at least twice _STILL: how far a base may overshoot
_LAG_NS, _LEAST_SHARE = 400_000_000, 0.25  # even a slow base has this much of a velocity that long after its command
STARTING_NS = 1e9  # a robot has begun to follow a velocity, or its controller has timed out, within this


class Hold(NamedTuple):
    """What becomes of a command in a silence."""

    limit_ns: float  # a shorter one is no fault
    timeout_ns: float  # after this it is zero; infinite unless the recipe says


class Velocities(NamedTuple):
    topic: str
    times_ns: Times  # in order
    values: Floats

    @classmethod
    def of(cls, fields: Fields, times_ns: Times) -> "Velocities":
        order = np.argsort(times_ns, kind="stable")
        values = np.hstack([fields.values(field)[:EARLIER] for field in _TWIST])
        return cls(fields.name, times_ns[order], np.nan_to_num(values[order]))


def is_twist(fields: Fields) -> bool:
    return len(fields.topic) > 0 and all(field in fields and fields.width(field) == 3 for field in _TWIST)


def odometry_topics(fields: Mapping[str, Fields]) -> list[str]:
    return [name for name, state in fields.items() if is_twist(state) and "position" in state]


def follows(odometry: Velocities, command: Velocities) -> bool:
    """Whether the command drives this base, and not an arm's tool or another base."""
    asked = float((command.values**2).sum())
    soon = (odometry.values[pair(command.times_ns + lag, odometry.times_ns, np.inf).index] for lag in (0, _LAG_NS))
    return asked > 0 and any((measured * command.values).sum() > _LEAST_SHARE * asked for measured in soon)


def unexplained_silences(
    command: Velocities, odometry: Velocities, others: list[Velocities], hold: Hold, span_ns: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """Those in which the base does what the last command does not ask for, nor one of the `others`, as behind a mux.

    It may be as slow as it likes to reach that velocity, and fall short of it. It may not leave it, or halt.
    """
    first_ns, last_ns = span_ns
    times_ns, measured = odometry.times_ns, _evened(odometry)
    slack = np.maximum(2 * _STILL, _SLACK * np.abs(command.values).max(axis=0))
    is_alone = np.ones(len(times_ns), bool)
    for other in others:
        is_alone &= pair(times_ns, other.times_ns, STARTING_NS, "previous").index < 0
    ends_ns = np.append(command.times_ns[1:], last_ns).clip(max=last_ns)
    for number in np.flatnonzero(ends_ns - command.times_ns > hold.limit_ns).tolist():
        start_ns, end_ns = int(command.times_ns[number]), int(ends_ns[number])
        during = (times_ns >= start_ns) & (times_ns <= end_ns) & is_alone
        age_ns, velocity = times_ns[during] - start_ns, measured[during]
        sent, has_timed_out = command.values[number], age_ns > hold.timeout_ns
        beyond_sent = np.abs(velocity - velocity.clip(sent.clip(max=0), sent.clip(min=0)))
        leaves = (_rise(beyond_sent) > slack).any(axis=1)
        leaves[has_timed_out] |= (_rise(np.abs(velocity[has_timed_out])) > slack).any(axis=1)
        halts = (np.abs(sent) > 2 * _STILL).any() & (np.abs(velocity) < _STILL).all(axis=1) & ~has_timed_out
        counts = (age_ns > hold.limit_ns) & (times_ns[during] >= first_ns)
        if (counts & (leaves | (halts & (age_ns > STARTING_NS)))).any():
            yield start_ns, end_ns


def _rise(values: Floats) -> Floats:
    """Above the lowest before."""
    return np.asarray(values - np.minimum.accumulate(values))


def _evened(odometry: Velocities) -> Floats:
    """The mean of each reading and those shortly before it."""
    sums = np.cumsum(np.vstack([np.zeros(odometry.values.shape[1]), odometry.values]), axis=0)
    firsts = np.searchsorted(odometry.times_ns, odometry.times_ns - int(_EVEN_NS))
    return np.asarray((sums[1:] - sums[firsts]) / (np.arange(len(firsts)) + 1 - firsts)[:, None])
