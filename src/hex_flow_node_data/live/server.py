"""The Foxglove WebSocket server. It runs on a thread of its own, and accepts nothing that could change a recording."""

import asyncio
import errno
import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from ..errors import DataError, explain
from ..messages.channels import ChannelEncoding
from ..terminal import Throttle
from . import protocol
from .origins import is_admitted
from .protocol import PlayState
from .viewer import JUMP, TICK, Viewer

_TIME_INTERVAL_S = 0.1  # often enough for a plot to move smoothly
_MAX_REQUEST_BYTES = 2**20  # far above a subscription to every topic

# Any port scan fails a handshake, which `websockets` would log with a traceback.
_quiet = logging.getLogger(__name__)
_quiet.setLevel(logging.CRITICAL)


class Outlet:
    """One topic that viewers can subscribe to."""

    def __init__(self, server: "Server", number: int, newest_only: bool) -> None:
        self._server = server
        self._number = number
        self._newest_only = newest_only

    @property
    def watched(self) -> bool:
        """A stalled viewer does not count, so nothing is encoded for it."""
        return any(self._number in viewer.subscriptions and not viewer.is_stalled for viewer in self._server.viewers)

    def send(self, data: bytes, time_ns: int, series: str = "") -> None:
        """Where only the newest message counts, it replaces one of the same `series`."""
        key = (self._number, series) if self._newest_only else None
        for viewer in self._server.viewers:
            if (subscription := viewer.subscriptions.get(self._number)) is not None:
                viewer.post(protocol.message_data(subscription, time_ns, data), key, time_ns)


class Server:
    def __init__(
        self,
        name: str,
        host: str,
        port: int,
        control: Callable[[PlayState], PlayState] | None = None,
        span_ns: tuple[int, int] | None = None,
        *,
        origins: Iterable[str] = (),
    ) -> None:
        """With `control`, viewers may steer playback over `span_ns`. Raises DataError if the port is busy."""
        listener = _listen(host, port)
        self.url = f"ws://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        self.viewers: tuple[Viewer, ...] = ()
        self._info = protocol.server_info(name, uuid.uuid4().hex, span_ns if control else None)
        self._control = control
        self._origins = tuple(origins)
        self._channels: list[protocol.Channel] = []
        self._joining = threading.Lock()  # so that each viewer hears of each channel once
        self._refusals = Throttle(60)
        self._time_due_s = 0.0
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="foxglove", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Frees the port, and waits for no viewer."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(1)

    @property
    def has_subscribers(self) -> bool:
        return any(viewer.subscriptions for viewer in self.viewers)

    def outlet(self, topic: str, encoding: ChannelEncoding, *, newest_only: bool = False) -> Outlet:
        """With `newest_only`, a slow viewer skips messages instead of falling behind."""
        with self._joining:
            number = len(self._channels) + 1
            self._channels.append(channel := protocol.channel(number, topic, encoding))
            self._tell_all(protocol.advertise([channel]), ("advertise", number))
        return Outlet(self, number, newest_only)

    def tell_time(self, time_ns: int, *, now: bool = False) -> None:
        """For the pauses between messages, and with `now` for a jump, after which viewers forget what they showed."""
        if now or time.monotonic() >= self._time_due_s:
            self._time_due_s = time.monotonic() + _TIME_INTERVAL_S
            for viewer in self.viewers:
                viewer.post(None, JUMP if now else TICK, time_ns)

    def tell_playback(self, state: PlayState, *, did_seek: bool = False) -> None:
        self._tell_all(protocol.playback_state(state, did_seek), "playback", steering_only=True)

    def tell_problem(self, text: str) -> None:
        self._tell_all(protocol.warning(text, "recorder"), "problem")

    def _tell_all(self, message: str | bytes, key: Hashable, *, steering_only: bool = False) -> None:
        for viewer in self.viewers:
            if viewer.can_steer or not steering_only:
                viewer.post(message, key)

    def _run(self, listener: socket.socket) -> None:
        self._loop.run_until_complete(self._serve(listener))
        self._loop.close()

    async def _serve(self, listener: socket.socket) -> None:
        async with serve(
            self._converse,
            sock=listener,
            subprotocols=list(map(Subprotocol, protocol.SUBPROTOCOLS)),
            process_request=self._check_origin,
            compression=None,
            ping_interval=None,  # a viewer that wakes up carries on
            max_size=_MAX_REQUEST_BYTES,
            logger=_quiet,
        ) as server:
            await self._closing.wait()
            for connection in server.connections:
                connection.transport.abort()

    def _check_origin(self, connection: ServerConnection, request: Request) -> Response | None:
        for origin in request.headers.get_all("Origin"):
            if not is_admitted(origin, self._origins):
                refusal = (
                    f"refused the live view to the web page {origin[:200]}; to admit it, add it to FOXGLOVE_ORIGINS"
                )
                self._refusals.warn(origin, refusal)
                return connection.respond(HTTPStatus.FORBIDDEN, f"{refusal}\n")
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        viewer = Viewer(connection)
        viewer.post(self._info, "info")
        with self._joining:
            viewer.post(protocol.advertise(self._channels), "advertise")
            self.viewers += (viewer,)
        delivery = asyncio.create_task(viewer.deliver())
        try:
            with suppress(ConnectionClosed):
                async for request in connection:
                    with suppress(ValueError):  # whatever else a viewer asks for was not offered
                        self._answer(viewer, request)
        finally:
            delivery.cancel()
            self.viewers = tuple(other for other in self.viewers if other is not viewer)

    def _answer(self, viewer: Viewer, request: str | bytes) -> None:
        if isinstance(request, str):
            wanted = protocol.subscriptions_after(request, viewer.subscriptions)
            viewer.subscriptions = {number: own for number, own in wanted.items() if 0 < number <= len(self._channels)}
        elif self._control:
            wish, request_id = protocol.parse_playback_request(request)
            viewer.post(protocol.playback_state(self._control(wish), wish.time_ns is not None, request_id), "answer")


def is_free(host: str, port: int) -> bool:
    try:
        _listen(host, port).close()
    except DataError:
        return False
    return True


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        is_busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "the port is in use; choose another, for a recorder in FOXGLOVE_PORT" if is_busy else explain(error)
        raise DataError(f"cannot serve Foxglove on {host}:{port} ({cause})") from None
