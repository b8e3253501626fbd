"""Tells which clock a topic's stamps are on, and how to convert them to the recorder's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Floats, Times
from ..errors import DataError
from ..settings.thresholds import Thresholds

STEP_MS = Thresholds.step_ms
# Stamps count as the recorder's own if they arrive neither before they were made nor much later.
_OWN_DELAY_NS = (-1e6, 1e9)
# Such stamps are taken off the recorder's clock only by a drift this large, seen for this long.
_OWN_DRIFT_NS, _OWN_DRIFT_SPAN_NS = 2e6, 10e9
_CRYSTAL_SKEW = 1e-4  # a small drift that is faster than this is latency that creeps
_PACED_SKEW = 1e-3  # no crystal is this far off, so a clock that is follows something else, such as a simulation
_BACKLOG_NS = 250e6  # a camera's frames may queue up for this long on a busy computer
LONGEST_LATENCY_NS = 10e9  # stamps that are further from their arrivals are on another clock, whatever the user says
UNITS = {10**3: "microseconds", 10**6: "milliseconds", 10**9: "seconds"}  # by the nanoseconds in each
_WILD_NS = 1e9  # no transport delays one message by a second more than its neighbours
_FARTHEST_EVENT_NS = 30 * 86_400e9  # an event may be from an earlier calibration, but not from another era

# A moment seen on both clocks: the topic's stamp, and the recorder's time (monotonic or Unix).
Events = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class RecorderClock:
    """What to add to a reading of one of the recorder's clocks to get Unix time."""

    offset_ns: int = 0  # of the clock of arrivals
    monotonic_offset_ns: int | None = None  # of perf_counter_ns, if arrivals are on a PTP clock instead

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "RecorderClock":
        monotonic = str(manifest.get("monotonic_offset_ns"))
        return cls(manifest.get("clock_offset_ns", 0), int(monotonic) if monotonic.lstrip("-").isdecimal() else None)

    def nearest_offset_ns(self, wanted_ns: int) -> int:
        """A time does not say which clock it was read from, but they lie far apart."""
        offsets = (self.offset_ns, 0, *filter(None, [self.monotonic_offset_ns]))
        return min(offsets, key=lambda offset_ns: abs(wanted_ns - offset_ns))


@dataclass(frozen=True)
class Line:
    """From sample `first` on: Unix time = ts + offset_ns + skew * (ts - anchor_ns)."""

    first: int
    anchor_ns: int
    offset_ns: int
    skew: float

    def convert(self, ts_ns: Times) -> Times:
        return ts_ns + self.offset_ns + np.rint(self.skew * (ts_ns - self.anchor_ns)).astype(np.int64)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class ClockStep:
    index: int  # the first sample after it
    jump_ns: int  # negative: the clock was set back


@dataclass(frozen=True, eq=False)
class ClockFit:
    clock: str  # recorder, other or none
    method: str  # identity, events, envelope or arrival
    lines: tuple[Line, ...] = ()
    steps: tuple[ClockStep, ...] = ()
    offset_ns: int = 0  # what to add to the first stamp to get the recorder's own reading
    pace: float | None = None  # its seconds in one of the recorder's, if it does not keep real time
    course: tuple[Times, Times] | None = None  # if no line fits: its stamps without their steps, and their times

    @property
    def skew(self) -> float:
        return self.lines[0].skew if self.lines else 0.0

    def describe(self) -> str:
        if self.clock == "none":
            return "arrival time (degraded: the topic has no usable stamp)"
        if self.clock == "recorder":
            return "on the recorder's clock, with its steps undone" if self.steps else "none: on the recorder's clock"
        quickest = "the quickest arrivals, so it includes the least transport delay"
        pieces = f", in {len(self.lines)} pieces" if self.steps else ""
        how = self.speed() or f"offset {self.offset_ns / 1e6:+.3f} ms and drift {self.skew * 6e4:+.3f} ms/min"
        return f"{how}{pieces}, from {'shared events' if self.method == 'events' else quickest}"

    def speed(self) -> str | None:
        """In words, for a clock that does not keep real time."""
        if self.pace is None:
            return None
        named = {0.25: "a quarter of real speed", 0.5: "half speed", 2: "double speed"}
        words = next((w for pace, w in named.items() if abs(self.pace / pace - 1) < 0.03), None)
        return f"ran at {words or f'{self.pace:.1%} of real speed'}{' on average' if self.course else ''}"

    def shared_with(self, other: "ClockFit") -> "ClockFit":
        """For another topic on this clock, in which the same steps fall on other samples."""
        firsts = [0, *(step.index for step in other.steps)]
        lines = (replace(line, first=first) for line, first in zip(self.lines, firsts, strict=True))
        steps = (replace(step, index=first) for step, first in zip(self.steps, firsts[1:], strict=True))
        return replace(self, lines=tuple(lines), steps=tuple(steps))

    def convert(self, ts_ns: Times, arrival_ns: Times) -> Times:
        """Acquisition in Unix time."""
        if self.course:
            return carried(without_steps(ts_ns, self.steps), *self.course)
        if not self.lines:
            return arrival_ns
        ends = [line.first for line in self.lines[1:]] + [len(ts_ns)]
        return np.concatenate(
            [line.convert(ts_ns[line.first : end]) for line, end in zip(self.lines, ends, strict=True)]
        )


