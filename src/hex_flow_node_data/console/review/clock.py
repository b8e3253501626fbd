"""The page's one time axis: seconds of recording, in which labels are kept and an episode's length is given.

Samples and findings are timed on the topics' common clock. That is mostly the recorder's, but a simulator's runs at
a rate of its own, and stalls.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Times
from ...timing.timeline import Stamps, Timeline

_DECIMALS = 4  # of a second, on the page
_KNOT_S = 0.02  # finer than a frame
_BEYOND_S = 1e6  # before its first message and after its last, a clock is taken to run at the recorder's rate
_NOTABLE_SHARE, _NOTABLE_S = 0.03, 0.25  # a smaller difference between the two lengths is only late messages


@dataclass(frozen=True, eq=False)
class Clock:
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


def clock_of(timeline: Timeline, start_ns: int, frames: Stamps | None) -> Clock:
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
    return Clock(_extended(common_s), _extended(recording_s), timeline.shared)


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
