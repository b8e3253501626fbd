"""The rhythm of a steady stream whose stamps are late, bunched and lost: its beats, period and gaps, and its rows.

A message's *lag* is how far it is behind its beat. Being late raises the lag for a while, and a loss raises it for
good. So a loss shows in the lowest lags before and after a long interval.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..arrays import Floats, Indexes, Times
from .pairing import pair

Periods = Floats  # times, counted in periods of their stream

WINDOW = 30  # a late message is made up for within this many; a lost one never is
BUNCH = 8  # of this many messages in a row, one is punctual as a rule
_LONG = 1.15  # a loss leaves an interval this short if the message before it was very late
_SHORT = 0.25  # a message that is one too many comes this soon after another
_JITTER = 0.3  # how much earlier than the others a punctual message can be
_LEAST_JITTER = 0.02  # even that of a stream that has shown none
_WITHIN_A_PERIOD = 0.93  # with room for the jitter of the one message that may follow a loss
_HABIT = 0.9  # lateness is a stream's habit if one message in ten has it

NOMINAL_RATES = (10, 15, 20, 25, 30, 50, 60, 90, 100, 120)
FEWEST_FOR_PERIOD = 5  # a camera that gave two frames a minute apart has died, and has no period of a minute
SAME_RATE = 0.04  # a `sleep(1/30)` loop runs up to this much slower
_FILM_RATES = (24, 48)  # on the very edge of 25 and 50, where jitter must not decide
_FILM_SLACK = 0.002  # takes in 23.976 Hz
_EXACT_RATE = 0.005  # a camera's own clock, also at 29.97 Hz
_MOST_BEATS_A_MESSAGE = 1.6  # with more, a quick loop has stamped a slower stream
_ENOUGH = 2000  # messages give a period to a hundred-thousandth
_SAME_GUESS = 0.002  # guesses this close lead to the same period

# What a period must assume to explain a stream, where a message that is a period late counts 1. Every third message
# lost looks like a slower stream that is late by turns, so a loss weighs just under that lateness, a third.
_LOSS_COST, _EXTRA_COST, _UNUSUAL_RATE_COST = 0.3, 2.0, 0.05
_LASTING_COST = 0.15  # of lateness that the message before had too: a busy spell is one event
_TIDY = 0.1  # intervals that differ by less than this share hide nothing


def lowest_ahead(values: Periods, count: int) -> Periods:
    """The lowest of each value and the `count` - 1 that follow it."""
    lowest, covered = values.copy(), 1
    while covered < min(count, len(values)):
        step = min(covered, count - covered)
        lowest[:-step] = np.minimum(lowest[:-step], lowest[step:])
        covered += step
    return lowest


def lowest_behind(values: Periods, count: int) -> Periods:
    return lowest_ahead(values[::-1], count)[::-1]


def is_only_late(times: Periods) -> bool:
    """Whether all lags lie within a period, which one loss or one message too many would spoil."""
    return bool(np.ptp(times - np.arange(len(times))) < _WITHIN_A_PERIOD)


def count_beats(times: Periods, window: int = WINDOW) -> Indexes:
    """A lost message's beat is skipped, and a message that is one too many repeats a beat."""
    lag, intervals = times - np.arange(len(times)), np.diff(times)
    ahead = lowest_ahead(lag, window)
    may_follow_loss = (intervals > _LONG) & (ahead[1:] - lowest_behind(lag, window)[:-1] >= 1 - _JITTER)
    # A shorter window can lie wholly within a bunch.
    may_be_extra = (intervals < _SHORT) & (window == WINDOW)
    steps, skipped, done = np.ones(len(times), np.int64), 0, 0
    steps[0] = 0
    lags, settled = lag.tolist(), list[float]()  # the latter without the losses before them
    for index in (np.flatnonzero(may_follow_loss | may_be_extra) + 1).tolist():
        settled += [value - skipped for value in lags[done:index]]
        interval, done = float(intervals[index - 1]), index
        after = lags[index : index + window + 2 * round(interval)]
        rise = min(after) - skipped - min(settled[-window:])
        if interval < _SHORT:  # the first messages of a take may be a backlog
            missed = -int(rise < -2 * _JITTER and (index > WINDOW or not interval))
        elif len(after) < BUNCH:
            missed = min(_missed_at_the_end(rise, np.array(settled[-4 * WINDOW :]), len(after)), round(interval))
        else:
            missed = min(max(int(rise + _JITTER), 0), round(interval))
        steps[index] += missed
        skipped += missed
    return np.cumsum(steps)


def _missed_at_the_end(rise: float, earlier_lags: Periods, remaining: int) -> int:
    """No later message shows whether the last few were only late, so the earlier ones must tell."""
    lateness = earlier_lags - earlier_lags[-WINDOW:].min()
    jitter = min(_LEAST_JITTER + 2 * float(np.quantile(np.abs(lateness), 0.1)), _JITTER)
    jitter = jitter if len(earlier_lags) >= BUNCH else _JITTER  # too few have shown theirs
    if rise <= np.quantile(lowest_ahead(lateness, remaining), _HABIT, method="higher") + _JITTER:
        return 0
    return int(rise + jitter)


