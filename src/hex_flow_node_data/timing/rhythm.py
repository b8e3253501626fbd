"""The beat of a steady stream, and the rows that follow it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .pairing import Times, pair

Indexes = NDArray[np.int64]

NOMINAL_RATES = (10, 15, 20, 25, 30, 50, 60, 90, 100, 120)
_SAME_RATE = 0.04  # a `sleep(1/30)` loop runs up to this much slower, and 24 Hz is no closer to 25
_WINDOW = 30  # a late message is made up for within this many; a lost one never is
_LONG = 1.15  # in periods; a loss leaves an interval this short if the message before it was very late
_ENOUGH = 2000  # messages give a period to a hundred-thousandth
_BUNCH = 8  # the mean of this many intervals evens out late and bunched messages


def period_ns(times_ns: Times) -> float:
    """The interval at which a stream is sent, whatever was late, bunched or lost; 0 if it is too short to tell."""
    times = np.unique(times_ns)
    if len(times) < 2:
        return 0.0
    first = max(len(times) - _ENOUGH, 0) // 2
    times = (times[first : first + _ENOUGH] - times[first]).astype(float)
    period = _period_with_losses(times)
    return _period_if_only_late(times, period) or period


def _period_with_losses(times: NDArray[np.float64]) -> float:
    period, half = _rough_period(times), len(times) // 2
    for window in (3, 5, 10):  # a better period lets losses be told over a longer window, which gives a better period
        beats = _count_beats(times / period, window)
        apart = beats[half:] - beats[:-half]
        if (apart > 0).any():
            period = float(np.median((times[half:] - times[:-half])[apart > 0] / apart[apart > 0]))
    return period


def _period_if_only_late(times: NDArray[np.float64], counted: float) -> float | None:
    """The period, if lateness alone explains the stream better than losses from a beat of the period `counted`.

    That is so if its punctual messages lie on one straight line, and every few messages one of them is punctual.
    """
    count, intervals = len(times), np.diff(times) / counted
    if count < _BUNCH:
        return None
    is_on_beat = (np.abs(intervals - np.rint(intervals).clip(1)) < 0.3).mean() > 0.97
    # Every third message lost looks like a slower stream that is late by turns. Only a usual rate makes it the former.
    most_lost = 0.4 if _usual_rate(1e9 / counted) else 0.28
    if is_on_beat and 1 - 1 / intervals.mean() < most_lost:
        return None
    numbers, part = np.arange(count), count * 2 // 5
    period = float(times[-1] - times[0]) / (count - 1)
    for _ in range(3):  # through the most punctual message near each end, which a better period finds better
        lag = times - numbers * period
        first, last = int(lag[:part].argmin()), count - part + int(lag[-part:].argmin())
        period = float(times[last] - times[first]) / (last - first)
    lag = times / period - numbers
    lag -= lag.min()
    is_made_up = sliding_window_view(lag, min(_BUNCH, count // 3)).min(axis=1).max() < 0.15
    ends_without_loss = lag[-1] < 0.92 or times[-1] - times[-2] < period / 4
    return period if is_made_up and ends_without_loss else None


def _rough_period(times: NDArray[np.float64]) -> float:
    intervals = np.diff(times)
    quick, usual = np.quantile(intervals, (0.15, 0.5), method="lower")
    if len(intervals) < 2 * _BUNCH:
        return float(usual)
    # The last message of a bunch is the most punctual, so compare those. A low quantile passes over losses.
    ends = np.flatnonzero(intervals > intervals.mean() / 2)
    later = np.append(ends, len(times) - 1)[np.searchsorted(ends, ends + _BUNCH)]
    evened = float(np.quantile((times[later] - times[ends]) / (later - ends), 0.35))
    # If most messages are lost, the quick intervals show the beat, and all others are multiples of it.
    beats = intervals / quick
    if 1.7 * quick < usual < 4.5 * quick and (np.abs(beats - np.rint(beats)) < 0.3).mean() > 0.97:
        return float(np.median(intervals[beats < 1.35]))
    is_regular = (np.abs(intervals - usual) < 0.15 * usual).mean() > 0.5 and usual > min(evened, intervals.mean()) / 4
    return float(usual) if is_regular else evened


def _count_beats(periods: NDArray[np.float64], window: int = _WINDOW) -> Indexes:
    """The beat that each message belongs to, given its time in periods. A message that is one too many repeats a beat.

    A message's lag is how far it is behind its beat. Being late raises the lag for a while. A loss raises it for good,
    which shows in the lowest lags before and after a long interval.
    """
    lag, intervals = (periods - np.arange(len(periods))).tolist(), np.diff(periods)
    steps, settled, done, skipped = np.ones(len(periods), np.int64), list[float](), 0, 0
    steps[0] = 0
    may_be_extra = (intervals < 0.25) & (window == _WINDOW)  # a shorter window can lie wholly within a bunch
    for index in (np.flatnonzero((intervals > _LONG) | may_be_extra) + 1).tolist():
        settled = [*settled, *(value - skipped for value in lag[max(done, index - window) : index])][-window:]
        interval, done = intervals[index - 1], index
        after = lag[index : index + window + 2 * round(interval)]
        level = min(after) - skipped
        if interval > _LONG:  # at the very end nothing shows whether it was late, so it must be nearly a whole period
            change = level - sorted(settled)[len(settled) // 5]
            missed = min(max(int(change + (0.3 if len(after) > 2 else 0.15)), 0), round(interval))
        else:  # the first messages of a take may be a backlog
            missed = -int(level - min(settled) < -0.6 and (index > _WINDOW / 3 or not interval))
        steps[index] += missed
        skipped += missed
    return np.cumsum(steps)


def nominal_rate(rate_hz: float) -> int:
    """The rate that a stream was set to."""
    return _usual_rate(rate_hz) or int(np.clip(round(rate_hz), 1, 1000))


def _usual_rate(rate_hz: float) -> int | None:
    nearest = min(NOMINAL_RATES, key=lambda nominal: abs(rate_hz / nominal - 1))
    return nearest if abs(rate_hz / nearest - 1) <= _SAME_RATE else None


def slowest(names: list[str], times_ns: Mapping[str, Times]) -> str:
    """Of streams with about the same rate the first name wins, so that the choice is the same in each episode."""
    periods = {name: period_ns(times_ns[name]) for name in names} if len(names) > 1 else dict.fromkeys(names, 0.0)
    return next(name for name in names if periods[name] >= (1 - _SAME_RATE) * max(periods.values()))


@dataclass(frozen=True, eq=False)
class RowTimes:
    time_ns: Times
    message: Indexes | None  # the reference's own message in each row, or -1; None if rows are not its messages


def row_times(times_ns: Times, fps: float) -> RowTimes:
    """Row k lies within one period of the start plus k periods, at the time of a reference message if it has one.

    At about the reference's own rate, each of its messages is one row. At another rate, a grid picks among them.
    """
    order = np.argsort(times_ns, kind="stable")
    times, own_ns = times_ns[order], period_ns(times_ns)
    if own_ns and abs(1e9 / own_ns / fps - 1) <= max(_SAME_RATE, 1 / len(times)):
        return _rows_on_own_beat(times, order, own_ns)
    count = int((times[-1] - times[0]) * fps / 1e9 + 1.25)  # the last message may be a little early
    grid = times[0] + np.rint(np.arange(count) * 1e9 / fps).astype(np.int64)
    nearest = pair(grid, times, np.inf).index
    mutual = pair(times, grid, np.inf).index[nearest] == np.arange(len(grid))
    return RowTimes(np.where(mutual, times[nearest], grid), None)


def _rows_on_own_beat(times: Times, order: Indexes, period: float) -> RowTimes:
    periods = (times - times[0]) / period
    is_whole = np.diff(times).all() and _period_if_only_late(periods * period, period)
    beats = np.arange(len(times)) if is_whole else _count_beats(periods)
    start = min(float(np.quantile((periods - beats)[:_WINDOW], 0.25)), 0.0)  # the first message may be late
    beats = _without_drift(periods - start, beats)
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


def _without_drift(periods: NDArray[np.float64], beats: Indexes) -> Indexes:
    """Skips or repeats a beat wherever a stream whose rate wanders has drifted a whole period, for good."""
    lag = periods - beats
    if np.abs(lag).max() < 1:
        return beats
    lags, corrected, shift = lag.tolist(), beats.tolist(), 0
    for index in range(1, len(lags)):
        if abs(lags[index] - shift) >= 1:
            ahead = lags[index : index + _WINDOW + 2 * round(abs(lags[index] - shift))]
            shift += int(min(ahead) - shift) if min(ahead) - shift >= 1 else -(max(ahead[:5]) - shift <= -1)
        corrected[index] = max(corrected[index] + shift, corrected[index - 1])
    return np.array(corrected, np.int64)
