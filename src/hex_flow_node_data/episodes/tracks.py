"""A topic's rhythm, and the command that belongs to each observation."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..timing.pairing import Times, pair
from .catalog import TopicInfo
from .reader import Reader

Indexes = NDArray[np.int64]

_EVENT_TYPES = ("HexTeleopKeyboard", "HexTeleopJoy", "HexTeleopHello", "HexBool", "HexString")


def period_ns(times_ns: Times) -> float:
    """The usual interval; 0 if there are too few samples to tell."""
    intervals = np.diff(np.unique(times_ns)).astype(float)
    if not len(intervals):
        return 0.0
    low, usual = np.quantile(intervals, (0.15, 0.5), method="lower")
    beats = intervals / low
    # If most messages are lost, the quick intervals show the beat, and all others are multiples of it.
    if len(intervals) >= 20 and 1.7 * low < usual < 4.5 * low and ((beats > 1.35) & (beats < 1.7)).mean() < 0.03:
        usual = np.median(intervals[beats < 1.35])
    # Unlike a median, this averages jitter out.
    short = intervals[intervals < 3.5 * usual]
    return float(short.sum() / np.rint(short / usual).sum())


def is_event_like(topic: TopicInfo, times_ns: Times) -> bool:
    """Whether the topic speaks only when it has something to say, so that silence is no fault."""
    if topic.kind == "video" or (topic.type.endswith("State") and topic.kind != "actions"):
        return False
    if topic.type in _EVENT_TYPES or len(times_ns) < 10:
        return True
    intervals = np.diff(np.sort(times_ns))
    low, median, high = np.quantile(intervals, (0.2, 0.5, 0.8))
    pauses = intervals[intervals > 5 * median]
    in_bursts = topic.kind == "actions" and len(pauses) > 1 and pauses.sum() > intervals.sum() / 2
    return bool(high - low > median or in_bursts)


def slowest(names: list[str], times_ns: Mapping[str, Times]) -> str:
    """Rates within 2% count as equal, and then the first name wins, so that the choice is the same in each episode."""
    periods = {name: period_ns(times_ns[name]) for name in names}
    return next(name for name in names if periods[name] >= 0.98 * max(periods.values()))


def choose_commands(
    reader: Reader, topic: str, command_ns: Times, shown: Mapping[str, Indexes], next_ns: Times
) -> tuple[Indexes, NDArray[np.bool_]]:
    """For each row its command (-1: none yet), and whether that command named the row's observation.

    `shown` gives each observed topic's message in each row. A row that no command names gets the command
    in force at the next row's time, and not the one whose effect it already shows.
    """
    index = pair(next_ns, command_ns, np.inf, "previous").index
    linked = np.zeros(len(index), bool)
    named: dict[str, dict[int | None, int]] = {}
    for number, link in enumerate(reader.lineages(topic)):
        if link and (source := reader.topic_named(link.source)):
            named.setdefault(source, {}).setdefault(link.source_ts_ns, number)
    for source in named.keys() & shown.keys():
        stamps = reader.stamps(source).ts_ns[shown[source]].tolist()
        found = np.array([named[source].get(stamp, -1) for stamp in stamps], np.int64)
        fresh = (found >= 0) & (shown[source] >= 0) & (~linked | (found < index))
        index[fresh], linked[fresh] = found[fresh], True
    return index, linked
