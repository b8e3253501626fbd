"""Writes an indexed MCAP file with LZ4 chunks.

The mcap library writes every record but the messages and their index. Its own Writer spends ten times as long on a
message as this does, which was a third of the recorder's time, and copies each chunk five times.
"""

import struct
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Protocol

import lz4.frame
from isal.isal_zlib import crc32
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.records import (
    Attachment,
    AttachmentIndex,
    Channel,
    ChunkIndex,
    DataEnd,
    Header,
    McapRecord,
    Metadata,
    MetadataIndex,
    Schema,
    Statistics,
    SummaryOffset,
)
from mcap.writer import MCAP0_MAGIC

CHUNK_BYTES = 2 * 2**20

_RECORD_HEAD = struct.Struct("<BQ")  # opcode, length of the rest
_MESSAGE_HEAD = struct.Struct("<BQHIQQ")  # and channel, sequence, log time, publish time
_CHUNK_FACTS = struct.Struct("<QQQII")  # start, end, size, CRC, and the length of the compression's name
_SIZE = struct.Struct("<Q")
_INDEX_HEAD = struct.Struct("<BQHI")  # and channel, bytes of entries
_FOOTER_HEAD = struct.Struct("<BQQQ")  # and where the summary and its offsets start; the CRC follows
_CRC = struct.Struct("<I")
_MESSAGE, _MESSAGE_HEAD_BYTES = int(Opcode.MESSAGE), _MESSAGE_HEAD.size
_MESSAGE_FIELD_BYTES = _MESSAGE_HEAD.size - _RECORD_HEAD.size
_pack_message_head = _MESSAGE_HEAD.pack


class Sink(Protocol):
    def write(self, data: bytes) -> None: ...

    def tell(self) -> int: ...


def _bytes_of(records: Iterable[McapRecord]) -> bytes:
    builder = RecordBuilder()
    for record in records:
        record.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]


