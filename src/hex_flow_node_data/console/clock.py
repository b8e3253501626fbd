"""The page's one time axis: seconds of recording, in which labels are kept and an episode's length is given.

Samples and findings are timed on the topics' common clock. That is mostly the recorder's, but a simulator's runs at
a rate of its own, and stalls.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..timing.pairing import Times
from ..timing.timeline import Timeline

Seconds = NDArray[np.float64]

DECIMALS = 4  # of a second, on the page
_KNOT_S = 0.02  # finer than a frame
_BEYOND_S = 1e6  # before its first message and after its last, a clock is taken to run at the recorder's rate
_NOTABLE_SHARE = 0.03  # a smaller difference between two lengths is the start and end of the streams


@dataclass(frozen=True, eq=False)
class Clock:
    """The same moments on both clocks, rising. Between them it is a straight line."""

    common_s: Seconds
    recording_s: Seconds

    def to_recording(self, common_s: Seconds) -> Seconds:
        return np.interp(common_s, self.common_s, self.recording_s)

    def note(self) -> str | None:
        """What to tell someone who would find two lengths for one episode."""
        common_s, recording_s = (seconds[-2] - seconds[1] for seconds in (self.common_s, self.recording_s))
        if abs(common_s - recording_s) <= _NOTABLE_SHARE * recording_s:
            return None
        return (
            f"Times are seconds of recording. The topics have their own clock, such as a simulator's, which ran "
            f"{common_s:.1f} s in these {recording_s:.1f} s. Exported rows and the checks' sentences use that clock."
        )


def common_seconds(timeline: Timeline, times_ns: Times) -> Seconds:
    return (times_ns - timeline.origin_ns) / 1e9


def clock_of(timeline: Timeline, start_ns: int) -> Clock:
    """The inverse of `Timeline.place`, through which an export reads a trim."""
    common_s = recording_s = np.zeros(1)
    if guide := timeline.guide:
        common_s, recording_s = common_seconds(timeline, guide.ts_ns), (guide.arrival_ns - start_ns) / 1e9
        is_new_stretch = np.diff(recording_s // _KNOT_S, prepend=-np.inf, append=np.inf) > 0
        is_knot = is_new_stretch[:-1] | is_new_stretch[1:]  # the first and last of each, so that a stall keeps its ends
        common_s, recording_s = common_s[is_knot], recording_s[is_knot]
    return Clock(_extended(common_s), _extended(recording_s))


def _extended(seconds: Seconds) -> Seconds:
    return strictly_rising(np.concatenate([[seconds[0] - _BEYOND_S], seconds, [seconds[-1] + _BEYOND_S]]))


def strictly_rising(seconds: Seconds) -> Seconds:
    """Rounded down, so that a trim from a frame holds it. Equal times are parted, so that each can be stepped to."""
    ticks, positions = np.floor(seconds * 10**DECIMALS + 1e-6), np.arange(len(seconds))
    return np.asarray((np.maximum.accumulate(ticks - positions) + positions) / 10**DECIMALS)
