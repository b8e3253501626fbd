"""The recorder's side that faces its sources. It stamps each arrival and queues it, and never blocks."""

import threading
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol, SupportsBytes

from ...errors import DataError
from ...messages.flatbuffers.codec import MAX_MESSAGE_BYTES
from ...messages.topics import check_topic_name
from ...settings.nodes import RecordSettings
from ...timing.now import open_clock
from .budget import OVERHEAD_BYTES, Budget, Earlier, PreRoll
from .pipeline import Pipeline
from .streams import Arrival, Stream, Uncopied

SILENT_NS = 1_200_000_000  # a little over the period of a 1 Hz topic
_new_tuple = tuple.__new__  # makes a NamedTuple in half the time of its constructor


class Tap(Protocol):
    """The live view, as the recorder sees it."""

    @property
    def watched(self) -> frozenset[str]: ...

    def add(self, stream: Stream) -> None: ...

    def offer(self, name: str, payload: Any) -> None: ...


class Intake:
    def __init__(self, settings: RecordSettings, declared_hz: Mapping[str, float] | None = None) -> None:
        """`declared_hz` has the rates that topics were set to, by name. Their loss is estimated against those."""
        self.settings = settings
        self._declared_hz = declared_hz or {}
        self.clock = open_clock(settings.hex_ptp_clock)
        self.budget = Budget(settings.queue_mb * 2**20)
        self.streams: dict[str, Stream] = {}
        self.live: Tap | None = None
        self._lock = threading.Lock()
        self._now_ns = 0
        self._pipeline: Pipeline | None = None  # of the running take
        self._opened_ns = 0  # when that begins, its pre-roll included
        self._pre_roll = PreRoll(settings.pre_roll_s, self.budget) if settings.pre_roll_s else None

    def show_live(self, live: Tap) -> None:
        with self._lock:
            self.live, streams = live, self.streams
        for stream in streams.values():
            live.add(stream)

    def add_stream(self, stream: Stream) -> None:
        with self._lock:
            if stream.name in self.streams:
                raise DataError(f"two topics are named {stream.name!r}; rename one")
            check_topic_name(stream.name, self.streams)
            stream.hz = self._declared_hz.get(stream.name)
            self.streams = {**self.streams, stream.name: stream}  # a new dict, since other threads walk this one
            if self._pipeline:
                self._pipeline.add_lane(stream)
            live = self.live
        if live:
            live.add(stream)

    def put(
        self,
        stream: Stream,
        payload: Any,
        attachment: bytes | None = None,
        *,
        size: int | None = None,
        waited_ns: int = 0,
    ) -> None:
        """`payload` is whatever the stream's encoder takes, or None for a message that could not be read.

        `size` is needed for a payload that has no length. `waited_ns` is how long ago it reached this machine.
        """
        if size is None:
            size = len(payload or b"")
        if attachment:
            size += len(attachment)
        if size > MAX_MESSAGE_BYTES:
            payload, attachment, size = None, None, 0
        with self._lock:
            time_ns = self._tick()
            if waited_ns > 0:
                time_ns = max(time_ns - waited_ns, (stream.heard_ns or 0) + 1, self._opened_ns)
            stream.heard_ns = time_ns
            stream.count += 1
            arrival = _new_tuple(Arrival, (stream, time_ns, payload, attachment, size + OVERHEAD_BYTES))
            if self._pipeline:
                self._pipeline.put(arrival)
            elif self._pre_roll:
                self._pre_roll.put(arrival)
            elif not stream.to_frame:
                stream.last = arrival
        if self.live and stream.name in self.live.watched and payload is not None:
            self.live.offer(stream.name, payload)

    def put_latched(self, stream: Stream, payload: Any, identity: Hashable, *, size: int | None = None) -> None:
        """As `put`, for a message that belongs in every take until another of its `identity` replaces it."""
        charged_bytes = (len(payload) if size is None else size) + OVERHEAD_BYTES
        with self._lock:
            stream.heard_ns = time_ns = self._tick()
            stream.count += 1
            stream.latched[identity] = arrival = Arrival(stream, time_ns, payload, None, charged_bytes)
            if self._pipeline:
                self._pipeline.put(arrival)
                self._pipeline.latched_count += 1
        if self.live and stream.name in self.live.watched:
            self.live.offer(stream.name, payload)

    def hear(self, stream: Stream, payload: SupportsBytes) -> bool:
        """Notes a large message without copying it, if nobody wants its bytes now. If this returns False, `put` it."""
        with self._lock:
            if self._pipeline or self._pre_roll or (self.live and stream.name in self.live.watched):
                return False
            stream.heard_ns = time_ns = self._tick()
            stream.count += 1
            if not stream.to_frame:
                stream.last = Arrival(stream, time_ns, Uncopied(payload), None, 0)
        return True

    def count_lost(self, stream: Stream, count: int) -> None:
        """Messages that were published and never arrived."""
        with self._lock:
            if self._pipeline:
                self._pipeline.lanes[stream.name].lost += count

    def _tick(self) -> int:
        """Strictly increasing even if a PTP clock is stepped back, so that time order is arrival order."""
        now_ns = self.clock.now_ns()
        self._now_ns = now_ns if now_ns > self._now_ns else self._now_ns + 1
        return self._now_ns

    def silent(self, names: Iterable[str]) -> list[str]:
        since_ns = self.clock.now_ns() - SILENT_NS
        streams = [self.streams[name] for name in names]
        return [s.name for s in streams if not s.latched and (s.heard_ns is None or s.heard_ns < since_ns)]

    def _begin_feeding(self, pipeline: Pipeline, now_ns: int) -> Earlier:
        """Gives a new take its latched messages, its pre-roll, and then whatever arrives. Needs the lock."""
        earlier = self._pre_roll.drain(now_ns) if self._pre_roll else Earlier([], False)
        self._opened_ns = min((arrival.time_ns for arrival in earlier.arrivals), default=now_ns)
        for stream in self.streams.values():
            pipeline.add_lane(stream)
            for arrival in stream.latched.values():
                pipeline.put(arrival._replace(time_ns=self._opened_ns))
                pipeline.latched_count += 1
        for arrival in earlier.arrivals:
            pipeline.put(arrival)
        self._pipeline = pipeline
        return earlier
