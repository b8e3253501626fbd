"""What waits in memory between arrival and the disk, and how much of it may."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ..messages.form import OPAQUE, Form
from ..messages.frames import Frame
from ..messages.reflection import Table
from ..messages.spec import TopicSpec
from ..messages.stored import StateEncoder

# Python's own bytes for one waiting message.
OVERHEAD_BYTES = 256
# Images, and anything as large, may fill only this share of the queue, so they are shed before states.
_BULK_SHARE = 0.75
_BULK_BYTES = 2**16
_PRE_ROLL_SHARE = 0.5


def _unchanged(payload: bytes) -> tuple[bytes, bool]:
    return payload, True


@dataclass(eq=False)
class Stream:
    """A topic as the recorder keeps it."""

    name: str
    metadata: dict[str, str]  # of its channel
    table: Table | None = None
    form: Form | None = None  # None: images, whose form depends on each frame
    encode: Callable[[bytes], tuple[bytes, bool]] = _unchanged
    heard_ns: int | None = None
    count: int = 0

    @classmethod
    def of(cls, topic: TopicSpec, state_format: str) -> "Stream":
        metadata = topic.to_metadata()
        if topic.table is None:
            return cls(topic.name, metadata, form=OPAQUE)
        if topic.is_image:
            return cls(topic.name, metadata, topic.table)
        encoder = StateEncoder(topic.table, state_format)
        return cls(topic.name, metadata, topic.table, encoder.form, encoder)


# stream, arrival on the recorder's clock, payload (None: over the size limit), attachment, bytes charged
Arrival = tuple[Stream, int, bytes | Frame | None, bytes | None, int]


class Budget:
    """QUEUE_MB, shared by the pre-roll, the running take and takes that are still closing."""

    def __init__(self, limit_bytes: float) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        self._lock = threading.Lock()

    def reserve(self, size: int, *, image: bool) -> bool:
        limit = self.limit_bytes * _BULK_SHARE if image or size > _BULK_BYTES else self.limit_bytes
        with self._lock:
            if self.used_bytes + size > limit:
                return False
            self.used_bytes += size
        return True

    def release(self, size: int) -> None:
        with self._lock:
            self.used_bytes -= size


class PreRoll:
    """The newest arrivals while idle. It leaves half of the queue for the take that follows."""

    def __init__(self, seconds: float, budget: Budget) -> None:
        self._span_ns = int(seconds * 1e9)
        self._budget = budget
        self._items: deque[Arrival] = deque()
        self._bytes = 0
        self._cut_ns: int | None = None

    def put(self, item: Arrival) -> None:
        self._items.append(item)
        self._bytes += item[4]
        room = (self._budget.limit_bytes - self._budget.used_bytes) * _PRE_ROLL_SHARE
        while self._items and (self._bytes > room or self._items[0][1] < item[1] - self._span_ns):
            oldest = self._items.popleft()
            self._bytes -= oldest[4]
            self._cut_ns = oldest[1]

    def drain(self, now_ns: int) -> tuple[list[Arrival], bool]:
        """The arrivals of the last seconds, and whether the queue was too small for all of them."""
        since_ns = now_ns - self._span_ns
        items = [item for item in self._items if item[1] >= since_ns]
        shortened = self._cut_ns is not None and self._cut_ns >= since_ns
        self._items.clear()
        self._bytes, self._cut_ns = 0, None
        return items, shortened
