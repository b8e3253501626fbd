"""A topic as the recorder keeps it, and its messages as they arrive."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsBytes

from ...messages.channels import OPAQUE
from ...messages.flatbuffers.batches import Batch, BatchEncoder
from ...messages.images.frames import Frame, from_wire
from ...messages.json.topics import JsonEncoder
from ...messages.spec import Decoding, TopicSpec
from ...messages.stored import Encoded, StateEncoder


def _opaque(payload: bytes) -> Encoded:
    return Encoded(OPAQUE, payload)


@dataclass(eq=False)
class Stream:
    """Its source gives it `encode`, or for a camera `to_frame`.

    Both turn one of the source's own payloads into what is stored, and raise MalformedError if they cannot. They run
    on any thread but the source's, and may be called twice for a payload. `encode` may replace `spec`.
    """

    spec: TopicSpec
    encode: Callable[[Any], Encoded] = _opaque
    to_frame: Callable[[Any], Frame] | None = None
    counts_loss: bool = False  # whether its source knows how many messages never arrived
    encode_batch: Callable[[Sequence[Any]], Batch | None] | None = None  # a faster `encode`, which may decline
    is_shared: bool = False  # whether its source knows of several publishers

    # The recorder keeps these up to date.
    hz: float | None = None  # its declared rate
    heard_ns: int | None = None
    count: int = 0
    last: "Arrival | None" = None  # the newest arrival that is not waiting in the pre-roll
    latched: dict[Hashable, "Arrival"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self.spec.name


class Arrival(NamedTuple):
    stream: Stream
    time_ns: int  # on the recorder's clock
    payload: Any  # None: over the size limit, or unreadable
    attachment: bytes | None
    charged_bytes: int  # against QUEUE_MB


class Uncopied(NamedTuple):
    """A large payload that stays in its source's buffer, since it is seldom needed."""

    buffer: SupportsBytes


def bytes_of(payload: Any) -> bytes | None:
    """What can be kept of a malformed payload."""
    if isinstance(payload, Frame):
        return bytes(payload.data)
    return bytes(payload) if isinstance(payload, SupportsBytes | bytes | memoryview) else None


def wire_stream(spec: TopicSpec, state_format: str) -> Stream:
    """For a topic whose payloads are hex-flow's FlatBuffers, JSON, or bytes of no known type."""
    if spec.is_image:
        return Stream(spec, to_frame=from_wire)
    if spec.table:
        batches = BatchEncoder(spec.table, state_format)
        return Stream(spec, StateEncoder(spec.table, state_format).encode, encode_batch=batches.encode)
    if spec.decoding is Decoding.BYTES:
        return Stream(spec)
    encoder = JsonEncoder(spec)

    def encode(payload: bytes) -> Encoded:
        encoded = encoder.encode(payload)
        stream.spec = encoder.spec
        return encoded

    stream = Stream(spec, encode)
    return stream
