"""Puts several topics on one clock."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .clocks import STEP_MS, ClockFit, Events, clock_rate, fit_clock
from .pairing import Times

_SAME_CLOCK_NS = 1e9


@dataclass(frozen=True, eq=False)
class Stamps:
    ts_ns: Times
    arrival_ns: Times
    arrival_only: bool = False
    publisher: str = ""  # topics of one publisher may share a clock; "": not known


@dataclass(frozen=True, eq=False)
class Timeline:
    times_ns: dict[str, Times]  # acquisition on the common clock, in each topic's arrival order
    fits: dict[str, ClockFit]  # to the recorder's clock
    conversions: dict[str, str]  # what was done to each topic, in words
    origin_ns: int  # where the episode starts on the common clock
    shared: bool = False  # the common clock is the topics' own

    @property
    def degraded(self) -> list[str]:
        """Topics that are placed by arrival, which includes their transport delay."""
        return [name for name, fit in self.fits.items() if fit.clock == "none"]

    def seconds(self, time_ns: int | np.integer) -> float:
        return (int(time_ns) - self.origin_ns) / 1e9


def common_timeline(
    topics: Mapping[str, Stamps],
    start_ns: int,
    own_offset_ns: int = 0,
    events: Mapping[str, Events] | None = None,
    step_ms: float = STEP_MS,
) -> Timeline:
    """The common clock is the recorder's, in Unix time, unless all topics already share another one."""
    fits = {
        name: ClockFit("none", "arrival")
        if stamps.arrival_only
        else fit_clock(stamps.ts_ns, stamps.arrival_ns, own_offset_ns, (events or {}).get(name, ()), step_ms)
        for name, stamps in topics.items()
    }
    # Fitting topics of one clock apart would shift them by their different delays. The quickest speaks for all.
    estimated = [name for name, fit in fits.items() if fit.method == "envelope" and not fit.steps]
    groups: list[list[str]] = []
    for name in sorted(estimated, key=lambda name: -len(topics[name].ts_ns)):
        if group := next((group for group in groups if _share_a_clock(topics[name], topics[group[0]])), None):
            group.append(name)
        else:
            groups.append([name])
    leaders: dict[str, str] = {}
    for group in groups:
        leader = min(group, key=lambda name: _usual_delay_ns(topics[name], fits[group[0]]))
        leaders |= dict.fromkeys(group, leader)
        fits |= dict.fromkeys(group, fits[leader])
    if len(leaders) == len(topics) and len(set(leaders.values())) == 1:
        times = {name: stamps.ts_ns for name, stamps in topics.items()}
        words = dict.fromkeys(topics, "none: all topics share one clock")
        return Timeline(times, fits, words, min(int(stamps.ts_ns[0]) for stamps in topics.values()), shared=True)
    times = {name: fits[name].convert(stamps.ts_ns, stamps.arrival_ns) for name, stamps in topics.items()}
    words = {
        name: fit.describe() + (f", shared with {leaders[name]}" if leaders.get(name, name) != name else "")
        for name, fit in fits.items()
    }
    return Timeline(times, fits, words, start_ns)


def _usual_delay_ns(stamps: Stamps, fit: ClockFit) -> float:
    return float(np.median(stamps.arrival_ns - fit.convert(stamps.ts_ns, stamps.arrival_ns)))


def _share_a_clock(a: Stamps, b: Stamps) -> bool:
    if a.publisher != b.publisher:
        return False
    if clock_rate(a.ts_ns, a.arrival_ns) != 1 or clock_rate(b.ts_ns, b.arrival_ns) != 1:  # a simulator's time
        near = bool(a.ts_ns.min() <= b.ts_ns.max() and b.ts_ns.min() <= a.ts_ns.max())
        if near:
            return True
    apart_ns = np.median(a.arrival_ns - a.ts_ns - (b.arrival_ns[0] - b.ts_ns[0])) - np.median(
        b.arrival_ns - b.ts_ns - (b.arrival_ns[0] - b.ts_ns[0])
    )
    if abs(apart_ns) > _SAME_CLOCK_NS:
        return False
    if len(np.intersect1d(a.ts_ns, b.ts_ns)) * 2 > min(len(a.ts_ns), len(b.ts_ns)):
        return True
    return bool(a.publisher) and not _drift_apart(a, b)


def _drift_apart(a: Stamps, b: Stamps) -> bool:
    skews = [fit_clock(stamps.ts_ns, stamps.arrival_ns).skew for stamps in (a, b)]
    span_ns = min(int(np.ptp(a.ts_ns)), int(np.ptp(b.ts_ns)))
    return span_ns > 30e9 and abs(skews[0] - skews[1]) * span_ns > 2e6
