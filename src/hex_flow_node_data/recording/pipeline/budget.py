"""What waits in memory between arrival and the disk, and how much of it may."""

import threading
from collections import deque
from typing import NamedTuple

from .streams import Arrival

# Python's own bytes for one waiting message.
OVERHEAD_BYTES = 256
# Images, and anything as large, may fill only this share of the queue, so they are shed before states.
BULK_BYTES = 2**16
_BULK_SHARE = 0.75
# The rest is left for the take that follows.
_PRE_ROLL_SHARE = 0.5
# Encoding and writing in bursts saves processor time. A smaller queue gets shorter bursts, so that they cannot fill it.
_GATHER_S = 0.1
_GATHER_BYTES = 512 * 2**20


class Budget:
    """QUEUE_MB, shared by the pre-roll, the running take and takes that are still closing.

    One thread at a time may reserve, which the recorder's lock sees to. Any thread may release.
    """

    def __init__(self, limit_bytes: float) -> None:
        self.limit_bytes = limit_bytes
        self._bulk_limit_bytes = limit_bytes * _BULK_SHARE
        self._reserved_bytes = 0
        self._released_bytes = 0
        self._releasing = threading.Lock()

    @property
    def used_bytes(self) -> int:
        return self._reserved_bytes - self._released_bytes

    @property
    def gather_s(self) -> float:
        """How long frames may gather for the encoders. Messages may gather twice as long for the writer."""
        return _GATHER_S * min(self.limit_bytes / _GATHER_BYTES, 1)

    def reserve(self, size: int, is_image: bool) -> bool:
        limit = self._bulk_limit_bytes if is_image or size > BULK_BYTES else self.limit_bytes
        if self._reserved_bytes + size - self._released_bytes > limit:
            return False
        self._reserved_bytes += size
        return True

    def release(self, size: int) -> None:
        with self._releasing:
            self._released_bytes += size


class Earlier(NamedTuple):
    arrivals: list[Arrival]
    shortened: bool  # the queue was too small for all of PRE_ROLL_S


class PreRoll:
    """The newest arrivals while idle. One that falls out of it becomes its stream's `last`."""

    def __init__(self, seconds: float, budget: Budget) -> None:
        self._span_ns = int(seconds * 1e9)
        self._budget = budget
        self._arrivals: deque[Arrival] = deque()
        self._bytes = 0
        self._cut_ns: int | None = None

    def put(self, arrival: Arrival) -> None:
        self._arrivals.append(arrival)
        self._bytes += arrival.charged_bytes
        self._trim(arrival.time_ns)

    def drain(self, now_ns: int) -> Earlier:
        self._trim(now_ns)
        earlier = Earlier(list(self._arrivals), self._cut_ns is not None and self._cut_ns >= now_ns - self._span_ns)
        self._arrivals.clear()
        self._bytes, self._cut_ns = 0, None
        return earlier

    def _trim(self, now_ns: int) -> None:
        room = (self._budget.limit_bytes - self._budget.used_bytes) * _PRE_ROLL_SHARE
        while self._arrivals and (self._bytes > room or self._arrivals[0].time_ns < now_ns - self._span_ns):
            oldest = self._arrivals.popleft()
            self._bytes -= oldest.charged_bytes
            self._cut_ns = oldest.time_ns
            if not oldest.stream.to_frame:
                oldest.stream.last = oldest
