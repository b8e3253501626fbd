"""MCAP records from bytes that may be damaged.

The `mcap` library writes our files, but its readers trust every length, stop at the first fault and
seek a shared file position. Recovery and forked workers need none of that.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import lz4.frame
import zstandard
from isal.isal_zlib import crc32
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Header, Metadata, Schema

from ...errors import MalformedError
from .source import FileSource

MAGIC = b"\x89MCAP0\r\n"
FRAME = struct.Struct("<BQ")  # opcode, length
MESSAGE = struct.Struct("<BQHIQQ")  # opcode, length, channel, sequence, log time, publish time
MAX_CHUNK_BYTES = 2**31  # more is taken for a damaged length
PRIVATE_OPCODES = 0x80  # from here on, records are an application's own
_MAX_LZ4_RATIO = 300  # LZ4 cannot compress more than 255 times
_CHANNEL_ENTRY = struct.Struct("<HQ")  # a channel, and its count or offset
_MAX_PADDING = 256  # later versions may append fields; more than this is a damaged length
_MESSAGE_OPCODE = int(Opcode.MESSAGE)


class RawMessage(NamedTuple):
    log_time: int
    channel: int
    sequence: int
    publish_time: int
    data: bytes


@dataclass(frozen=True)
class Block:
    """A chunk, or a run of messages outside any chunk."""

    offset: int
    length: int
    start_ns: int
    end_ns: int
    channels: dict[int, int]  # channel id → offset of its message index, or 0
    chunked: bool = True


class Cursor:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def take(self, length: int) -> bytes:
        start, self.position = self.position, self.position + length
        if self.position > len(self._data):
            raise MalformedError("a field runs past the end of its record")
        return self._data[start : self.position]

    def numbers(self, codes: str) -> tuple[Any, ...]:
        return struct.unpack("<" + codes, self.take(struct.calcsize("<" + codes)))

    def number(self, code: str) -> int:
        (value,) = self.numbers(code)
        return int(value)

    def sized(self, code: str = "I") -> bytes:
        return self.take(self.number(code))

    def text(self) -> str:
        try:
            return self.sized().decode()
        except UnicodeDecodeError:
            raise MalformedError("a name is not UTF-8") from None

    def text_map(self) -> dict[str, str]:
        data = self.sized()
        inner, result = Cursor(data), {}
        while inner.position < len(data):
            key = inner.text()
            result[key] = inner.text()
        return result

    def channel_map(self) -> dict[int, int]:
        data = self.sized()
        if len(data) % _CHANNEL_ENTRY.size:
            raise MalformedError("a map of channels is cut")
        return dict(_CHANNEL_ENTRY.iter_unpack(data))


@dataclass(frozen=True)
class Statistics:
    messages: int
    metadata: int
    chunks: int
    counts: dict[int, int]


@dataclass(frozen=True)
class MetadataIndex:
    offset: int
    length: int


@dataclass(frozen=True)
class AttachmentIndex:
    offset: int  # of the record
    length: int
    name: str


@dataclass(frozen=True)
class Chunk:
    size: int
    crc: int
    compression: str
    data: bytes

    def records(self) -> bytes:
        """Decompressed and checked."""
        if self.size > MAX_CHUNK_BYTES or (self.compression == "lz4" and self.size > _MAX_LZ4_RATIO * len(self.data)):
            raise MalformedError("a chunk claims an impossible size")
        try:
            data = self._decompress()
        except (RuntimeError, zstandard.ZstdError, MemoryError):
            raise MalformedError("a chunk does not decompress") from None
        if len(data) != self.size or (self.crc and crc32(data) != self.crc):
            raise MalformedError("a chunk fails its checksum")
        return data

    def _decompress(self) -> bytes:
        if self.compression == "lz4":
            return bytes(lz4.frame.LZ4FrameDecompressor().decompress(self.data, self.size + 1))
        if self.compression == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(self.data, read_across_frames=True)
            pieces, left = [], self.size + 1
            while left > 0 and (piece := reader.read(min(left, 2**24))):
                pieces.append(piece)
                left -= len(piece)
            return b"".join(pieces)
        if self.compression:
            raise MalformedError(f"a chunk has the unknown compression {self.compression[:20]!r}")
        return self.data


def _schema(c: Cursor) -> Schema:
    return Schema(id=c.number("H"), name=c.text(), encoding=c.text(), data=c.sized())


def _channel(c: Cursor) -> Channel:
    number, schema = c.numbers("HH")
    return Channel(id=number, schema_id=schema, topic=c.text(), message_encoding=c.text(), metadata=c.text_map())


def _chunk(c: Cursor) -> Chunk:
    _, _, size, crc = c.numbers("QQQI")
    return Chunk(size, crc, c.text(), c.sized("Q"))


def _chunk_index(c: Cursor) -> Block:
    start_ns, end_ns, offset, length = c.numbers("QQQQ")
    block = Block(offset, length, start_ns, end_ns, c.channel_map())
    _ = c.take(8), c.sized(), c.take(16)  # the length of its indexes, its compression, its two sizes
    return block


def _attachment(c: Cursor) -> Attachment:
    log_time, create_time = c.numbers("QQ")
    return Attachment(log_time=log_time, create_time=create_time, name=c.text(), media_type=c.text(), data=c.sized("Q"))


def _attachment_index(c: Cursor) -> AttachmentIndex:
    offset, length, _, _, _ = c.numbers("QQQQQ")
    index = AttachmentIndex(offset, length, c.text())
    c.sized()  # its media type
    return index


def _statistics(c: Cursor) -> Statistics:
    messages, _, _, _, metadata, chunks, _, _ = c.numbers("QHIIIIQQ")
    return Statistics(messages, metadata, chunks, c.channel_map())


def _metadata_index(c: Cursor) -> MetadataIndex:
    index = MetadataIndex(*c.numbers("QQ"))
    c.sized()  # its name
    return index


# Records that we do not use are still walked, which proves their length.
_PARSERS: dict[int, Callable[[Cursor], object]] = {
    Opcode.HEADER: lambda c: Header(profile=c.text(), library=c.text()),
    Opcode.FOOTER: lambda c: c.take(20),
    Opcode.SCHEMA: _schema,
    Opcode.CHANNEL: _channel,
    Opcode.CHUNK: _chunk,
    Opcode.MESSAGE_INDEX: lambda c: (c.take(2), c.sized()),
    Opcode.CHUNK_INDEX: _chunk_index,
    Opcode.ATTACHMENT: _attachment,
    Opcode.ATTACHMENT_INDEX: _attachment_index,
    Opcode.STATISTICS: _statistics,
    Opcode.METADATA: lambda c: Metadata(name=c.text(), metadata=c.text_map()),
    Opcode.METADATA_INDEX: _metadata_index,
    Opcode.SUMMARY_OFFSET: lambda c: c.take(17),
    Opcode.DATA_END: lambda c: c.take(4),
}


def parse(opcode: int, body: bytes) -> object:
    """Any record but a message. Applications' private records give None."""
    if opcode >= PRIVATE_OPCODES:
        return None
    if opcode not in _PARSERS:
        raise MalformedError(f"{opcode:#04x} is not a record type")
    cursor = Cursor(body)
    record = _PARSERS[opcode](cursor)
    if len(body) - cursor.position > _MAX_PADDING:
        raise MalformedError("a record is longer than its contents")
    return record


