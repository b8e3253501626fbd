"""Messages that never reached the recorder: a running estimate, when that deserves a warning, and the remedy.

`timing.rhythm` counts them, as it does for rows and `check`. This feeds it a window at a time, so that memory is flat,
and leaves out the gaps that a recorder must not call loss.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indexes, Times
from ...messages.spec import Origin, Role, TopicSpec
from ...timing.rhythm import BUNCH, WINDOW, missing_after, period_ns

_MIN_STAMPS = 12  # fewer show no rhythm
_SETTLED_TOGETHER = 2000  # intervals, which are then counted for good
_CONTEXT = 4 * WINDOW  # stamps on either side of those, which tell a late message from a lost one
# The period is costly. It is worked out each time the stamps have grown by this factor, until they fill a window,
# and afterwards only where it leaves gaps, with this much of the stream in between.
_GROWTH = 4
_DOUBT_NS = 30 * 10**9
# A clock was set if it goes back or forward by more than this.
_BACK_NS, _FORWARD_NS = 10**8, 3600 * 10**9
# A state that pauses for longer may be one that is sent only while it changes. A camera never is.
_MAX_STATE_GAP_PERIODS = 10
_MAX_STATE_GAP_NS = 10**8
_MAX_WANDER = 0.15  # periods, by which a steady stream's punctual messages usually differ from one bunch to the next
_SLOWER = 1.1  # periods
_MIN_BUNCHES = 3

# Any publisher misses a tick now and then, so an estimate below this share is shown but raises no warning.
_NOTABLE_SHARE = 0.005
_NOTABLE_COUNT = 3

_REMEDIES = {
    Origin.ZENOH: "unless a publisher skipped them or the log shows an outage, raise ulimit -l for all nodes, "
    "or use the router of hex-flow-data launch",
    Origin.ROS2: "publish with reliable QoS and a deeper history, and give a camera's node larger buffers, "
    "in Fast DDS with FASTDDS_BUILTIN_TRANSPORTS='DEFAULT?sockets_size=8MB'",
}


class LossEstimate:
    """Append to `stamps`, and `update` now and then."""

    def __init__(self, *, is_camera: bool, hz: float | None = None) -> None:
        """`hz` is the topic's rate, if that is declared."""
        self.stamps: list[int] = []
        self.missing: int | None = None  # None: the stamps have shown no steady rhythm
        self._is_camera = is_camera
        self._hz = hz
        self._settled: int | None = None
        self._context = 0  # how many of the first intervals have been settled
        self._known = 0  # how many stamps the last update left
        self._period_ns = 0.0
        self._period_stamps = 0  # from how many it was worked out
        self._doubt_ns = 0  # how much of the stream must be settled before it is doubted again

    def update(self, *, is_final: bool = False) -> None:
        is_flowing = len(self.stamps) > self._known and not is_final
        while len(self.stamps) > (end := self._context + _SETTLED_TOGETHER) + _CONTEXT:
            self._settled = _total(self._settled, self._count(self.stamps[: end + _CONTEXT + 1], end, is_final=True))
            del self.stamps[: end - _CONTEXT]
            self._context = _CONTEXT
        self._known = len(self.stamps)
        # Only the messages to come will show whether the newest were late.
        end = self._known - 1 - (WINDOW if is_flowing else 0)
        is_ready = end > self._context and self._known >= (_CONTEXT if is_flowing else _MIN_STAMPS)
        self.missing = _total(self._settled, self._count(self.stamps, end, is_final=is_final) if is_ready else None)

    def _count(self, stamps: list[int], end: int, *, is_final: bool) -> int | None:
        """What is missing between the settled stamps and the one at `end`."""
        elapsed_ns = _elapsed_ns(stamps)
        times_ns = np.sort(elapsed_ns)
        if len(np.unique(times_ns)) < _MIN_STAMPS:
            return None
        missing = self._missing_after(times_ns, is_final=is_final)
        if not self._hz:
            if not _keeps_a_beat(times_ns / self._period_ns, missing):
                return None
            missing[_is_slower_rate(np.diff(times_ns) / self._period_ns)] = 0
        if not self._is_camera:
            missing[_is_pause(times_ns, missing)] = 0
        if not self._hz and _comes_in_bunches(missing):
            return None
        first, last = np.searchsorted(times_ns, elapsed_ns[[self._context, end]])
        return int(missing[first:last].sum())

    def _missing_after(self, times_ns: Times, *, is_final: bool) -> Indexes:
        is_rough = self._period_stamps < _SETTLED_TOGETHER / 2 and len(times_ns) > self._period_stamps
        if not (is_rough and (is_final or len(times_ns) >= _GROWTH * self._period_stamps)):
            missing = missing_after(times_ns, self._period_ns)
            if is_final:
                self._doubt_ns -= int(times_ns[-1] - times_ns[0])
            fits = not missing.any() and _keeps_a_beat(times_ns / self._period_ns, missing)
            if fits or not is_final or self._doubt_ns > 0:
                return missing
            self._doubt_ns = _DOUBT_NS  # the rate may have changed
        self._period_ns, self._period_stamps = period_ns(times_ns, self._hz), len(times_ns)
        return missing_after(times_ns, self._period_ns)