def carried(times_ns: Times, here_ns: Times, there_ns: Times, pace: float = 1.0) -> Times:
    """Times on another clock, given some rising moments on both. Beyond those, the other runs at this `pace`."""
    first_ns, apart_ns = here_ns[0], there_ns - here_ns
    change_ns = np.interp(times_ns - first_ns, here_ns - first_ns, apart_ns - apart_ns[0])
    change_ns += (pace - 1) * (times_ns - times_ns.clip(first_ns, here_ns[-1]))
    return np.asarray(times_ns + apart_ns[0] + np.rint(change_ns).astype(np.int64))


def without_steps(ts_ns: Times, steps: Sequence[ClockStep]) -> Times:
    even_ns = ts_ns.copy()
    for step in steps:
        even_ns[step.index :] -= step.jump_ns
    return even_ns


def unit_ns(ts_ns: Times, arrival_ns: Times) -> int:
    """The nanoseconds in one count of the stamps. No simulator is a hundred times slower than real time."""
    rate = clock_rate(ts_ns, arrival_ns)
    return max([1, *(unit for unit in UNITS if rate > unit / 10 and int(np.abs(ts_ns).max()) * unit < 2**62)])


def fit_clock(
    ts_ns: Times,
    arrival_ns: Times,
    recorder: RecorderClock | int = 0,
    events: Events = (),
    step_ms: float = STEP_MS,
    *,
    is_camera: bool = False,
    is_believed: bool = False,
) -> ClockFit:
    """Samples are in arrival order. A number for `recorder` is its `offset_ns`."""
    if not len(ts_ns) or (len(ts_ns) > 1 and ts_ns.min() == ts_ns.max()) or not ts_ns.any():
        return ClockFit("none", "arrival")
    steps = tuple(find_steps(ts_ns, arrival_ns, step_ms * 1e6))
    bounds = [0, *(step.index for step in steps), len(ts_ns)]
    lines = [_envelope(ts_ns[first:end], arrival_ns[first:end], first) for first, end in pairwise(bounds)]

    base = (recorder if isinstance(recorder, RecorderClock) else RecorderClock(recorder)).nearest_offset_ns
    if events:
        moments = [(ts, _in_unix_time(ts, time, lines, base, int(arrival_ns[0]))) for ts, time in events]
        starts = arrival_ns[bounds[1:-1]]
        lines = [
            _through([(ts, time) for ts, time in moments if np.searchsorted(starts, time, "right") == number], line)
            for number, line in enumerate(lines)
        ]
    base_ns, even_ns = base(lines[0].offset_ns), without_steps(ts_ns, steps)
    offset_ns, lost_ns = lines[0].offset_ns - base_ns, _time_lost_ns(even_ns, arrival_ns)
    falls_behind = lost_ns > max(step_ms * 1e6, _BACKLOG_NS * is_camera)
    is_own = not falls_behind and _is_own(ts_ns[: bounds[1]], arrival_ns[: bounds[1]] - base_ns, lines[0].skew)
    if not events and (is_own or (is_believed and abs(offset_ns) < LONGEST_LATENCY_NS)):
        # After a step, the stamps are put back to where they were before it.
        later = (replace(line, offset_ns=line.offset_ns - offset_ns) for line in lines[1:])
        return ClockFit("recorder", "identity", (Line(0, 0, base_ns, 0.0), *later), steps)
    fit = ClockFit("other", "events" if events else "envelope", tuple(lines), steps, offset_ns)
    is_paced = abs(lost_ns) > max(step_ms * 1e6, _PACED_SKEW * np.ptp(arrival_ns))
    return _with_pace(fit, ts_ns, arrival_ns) if is_paced else fit