def without_drift(times: Periods, beats: Indexes) -> Indexes:
    """Skips or repeats a beat wherever a stream whose rate wanders has drifted a whole period, for good."""
    lag = times - beats
    if np.abs(lag).max() < 1:
        return beats
    lags, corrected, shift = lag.tolist(), beats.tolist(), 0
    for index in range(1, len(lags)):
        if abs(lags[index] - shift) >= 1 and index <= len(lags) - BUNCH:
            ahead = lags[index : index + WINDOW + 2 * round(abs(lags[index] - shift))]
            shift += int(min(ahead) - shift) if min(ahead) - shift >= 1 else -(max(ahead[:5]) - shift <= -1)
        corrected[index] = max(corrected[index] + shift, corrected[index - 1])
    return np.array(corrected, np.int64)


def usual_rate(rate_hz: float) -> int | None:
    nearest = min(NOMINAL_RATES, key=lambda nominal: abs(rate_hz / nominal - 1))
    is_own = any(abs(rate_hz / own - 1) < _FILM_SLACK for own in _FILM_RATES)
    return nearest if abs(rate_hz / nearest - 1) <= SAME_RATE and not is_own else None


def period_ns(times_ns: Times, hz: float | None = None) -> float:
    """The interval at which a stream is sent; 0 if it is too short to tell. `hz` is its rate, if that is declared."""
    times = np.unique(times_ns)
    if len(times) < 2:
        return 1e9 / hz if hz else 0.0
    first = max(len(times) - _ENOUGH, 0) // 2
    times = (times[first : first + _ENOUGH] - times[first]).astype(float)
    if hz:  # a camera that is set to 30 Hz may run at 29.97
        exact = _refined(times, 1e9 / hz, WINDOW)
        return exact if abs(exact * hz / 1e9 - 1) <= SAME_RATE else 1e9 / hz
    if np.ptp(intervals := np.diff(times)) < _TIDY * intervals.min():
        return float(intervals.mean())
    if not _skips_usual_beats(intervals) and (period := _period_if_only_late(times)):
        return period
    return _best_guess(times.tobytes())


@lru_cache(maxsize=64)  # rows and checks ask about each topic several times
def _best_guess(packed_times: bytes) -> float:
    """The one that needs the least lateness and loss to explain the stream."""
    times, costs = np.frombuffer(packed_times), dict[float, float]()
    for guess in _guesses(times):
        if any(abs(guess / tried - 1) < _SAME_GUESS for tried in costs):
            continue
        # A short window forgives a poor guess, but takes a spell of lateness for a loss.
        bettered = _refined(times, guess, BUNCH)
        for rough in (bettered,) if abs(guess / bettered - 1) < _SAME_GUESS else (guess, bettered):
            period = _refined(times, rough, WINDOW)
            costs[period] = _cost(times / period) + (0 if usual_rate(1e9 / period) else _UNUSUAL_RATE_COST)
    return _refined(times, min(costs, key=costs.__getitem__), WINDOW)  # a rough one may have miscounted a few beats


def _skips_usual_beats(intervals: Floats) -> bool:
    """30 Hz with every third message lost also looks like 20 Hz that is late by turns."""
    quick = float(np.quantile(intervals, 0.25))
    beats = intervals / quick
    is_on_beat = np.abs(beats - np.rint(beats).clip(1)).max() < 0.25 and usual_rate(1e9 / quick) is not None
    return bool(is_on_beat and 1 < np.rint(beats).mean() < _MOST_BEATS_A_MESSAGE)


def _period_if_only_late(times: Floats) -> float | None:
    """If the stream has a usual rate as it stands, and no message is a period late, nothing has been lost."""
    numbers = np.arange(len(times))
    periods = times[-1] / numbers[-1] * (1 + np.linspace(-1, 1, 41) / len(times))
    period = float(periods[np.ptp(times / periods[:, None] - numbers, axis=1).argmin()])
    is_usual = any(abs(1e9 / period / rate - 1) < _EXACT_RATE for rate in NOMINAL_RATES)
    return period if is_usual and is_only_late(times / period) else None


def _guesses(times: Floats) -> Iterator[float]:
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


def _refined(times: Floats, period: float, window: int) -> float:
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
    fresh = np.minimum(lateness, np.abs(np.diff(lag, prepend=lag[0])))
    lateness = fresh + _LASTING_COST * (lateness - fresh)
    lost = missed.clip(0, WINDOW).sum()  # one long silence says nothing against a period
    return float(lateness.sum() + _LOSS_COST * lost + _EXTRA_COST * (missed < 0).sum()) / len(times)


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
    is_quicker = hz and len(times) - 2 > (1 + SAME_RATE) * np.ptp(times) * hz / 1e9  # than it is declared to be
    if own_ns and abs(1e9 / own_ns / fps - 1) <= max(SAME_RATE, 1 / len(times)) and not is_quicker:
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
