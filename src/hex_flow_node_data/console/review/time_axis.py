"""The page's one time axis, and where each message lies on it. It counts seconds of recording, as labels do.

Samples and findings are timed on the topics' common clock. That is mostly the recorder's, but a simulator's runs at
a rate of its own, and stalls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Indexes, Times
from ...episodes.read.loader import LoadedTopic
from ...messages.spec import Role
from ...robot.episode import RobotEpisode
from ...robot.fields import Column
from ...timing.pairing import pair
from ...timing.rhythm import missing_after
from ...timing.timeline import Stamps, Timeline

_DECIMALS = 4  # of a second, on the page
_KNOT_S = 0.02  # finer than a frame
_BEYOND_S = 1e6  # before its first message and after its last, a clock is taken to run at the recorder's rate
_NOTABLE_SHARE, _NOTABLE_S = 0.03, 0.25  # a smaller difference between the two lengths is only late messages

_LEAST_MISSING = 2  # with this many samples missing in a row, a line between the others would be a guess
_LEAST_GAP_S = 0.015  # a shorter pause of a fast topic is its publisher being scheduled late
_FEWEST_FOR_RHYTHM, _REGULAR_SHARE = 10, 0.8  # messages, and the share of their intervals in which none is missing
_LEAST_REACH_S = 0.15  # topics begin and end this far apart in a healthy take, by their latencies


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The same moments on both clocks, rising. Between them it is a straight line."""

    common_s: Floats
    recording_s: Floats
    is_own: bool  # whether the common clock is the topics' own, and not the recorder's

    def to_recording(self, common_s: Floats) -> Floats:
        return np.interp(common_s, self.common_s, self.recording_s)

    def note(self) -> str | None:
        """What to tell someone who would find two lengths for one episode."""
        common_s, recording_s = (seconds[-2] - seconds[1] for seconds in (self.common_s, self.recording_s))
        if not self.is_own or abs(common_s - recording_s) <= max(_NOTABLE_SHARE * recording_s, _NOTABLE_S):
            return None
        return (
            f"Times are seconds of recording. The topics have their own clock, such as a simulator's, which ran "
            f"{common_s:.1f} s in these {recording_s:.1f} s. Exported rows and the checks' sentences use that clock."
        )


def common_seconds(timeline: Timeline, times_ns: Times) -> Floats:
    return (times_ns - timeline.origin_ns) / 1e9


def clock_of(timeline: Timeline, start_ns: int, frames: Stamps | None) -> TimeAxis:
    """`frames` are those of the camera that rows follow, with `ts_ns` on the common clock.

    An export places a row in a label by when its frame arrived, so the page does too, and a trim keeps exactly the
    frames that it covers there. Where there are no frames, the common clock's own course against arrival is used.
    """
    knots = np.empty((0, 2)) if frames is None else _knots(timeline, start_ns, frames)
    if timeline.guide:
        others = _knots(timeline, start_ns, timeline.guide)
        is_new_stretch = np.diff(others[:, 1] // _KNOT_S, prepend=-np.inf, append=np.inf) > 0
        others = others[is_new_stretch[:-1] | is_new_stretch[1:]]  # each one's first and last: a stall keeps its ends
        if len(knots):
            others = np.vstack([others[(others < knots[0]).all(1)], knots, others[(others > knots[-1]).all(1)]])
        knots = others
    common_s, recording_s = (knots if len(knots) else np.zeros((1, 2))).T
    return TimeAxis(_extended(common_s), _extended(recording_s), timeline.shared)


def _knots(timeline: Timeline, start_ns: int, stamps: Stamps) -> Floats:
    """A row a message, in the order of the common clock: its time on that, and its arrival."""
    knots = np.stack([common_seconds(timeline, stamps.ts_ns), (stamps.arrival_ns - start_ns) / 1e9], axis=1)
    return knots[np.argsort(stamps.ts_ns, kind="stable")]


def _extended(seconds: Floats) -> Floats:
    return strictly_rising(np.concatenate([[seconds[0] - _BEYOND_S], seconds, [seconds[-1] + _BEYOND_S]]), decimals=9)


def strictly_rising(seconds: Floats, decimals: int = _DECIMALS) -> Floats:
    """Rounded down, so that a trim from a frame holds it. Equal times are parted, so that each can be stepped to."""
    ticks, positions = np.floor(seconds * 10**decimals), np.arange(len(seconds))
    return np.asarray((np.maximum.accumulate(ticks - positions) + positions) / 10**decimals)


@dataclass(frozen=True, eq=False)
class PlacedTopic:
    topic: LoadedTopic
    order: Indexes  # its messages, by the time of their acquisition
    common_s: Floats  # in that order
    seconds: Floats  # of recording, in that order
    before_gaps: Indexes  # the positions in that order after which a gap begins
    on_change: bool
    reach_s: float  # how long before its first message and after its last it still counts as flowing

    @property
    def name(self) -> str:
        return self.topic.spec.name

    def gaps(self, seconds: Floats, positions: Indexes) -> list[list[float]]:
        """The start and end of each, for a selection of `positions` with these `seconds` that holds their ends."""
        starts = np.searchsorted(positions, self.before_gaps)
        return [[seconds[start], seconds[start + 1]] for start in starts.tolist()]

    def select(self, *wanted: Indexes) -> tuple[Indexes, Floats]:
        """These positions, with the ends of the stream and of its gaps; and their times as the page needs them."""
        ends = [np.array([0, len(self.order) - 1]), self.before_gaps, self.before_gaps + 1]
        positions = np.unique(np.concatenate([*wanted, *ends]))
        return positions, strictly_rising(self.seconds[positions])


def nearest(samples_s: Floats, moments_s: Floats) -> Indexes:
    """The position of the sample that is nearest to each moment."""
    samples_ns, moments_ns = (np.rint(seconds * 1e9).astype(np.int64) for seconds in (samples_s, moments_s))
    return pair(moments_ns, samples_ns, np.inf, "nearest").index


def stream_of(
    episode: RobotEpisode, name: str, clock: TimeAxis, messages: Indexes | None = None, columns: Sequence[Column] = ()
) -> PlacedTopic:
    """Of a topic, or of only these `messages`, which one of its publishers sent and which hold `columns`."""
    all_ns = episode.times_ns(name)
    messages = np.arange(len(all_ns)) if messages is None else messages
    order = messages[np.argsort(all_ns[messages], kind="stable")]
    common_s, period_ns = common_seconds(episode.timeline, all_ns[order]), episode.period_ns(name, all_ns[order])
    missing = missing_after(all_ns[order], period_ns)
    # A command or a sensor of the user's own may be sent either way, so its rhythm has to tell.
    spec = episode.loaded[name].spec
    has_rhythm = len(order) >= _FEWEST_FOR_RHYTHM and (missing == 0).mean() >= _REGULAR_SHARE
    on_change = episode.is_on_change(name, *columns) or not (spec.is_image or spec.role is Role.STATE or has_rhythm)
    before_gaps = np.flatnonzero((missing >= _LEAST_MISSING) & (np.diff(common_s) > _LEAST_GAP_S) & (not on_change))
    # What was acquired just before the take began is shown at its start.
    seconds = clock.to_recording(common_s).clip(0)
    reach_s = max((_LEAST_MISSING + 0.5) * period_ns / 1e9, _LEAST_REACH_S)
    return PlacedTopic(episode.loaded[name], order, common_s, seconds, before_gaps, on_change, reach_s)
