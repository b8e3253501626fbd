"""The period of a steady stream, told from stamps that are late, bunched and lost."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ..arrays import Floats, Times
from .beats import BUNCH, WINDOW, Periods, count_beats, is_only_late, lowest_ahead, lowest_behind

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
