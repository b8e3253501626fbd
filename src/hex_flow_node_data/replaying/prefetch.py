"""Reads and prepares messages ahead of the playhead."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from ..episodes.decoding import Stored
from ..episodes.reader import Reader

_FRAMES_AHEAD = 8
_STATES_AHEAD = 2000

Prepare = Callable[[Reader, Stored], Any]  # None leaves the message out
Item = tuple[int, str, Any]  # arrival, topic, what was prepared


class Lane:
    """One camera, or all other topics together, on a thread of its own."""

    def __init__(
        self, reader: Reader, topics: list[str], span_ns: tuple[int, int], prepare: Prepare, wake: threading.Event
    ) -> None:
        self.items: deque[Item] = deque()
        self.finished = False
        self.error: Exception | None = None
        self._limit = _FRAMES_AHEAD if reader.topics[topics[0]].kind == "video" else _STATES_AHEAD
        self._wake = wake
        self._room = threading.Event()
        self._closed = False
        threading.Thread(
            target=self._fill, args=(reader, topics, span_ns, prepare), name="prefetch", daemon=True
        ).start()

    @property
    def is_primed(self) -> bool:
        return self.finished or len(self.items) >= self._limit

    def pop(self) -> Item:
        # Refilled in small helpings, so that this thread never keeps the interpreter for long.
        if len(self.items) <= self._limit - self._limit // 200 and not self._room.is_set():
            self._room.set()
        return self.items.popleft()

    def close(self) -> None:
        self._closed = True
        self._room.set()

    def _fill(self, reader: Reader, topics: list[str], span_ns: tuple[int, int], prepare: Prepare) -> None:
        try:
            for stored in reader.stored(topics, *span_ns):
                if (prepared := prepare(reader, stored)) is not None:
                    self.items.append((stored.arrival_ns, stored.topic, prepared))
                    if len(self.items) == 1:
                        self._wake.set()
                while len(self.items) >= self._limit and not self._closed:
                    self._room.wait(0.1)
                    self._room.clear()
                if self._closed:
                    return
        except Exception as error:  # raised by the player, when it gets here
            self.error = error
        finally:
            self.finished = True
            self._wake.set()


def open_lanes(
    reader: Reader, topics: list[str], span_ns: tuple[int, int], prepare: Prepare, wake: threading.Event
) -> list[Lane]:
    cameras = [name for name in topics if reader.topics[name].kind == "video"]
    groups = [[name for name in topics if name not in cameras], *([name] for name in cameras)]
    return [Lane(reader, group, span_ns, prepare, wake) for group in groups if group]
