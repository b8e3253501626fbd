"""Plays an episode's messages in their recorded order and spacing, under control from other threads."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

from ..episodes.read.reader import Reader
from ..jobs.own_process import Alarm
from .prefetch import Prefetcher, Prepare, open_lanes
from .schedule import Playhead

_STALL_S = 0.1  # a message that is later than this was not merely held up by a busy machine


class Player:
    def __init__(
        self,
        prepare: Prepare,
        emit: Callable[[int, str, Any], None],
        *,
        speed: float = 1.0,
        rate_hz: float = 0.0,
        catch_up: bool = True,
    ) -> None:
        """`prepare` runs ahead on other threads; `emit` gets its result when the message is due.

        Without `catch_up`, playback goes on from where it stalled, and sends nothing in a burst.
        """
        self.playhead = Playhead(speed)
        self.reader: Reader | None = None
        self._prepare = prepare
        self._emit = emit
        self._rate_hz = rate_hz
        self._stall_s = math.inf if catch_up else _STALL_S + (1 / rate_hz if rate_hz else 0)
        self._lock = threading.Lock()
        self._alarm = Alarm()
        self._start_ns = self._end_ns = 0
        self._sent_ns = 0
        self._seek_ns: int | None = None
        self._steps = 0
        self._stopped = False
        self._running = False

    @property
    def position_ns(self) -> int:
        if (seek_ns := self._seek_ns) is not None:
            return seek_ns
        position_ns = self.playhead.position_ns(time.monotonic()) if self._running else self._sent_ns
        return min(max(position_ns, self._start_ns), self._end_ns)

    def change(self, *, speed: float | None = None, paused: bool | None = None) -> None:
        with self._lock:
            self._steps = 0
            if paused and not self.playhead.paused:  # what is overdue must not go out as a burst later
                self.playhead.move(min(self.position_ns, self._sent_ns + int(_STALL_S * 1e9)), time.monotonic())
            self.playhead.change(time.monotonic(), speed=speed, paused=paused)
        self._alarm.ring()

    def step(self, count: int = 1) -> None:
        """Pauses, and sends the next messages."""
        with self._lock:
            self.playhead.change(time.monotonic(), paused=True)
            self._steps += count
        self._alarm.ring()

    def seek(self, time_ns: int) -> None:
        self._seek_ns = min(max(time_ns, self._start_ns), self._end_ns)
        self._alarm.ring()

    def stop(self) -> None:
        self._stopped = True
        self._alarm.ring()

    def play(self, reader: Reader, topics: list[str], start_ns: int, end_ns: int) -> bool:
        """Plays [start_ns, end_ns]. Returns False if it was stopped."""
        self.reader, self._start_ns, self._end_ns = reader, start_ns, end_ns
        if self._seek_ns is None:
            self._seek_ns = start_ns
        while not self._stopped and (from_ns := self._seek_ns) is not None:
            self._running, self._sent_ns, self._seek_ns = False, from_ns, None
            lanes = open_lanes(reader, topics, (from_ns, end_ns + 1), self._prepare, self._alarm)
            try:
                while not (all(lane.is_primed for lane in lanes) or self._interrupted):
                    time.sleep(0.002)
                with self._lock:
                    self.playhead.move(from_ns, time.monotonic())
                    self._running = True
                self._run(lanes)
            finally:
                self._running = False
                for lane in lanes:
                    lane.close()
        return not self._stopped

    @property
    def _interrupted(self) -> bool:
        return self._stopped or self._seek_ns is not None

    def _run(self, lanes: list[Prefetcher]) -> None:
        while not self._interrupted and (wake_s := self._send_due(lanes)) is not None:
            self._alarm.sleep_until(wake_s)

    def _send_due(self, lanes: list[Prefetcher]) -> float | None:
        """Returns when to come back, or None at the end."""
        while not self._interrupted:
            first, waiting = None, False
            for lane in lanes:
                finished = lane.finished  # read before `items`, which is filled before this is set
                if lane.items:
                    if first is None or lane.items[0].arrival_ns < first.items[0].arrival_ns:
                        first = lane
                elif finished and lane.error:
                    raise lane.error
                else:
                    waiting |= not finished
            if first is None:
                return math.inf if waiting else None
            time_ns, now_s = first.items[0].arrival_ns, time.monotonic()
            with self._lock:
                unpaced = self._steps > 0 or not self.playhead.speed
                if waiting and unpaced:
                    return math.inf  # keep the order; at a pace, a late image holds up nothing
                if self._steps:
                    self._steps -= 1
                elif self.playhead.due_s(time_ns) > now_s:
                    return self.playhead.wake_s(time_ns, self._rate_hz)
                if unpaced or (not first.is_camera and now_s - self.playhead.due_s(time_ns) > self._stall_s):
                    self.playhead.move(time_ns, now_s)
                self._sent_ns = time_ns
            self._emit(*first.pop())
        return math.inf
