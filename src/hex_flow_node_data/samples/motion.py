"""Whether something moved, as against standing still with a sensor's noise."""

import numpy as np

from ..settings.thresholds import Thresholds
from ..timing.pairing import Times
from .vectors import EARLIER, Floats, Vector

_LEAST_TRAVEL = 0.005  # a gripper's stroke is a few centimetres, in metres
_NOISE_STEPS = 10  # noise stays within this many of its usual steps


def _still_within(column: Floats, moved_rad: float) -> float:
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
) -> bool:
    """Between two times. A joint that only settles on its value in `targets` does not count."""
    during = (times_ns >= start_ns) & (times_ns <= end_ns)
    for number, column in enumerate(vector.values[:EARLIER].T):
        finite = np.isfinite(column)
        path = column[finite & during]
        if len(path) < 2 or np.ptp(path) <= (limit := _still_within(column[finite], moved_rad)):
            continue
        distance = np.abs(path - (np.nan if targets is None else targets[number]))
        settles = distance[-1] <= limit and (distance - np.minimum.accumulate(distance)).max() <= limit
        if not settles:
            return True
    return False
