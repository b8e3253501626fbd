"""Messages that never reached the recorder: how many the stamps suggest, and what to do about them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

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
# Any publisher misses a tick now and then, so an estimate below this share is shown but raises no warning.
_NOTABLE_SHARE = 0.005
_NOTABLE_COUNT = 3

_REMEDIES = {
    Origin.ZENOH: "unless the publisher skipped them, raise ulimit -l for all nodes, "
    "or use the router of hex-flow-data launch",
    Origin.ROS2: "publish with reliable QoS and a deeper history",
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
        self.missing = self._settled + self._missing_in(self.stamps)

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
        if not self._is_camera:
            steps = steps[(steps <= _MAX_STATE_GAP_PERIODS) | (intervals_ns <= _MAX_STATE_GAP_NS)]
        # A late message leaves a gap too, but those that catch up after it are early, and cancel it.
        return max(int(np.sum(steps[steps >= 0] - 1)), 0)
