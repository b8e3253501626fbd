"""One take's messages, from the queue through the encoders into its writer."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field

from ..episodes.writer import EpisodeWriter
from ..errors import MalformedError, explain
from ..messages.codec import codec_for
from ..messages.compression import Codecs, Compressor
from ..messages.form import OPAQUE, Form
from ..messages.frames import Frame, from_wire
from ..messages.sides import LINEAGE_SUFFIX, RAW_SUFFIX
from ..messages.stored import store_frame
from ..terminal import Throttle
from .intake import OVERHEAD_BYTES, Arrival, Budget, Stream

_STATE_BATCH = 1000


@dataclass(frozen=True)
class _Encoded:
    charged: int
    form: Form | None = None  # None: nothing for the topic's own channel
    data: bytes = b""
    size: tuple[int, int] = (0, 0)
    problem: str = ""


@dataclass(eq=False)
class Lane:
    """One topic in one take. Intake counts `received` and `shed`; the take's thread counts the rest."""

    stream: Stream
    compress: Compressor | None
    frames: deque[tuple[int, int, bytes | None, "Future[_Encoded]"]] = field(default_factory=deque)
    newest: "Future[_Encoded] | None" = None
    channel: int = 0
    size: tuple[int, int] | None = None
    payload_bytes: int = 0
    joints: int = 0
    received: int = 0
    shed: int = 0
    written: int = 0
    malformed: int = 0
    abandoned: int = 0

    @property
    def dropped(self) -> int:
        return self.shed + self.abandoned


