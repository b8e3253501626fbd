"""One connected viewer, and the messages that wait for it."""

import asyncio
import math
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from .protocol import CURRENT_SUBPROTOCOL, current_time

JUMP, TICK = "jump", "tick"  # the keys of posts that only tell the time

_MAX_WAITING_BYTES = 2 * 2**20  # of states: more than a second of a full desk
_STALLED_S = 1.0
_FINEST_NS = 2_000_000  # of the time that viewers are told; a plot of ten seconds shows no finer step
_QUIET_NS = 50_000_000  # a tick is passed on only after such a pause, or it would overtake messages that are under way
_BEHIND_NS = 500_000_000  # a tick that is this far behind is no race with a message, but a jump


class _Post(NamedTuple):
    message: str | bytes | None
    time_ns: int | None


class Viewer:
    def __init__(self, connection: ServerConnection) -> None:
        self.subscriptions: dict[int, int] = {}  # channel → the viewer's id; replaced whole, as other threads read it
        self.can_steer = connection.subprotocol == CURRENT_SUBPROTOCOL  # Studio 1.x takes playback for errors
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._has_waiting = asyncio.Event()
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, _Post] = {}
        self._waiting_bytes = 0
        self._sending_since_s = math.inf
        self._told_ns: int | None = None

    @property
    def is_stalled(self) -> bool:
        """Whether it has stopped reading, as a suspended program or a frozen tab does."""
        return time.monotonic() - self._sending_since_s > _STALLED_S

    def post(self, message: str | bytes | None, key: Hashable = None, time_ns: int | None = None) -> None:
        """From any thread; never blocks. It replaces a waiting message of the same `key`.

        A message without a key is dropped if too many wait.
        """
        with self._lock:
            was_empty = not self._waiting
            if key is None:
                if self._waiting_bytes > _MAX_WAITING_BYTES:
                    return
                key = object()
                self._waiting_bytes += len(message or "")
            self._waiting.pop(key, None)
            self._waiting[key] = _Post(message, time_ns)
        if was_empty:
            with suppress(RuntimeError):  # the server has been closed
                self._loop.call_soon_threadsafe(self._has_waiting.set)

    async def deliver(self) -> None:
        """Runs until the connection closes."""
        with suppress(ConnectionClosed):
            while True:
                await self._has_waiting.wait()
                self._has_waiting.clear()
                with self._lock:
                    posts, self._waiting, self._waiting_bytes = self._waiting, {}, 0
                if messages := list(self._with_times(posts)):
                    await self._send(messages)

    def _with_times(self, posts: dict[Hashable, _Post]) -> Iterator[str | bytes]:
        """Viewers stamp a message with the last time that they were told, so each is preceded by its own."""
        for key, (message, time_ns) in posts.items():
            if time_ns is not None and self._is_news(key, time_ns):
                self._told_ns = time_ns
                yield current_time(time_ns)
            if message is not None:
                yield message

    def _is_news(self, key: Hashable, time_ns: int) -> bool:
        """Only a jump may take the time back, since viewers then clear their plots."""
        if key == JUMP or self._told_ns is None:
            return True
        ahead_ns = time_ns - self._told_ns
        return not -_BEHIND_NS < ahead_ns < _QUIET_NS if key == TICK else ahead_ns >= _FINEST_NS

    async def _send(self, messages: list[str | bytes]) -> None:
        # One system call for all but the last, since each call must win the GIL back from the recorder.
        # The last goes the usual way, which waits while the viewer does not read.
        *earlier, last = messages
        self._sending_since_s = time.monotonic()
        self._connection.transport.write(b"".join(map(_framed, earlier)))
        await self._connection.send(last)
        self._sending_since_s = math.inf


def _framed(message: str | bytes) -> bytes:
    frame = Frame(Opcode.TEXT, message.encode()) if isinstance(message, str) else Frame(Opcode.BINARY, message)
    return frame.serialize(mask=False)
