"""The Foxglove WebSocket server. It accepts nothing that could change a recording.

It is never stopped: stopping hangs while a stalled viewer is connected, and so does the SDK's exit
handler. A process that runs it leaves through `os._exit`, which closes the sockets.
"""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import foxglove
from foxglove import websocket

from ..errors import DataError
from ..messages.form import Form

# Messages queued for a viewer that has stalled. Before foxglove-sdk 0.25 this is fixed at 1,024.
_BACKLOG = 512
_TIME_INTERVAL_S = 0.1  # more often than this disconnects slow viewers


@dataclass(frozen=True)
class Playback:
    playing: bool
    speed: float
    time_ns: int | None  # in a request: where to seek to, if anywhere
    ended: bool = False


class Outlet:
    """One topic that viewers can subscribe to."""

    def __init__(self, topic: str, form: Form, context: foxglove.Context) -> None:
        schema = foxglove.Schema(name=form.schema_name, encoding=form.schema_encoding, data=form.schema)
        self._channel = foxglove.Channel(topic, schema=schema, message_encoding=form.message_encoding, context=context)

    @property
    def watched(self) -> bool:
        return self._channel.has_sinks()

    def send(self, data: bytes, time_ns: int) -> None:
        self._channel.log(data, log_time=time_ns)


def _state(state: Playback, did_seek: bool, request_id: str | None) -> websocket.PlaybackState:
    status = websocket.PlaybackStatus.Playing if state.playing else websocket.PlaybackStatus.Paused
    status = websocket.PlaybackStatus.Ended if state.ended else status
    return websocket.PlaybackState(status, state.time_ns or 0, state.speed, did_seek, request_id)


class _Controls(websocket.ServerListener):
    def __init__(self, control: Callable[[Playback], Playback]) -> None:
        self._control = control

    def on_playback_control_request(
        self, playback_control_request: websocket.PlaybackControlRequest
    ) -> websocket.PlaybackState:
        request = playback_control_request
        playing = request.playback_command == websocket.PlaybackCommand.Play
        state = self._control(Playback(playing, request.playback_speed, request.seek_time))
        return _state(state, request.seek_time is not None, request.request_id)


class Server:
    def __init__(
        self,
        name: str,
        host: str,
        port: int,
        control: Callable[[Playback], Playback] | None = None,
        span_ns: tuple[int, int] | None = None,
    ) -> None:
        """With `control`, viewers may steer playback over `span_ns`. Raises DataError if the port is busy."""
        self._context = foxglove.Context()
        options: dict[str, Any] = {"capabilities": [websocket.Capability.Time]}
        supported = inspect.signature(foxglove.start_server).parameters
        if "message_backlog_size" in supported:
            options["message_backlog_size"] = _BACKLOG
        self._steerable = control is not None and "playback_time_range" in supported
        if control and self._steerable:
            options["capabilities"].append(websocket.Capability.PlaybackControl)
            options |= {"playback_time_range": span_ns, "server_listener": _Controls(control)}
        try:
            self._server = foxglove.start_server(name=name, host=host, port=port, context=self._context, **options)
        except RuntimeError as error:
            cause = "the port is in use; choose another" if "in use" in str(error) else error
            raise DataError(f"cannot serve Foxglove on {host}:{port} ({cause})") from None
        self.url = f"ws://{f'[{host}]' if ':' in host else host}:{self._server.port}"
        self._time_due_s = 0.0

    def outlet(self, topic: str, form: Form) -> Outlet:
        return Outlet(topic, form, self._context)

    def tell_time(self, time_ns: int, *, now: bool = False) -> None:
        if now or time.monotonic() >= self._time_due_s:
            self._time_due_s = time.monotonic() + _TIME_INTERVAL_S
            self._server.broadcast_time(time_ns)

    def tell_playback(self, state: Playback, *, did_seek: bool = False) -> None:
        if self._steerable:
            self._server.broadcast_playback_state(_state(state, did_seek, None))

    def tell_problem(self, text: str) -> None:
        self._server.publish_status(text, websocket.StatusLevel.Warning, "recorder")
