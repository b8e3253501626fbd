"""Reads and prepares messages ahead of the playhead."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from ..episodes.read.reader import Reader
from ..jobs.own_process import Alarm, give_way
from ..messages.stored import Stored

_FRAMES_AHEAD = 8  # a quarter of a second at 30 Hz
_STATES_AHEAD = 2000  # half a second of a full desk
# A frame that has just gone out keeps the router and its subscribers busy, so the next is decoded a little later.
_SETTLE_S = 0.008
_decoders = threading.Semaphore(max((os.cpu_count() or 1) - 1, 1))  # a core stays free for sending

Prepare = Callable[[Reader, Stored], Any]  # None leaves the message out


class Item(NamedTuple):
    arrival_ns: int
    topic: str
    prepared: Any


class Prefetcher:
    """One camera, or all other topics together, on a thread of its own."""

    def __init__(
        self, reader: Reader, topics: list[str], span_ns: tuple[int, int], prepare: Prepare, alarm: Alarm
    ) -> None:
        self.items: deque[Item] = deque()
        self.finished = False
        self.error: Exception | None = None
        self.is_camera = reader.topics[topics[0]].spec.is_image
        self._limit = _FRAMES_AHEAD if self.is_camera else _STATES_AHEAD
        self._alarm = alarm
        self._room = threading.Event()
        self._closed = False
        threading.Thread(
            target=self._fill, args=(reader, topics, span_ns, prepare), name="prefetch", daemon=True
        ).start()

    @property
    def is_primed(self) -> bool:
        return self.finished or len(self.items) >= self._limit

    def pop(self) -> Item:
        # Refilled in small batches, so that this thread never keeps the interpreter for long.
        if len(self.items) <= self._limit - self._limit // 200 and not self._room.is_set():
            self._room.set()
        return self.items.popleft()

    def close(self) -> None:
        self._closed = True
        self._room.set()

    def _fill(self, reader: Reader, topics: list[str], span_ns: tuple[int, int], prepare: Prepare) -> None:
        give_way()
        turn = _decoders if self.is_camera else nullcontext()
        try:
            for stored in reader.stored(topics, *span_ns):
                with turn:
                    prepared = prepare(reader, stored)
                if prepared is not None:
                    self.items.append(Item(stored.arrival_ns, stored.topic, prepared))
                    if len(self.items) == 1:
                        self._alarm.ring()
                while len(self.items) >= self._limit and not self._closed:
                    self._room.wait(0.1)
                    self._room.clear()
                    if self.is_camera and len(self.items) == self._limit - 1:
                        time.sleep(_SETTLE_S)
                if self._closed:
                    return
        except Exception as error:  # raised by the player, when it gets here
            self.error = error
        finally:
            self.finished = True
            self._alarm.ring()


def open_lanes(
    reader: Reader, topics: list[str], span_ns: tuple[int, int], prepare: Prepare, alarm: Alarm
) -> list[Prefetcher]:
    cameras = [name for name in topics if reader.topics[name].spec.is_image]
    groups = [[name for name in topics if name not in cameras], *([name] for name in cameras)]
    return [Prefetcher(reader, group, span_ns, prepare, alarm) for group in groups if group]
