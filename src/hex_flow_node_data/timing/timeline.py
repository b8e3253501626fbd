"""Puts several topics on one clock."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Flags, Indexes, Times
from . import clocks
from .clocks import STEP_MS, ClockFit, Events, RecorderClock, carried, fit_clock, without_steps

_SAME_CLOCK_NS = 1e9  # two topics on one clock differ only by their latencies, which are below this
# Two clocks have drifted apart if they were seen for so long, and moved by more than the jitter of arrivals.
_DRIFT_SPAN_NS, _DRIFT_NS = 30e9, 2e6
_FEWEST_SENT = 5  # messages, which tell a publisher's usual lag
_CAMERA_LATENCY_NS = 150e6  # exposure, transfer and compression take less


@dataclass(frozen=True, eq=False)
class Stamps:
    ts_ns: Times
    arrival_ns: Times
    arrival_only: bool = False
    publisher: str = ""  # topics of one publisher may share a clock; "": not known
    is_camera: bool = False
    is_state: bool = False
    senders: Indexes | None = None  # if several publishers share the topic, a number for that of each message
    sender_lags_ns: Times | None = None  # of each message: by how much its publisher's stamps lag the busiest one's
    told: str | None = None  # which time the user believes: "stamps" or "arrival"
    delay_ms: float | None = None  # how long before that time the user says that a message is acquired

    @property
    def latency_ns(self) -> float:
        """The most that a camera needs for a frame. A simulator that renders slowly needs all its time for that."""
        return max(_CAMERA_LATENCY_NS, float(np.ptp(self.arrival_ns)) / max(len(self.arrival_ns) - 1, 1))

    def sender_lag_ns(self, used: Flags | None) -> float:
        lags_ns = self.sender_lags_ns
        return 0.0 if lags_ns is None else float(lags_ns.max(initial=0, where=True if used is None else used))

    def before(self, index: int | None) -> "Stamps":
        return replace(self, ts_ns=self.ts_ns[:index], arrival_ns=self.arrival_ns[:index])


@dataclass(frozen=True, eq=False)
class Timeline:
    times_ns: dict[str, Times]  # acquisition on the common clock, in each topic's arrival order
    fits: dict[str, ClockFit]  # to the recorder's clock
    conversions: dict[str, str]  # what was done to each topic, in words
    origin_ns: int  # where the episode starts on the common clock
    stamps: dict[str, Stamps]  # in nanoseconds, and without wild ones
    wild: dict[str, Times]  # the messages whose stamp is so far off that they are placed by arrival
    guide: Stamps | None = None  # if the common clock is the topics' own: how it goes with arrival
    pace: float = 1.0  # the common clock's seconds in one of the recorder's, on average

    @property
    def shared(self) -> bool:
        return self.guide is not None

    @property
    def degraded(self) -> list[str]:
        """Topics that are placed by arrival, which includes their transport delay."""
        return [name for name in self.times_ns if self.fits[name].clock == "none"]

    def of(self, names: Iterable[str]) -> "Timeline":
        kept = {name: self.times_ns[name] for name in names}
        return replace(self, times_ns=kept, conversions={name: self.conversions[name] for name in kept})

    def delays_ns(self, name: str) -> Times:
        """From each message's acquisition to its arrival."""
        stamps = self.stamps[name]
        return stamps.arrival_ns - self.fits[name].convert(stamps.ts_ns, stamps.arrival_ns)

    def in_doubt(self, names: Iterable[str], row_ns: float, used: Mapping[str, Flags] = {}) -> dict[str, float]:
        """Those whose stamps usually lag so far that it matters whether that is latency or an offset, with the lag.

        If all lag that far, they share a clock that is behind, and only their differences count. `used` has the
        messages that matter of a topic, if not all do.
        """
        lags_ns = {n: self._lag_ns(n) + self.stamps[n].sender_lag_ns(used.get(n)) for n in names if n in self.fits}
        row_ns, least_ns = max(row_ns, STEP_MS * 1e6), min(lags_ns.values(), default=0.0)
        is_common = least_ns > row_ns and all(self.fits[name].clock == "recorder" for name in lags_ns)
        return {
            name: lag_ns
            for name, lag_ns in lags_ns.items()
            if not self.stamps[name].told
            if lag_ns - least_ns * is_common > (self.stamps[name].latency_ns if self.stamps[name].is_camera else row_ns)
        }

    def _lag_ns(self, name: str) -> float:
        """What was taken for another clock may be a slow sensor, or one whose messages queue up ever longer."""
        fit, stamps = self.fits[name], self.stamps[name]
        if fit.clock == "recorder":
            return float(np.median(self.delays_ns(name)))
        if self.shared or fit.method != "envelope" or abs(fit.offset_ns) > clocks.LONGEST_LATENCY_NS:
            return 0.0
        shifts_ns = fit.convert(stamps.ts_ns, stamps.arrival_ns) - without_steps(stamps.ts_ns, fit.steps)
        return float(shifts_ns.max() - fit.lines[0].offset_ns if fit.pace else 0) + fit.offset_ns

    def seconds(self, time_ns: int | np.integer) -> float:
        return (int(time_ns) - self.origin_ns) / 1e9

    def place(self, arrival_ns: Times) -> Times:
        """Times of the recorder's, such as arrivals, on the common clock."""
        guide = self.guide
        return arrival_ns if guide is None else carried(arrival_ns, guide.arrival_ns, guide.ts_ns, self.pace)


