"""The recorder's live view: a branch that works only for watched topics, and drops rather than lags."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..errors import DataError
from ..messages.images.frames import Frame, from_wire
from ..messages.json.documents import to_json
from ..messages.json.schema import inferred_schema
from ..messages.spec import TopicSpec
from ..messages.stored import Encoded, StateEncoder, json_encoding
from .server import Outlet, Server
from .topics import CameraOutlet, ValuesOutlet

_WAITING_STATES = 2000  # half a second of a full desk
_MAX_STATE_BYTES = 2**16  # bounds the memory of those that wait
_BUSY_POLL_S, _IDLE_POLL_S = 0.02, 0.1
# These are null at first, which tells no type.
_STATUS_TEXTS = ("error", "path", "task", "next_task", "subtask", "no_episode", "warning", "live_url")

ToFrame = Callable[[Any], Frame]
ToJson = Callable[[Any], Encoded]


@dataclass
class _Camera:
    outlet: CameraOutlet
    to_frame: ToFrame


@dataclass
class _Values:
    spec: Callable[[], TopicSpec]
    encode: ToJson
    outlet: ValuesOutlet | None  # None until a first message has shown its schema
    latched: Callable[[], Iterable[Any]] = list

    def to_json(self, payload: Any) -> bytes:
        assert self.outlet
        data = self.encode(payload).data
        self.outlet.spec = self.spec()
        return data


class LiveView:
    def __init__(self, server: Server, topics: Iterable[TopicSpec], now_ns: Callable[[], int]) -> None:
        """`topics` arrive as the wire messages of their tables. Others are added with their own decoders."""
        self.watched: frozenset[str] = frozenset()
        self._server = server
        self._now_ns = now_ns
        self._topics: dict[str, _Camera | _Values] = {}
        self._status: Outlet | None = None
        self._error_count = 0
        self._shown_ns = now_ns()  # every state from before it has been sent, so viewers may be told this time
        self._waiting: deque[tuple[_Values, int, Any]] = deque(maxlen=_WAITING_STATES)
        self._newest: dict[str, Any] = {}
        for spec in topics:
            self.add_wire(spec)
        threading.Thread(target=self._run, name="live", daemon=True).start()

    def add_wire(self, spec: TopicSpec) -> None:
        """One more of `topics`, at any time and from any thread."""
        if spec.is_image:
            self.add_camera(spec, from_wire)
        elif spec.table:
            self._add_table(spec, StateEncoder(spec.table, "json"))

    def add_camera(self, spec: TopicSpec, to_frame: ToFrame) -> None:
        """At any time, from any thread. `to_frame` gets what `offer` got, and may raise MalformedError."""
        known = self._topics.get(spec.name)
        outlet = known.outlet if isinstance(known, _Camera) else CameraOutlet(self._server, spec)
        self._topics[spec.name] = _Camera(outlet, to_frame)

    def add_values(
        self, spec: Callable[[], TopicSpec], encode: ToJson, latched: Callable[[], Iterable[Any]] = list
    ) -> None:
        """As `add_camera`. The topic is in `watched` until its first message has shown its schema.

        `spec` is asked anew after each `encode`. `latched` gives the payloads that stand, however long ago they came.
        """
        known = self._topics.get(name := spec().name)
        self._topics[name] = _Values(spec, encode, known.outlet if isinstance(known, _Values) else None, latched)

    def _add_table(self, spec: TopicSpec, encoder: StateEncoder) -> None:
        outlet = ValuesOutlet(self._server, spec, encoder.encoding)
        self._topics[spec.name] = _Values(lambda: spec, encoder.encode, outlet)

    def offer(self, name: str, payload: Any) -> None:
        """For topics in `watched`. Never blocks."""
        topic = self._topics[name]
        if isinstance(topic, _Camera) or topic.outlet is None:
            self._newest[name] = payload
        elif not isinstance(payload, bytes) or len(payload) <= _MAX_STATE_BYTES:
            self._waiting.append((topic, self._now_ns(), payload))

    def show_status(self, status: Mapping[str, Any]) -> None:
        if self._status is None:
            example = {name: "" if name in _STATUS_TEXTS else value for name, value in status.items()}
            name = "recorder_status" if "status" in self._topics else "status"
            encoding = json_encoding("RecorderStatus", inferred_schema(example))
            self._status = self._server.outlet(name, encoding, newest_only=True)
        if self._status.watched:
            self._status.send(to_json({**status, "ts_ns": self._now_ns()}), self._shown_ns)
        if status["error_count"] != self._error_count:
            self._error_count = status["error_count"]
            self._server.tell_problem(status["error"])

    def _run(self) -> None:
        while True:
            time.sleep(_BUSY_POLL_S if self.watched and self._server.viewers else _IDLE_POLL_S)
            topics = self._topics.copy()
            self.watched = frozenset(name for name, topic in topics.items() if not topic.outlet or topic.outlet.watched)
            now_ns = self._now_ns()  # before the work, so that no state that comes during it lies in the viewers' past
            for _ in range(len(self._waiting)):
                self._show(*self._waiting.popleft())
            for name in list(self._newest):
                self._show(self._topics[name], now_ns, self._newest.pop(name))
            for topic in topics.values():
                if isinstance(topic, _Values):
                    self._show_latched(topic, now_ns)
            self._server.tell_time(now_ns)
            self._shown_ns = now_ns

    def _show_latched(self, topic: _Values, time_ns: int) -> None:
        if topic.outlet:
            with suppress(DataError):
                topic.outlet.repeat_poses(lambda: map(topic.to_json, topic.latched()), time_ns)
        elif payloads := list(topic.latched()):  # they came before the view began
            self._show(topic, time_ns, payloads[-1])

    def _show(self, topic: _Camera | _Values, time_ns: int, payload: Any) -> None:
        with suppress(DataError):  # the recorder reports malformed messages
            if isinstance(topic, _Camera):
                topic.outlet.send(topic.to_frame(payload), time_ns)
            elif topic.outlet is None:
                encoding = topic.encode(payload).encoding
                topic.outlet = ValuesOutlet(self._server, topic.spec(), encoding)
            elif topic.outlet.wants(time_ns):
                topic.outlet.send(topic.to_json(payload), time_ns)
