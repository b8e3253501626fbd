"""Messages in the forms that episodes and the live view hold: JSON, FlatBuffers and Foxglove's protobuf."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from foxglove_schemas_protobuf.CompressedVideo_pb2 import CompressedVideo
from foxglove_schemas_protobuf.RawImage_pb2 import RawImage
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError

from ..errors import MalformedError
from .channels import ChannelEncoding
from .flatbuffers.codec import codec_for
from .flatbuffers.reflection import Table
from .images.frames import RAW_FORMATS, Frame, compressed_frame, raw_frame
from .json.documents import fill_absent, has_infinity, to_json
from .json.schema import table_schema

COMPRESSED_IMAGE = "foxglove.CompressedImage"
COMPRESSED_VIDEO = "foxglove.CompressedVideo"
RAW_IMAGE = "foxglove.RawImage"
IMAGE_TYPES: dict[str, Any] = {
    COMPRESSED_IMAGE: CompressedImage,
    COMPRESSED_VIDEO: CompressedVideo,
    RAW_IMAGE: RawImage,
}


_LENGTH_DELIMITED = 2  # protobuf's wire type of bytes


class Stored(NamedTuple):
    """A message as an episode holds it."""

    topic: str
    encoding: ChannelEncoding
    arrival_ns: int
    sequence: int
    data: bytes
    raw: bytes | None = None  # what arrived, if `data` could not hold all of it
    attachment: bytes | None = None


class Encoded(NamedTuple):
    """A message in its stored form, before it has a place in an episode."""

    encoding: ChannelEncoding
    data: bytes
    ts_ns: int | None = None  # its own stamp
    raw: bytes | None = None  # for `<topic>/raw`, if `data` could not hold all of it


def reshaped_name(topic: str) -> str:
    """The schema's name for a ROS topic as JSON. Under its ROS type's, viewers would expect ROS's own fields."""
    return f"{topic} as JSON"


def json_encoding(name: str, schema: bytes) -> ChannelEncoding:
    return ChannelEncoding("json", name, "jsonschema", schema)


@lru_cache(maxsize=128)
def table_encoding(table: Table, state_format: str) -> ChannelEncoding:
    if state_format == "flatbuffer":
        return ChannelEncoding("flatbuffer", table.full_name, "flatbuffer", table.bfbs)
    return json_encoding(table.name, table_schema(table))


@cache
def image_encoding(name: str) -> ChannelEncoding:
    files = FileDescriptorSet()
    descriptor = IMAGE_TYPES[name].DESCRIPTOR.file
    for file in (*descriptor.dependencies, descriptor):
        file.CopyToProto(files.file.add())
    return ChannelEncoding("protobuf", name, "protobuf", files.SerializeToString())


class StateEncoder:
    """Turns the wire messages of one table into their stored form."""

    def __init__(self, table: Table, state_format: str) -> None:
        self.encoding = table_encoding(table, state_format)
        self._table = table
        self._codec = codec_for(table)
        self._as_json = state_format == "json"
        self._full_count = len(table.fields) if table.is_state else 0

    def encode(self, payload: bytes) -> Encoded:
        """Raises MalformedError."""
        values, whole = self._codec.read(payload)
        ts_ns = values.get("ts_ns")
        if not self._as_json:
            return Encoded(self.encoding, payload, ts_ns)
        if len(values) < self._full_count:
            fill_absent(self._table, values)
        data = to_json(values)
        return Encoded(self.encoding, data, ts_ns, None if whole and not has_infinity(values, data) else payload)


def store_frame(frame: Frame, frame_id: str) -> tuple[ChannelEncoding, bytes]:
    if frame.format in RAW_FORMATS:
        name = RAW_IMAGE
        step = len(frame.data) // frame.height
        message = RawImage(width=frame.width, height=frame.height, encoding=frame.format, step=step)
    else:
        name = COMPRESSED_VIDEO if frame.format == "h264" else COMPRESSED_IMAGE
        message = IMAGE_TYPES[name](format=frame.format)
    message.timestamp.seconds, message.timestamp.nanos = divmod(frame.ts_ns, 1_000_000_000)
    message.frame_id = frame_id
    # Protobuf takes fields in any order. Setting this one on the message would copy the picture twice more.
    tag = message.DESCRIPTOR.fields_by_name["data"].number << 3 | _LENGTH_DELIMITED
    return image_encoding(name), b"".join(
        (message.SerializeToString(), _varint(tag), _varint(len(frame.data)), frame.data)
    )


def _varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first; the eighth says that more follow."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _parse_image(schema_name: str, data: bytes) -> tuple[int, Any]:
    try:
        message = IMAGE_TYPES[schema_name].FromString(data)
    except DecodeError:
        raise MalformedError(f"not a {schema_name}") from None
    return message.timestamp.seconds * 1_000_000_000 + message.timestamp.nanos, message


def stamp_of(schema_name: str, data: bytes) -> int:
    ts_ns, _ = _parse_image(schema_name, data)
    return ts_ns


def load_frame(schema_name: str, data: bytes) -> Frame:
    ts_ns, message = _parse_image(schema_name, data)
    if schema_name == RAW_IMAGE:
        kind = "mono16" if message.encoding == "16UC1" else message.encoding
        if kind in RAW_FORMATS:
            return raw_frame(ts_ns, kind, message.width, message.height, message.data)
        raise MalformedError(f"images of encoding {kind!r} are not supported")
    if message.format == "h264":
        return Frame(ts_ns, "h264", 0, 0, message.data)
    if frame := compressed_frame(ts_ns, message.data):
        return frame
    raise MalformedError(f"the {message.format!r} image is not JPEG, PNG or H.264")