def lag_question(topic: str, lag_ns: float) -> str:
    """For one that `Timeline.in_doubt` names."""
    return (
        f"{topic} arrives {lag_ns / 1e6:.0f} ms after its stamps. Is its clock behind (`clock: arrival`), or is it "
        "that slow (`clock: stamps`)? Say so under topics in the robot file or a recipe, or check and export with "
        "`events`"
    )


def common_timeline(
    topics: Mapping[str, Stamps],
    start_ns: int,
    recorder: RecorderClock | int = 0,
    events: Mapping[str, Events] | None = None,
    step_ms: float = STEP_MS,
) -> Timeline:
    """The common clock is the recorder's, in Unix time, unless the robot lives by another: see `_robots_clock`."""
    events, fits, cleaned, wild, units = clocks.checked_events(events), {}, {}, {}, {}
    for name in topics:
        stamps = _on_one_clock(topics[name], step_ms * 1e6)
        units[name] = unit = clocks.unit_ns(stamps.ts_ns, stamps.arrival_ns)
        ts_ns = clocks.replace_outliers(stamps.ts_ns * unit, stamps.arrival_ns)
        cleaned[name], wild[name] = replace(stamps, ts_ns=ts_ns), np.flatnonzero(ts_ns != stamps.ts_ns * unit)
        moments = [(ts * unit, time) for ts, time in events.get(name, ())]
        hints = {"is_camera": stamps.is_camera, "is_believed": stamps.told == "stamps"}
        fits[name] = (
            ClockFit("none", "arrival")
            if stamps.arrival_only or (stamps.told == "arrival" and not moments)
            else fit_clock(ts_ns, stamps.arrival_ns, recorder, moments, step_ms, **hints)
        )
    leaders = _leaders(cleaned, fits)
    fits |= {name: fits[leader].shared_with(fits[name]) for name, leader in leaders.items()}
    times = {name: fits[name].convert(stamps.ts_ns, stamps.arrival_ns) for name, stamps in cleaned.items()}
    words = {
        name: fit.describe() + (f", shared with {leaders[name]}" if leaders.get(name, name) != name else "")
        for name, fit in fits.items()
    }
    timeline = Timeline(times, fits, words, start_ns, cleaned, wild)
    if leader := _robots_clock(cleaned, fits, leaders):
        own = {n: without_steps(cleaned[n].ts_ns, fits[n].steps) for n in leaders if leaders[n] == leader}
        guide = Stamps(own[leader], times[leader] if fits[leader].course else cleaned[leader].arrival_ns)
        origin_ns = min(int(stream[0]) for stream in own.values())
        timeline = replace(timeline, guide=guide, origin_ns=origin_ns, pace=fits[leader].pace or 1.0)
        times |= {name: timeline.place(times_ns) for name, times_ns in times.items()} | own
        words |= dict.fromkeys(own, "none: rows keep to its clock")
    for name, stamps in cleaned.items():
        times[name] = times[name] - round(_delay_ns(timeline, stamps))
        words[name] = "arrival time, as the robot file says" if stamps.told == "arrival" else words[name]
        words[name] += f"; its stamps are in {clocks.UNITS[units[name]]}" if units[name] > 1 else ""
    return timeline


def _on_one_clock(stamps: Stamps, step_ns: float) -> Stamps:
    """A publisher whose clock is not that of the topic's busiest is placed by arrival, with that one's delay.

    If both only lag their arrivals, that may be latency. Then the stamps stay, and `Timeline.in_doubt` asks.
    """
    if stamps.senders is None:
        return stamps
    counts, arrival_ns, ts_ns = np.bincount(stamps.senders), stamps.arrival_ns, stamps.ts_ns.copy()
    distinct = [len(np.unique(ts_ns[stamps.senders == sender])) for sender in range(len(counts))]  # one may be stuck
    busiest, delays_ns, lags_ns = stamps.senders == np.argmax(distinct), arrival_ns - ts_ns, np.zeros_like(ts_ns)
    heard_ns = arrival_ns[busiest]
    pace = 1 / (clocks.clock_rate(ts_ns[busiest], heard_ns) or 1)
    by_arrival_ns = carried(arrival_ns, heard_ns, ts_ns[busiest], pace)
    both_speak = (heard_ns[0] <= arrival_ns) & (arrival_ns <= heard_ns[-1])  # a simulator's pace is not known beyond
    for own in (stamps.senders == sender for sender in np.flatnonzero(counts >= _FEWEST_SENT)):
        compared = own & both_speak if (own & both_speak).any() else own
        if abs(apart_ns := int(np.median((by_arrival_ns - stamps.ts_ns)[compared]))) <= step_ns:
            continue
        only_lag = all(-step_ns < np.median(delays_ns[one]) < clocks.LONGEST_LATENCY_NS for one in (own, busiest))
        if only_lag and np.ptp(ts_ns[own]):
            lags_ns[own] = apart_ns
        else:
            ts_ns[own] = by_arrival_ns[own]
    return replace(stamps, ts_ns=ts_ns, sender_lags_ns=lags_ns)


