"""Which beat of a steady stream each message belongs to.

Times here are in periods. A message's *lag* is how far it is behind its beat. Being late raises the lag for a while,
and a loss raises it for good. So a loss shows in the lowest lags before and after a long interval.
"""

import numpy as np

from ..arrays import Floats, Indexes

Periods = Floats  # times, counted in periods of their stream

WINDOW = 30  # a late message is made up for within this many; a lost one never is
BUNCH = 8  # of this many messages in a row, one is punctual as a rule
_LONG = 1.15  # a loss leaves an interval this short if the message before it was very late
_SHORT = 0.25  # a message that is one too many comes this soon after another
_JITTER = 0.3  # how much earlier than the others a punctual message can be
_LEAST_JITTER = 0.02  # even that of a stream that has shown none
_WITHIN_A_PERIOD = 0.93  # with room for the jitter of the one message that may follow a loss
_HABIT = 0.9  # lateness is a stream's habit if one message in ten has it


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
