"""The beat of a steady stream, and the rows that follow it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .beats import BUNCH, WINDOW, Indexes, Periods, count_beats, lowest_ahead, lowest_behind, without_drift
from .pairing import Times, pair

NOMINAL_RATES = (10, 15, 20, 25, 30, 50, 60, 90, 100, 120)
_SAME_RATE = 0.04  # a `sleep(1/30)` loop runs up to this much slower, and 24 Hz is no closer to 25
_ENOUGH = 2000  # messages give a period to a hundred-thousandth
_SAME_GUESS = 0.002  # guesses this close lead to the same period

# What a period must assume to explain a stream, where a message that is a period late counts 1. Every third message
# lost looks like a slower stream that is late by turns, so a loss weighs just under that lateness, a third.
_LOSS_COST, _EXTRA_COST, _UNUSUAL_RATE_COST = 0.3, 2.0, 0.05
_TIDY_COST = 0.1  # no other period explains a stream with less


def period_ns(times_ns: Times) -> float:
    """The interval at which a stream is sent, whatever was late, bunched or lost; 0 if it is too short to tell.

    Of a few guesses, it is the one that needs the least lateness and loss to explain the stream.
    """
    times = np.sort(times_ns)
    times = np.append(times[:1], times[1:][np.diff(times) > 0])
    if len(times) < 2:
        return 0.0
    first = max(len(times) - _ENOUGH, 0) // 2
    times = (times[first : first + _ENOUGH] - times[first]).astype(float)
    if np.ptp(intervals := np.diff(times)) < _TIDY_COST * intervals.min():
        return float(intervals.mean())
    costs: dict[float, float] = {}
    for period in _guesses(times):
        if any(abs(period / tried - 1) < _SAME_GUESS for tried in costs):
            continue
        for window in (BUNCH, WINDOW):  # a better period lets losses be told over a longer window
            period = _refined(times, period, window)
        costs[period] = _cost(times / period) + (0 if _usual_rate(1e9 / period) else _UNUSUAL_RATE_COST)
        if costs[period] < _TIDY_COST:
            break
    return min(costs, key=costs.__getitem__)


def _guesses(times: NDArray[np.float64]) -> Iterator[float]:
    intervals = np.diff(times)
    mean = float(intervals.mean())
    # The last message of a bunch is the most punctual, so compare those. A low quantile passes over losses.
    ends = np.flatnonzero(intervals > min(mean, float(np.quantile(intervals, 0.9))) / 2)
    later = np.append(ends, len(times) - 1)[np.searchsorted(ends, ends + BUNCH)]
    evened = float(np.quantile((times[later] - times[ends]) / (later - ends), 0.35))
    # If many messages are lost, the quick intervals show the beat.
    quick = float(np.median(intervals[intervals < 1.35 * np.quantile(intervals, 0.15)]))
    usual_periods = (1e9 / rate for rate in NOMINAL_RATES if 0.7 < 1e9 / rate / evened < 1.2)
    guesses = (float(np.median(intervals)), evened, mean, quick, *usual_periods)
    return (guess for guess in guesses if guess > min(evened, mean) / 4.5)  # a shorter one is that within a bunch


def _refined(times: NDArray[np.float64], period: float, window: int) -> float:
    """The slope through the most punctual messages."""
    beats = count_beats(times / period, window)
    size = max(min(BUNCH, len(times) // 3), 1)
    starts = np.linspace(0, len(times) - size, len(times) // size).astype(int)
    for _ in range(2):  # a better period finds them better
        lag = times / period - beats
        punctual = starts + lag[starts[:, None] + np.arange(size)].argmin(axis=1)
        early, late = punctual[: -(len(starts) // 2)], punctual[len(starts) // 2 :]
        if (apart := beats[late] > beats[early]).any():
            period = float(np.median((times[late] - times[early])[apart] / (beats[late] - beats[early])[apart]))
    return period


def _cost(times: Periods) -> float:
    beats = count_beats(times)
    lag, missed = times - beats, np.diff(beats) - 1
    lateness = (lag - np.minimum(lowest_ahead(lag, WINDOW // 2), lowest_behind(lag, WINDOW // 2))).clip(max=1)
    lost = missed.clip(0, WINDOW).sum()  # one long silence says nothing against a period
    return float(lateness.sum() + _LOSS_COST * lost + _EXTRA_COST * (missed < 0).sum()) / len(times)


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
    beats = count_beats(periods)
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