def _total(settled: int | None, more: int | None) -> int | None:
    return settled if more is None else (settled or 0) + more


def _elapsed_ns(stamps: list[int]) -> Times:
    """Since the first stamp, without the steps of a clock that was set."""
    intervals_ns = np.diff(np.array(stamps, np.float64), prepend=float(stamps[0]))
    if (is_step := (intervals_ns < -_BACK_NS) | (intervals_ns > _FORWARD_NS)).any():
        intervals_ns[is_step] = np.median(intervals_ns[~is_step])
    return np.cumsum(intervals_ns).astype(np.int64)


def _keeps_a_beat(periods: Floats, missing: Indexes) -> bool:
    """A loop that sleeps for a varying time has no beat to miss."""
    lag = periods - np.cumsum(np.append(0, missing + 1))
    size = min(BUNCH, len(lag) // 4)
    punctual = lag[: len(lag) // size * size].reshape(-1, size).min(axis=1)
    return bool(np.mean(np.abs(np.diff(punctual)) < _MAX_WANDER) > 0.5)


def _is_slower_rate(intervals: Floats) -> Flags:
    """Many intervals in a row that are all long, by about as much, are no accident. They are given in periods."""
    runs = np.cumsum((intervals < _SLOWER) | (np.abs(np.diff(intervals, prepend=0)) > 0.5))
    return (np.bincount(runs)[runs] >= BUNCH) & (intervals >= _SLOWER)


def _is_pause(times_ns: Times, missing: Indexes) -> Flags:
    """With the messages that follow it: they are on a new beat, which can look like one more gap."""
    pauses = (missing >= _MAX_STATE_GAP_PERIODS) & (np.diff(times_ns) > _MAX_STATE_GAP_NS)
    return np.convolve(pauses, np.ones(WINDOW + 1))[: len(pauses)] > 0 if pauses.any() else pauses


def _comes_in_bunches(missing: Indexes) -> bool:
    """If a few gaps would hold more than ever arrived, the period is the interval within a bunch."""
    return bool(_MIN_BUNCHES <= np.count_nonzero(missing) <= len(missing) / BUNCH and missing.sum() > len(missing))


class Loss(NamedTuple):
    spec: TopicSpec
    received: int
    counted: int  # by its source
    estimated: int  # from its stamps

    @property
    def is_notable(self) -> bool:
        return self.counted > 0 or self.estimated >= max(_NOTABLE_COUNT, _NOTABLE_SHARE * self.received)


def loss_warning(losses: Iterable[Loss]) -> str | None:
    """One line for all topics, with the remedy."""
    if not (notable := [loss for loss in losses if loss.is_notable]):
        return None
    amounts = (f"{loss.counted or f'about {loss.estimated}'} of {loss.spec.name}" for loss in notable)
    remedies = dict.fromkeys(_REMEDIES[loss.spec.origin] for loss in notable)
    return f"messages never arrived: {', '.join(amounts)}; {'; '.join(remedies)}"


def has_rhythm(spec: TopicSpec, hz: float | None = None) -> bool:
    """Whether a gap in its stamps can mean loss. Commands, buttons and logged topics pause as they please.

    `hz` is its declared rate, which makes a sensor of any topic but a command.
    """
    is_declared = bool(hz) and not spec.is_command
    is_sensor = spec.is_image or spec.role is Role.STATE or spec.on_change is False or is_declared
    return is_sensor and not spec.on_change and spec.origin is not Origin.LOG
