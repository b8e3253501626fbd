"""One take's messages, from the queue through the encoders into its writer."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ...episodes.writer import EpisodeWriter
from ...errors import MalformedError, explain
from ...messages.channels import RAW_SUFFIX
from ...messages.flatbuffers.codec import codec_for
from ...messages.images.compression import Codecs
from ...messages.spec import Origin, Role
from ...messages.stored import Stored
from ...terminal import Throttle
from .budget import Budget
from .encoders import EncoderPool, FrameEncoder
from .lane import EncodedFrame, Lane, PendingFrame
from .streams import Arrival, Stream, Uncopied, bytes_of

# After this many states, the take's thread looks at its deadlines and at the cameras.
_STATE_BATCH = 1000
# After writing frames for this long, it looks at its deadlines and at the states, however slow the disk is.
_FRAME_BATCH_S = 0.01
# A state that goes on across the take's start with no longer pause is flowing: its earlier value adds nothing.
_FLOWING_NS = 150_000_000


class _EncodedBatch(NamedTuple):
    """A topic's share of a batch, encoded in one go."""

    channel: int
    data: Iterator[bytes]


class Pipeline:
    """`put` is called by intake and never blocks. Everything else runs on the take's thread."""

    def __init__(self, budget: Budget, pool: EncoderPool, codecs: Codecs, offset_ns: int, warnings: Throttle) -> None:
        """`offset_ns` turns the recorder's clock into Unix time."""
        self.lanes: dict[str, Lane] = {}
        self.frames = FrameEncoder(budget, pool, codecs)
        self.latched_count = 0
        self.budget = budget
        self._offset_ns = offset_ns
        self._warnings = warnings
        self._states: deque[tuple[Lane, int, Arrival]] = deque()  # the int is its sequence number

    def add_lane(self, stream: Stream) -> None:
        before = None if stream.latched else stream.last  # latched messages are in the take itself
        lane = Lane(stream, self.frames.new_compressor() if stream.to_frame else None, before)
        self.lanes = {**self.lanes, stream.name: lane}  # a new dict, since other threads walk this one

    def put(self, arrival: Arrival) -> None:
        stream, time_ns, payload, _, size = arrival
        lane = self.lanes[stream.name]
        if lane.compress is None:
            stream.last = arrival
        if not lane.received:
            lane.first_ns = time_ns
        lane.received += 1
        if not self.budget.reserve(size, lane.compress is not None):
            lane.shed += 1
        elif lane.compress is None or payload is None:
            self._states.append((lane, lane.received, arrival))
        else:
            self.frames.submit(lane, arrival)

    @property
    def first_ns(self) -> int | None:
        """The first arrival, on the recorder's clock."""
        return min((lane.first_ns for lane in self.lanes.values() if lane.first_ns is not None), default=None)

    @property
    def is_empty(self) -> bool:
        return sum(lane.received for lane in self.lanes.values()) <= self.latched_count

    @property
    def is_drained(self) -> bool:
        return not self._states and not any(lane.frames for lane in self.lanes.values())

    @property
    def waiting_states(self) -> int:
        return len(self._states)

    def write_states(self, writer: EpisodeWriter) -> bool:
        """A batch at most, so that the caller keeps its deadlines. Returns whether that left a backlog."""
        waiting = len(self._states)
        batch = [self._states.popleft() for _ in range(min(waiting, _STATE_BATCH))]
        by_lane: defaultdict[Lane, list[Arrival]] = defaultdict(list)
        for lane, _, arrival in batch:
            by_lane[lane].append(arrival)
        self.budget.release(sum([arrival.charged_bytes for _, _, arrival in batch]))
        encoded = {lane: self._encode_together(writer, lane, arrivals) for lane, arrivals in by_lane.items()}
        for lane, sequence, arrival in batch:
            if together := encoded[lane]:
                writer.add(together.channel, arrival.time_ns + self._offset_ns, sequence, next(together.data))
                lane.written += 1
            else:
                self._write_state(writer, lane, sequence, arrival)
        return waiting > _STATE_BATCH

    def _encode_together(self, writer: EpisodeWriter, lane: Lane, arrivals: list[Arrival]) -> _EncodedBatch | None:
        payloads = [arrival.payload for arrival in arrivals if arrival.payload and not arrival.attachment]
        encode_batch = lane.stream.encode_batch
        if not (encode_batch and len(payloads) == len(arrivals) and (batch := encode_batch(payloads))):
            return None
        self._note_joints(lane, arrivals[0])
        if lane.estimates_loss:
            lane.estimate.stamps += batch.stamps_ns
        return _EncodedBatch(writer.state_channel(lane.stream.spec, batch.encoding), iter(batch.data))

    def _write_state(self, writer: EpisodeWriter, lane: Lane, sequence: int, arrival: Arrival) -> None:
        stream, time_ns, payload, attachment, _ = arrival
        time_ns += self._offset_ns
        try:
            if payload is None:
                raise MalformedError("it is over the limit of 64 MB, or could not be read")
            encoding, data, ts_ns, raw = stream.encode(payload)
        except Exception as error:  # whatever an encoder makes of a message, its bytes and the take are kept
            self._reject(writer, lane, time_ns, sequence, bytes_of(payload), explain(error))
            return
        self._note_joints(lane, arrival)
        if raw is not None and stream.spec.origin is not Origin.ROS2:  # where that is routine
            self._warnings.warn(
                (stream.name, "copied"),
                f"{stream.name}: JSON cannot hold all of a message (unknown fields, or infinity); "
                f"its bytes are also kept in {stream.name}{RAW_SUFFIX}",
            )
        writer.write(stream.spec, Stored(stream.name, encoding, time_ns, sequence, data, raw, attachment))
        lane.written += 1
        if lane.estimates_loss and ts_ns is not None:
            lane.estimate.stamps.append(ts_ns)

    def write_frames(self, writer: EpisodeWriter) -> bool:
        """A batch at most of the frames that are encoded. Returns whether that may have left some."""
        end_s = time.monotonic() + _FRAME_BATCH_S
        while True:
            ready = [(lane, done) for lane in self.lanes.values() if lane.frames and (done := lane.frames[0].encoded)]
            if not ready:
                return False
            for lane, encoded in ready:
                self._write_frame(writer, lane, lane.frames.popleft(), encoded)
            if time.monotonic() >= end_s:
                return True

    def _write_frame(self, writer: EpisodeWriter, lane: Lane, frame: PendingFrame, encoded: EncodedFrame) -> None:
        spec, time_ns = lane.stream.spec, frame.time_ns + self._offset_ns
        self.budget.release(encoded.charged_bytes)
        if encoded.stored is None:
            self._reject(writer, lane, time_ns, frame.sequence, encoded.rejected, encoded.problem)
            return
        encoding, data, facts = encoded.stored
        if lane.size not in (None, (facts.width, facts.height)):
            change = f"{spec.name}: the resolution changed to {facts.width}×{facts.height}"
            self._warnings.warn((spec.name, "size"), change)
        message = Stored(spec.name, encoding, time_ns, frame.sequence, data, None, frame.attachment)
        writer.write(spec, message, facts=facts)
        lane.size = (facts.width, facts.height)
        lane.written += 1
        if lane.estimates_loss:
            lane.estimate.stamps.append(facts.ts_ns)

    def write_earlier_messages(self, writer: EpisodeWriter) -> None:
        """Each topic's last message from before the take. Call it once flowing states have had time to show."""
        if (first_ns := self.first_ns) is None or self.is_empty:
            return
        for lane in self.lanes.values():
            before, lane.before = lane.before, None
            if before is None or before.payload is None or _is_flowing(lane, before):
                continue
            with suppress(Exception):  # a malformed one is no message of the take, so it is neither kept nor counted
                payload = bytes(before.payload.buffer) if isinstance(before.payload, Uncopied) else before.payload
                message = lane.stream.encode(payload)
                writer.write_before(lane.stream.spec, message.encoding, message.data, first_ns + self._offset_ns)

    def estimate_loss(self, *, is_final: bool = False) -> None:
        for lane in self.lanes.values():
            lane.estimate_loss(is_final=is_final)

    def abandon(self) -> None:
        """Counts whatever still waits as dropped. Intake must have stopped."""
        self.budget.release(sum(arrival.charged_bytes for _, _, arrival in self._states))
        self._states.clear()
        self.frames.abandon(self.lanes.values())
        for lane in self.lanes.values():
            lane.abandoned = lane.received - lane.shed - lane.written - lane.malformed

    def _note_joints(self, lane: Lane, arrival: Arrival) -> None:
        """Another number of joints shows in a message's size."""
        spec = lane.stream.spec
        if arrival.charged_bytes != lane.joints_counted_at_bytes and spec.origin is Origin.ZENOH and spec.table:
            lane.joints_counted_at_bytes = arrival.charged_bytes
            joints = len(codec_for(spec.table).decode(arrival.payload).get("jnt_pos", ()))
            if joints and lane.joints not in (0, joints):
                self._warnings.warn((spec.name, "size"), f"{spec.name}: the joint count changed to {joints}")
            lane.joints = joints or lane.joints

    def _reject(
        self, writer: EpisodeWriter, lane: Lane, time_ns: int, sequence: int, payload: bytes | None, problem: str
    ) -> None:
        name = lane.stream.name
        lane.malformed += 1
        if payload is not None:
            writer.write_beside(name, RAW_SUFFIX, time_ns, sequence, payload)
        fate = "is not kept" if payload is None else f"is kept in {name}{RAW_SUFFIX}"
        self._warnings.warn((name, "malformed"), f"{name}: a malformed message {fate} ({problem})")


def _is_flowing(lane: Lane, before: Arrival) -> bool:
    spec = lane.stream.spec
    goes_on = lane.first_ns is not None and lane.first_ns - before.time_ns < _FLOWING_NS and lane.received > 2
    return spec.role is Role.STATE and not spec.on_change and goes_on