def frames_of(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The opcode, start and end of each record in a run of records."""
    start, size = 0, len(data)
    while start < size:
        opcode, length = FRAME.unpack_from(data, start) if start + FRAME.size <= size else (0, size)
        end = start + FRAME.size + length
        if end > size or (opcode == _MESSAGE_OPCODE and end - start < MESSAGE.size):
            raise MalformedError("a record is cut")
        yield opcode, start, end
        start = end


def message_at(data: bytes, start: int) -> RawMessage:
    if start + MESSAGE.size > len(data):
        raise MalformedError("an index points outside its chunk")
    opcode, length, channel, sequence, log_time, publish_time = MESSAGE.unpack_from(data, start)
    if opcode != _MESSAGE_OPCODE:
        raise MalformedError("an index points at no message")
    return RawMessage(
        log_time, channel, sequence, publish_time, data[start + MESSAGE.size : start + FRAME.size + length]
    )


def messages_of(data: bytes) -> list[RawMessage]:
    return [message_at(data, start) for opcode, start, _ in frames_of(data) if opcode == _MESSAGE_OPCODE]


def read_attachment(source: FileSource, index: AttachmentIndex) -> Attachment:
    body = source.read(index.offset + FRAME.size, index.length - FRAME.size)
    cursor = Cursor(body)
    attachment, end = _attachment(cursor), cursor.position
    if cursor.number("I") not in (0, crc32(body[:end])):
        raise MalformedError("an attachment fails its checksum")
    return attachment


def read_block(source: FileSource, block: Block) -> bytes:
    """The block's records."""
    if not block.chunked:
        return source.read(block.offset, block.length)
    try:
        return _chunk(Cursor(source.read(block.offset + FRAME.size, block.length - FRAME.size))).records()
    except MalformedError as error:
        raise damaged(source, block, error) from None


def damaged(source: FileSource, block: Block, cause: object) -> MalformedError:
    return MalformedError(f"{source.path} is damaged at byte {block.offset} ({cause}); run hex-flow-data recover on it")
