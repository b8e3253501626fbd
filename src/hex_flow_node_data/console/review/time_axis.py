"""When each message of a topic lies on the page's time axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Indexes
from ...episodes.read.loader import LoadedTopic
from ...messages.spec import Role
from ...robot.episode import RobotEpisode
from ...robot.fields import Column
from ...timing.pairing import pair
from ...timing.rhythm import missing_after
from .clock import Clock, common_seconds, strictly_rising

_LEAST_MISSING = 2  # with this many samples missing in a row, a line between the others would be a guess
_LEAST_GAP_S = 0.015  # a shorter pause of a fast topic is its publisher being scheduled late
_FEWEST_FOR_RHYTHM, _REGULAR_SHARE = 10, 0.8  # messages, and the share of their intervals in which none is missing
_LEAST_REACH_S = 0.15  # topics begin and end this far apart in a healthy take, by their latencies


@dataclass(frozen=True, eq=False)
class Stream:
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
    episode: RobotEpisode, name: str, clock: Clock, messages: Indexes | None = None, columns: Sequence[Column] = ()
) -> Stream:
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
    return Stream(episode.loaded[name], order, common_s, seconds, before_gaps, on_change, reach_s)
