"""Whether something moved, as against standing still with a sensor's noise."""

import numpy as np

from ..settings.thresholds import Thresholds
from ..timing.pairing import Times
from .on_change import PAUSE_NS
from .vectors import EARLIER, Floats, Vector

_LEAST_TRAVEL = 0.005  # a gripper's stroke is a few centimetres, in metres
_NOISE_STEPS = 10  # noise stays within this many of its usual steps
_REST_SHARE = 0.2  # of what counts as standing still: a slow creep is no rest


def _still_within(column: Floats, moved_rad: float = Thresholds.moved_rad) -> float:
    """A joint that travels little in the whole episode, such as a finger, moves if it covers a quarter of that."""
    noise = _NOISE_STEPS * np.median(np.abs(np.diff(column)))
    return float(min(moved_rad, max(np.ptp(column) / 4, _LEAST_TRAVEL, noise)))


def moves(
    vector: Vector,
    times_ns: Times,
    start_ns: float,
    end_ns: float,
    targets: Floats | None = None,
    *,
    moved_rad: float = Thresholds.moved_rad,
    may_stop_short: bool = False,
) -> bool:
    """Between two times. A joint that only settles on its value in `targets` does not count.

    With `may_stop_short` it may also come to rest on its way there, as a gripper does on an object.
    """
    during = (times_ns >= start_ns) & (times_ns <= end_ns)
    for number, column in enumerate(vector.values[:EARLIER].T):
        finite = np.isfinite(column)
        path = column[finite & during]
        if len(path) < 2 or np.ptp(path) <= (limit := _still_within(column[finite], moved_rad)):
            continue
        distance = np.abs(path - (np.nan if targets is None else targets[number]))
        path_ns = times_ns[finite & during]
        ending = path[path_ns >= path_ns.max() - PAUSE_NS]
        rests = len(ending) > 1 and np.ptp(ending) <= _REST_SHARE * limit
        arrives = distance[-1] <= limit or (may_stop_short and rests)
        if not (arrives and _greatest_rise(distance) <= limit):
            return True
    return False


def wanders(vector: Vector, times_ns: Times, start_ns: float, end_ns: float) -> bool:
    """Whether a joint goes far back and forth between two times, which no one target explains."""
    during = (times_ns >= start_ns) & (times_ns <= end_ns)
    for column in vector.values[:EARLIER].T:
        finite = np.isfinite(column)
        if len(path := column[finite & during]) > 2:
            far = max(_still_within(column[finite]), np.ptp(column[finite]) / 2)
            if min(_greatest_rise(path), _greatest_rise(-path)) > far:
                return True
    return False


def _greatest_rise(path: Floats) -> float:
    return float((path - np.minimum.accumulate(path)).max())