class McapWriter:
    def __init__(self, sink: Sink, profile: str, library: str) -> None:
        self._sink = sink
        self._schemas: list[Schema] = []
        self._channels: list[Channel] = []
        self._chunks: list[ChunkIndex] = []
        self._attachments: list[AttachmentIndex] = []
        self._metadata: list[MetadataIndex] = []
        self._counts: Counter[int] = Counter()
        # The chunk that is being filled. For each channel, its index is log time, offset, log time, offset...
        self._parts: list[bytes] = []
        self._size = 0
        self._indexes: dict[int, list[int]] = {}
        self.compressed_channels: set[int] = set()  # a chunk of these alone is stored as it is
        sink.write(MCAP0_MAGIC + _bytes_of([Header(profile, library)]))

    def register_schema(self, name: str, encoding: str, data: bytes) -> int:
        self._schemas.append(schema := Schema(len(self._schemas) + 1, data, encoding, name))
        self._define(schema)
        return schema.id

    def register_channel(self, topic: str, encoding: str, schema: int, metadata: Mapping[str, str]) -> int:
        self._channels.append(channel := Channel(len(self._channels) + 1, topic, encoding, dict(metadata), schema))
        self._define(channel)
        return channel.id

    def _define(self, definition: Schema | Channel) -> None:
        """Also outside the chunk, since until there is a summary one bad chunk would cost a topic its name."""
        self._parts.append(data := _bytes_of([definition]))
        self._size += len(data)
        self._sink.write(data)

    def add_message(self, channel: int, log_time: int, data: bytes, publish_time: int, sequence: int = 0) -> None:
        length = len(data)
        head = _pack_message_head(_MESSAGE, _MESSAGE_FIELD_BYTES + length, channel, sequence, log_time, publish_time)
        self._parts += head, data
        try:
            self._indexes[channel] += log_time, self._size
        except KeyError:
            self._indexes[channel] = [log_time, self._size]
        self._size += _MESSAGE_HEAD_BYTES + length
        if self._size > CHUNK_BYTES:
            self.flush()

    def add_metadata(self, name: str, data: Mapping[str, str]) -> None:
        record = _bytes_of([Metadata(name, dict(data))])
        self._metadata.append(MetadataIndex(self._sink.tell(), len(record), name))
        self._sink.write(record)

    def add_attachment(self, create_time: int, log_time: int, name: str, media_type: str, data: bytes) -> None:
        record = _bytes_of([Attachment(create_time, log_time, name, media_type, data)])
        offset = self._sink.tell()
        self._attachments.append(
            AttachmentIndex(offset, len(record), log_time, create_time, len(data), name, media_type)
        )
        self._sink.write(record)

    def flush(self) -> None:
        """Writes the chunk, if it holds a message."""
        if not self._indexes:
            return
        records, indexes = b"".join(self._parts), self._indexes
        self._parts, self._size, self._indexes = [], 0, {}
        start_ns = min(min(index[::2]) for index in indexes.values())
        end_ns = max(max(index[::2]) for index in indexes.values())
        compression = "" if indexes.keys() <= self.compressed_channels else "lz4"
        packed = lz4.frame.compress(records) if compression else records
        facts = _CHUNK_FACTS.pack(start_ns, end_ns, len(records), crc32(records), len(compression))
        facts += compression.encode() + _SIZE.pack(len(packed))
        length = _RECORD_HEAD.size + len(facts) + len(packed)
        start, index_offsets, index_records = self._sink.tell(), {}, b""
        for channel, index in indexes.items():
            self._counts[channel] += len(index) // 2
            index_offsets[channel] = start + length + len(index_records)
            entries = array("Q", index).tobytes()  # little-endian, as is every machine that Zenoh has wheels for
            rest = _INDEX_HEAD.size - _RECORD_HEAD.size + len(entries)
            index_records += _INDEX_HEAD.pack(Opcode.MESSAGE_INDEX, rest, channel, len(entries)) + entries
        for part in (_RECORD_HEAD.pack(Opcode.CHUNK, length - _RECORD_HEAD.size) + facts, packed, index_records):
            self._sink.write(part)
        self._chunks.append(
            ChunkIndex(
                chunk_length=length,
                chunk_start_offset=start,
                compression=compression,
                compressed_size=len(packed),
                message_end_time=end_ns,
                message_index_length=len(index_records),
                message_index_offsets=index_offsets,
                message_start_time=start_ns,
                uncompressed_size=len(records),
            )
        )

    def finish(self) -> None:
        self.flush()
        self._sink.write(_bytes_of([DataEnd(0)]))
        groups: dict[Opcode, Iterable[McapRecord]] = {
            Opcode.SCHEMA: self._schemas,
            Opcode.CHANNEL: self._channels,
            Opcode.STATISTICS: [self._statistics()],
            Opcode.CHUNK_INDEX: self._chunks,
            Opcode.ATTACHMENT_INDEX: self._attachments,
            Opcode.METADATA_INDEX: self._metadata,
        }
        start, summary, offsets = self._sink.tell(), b"", []
        for opcode, records in groups.items():
            group = _bytes_of(records)
            offsets.append(SummaryOffset(opcode, start + len(summary), len(group)))
            summary += group
        rest = _FOOTER_HEAD.size - _RECORD_HEAD.size + _CRC.size
        summary += _bytes_of(offsets) + _FOOTER_HEAD.pack(Opcode.FOOTER, rest, start, start + len(summary))
        self._sink.write(summary + _CRC.pack(crc32(summary)) + MCAP0_MAGIC)

    def _statistics(self) -> Statistics:
        return Statistics(
            attachment_count=len(self._attachments),
            channel_count=len(self._channels),
            channel_message_counts=dict(self._counts),
            chunk_count=len(self._chunks),
            message_count=self._counts.total(),
            message_end_time=max((chunk.message_end_time for chunk in self._chunks), default=0),
            message_start_time=min((chunk.message_start_time for chunk in self._chunks), default=0),
            metadata_count=len(self._metadata),
            schema_count=len(self._schemas),
        )