def _time_lost_ns(ts_ns: Times, arrival_ns: Times) -> float:
    """By how much the quickest arrivals at the end are later than those at the start. Mere lateness is made up for."""
    stretches = np.array_split(arrival_ns - ts_ns, int(np.clip(len(ts_ns) // 4, 1, 8)))
    return float(min(stretches[-1]) - min(stretches[0]))


def _with_pace(fit: ClockFit, ts_ns: Times, arrival_ns: Times) -> ClockFit:
    """Where the pace varies, each message is put as late as its own arrival and those after it allow."""
    even_ns = np.maximum.accumulate(without_steps(ts_ns, fit.steps))
    fit = replace(fit, pace=float(np.ptp(even_ns) / np.ptp(arrival_ns)))
    delay_ns = arrival_ns - fit.convert(ts_ns, arrival_ns)
    if fit.method == "events" or np.quantile(np.abs(delay_ns), 0.95) <= 6 * np.median(np.abs(np.diff(delay_ns))):
        return fit  # the line is off by no more than the jitter of arrivals
    later = np.searchsorted(arrival_ns, arrival_ns + int(_BACKLOG_NS)).clip(max=len(ts_ns) - 1)
    fastest = max(1.0, float(((even_ns[later] - even_ns) / (arrival_ns[later] - arrival_ns).clip(_BACKLOG_NS)).max()))
    soonest_ns = ((even_ns - even_ns[0]) / fastest).astype(np.int64)
    times_ns = soonest_ns + np.minimum.accumulate((arrival_ns - soonest_ns)[::-1])[::-1]
    return replace(fit, course=(even_ns, times_ns))


def _in_unix_time(ts_ns: int, time_ns: int, lines: list[Line], base: Callable[[int], int], start_ns: int) -> int:
    """The recorder's time of an event, on whichever of its clocks agrees best with the arrivals."""
    expected = [int(line.convert(np.array([ts_ns]))[0]) for line in lines]
    expected_ns = min(expected, key=lambda unix_ns: abs(unix_ns - start_ns))
    unix_ns = time_ns + base(expected_ns - time_ns)
    if abs(unix_ns - start_ns) > _FARTHEST_EVENT_NS:
        raise DataError(
            f"the shared event at {time_ns} is on no clock that the episode knows; give its time as Unix time"
        )
    return unix_ns


def checked_events(events: Any, title: str = "`events`") -> dict[str, Events]:
    """Topic → events, from what a user gave."""
    try:
        checked = {str(topic): [(int(ts), int(time)) for ts, time in pairs] for topic, pairs in (events or {}).items()}
        if any(abs(time) >= 2**62 for pairs in checked.values() for pair in pairs for time in pair):
            raise ValueError("a time is out of range")
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise DataError(f'{title} must hold {{"topic": [[its ts_ns, recorder_ns], ...]}} ({error})') from None
    return dict(checked)


def _is_own(ts_ns: Times, arrival_ns: Times, skew: float) -> bool:
    # A low quantile, since one wild stamp must not decide the matter.
    least_ns, usual_ns = np.quantile(arrival_ns - ts_ns, (0.02, 0.25), method="higher")
    span_ns = int(ts_ns[-1] - ts_ns[0])
    allowed_ns = max(_OWN_DRIFT_NS, least_ns / 2 if abs(skew) > _CRYSTAL_SKEW else 0)
    drifts = (span_ns >= _OWN_DRIFT_SPAN_NS or abs(skew) > 0.05) and abs(skew) * span_ns > allowed_ns
    return bool(_OWN_DELAY_NS[0] <= least_ns and usual_ns <= _OWN_DELAY_NS[1] and not drifts)


def replace_outliers(ts_ns: Times, arrival_ns: Times) -> Times:
    """The stamps, with any that is seconds away from its neighbours put where its arrival suggests."""
    delay_ns = (arrival_ns - ts_ns) - (arrival_ns[:1] - ts_ns[len(ts_ns) // 2 :][:1])
    if len(ts_ns) < 8 or np.abs(np.diff(delay_ns)).max() <= _WILD_NS:
        return ts_ns
    usual_ns, near_ns = (
        np.sort(np.lib.stride_tricks.sliding_window_view(np.pad(values, 3, "reflect"), 7))[:, 3]
        for values in (delay_ns, ts_ns)
    )
    wild = (np.abs(delay_ns - usual_ns) > _WILD_NS) & (
        np.abs(ts_ns - near_ns) > _WILD_NS + 3 * np.median(np.diff(ts_ns))
    )
    return np.where(wild, ts_ns + delay_ns - usual_ns, ts_ns)


def _envelope(ts_ns: Times, arrival_ns: Times, first: int) -> Line:
    """The line under the quickest arrivals. Delay only ever adds, so those show the clock best."""
    delay_ns = arrival_ns - ts_ns
    anchor_ns, floor_ns = int(ts_ns[0]), int(np.median(delay_ns - delay_ns[0]) + 0.5) + int(delay_ns[0])
    x, y = (ts_ns - anchor_ns).astype(float), (delay_ns - floor_ns).astype(float)
    bins = np.array_split(np.arange(len(x)), int(np.clip(len(x) // 8, 1, 40)))
    skew = _slope(x[[part[len(part) // 2] for part in bins]], np.array([np.median(y[part]) for part in bins]))
    lowest = np.array([part[np.argmin(y[part] - skew * x[part])] for part in bins])
    x, y = x[lowest], y[lowest]
    skew = _slope(x, y)
    scatter_ns = float(np.median(np.abs((y - skew * x) - np.median(y - skew * x))))
    simulated = abs(skew) > 0.05 and np.ptp(x) * min(abs(skew), 1) > 2e8 and clock_rate(ts_ns, arrival_ns) != 1
    if not simulated and (len(x) < 4 or abs(skew) * np.ptp(x) <= max(10 * scatter_ns, 2e5)):
        skew = 0.0  # no more than the jitter explains
    levels = y - skew * x
    plausible = levels[levels >= np.median(levels) - max(20 * scatter_ns, STEP_MS * 1e6)]
    return Line(first, anchor_ns, floor_ns + round(plausible.min()), skew)


def _slope(x: Floats, y: Floats) -> float:
    """The median slope over all pairs of points, which a few wild ones cannot move."""
    a, b = np.triu_indices(len(x), 1)
    apart = x[a] != x[b]
    return float(np.median((y[b] - y[a])[apart] / (x[b] - x[a])[apart])) if apart.any() else 0.0


def _through(moments: Events, envelope: Line) -> Line:
    """The line through shared events. One event gives the offset alone."""
    if not moments:
        return envelope
    floor_ns = moments[0][1] - moments[0][0]
    x = np.array([ts - envelope.anchor_ns for ts, _ in moments], float)
    y = np.array([time - ts - floor_ns for ts, time in moments], float)
    skew = float(np.polyfit(x, y, 1)[0]) if np.ptp(x) >= 1e9 else envelope.skew
    return Line(envelope.first, envelope.anchor_ns, floor_ns + round(np.mean(y - skew * x)), skew)


def clock_rate(ts_ns: Times, arrival_ns: Times) -> float:
    """The recorder's seconds for each of the topic's, roughly; exactly 1 if it runs in real time."""
    lag = max(len(ts_ns) // 10, 1)
    passed = ts_ns[lag:] - ts_ns[:-lag]
    if not (passed > 0).any():
        return 1.0
    rate = float(np.median((arrival_ns[lag:] - arrival_ns[:-lag])[passed > 0] / passed[passed > 0]))
    return 1.0 if abs(rate - 1) < 0.05 else rate


def find_steps(ts_ns: Times, arrival_ns: Times, least_ns: float) -> list[ClockStep]:
    """Places where the stamps jump, arrivals do not, and the difference stays.

    A gap moves both, a stall moves arrivals alone, and one wrong stamp does not stay.
    """
    if len(ts_ns) < 6:
        return []
    advance = np.diff(ts_ns)
    period_ns = float(np.median(advance))
    rate = clock_rate(ts_ns, arrival_ns)
    delay = (arrival_ns - arrival_ns[0]) - rate * (ts_ns - ts_ns[0])
    window = int(np.clip(1e9 / max(period_ns, 1), 5, 2000))
    steps: list[ClockStep] = []
    jumps = (np.abs(advance - period_ns) > least_ns) & (np.abs(np.diff(delay)) > least_ns)
    for index in (np.flatnonzero(jumps) + 1).tolist():
        before = delay[max(index - window, steps[-1].index if steps else 0) : index]
        after = delay[index : index + window]
        if min(len(before), len(after)) < 3:
            continue
        level, new_level = np.quantile(before, 0.25), np.quantile(after, 0.25)
        jitter = max(np.median(before) - level, np.median(after) - new_level)
        change = new_level - level
        settled = np.abs(after[:3] - new_level).max() < np.abs(after[:3] - level).min()
        if abs(change) > max(least_ns, 4 * jitter) and settled and change * (advance[index - 1] - period_ns) < 0:
            steps.append(ClockStep(index, round(-change if rate == 1 else advance[index - 1] - period_ns)))
    return steps
