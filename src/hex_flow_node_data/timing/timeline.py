"""Puts several topics on one clock."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .clocks import STEP_MS, ClockFit, Events, RecorderClock, checked_events, clock_rate, fit_clock, replace_outliers
from .pairing import Times

_SAME_CLOCK_NS = 1e9  # two topics on one clock differ only by their latencies, which are below this
# Two clocks have drifted apart if they were seen for so long, and moved by more than the jitter of arrivals.
_DRIFT_SPAN_NS, _DRIFT_NS = 30e9, 2e6


@dataclass(frozen=True, eq=False)
class Stamps:
    ts_ns: Times
    arrival_ns: Times
    arrival_only: bool = False
    publisher: str = ""  # topics of one publisher may share a clock; "": not known

    def before(self, index: int | None) -> "Stamps":
        return replace(self, ts_ns=self.ts_ns[:index], arrival_ns=self.arrival_ns[:index])


@dataclass(frozen=True, eq=False)
class Timeline:
    times_ns: dict[str, Times]  # acquisition on the common clock, in each topic's arrival order
    fits: dict[str, ClockFit]  # to the recorder's clock
    conversions: dict[str, str]  # what was done to each topic, in words
    origin_ns: int  # where the episode starts on the common clock
    wild: dict[str, Times]  # the messages whose stamp is so far off that they are placed by arrival
    guide: Stamps | None = None  # if the common clock is the topics' own: how it goes with arrival

    @property
    def shared(self) -> bool:
        return self.guide is not None

    @property
    def degraded(self) -> list[str]:
        """Topics that are placed by arrival, which includes their transport delay."""
        return [name for name, fit in self.fits.items() if fit.clock == "none"]

    def seconds(self, time_ns: int | np.integer) -> float:
        return (int(time_ns) - self.origin_ns) / 1e9

    def place(self, arrival_ns: Times) -> Times:
        """Arrival times on the common clock."""
        if (guide := self.guide) is None:
            return arrival_ns
        first_ns, first_arrival_ns = guide.ts_ns[0], guide.arrival_ns[0]
        since_ns = np.interp(arrival_ns - first_arrival_ns, guide.arrival_ns - first_arrival_ns, guide.ts_ns - first_ns)
        return np.asarray(first_ns + np.rint(since_ns).astype(np.int64))


def common_timeline(
    topics: Mapping[str, Stamps],
    start_ns: int,
    recorder: RecorderClock | int = 0,
    events: Mapping[str, Events] | None = None,
    step_ms: float = STEP_MS,
) -> Timeline:
    """The common clock is the recorder's, in Unix time, unless all topics with stamps already share another one."""
    events = checked_events(events)
    cleaned = {
        name: replace(stamps, ts_ns=replace_outliers(stamps.ts_ns, stamps.arrival_ns))
        for name, stamps in topics.items()
    }
    wild = {name: np.flatnonzero(cleaned[name].ts_ns != stamps.ts_ns) for name, stamps in topics.items()}
    fits = {
        name: ClockFit("none", "arrival")
        if stamps.arrival_only
        else fit_clock(stamps.ts_ns, stamps.arrival_ns, recorder, events.get(name, ()), step_ms)
        for name, stamps in cleaned.items()
    }
    leaders = _leaders(cleaned, fits)
    fits |= {name: fits[leader].shared_with(fits[name]) for name, leader in leaders.items()}
    stamped = [name for name, fit in fits.items() if fit.clock != "none"]
    if len(set(leaders.values())) == 1 and all(fits[name].method == "envelope" for name in stamped):
        times = {name: _unwrapped(cleaned[name].ts_ns, fits[name]) for name in stamped}
        words = {name: "none: all topics share one clock" if name in times else fits[name].describe() for name in fits}
        leader = leaders[stamped[0]]
        origin_ns = min(int(stream[0]) for stream in times.values())
        timeline = Timeline(times, fits, words, origin_ns, wild, replace(cleaned[leader], ts_ns=times[leader]))
        return replace(
            timeline, times_ns={n: times[n] if n in times else timeline.place(topics[n].arrival_ns) for n in topics}
        )
    times = {name: fits[name].convert(stamps.ts_ns, stamps.arrival_ns) for name, stamps in cleaned.items()}
    words = {
        name: fit.describe() + (f", shared with {leaders[name]}" if leaders.get(name, name) != name else "")
        for name, fit in fits.items()
    }
    return Timeline(times, fits, words, start_ns, wild)


def _unwrapped(ts_ns: Times, fit: ClockFit) -> Times:
    times_ns = ts_ns.copy()
    for step in fit.steps:
        times_ns[step.index :] -= 0 if step.paused else step.jump_ns
    return times_ns


def _leaders(topics: Mapping[str, Stamps], fits: Mapping[str, ClockFit]) -> dict[str, str]:
    """For each topic on another clock, the topic whose conversion it takes.

    Fitting topics of one clock apart would shift them by their different delays. So one with shared events
    speaks for all, or else the quickest.
    """
    foreign = [name for name, fit in fits.items() if fit.clock == "other"]
    starts = {name: topics[name].before(fits[name].steps[0].index if fits[name].steps else None) for name in foreign}
    groups: list[list[str]] = []
    for name in sorted(foreign, key=lambda name: -len(topics[name].ts_ns)):
        alike = (group for group in groups if len(fits[group[0]].steps) == len(fits[name].steps))
        if group := next((group for group in alike if _share_a_clock(starts[name], starts[group[0]])), None):
            group.append(name)
        else:
            groups.append([name])
    leaders: dict[str, str] = {}
    for group in groups:
        line = fits[group[0]].lines[0]
        delays = {name: np.median(starts[name].arrival_ns - line.convert(starts[name].ts_ns)) for name in group}
        leader = min(group, key=lambda name: (fits[name].method != "events", delays[name]))
        leaders |= {name: name if fits[name].method == "events" else leader for name in group}
    return leaders


def _share_a_clock(a: Stamps, b: Stamps) -> bool:
    if a.publisher != b.publisher:
        return False
    simulated = clock_rate(a.ts_ns, a.arrival_ns) != 1 or clock_rate(b.ts_ns, b.arrival_ns) != 1
    if simulated and a.ts_ns.min() <= b.ts_ns.max() and b.ts_ns.min() <= a.ts_ns.max():
        return True
    floor_ns = b.arrival_ns[0] - b.ts_ns[0]
    apart_ns = np.median(a.arrival_ns - a.ts_ns - floor_ns) - np.median(b.arrival_ns - b.ts_ns - floor_ns)
    if abs(apart_ns) > _SAME_CLOCK_NS:
        return False
    if len(np.intersect1d(a.ts_ns, b.ts_ns)) * 2 > min(len(a.ts_ns), len(b.ts_ns)):
        return True
    return bool(a.publisher) and not _drift_apart(a, b)


def _drift_apart(a: Stamps, b: Stamps) -> bool:
    skew_a, skew_b = (fit_clock(stamps.ts_ns, stamps.arrival_ns).skew for stamps in (a, b))
    span_ns = min(int(np.ptp(a.ts_ns)), int(np.ptp(b.ts_ns)))
    return span_ns > _DRIFT_SPAN_NS and abs(skew_a - skew_b) * span_ns > _DRIFT_NS
