"""Messages that never reached the recorder: how many the stamps suggest, and what to do about them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..messages.spec import Origin, Role, TopicSpec

# Fewer stamps than this show no rhythm.
_MIN_STAMPS = 12
# Stamps are judged in windows of this many, so that memory is flat and a rate may change.
_WINDOW = 512
# A topic is steady if this share of its intervals is within _TOLERANCE periods of a whole number of periods,
# and most are one period.
_STEADY_SHARE = 0.9
_TOLERANCE = 0.25
# A state that pauses for longer may be one that is sent only while it changes. A camera never is.
_MAX_STATE_GAP_PERIODS = 10
_MAX_STATE_GAP_NS = 100_000_000
# With this many gaps that would hold more than ever arrived, the short intervals are those within a bunch.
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


def has_rhythm(spec: TopicSpec) -> bool:
    """Whether a gap in its stamps can mean loss. Commands, buttons and logged topics pause as they please."""
    is_sensor = spec.is_image or spec.role is Role.STATE or spec.on_change is False
    return is_sensor and not spec.on_change and spec.origin is not Origin.LOG


class Gaps:
    """Counts the messages that a steady topic's stamps lack. Append to `stamps`, and `update` now and then."""

    def __init__(self, *, is_camera: bool) -> None:
        self.stamps: list[int] = []
        self.missing = 0
        self._is_camera = is_camera
        self._settled = 0

    def update(self) -> None:
        while len(self.stamps) >= 2 * _WINDOW:
            self._settled += self._missing_in(self.stamps[: _WINDOW + 1])
            del self.stamps[:_WINDOW]
        self.missing = max(self._settled + self._missing_in(self.stamps), 0)

    def _missing_in(self, stamps: list[int]) -> int:
        if len(stamps) < _MIN_STAMPS:
            return 0
        intervals_ns = np.diff(np.array(stamps, np.float64))
        period_ns = np.sort(intervals_ns)[len(intervals_ns) // 2]
        if period_ns <= 0:
            return 0
        periods = intervals_ns / period_ns
        steps = np.rint(periods)
        if np.mean(np.abs(periods - steps) <= _TOLERANCE) < _STEADY_SHARE or np.mean(steps == 1) <= 0.5:
            return 0
        is_odd = (np.abs(periods - 1) > _TOLERANCE) & (periods >= 0) & ~_is_another_rate(steps)
        if not self._is_camera:
            is_odd &= (steps <= _MAX_STATE_GAP_PERIODS) | (intervals_ns <= _MAX_STATE_GAP_NS)
        # A late message leaves a gap too, but those that catch up are early. So odd intervals in a row count as one.
        run_numbers = np.cumsum(~is_odd)[is_odd]
        missing = np.rint(np.bincount(run_numbers, weights=periods[is_odd] - 1))
        missing *= np.bincount(run_numbers, weights=steps[is_odd] != 1) > 0  # slow for a while is no gap
        comes_in_bunches = np.count_nonzero(missing) >= _MIN_BUNCHES and missing.sum() > len(stamps)
        return 0 if comes_in_bunches else int(missing.sum())


def _is_another_rate(steps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Three equal gaps in a row are no accident."""
    starts = (steps[:-2] > 1) & (steps[:-2] == steps[1:-1]) & (steps[:-2] == steps[2:])
    return np.convolve(starts, np.ones(3)) > 0
