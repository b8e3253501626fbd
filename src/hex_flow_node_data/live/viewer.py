"""One connected viewer, and the messages that wait for it."""

import asyncio
import math
import threading
import time
from collections.abc import Hashable
from contextlib import suppress

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from .protocol import CURRENT_SUBPROTOCOL

_MAX_WAITING_BYTES = 2 * 2**20  # of states: more than a second of a full desk
_STALLED_S = 1.0


class Viewer:
    def __init__(self, connection: ServerConnection) -> None:
        self.subscriptions: dict[int, int] = {}  # channel → the viewer's id; replaced whole, as other threads read it
        self.can_steer = connection.subprotocol == CURRENT_SUBPROTOCOL  # Studio 1.x takes playback for errors
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._has_waiting = asyncio.Event()
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, str | bytes] = {}
        self._waiting_bytes = 0
        self._sending_since_s = math.inf

    @property
    def is_stalled(self) -> bool:
        """Whether it has stopped reading, as a suspended program or a frozen tab does."""
        return time.monotonic() - self._sending_since_s > _STALLED_S

    def post(self, message: str | bytes, key: Hashable = None) -> None:
        """From any thread; never blocks. It replaces a waiting message of the same `key`.

        A message without a key is dropped if too many wait.
        """
        with self._lock:
            was_empty = not self._waiting
            if key is None:
                if self._waiting_bytes > _MAX_WAITING_BYTES:
                    return
                key = object()
                self._waiting_bytes += len(message)
            self._waiting.pop(key, None)
            self._waiting[key] = message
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
                    messages, self._waiting, self._waiting_bytes = list(self._waiting.values()), {}, 0
                if messages:
                    await self._send(messages)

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