class Pipeline:
    """`put` is called by intake and never blocks. Everything else runs on the take's thread."""

    def __init__(self, budget: Budget, pool: Executor, codecs: Codecs, offset_ns: int, warnings: Throttle) -> None:
        self.lanes: dict[str, Lane] = {}
        self.hurrying: Callable[[], bool] = lambda: False
        self._abandoning = False
        self._budget = budget
        self._pool = pool
        self._codecs = codecs
        self._offset_ns = offset_ns
        self._warnings = warnings
        self._states: deque[tuple[Lane, int, Arrival]] = deque()

    def add_lane(self, stream: Stream) -> None:
        lane = Lane(stream, Compressor(self._codecs) if stream.form is None else None)
        self.lanes = {**self.lanes, stream.name: lane}  # a new dict, since other threads walk this one

    def put(self, item: Arrival) -> None:
        stream, arrival_ns, payload, attachment, size = item
        lane = self.lanes[stream.name]
        lane.received += 1
        if not self._budget.reserve(size, image=lane.compress is not None):
            lane.shed += 1
        elif lane.compress is None or payload is None:
            self._states.append((lane, lane.received, item))
        else:
            before = lane.newest if self._codecs.color == "h264" else None
            lane.newest = self._pool.submit(self._encode, lane, arrival_ns, payload, size, before)
            lane.frames.append((arrival_ns, lane.received, attachment, lane.newest))

    @property
    def is_drained(self) -> bool:
        return not self._states and not any(lane.frames for lane in self.lanes.values())

    def write_states(self, writer: EpisodeWriter) -> bool:
        """A batch at most, so that the caller keeps its deadlines. Returns whether that left a backlog."""
        freed, waiting = 0, len(self._states)
        for _ in range(min(waiting, _STATE_BATCH)):
            lane, sequence, (stream, arrival_ns, payload, attachment, size) = self._states.popleft()
            freed += size
            arrival_ns += self._offset_ns
            if not isinstance(payload, bytes):
                self._reject(
                    writer,
                    lane,
                    arrival_ns,
                    sequence,
                    None,
                    "it is over the limit of 64 MB"
                    if "key" in stream.metadata
                    else "it is too large, or could not be read",
                )
                continue
            try:
                data, whole = stream.encode(payload)
            except MalformedError as error:
                self._reject(writer, lane, arrival_ns, sequence, payload, str(error))
                continue
            if len(payload) != lane.payload_bytes:
                self._note_joints(lane, payload)
            if not whole:
                self._write_beside(writer, lane, RAW_SUFFIX, arrival_ns, sequence, payload)
                self._warnings.warn(
                    (stream.name, "copied"),
                    f"{stream.name}: JSON cannot hold all of a message (unknown fields, or infinity); "
                    f"its bytes are also kept in {stream.name}{RAW_SUFFIX}",
                )
            if attachment:
                self._write_beside(writer, lane, LINEAGE_SUFFIX, arrival_ns, sequence, attachment)
            if not lane.channel:
                lane.channel = writer.channel(stream.name, stream.form or OPAQUE, stream.metadata)
            writer.add(lane.channel, arrival_ns, sequence, data)
            lane.written += 1
        self._budget.release(freed)
        return waiting > _STATE_BATCH

    def write_frames(self, writer: EpisodeWriter) -> bool:
        """The next frame of each camera, if it is encoded. Returns whether there was any."""
        ready = [lane for lane in self.lanes.values() if lane.frames and lane.frames[0][3].done()]
        for lane in ready:
            arrival_ns, sequence, attachment, future = lane.frames.popleft()
            frame, name = future.result(), lane.stream.name
            self._budget.release(frame.charged)
            arrival_ns += self._offset_ns
            if frame.form is None:
                self._reject(writer, lane, arrival_ns, sequence, frame.data, frame.problem)
                continue
            if lane.size not in (None, frame.size):
                self._warnings.warn(
                    (name, "size"), f"{name}: the resolution changed to {frame.size[0]}×{frame.size[1]}"
                )
            if attachment:
                self._write_beside(writer, lane, LINEAGE_SUFFIX, arrival_ns, sequence, attachment)
            writer.add_frame(writer.channel(name, frame.form, lane.stream.metadata), arrival_ns, sequence, frame.data)
            lane.size = frame.size
            lane.written += 1
        return bool(ready)

    def abandon(self) -> None:
        """Counts whatever still waits as dropped. Intake must have stopped."""
        self._abandoning = True
        while self._states:
            lane, _, item = self._states.popleft()
            self._budget.release(item[4])
            lane.abandoned += 1
        for lane in self.lanes.values():
            while lane.frames:
                lane.frames.popleft()[3].add_done_callback(lambda done: self._budget.release(done.result().charged))
            lane.abandoned = lane.received - lane.shed - lane.written - lane.malformed
            lane.newest = lane.compress = None

    def _encode(
        self, lane: Lane, arrival_ns: int, payload: bytes | Frame, charged: int, before: "Future[_Encoded] | None"
    ) -> _Encoded:
        """Runs on the pool, which starts jobs in order, so `before` is running or done."""
        if before:  # video is encoded in order
            wait([before])
        compress = lane.compress
        if self._abandoning or compress is None:
            return _Encoded(charged)
        try:
            frame = payload if isinstance(payload, Frame) else from_wire(payload)
            form, data = store_frame(compress(frame, arrival_ns, hurry=self.hurrying()), lane.stream.name)
        except Exception as error:  # whatever an encoder makes of a frame, its bytes are kept
            kept = bytes(payload.data) if isinstance(payload, Frame) else payload
            return _Encoded(charged, data=kept, problem=explain(error))
        self._budget.release(charged - len(data) - OVERHEAD_BYTES)
        return _Encoded(len(data) + OVERHEAD_BYTES, form, data, (frame.width, frame.height))

    def _note_joints(self, lane: Lane, payload: bytes) -> None:
        name, table = lane.stream.name, lane.stream.table if "key" in lane.stream.metadata else None
        lane.payload_bytes = len(payload)
        positions = codec_for(table).decode(payload).get("jnt_pos") if table else None
        if isinstance(positions, tuple):
            if lane.joints not in (0, len(positions)):
                self._warnings.warn((name, "size"), f"{name}: the joint count changed to {len(positions)}")
            lane.joints = len(positions)

    def _reject(
        self, writer: EpisodeWriter, lane: Lane, arrival_ns: int, sequence: int, payload: bytes | None, problem: str
    ) -> None:
        name = lane.stream.name
        lane.malformed += 1
        if payload is not None:
            self._write_beside(writer, lane, RAW_SUFFIX, arrival_ns, sequence, payload)
        fate = "is not kept" if payload is None else f"is kept in {name}{RAW_SUFFIX}"
        self._warnings.warn((name, "malformed"), f"{name}: a malformed message {fate} ({problem})")

    @staticmethod
    def _write_beside(
        writer: EpisodeWriter, lane: Lane, suffix: str, arrival_ns: int, sequence: int, data: bytes
    ) -> None:
        name = lane.stream.name
        writer.add(writer.channel(name + suffix, OPAQUE, {"of": name}), arrival_ns, sequence, data)
