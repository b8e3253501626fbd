"""Where in an episode playback stands. No I/O: the time is passed in."""

import math
from dataclasses import dataclass

_EXACT_HZ = 500  # ticks as fast as this save little work, and would still make a message up to 2 ms late


@dataclass
class Playhead:
    """Positions are the episode's arrival times. They follow from one anchor, so errors never add up."""

    speed: float  # 0: unpaced
    paused: bool = False
    _position_ns: int = 0
    _anchor_s: float = 0.0

    def position_ns(self, now_s: float) -> int:
        if self.paused or not self.speed:
            return self._position_ns
        return self._position_ns + round((now_s - self._anchor_s) * self.speed * 1e9)

    def move(self, position_ns: int, now_s: float) -> None:
        self._position_ns, self._anchor_s = position_ns, now_s

    def change(self, now_s: float, *, speed: float | None = None, paused: bool | None = None) -> None:
        self.move(self.position_ns(now_s), now_s)
        self.speed = self.speed if speed is None else speed
        self.paused = self.paused if paused is None else paused

    def due_s(self, time_ns: int) -> float:
        if self.paused:
            return math.inf
        if not self.speed:
            return -math.inf
        return self._anchor_s + (time_ns - self._position_ns) / 1e9 / self.speed

    def wake_s(self, time_ns: int, rate_hz: float) -> float:
        """The first tick at which a message is due."""
        due_s = self.due_s(time_ns)
        if not 0 < rate_hz < _EXACT_HZ or math.isinf(due_s):
            return due_s
        return self._anchor_s + math.ceil((due_s - self._anchor_s) * rate_hz) / rate_hz
