"""The rate that a steady stream was set to, the messages that it lacks, and the rows that follow it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Indexes, Times
from .beats import WINDOW, Periods, count_beats, is_only_late, without_drift
from .pairing import pair
from .period import SAME_RATE, period_ns, usual_rate


def nominal_rate(rate_hz: float) -> int:
    """The rate that a stream was set to."""
    return usual_rate(rate_hz) or int(np.clip(round(rate_hz), 1, 1000))


def slowest(periods_ns: Mapping[str, float]) -> str:
    """Of streams with about the same rate the first wins, so that the choice is the same in each episode."""
    return next(name for name, period in periods_ns.items() if period >= (1 - SAME_RATE) * max(periods_ns.values()))


def missing_after(times_ns: Times, period: float) -> Indexes:
    """How many messages are lost between each of these rising times and the next. All that counts loss asks this."""
    if len(times_ns) < 3 or not period:
        return np.zeros(max(len(times_ns) - 1, 0), np.int64)
    return np.asarray((np.diff(_beats((times_ns - times_ns[0]) / period)) - 1).clip(0))


def slower_rate(times_ns: Times) -> int | None:
    """A usual rate that explains all gaps, as when a timer of 30 Hz reads a camera of 20."""
    times = np.unique(times_ns)
    if len(times) < WINDOW or missing_after(times, period_ns(times)).sum() < 2 * SAME_RATE * len(times):
        return None
    rate = usual_rate(1e9 * (len(times) - 1) / np.ptp(times))
    return rate if rate and is_only_late((times - times[0]) / period_ns(times, rate)) else None


def _beats(periods: Periods) -> Indexes:
    return np.arange(len(periods)) if is_only_late(periods) else count_beats(periods)


@dataclass(frozen=True, eq=False)
class RowTimes:
    time_ns: Times
    message: Indexes | None  # the reference's own message in each row, or -1; None if rows are not its messages


def row_times(times_ns: Times, fps: float, hz: float | None = None) -> RowTimes:
    """Row k lies within one period of the start plus k periods, at the time of a reference message if it has one.

    At about the reference's own rate, each of its messages is one row. At another rate, a grid picks among them.
    """
    order = np.argsort(times_ns, kind="stable")
    times, own_ns = times_ns[order], period_ns(times_ns, hz)
    if own_ns and abs(1e9 / own_ns / fps - 1) <= max(SAME_RATE, 1 / len(times)):
        return _rows_on_own_beat(times, order, own_ns)
    count = int((times[-1] - times[0]) * fps / 1e9 + 1.25)  # the last message may be a little early
    grid = times[0] + np.rint(np.arange(count) * 1e9 / fps).astype(np.int64)
    nearest = pair(grid, times, np.inf).index
    mutual = pair(times, grid, np.inf).index[nearest] == np.arange(len(grid))
    return RowTimes(np.where(mutual, times[nearest], grid), None)


def _rows_on_own_beat(times: Times, order: Indexes, period: float) -> RowTimes:
    periods = (times - times[0]) / period
    beats = _beats(periods)
    start = float((periods - beats)[:WINDOW].min())  # the first messages may be late
    beats = without_drift(periods - start, beats)
    beats, kept = np.unique(beats, return_index=True)
    rows = np.arange(beats[-1] + 1)
    message = np.full(len(rows), -1)
    message[beats] = order[kept]
    # A message that is a period or more off its beat was stamped late, so its row keeps to the beat of its neighbours.
    on_beat = np.abs(periods[kept] - start - beats) < 1
    lag = np.interp(rows, beats[on_beat], (periods[kept] - beats)[on_beat]) if on_beat.any() else start
    time_ns = times[0] + np.rint((rows + lag) * period).astype(np.int64)
    time_ns[beats[on_beat]] = times[kept][on_beat]
    return RowTimes(time_ns, message)
