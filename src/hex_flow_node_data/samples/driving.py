"""Whether a mobile base's commands were lost. A velocity is no place to settle on, so the odometry must tell."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..timing.pairing import Times, pair
from .vectors import EARLIER, Fields, Floats

_TWIST = ("linear", "angular")
_STILL = 0.05  # in m/s or rad/s: above an odometry's noise and drift
_SLACK = 0.25  # of the highest command: how well a base keeps to a velocity
_BRAKING_NS = 1e9  # a controller times out and brakes within this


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
    measured = odometry.values[pair(command.times_ns, odometry.times_ns, np.inf).index]
    return bool((measured * command.values).sum() > (command.values**2).sum() / 2 > 0)


def unexplained_silences(
    command: Velocities, odometry: Velocities, others: list[Velocities], limit_ns: float, span_ns: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """Those in which the base neither keeps to the last command, nor obeys one of the `others`, as behind a mux."""
    first_ns, last_ns = span_ns
    slack = np.maximum(_STILL, _SLACK * np.abs(command.values).max(axis=0))
    ends_ns = np.append(command.times_ns[1:], last_ns).clip(max=last_ns)
    for number in np.flatnonzero(ends_ns - command.times_ns > limit_ns).tolist():
        start_ns, end_ns, held = int(command.times_ns[number]), int(ends_ns[number]), command.values[number]
        during = (odometry.times_ns >= max(start_ns + limit_ns, first_ns)) & (odometry.times_ns <= end_ns)
        for other in others:
            during &= pair(odometry.times_ns, other.times_ns, _BRAKING_NS, "previous").index < 0
        # At first it may still be on its way from the velocity that it had, to that one or to a halt.
        had = odometry.values[max(int(np.searchsorted(odometry.times_ns, start_ns)) - 1, 0)]
        is_early = (odometry.times_ns[during] < start_ns + limit_ns + _BRAKING_NS)[:, None]
        low = np.where(is_early, np.minimum(held, had).clip(max=0), held) - slack
        high = np.where(is_early, np.maximum(held, had).clip(min=0), held) + slack
        strays = ((odometry.values[during] < low) | (odometry.values[during] > high)).any(axis=1)
        if strays.sum() > 2:  # one or two readings may be noise
            yield start_ns, end_ns
