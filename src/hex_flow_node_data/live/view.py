"""The recorder's live view: a branch that works only for watched topics, and drops rather than lags."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ..errors import MalformedError
from ..messages.frames import from_wire
from ..messages.json_form import to_json
from ..messages.json_schema import inferred_schema
from ..messages.spec import TopicSpec
from ..messages.stored import StateEncoder, json_form
from .camera import CameraOutlet
from .server import Outlet, Server

_WAITING_STATES = 2000
_MAX_STATE_BYTES = 2**16


class LiveView:
    def __init__(self, server: Server, topics: Iterable[TopicSpec], now_ns: Callable[[], int]) -> None:
        self.watched: frozenset[str] = frozenset()
        self._server = server
        self._now_ns = now_ns
        self._cameras: dict[str, CameraOutlet] = {}
        self._states: dict[str, Outlet] = {}
        self._encoders: dict[str, StateEncoder] = {}
        for topic in topics:
            if topic.is_image:
                self._cameras[topic.name] = CameraOutlet(server, topic.name, depth="depth" in topic.name)
            elif topic.table:
                self._encoders[topic.name] = encoder = StateEncoder(topic.table, "json")
                self._states[topic.name] = server.outlet(topic.name, encoder.form)
        self._status: Outlet | None = None
        self._error_count = 0
        self._waiting: deque[tuple[str, int, bytes]] = deque(maxlen=_WAITING_STATES)
        self._newest: dict[str, bytes] = {}
        threading.Thread(target=self._run, name="live", daemon=True).start()

    def offer(self, name: str, payload: bytes) -> None:
        """For topics in `watched`. Never blocks."""
        if name in self._cameras:
            self._newest[name] = payload
        elif len(payload) <= _MAX_STATE_BYTES:
            self._waiting.append((name, self._now_ns(), payload))

    def show_status(self, status: dict[str, Any]) -> None:
        if self._status is None:
            example = status | {"error": "", "path": ""}
            name = "recorder_status" if "status" in self._states else "status"
            self._status = self._server.outlet(name, json_form("RecorderStatus", inferred_schema(example)))
        if self._status.watched:
            self._status.send(to_json(status | {"ts_ns": self._now_ns()}), self._now_ns())
        if status["error_count"] != self._error_count:
            self._error_count = status["error_count"]
            self._server.tell_problem(status["error"])

    def _run(self) -> None:
        outlets: dict[str, Outlet | CameraOutlet] = {**self._states, **self._cameras}
        while True:
            time.sleep(0.02 if self.watched else 0.1)
            self.watched = frozenset(name for name, outlet in outlets.items() if outlet.watched)
            for _ in range(len(self._waiting)):
                name, time_ns, payload = self._waiting.popleft()
                with suppress(MalformedError):  # the recorder reports these
                    self._states[name].send(self._encoders[name](payload)[0], time_ns)
            for name in list(self._newest):
                with suppress(MalformedError):
                    self._cameras[name].send(from_wire(self._newest.pop(name)), self._now_ns())
            self._server.tell_time(self._now_ns())