def _delay_ns(timeline: Timeline, stamps: Stamps) -> float:
    """A camera that is placed by arrival is taken to be as quick as those whose stamps are believed."""
    if stamps.delay_ms is None and stamps.is_camera and stamps.told == "arrival":
        others = [n for n, other in timeline.stamps.items() if other.is_camera and timeline.fits[n].clock == "recorder"]
        return min((float(np.median(timeline.delays_ns(name))) for name in others), default=0.0)
    return (stamps.delay_ms or 0.0) * 1e6


def _robots_clock(topics: Mapping[str, Stamps], fits: Mapping[str, ClockFit], leaders: Mapping[str, str]) -> str | None:
    """The leader of a foreign clock that all stamps are on, or of a simulator's that all cameras and states are on.

    A simulated robot moves by that clock, so rows must follow it to be alike however fast the simulator ran.
    """
    stamped = [name for name, fit in fits.items() if fit.clock != "none"]
    observed = [name for name in stamped if topics[name].is_camera or topics[name].is_state]
    for names in (stamped, observed):
        leader = found.pop() if len(found := {leaders.get(name) for name in names}) == 1 else None
        if leader and fits[leader].method == "envelope" and (names is stamped or fits[leader].pace):
            return leader
    return None


def _leaders(topics: Mapping[str, Stamps], fits: Mapping[str, ClockFit]) -> dict[str, str]:
    """For each topic on another clock, the topic whose conversion it takes.

    Fitting topics of one clock apart would shift them by their different delays. So one with shared events
    speaks for all, or else the quickest.
    """
    leaders: dict[str, str] = {}
    paced = [name for name, fit in fits.items() if fit.pace]
    for leader in sorted(paced, key=lambda n: (fits[n].method != "events", topics[n].is_camera, -len(topics[n].ts_ns))):
        if leader not in leaders:
            free = [name for name in topics if name not in leaders and fits[name].method != "events"]
            leaders |= {name: leader for name in free if _keeps_pace(topics[name], fits[name], fits[leader])}
            leaders[leader] = leader
    foreign = [name for name, fit in fits.items() if fit.clock == "other" and name not in leaders]
    starts = {name: topics[name].before(fits[name].steps[0].index if fits[name].steps else None) for name in foreign}
    groups: list[list[str]] = []
    for name in sorted(foreign, key=lambda name: -len(topics[name].ts_ns)):
        alike = (group for group in groups if len(fits[group[0]].steps) == len(fits[name].steps))
        if group := next((group for group in alike if _share_a_clock(starts[name], starts[group[0]])), None):
            group.append(name)
        else:
            groups.append([name])
    for group in groups:
        line = fits[group[0]].lines[0]
        delays = {name: np.median(starts[name].arrival_ns - line.convert(starts[name].ts_ns)) for name in group}
        leader = min(group, key=lambda name: (fits[name].method != "events", delays[name]))
        leaders |= {name: name if fits[name].method == "events" else leader for name in group}
    return leaders


def _keeps_pace(stamps: Stamps, own: ClockFit, paced: ClockFit) -> bool:
    """Whether its messages arrive soon after their stamps by that clock, and more steadily than by real time."""
    if own.clock == "none" or stamps.told or len(own.steps) != len(paced.steps):
        return False
    delays_ns = stamps.arrival_ns - paced.shared_with(own).convert(stamps.ts_ns, stamps.arrival_ns)
    early_ns, usual_ns = np.quantile(delays_ns, (0.05, 0.5))
    is_steadier = np.ptp(delays_ns) <= np.ptp(stamps.arrival_ns - without_steps(stamps.ts_ns, own.steps))
    slack_ns = _SAME_CLOCK_NS if own.clock == "other" else STEP_MS * 1e6  # the leader may be the slower to arrive
    return bool(early_ns > -slack_ns and usual_ns < 2 * _SAME_CLOCK_NS and is_steadier)


def _share_a_clock(a: Stamps, b: Stamps) -> bool:
    if a.publisher != b.publisher:
        return False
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
