"""Random access to any MCAP file: through its summary if it has a usable one, else by one scan."""

import heapq
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from isal.isal_zlib import crc32
from mcap.opcode import Opcode
from numpy.typing import NDArray

from ...errors import DataError, MalformedError, explain
from .records import (
    FRAME,
    MAGIC,
    MESSAGE,
    Block,
    Cursor,
    MetadataIndex,
    RawMessage,
    Source,
    frames_of,
    message_at,
    messages_of,
    parse,
    read_attachment,
    read_block,
)
from .scanning import Contents, scan

FOREVER_NS = 2**64
_FOOTER = struct.Struct("<BQQQI8s")
_HEAD = np.dtype([("opcode", "u1"), ("length", "<i8"), ("channel_and_sequence", "V6"), ("log_time", "<i8")])


class Index:
    def __init__(self, path: Path, source: Source | None = None) -> None:
        try:
            self.source = source or Source(path)
            if self.source.read(0, len(MAGIC)) != MAGIC:
                raise DataError(f"{path} is {'not an MCAP file' if self.source.size else 'empty'}")
            self.contents = _read_summary(self.source) or scan(self.source)
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror or explain(error)}") from None
        self.blocks = sorted(self.contents.blocks, key=lambda block: block.start_ns)
        self.start_ns = self.blocks[0].start_ns if self.blocks else 0
        self.end_ns = max((block.end_ns for block in self.blocks), default=0)

    def blocks_of(self, channels: Collection[int]) -> list[Block]:
        return [block for block in self.blocks if not block.channels.keys().isdisjoint(channels)]

    def read(self, block: Block) -> bytes:
        try:
            return read_block(self.source, block)
        except MalformedError as error:
            raise self._damaged(block, error) from None

    def attachment(self, name: str) -> bytes | None:
        """None if there is none, or if it is damaged."""
        with suppress(MalformedError, StopIteration):
            return read_attachment(self.source, next(a for a in self.contents.attachments if a.name == name)).data
        return None

    def _damaged(self, block: Block, error: MalformedError) -> MalformedError:
        return MalformedError(
            f"{self.source.path} is damaged at byte {block.offset} ({error}); run hex-flow-data recover on it"
        )

    def entries(self, block: Block, channels: Collection[int]) -> NDArray[np.uint64]:
        """The log time and the offset of each message of these channels in a block, in time order."""
        indexes = [block.channels[channel] for channel in channels if channel in block.channels]
        try:
            if all(indexes):
                rows = np.concatenate([self._message_index(offset) for offset in indexes])
            else:
                data = read_block(self.source, block)
                starts = [start for opcode, start, _ in frames_of(data) if opcode == Opcode.MESSAGE]
                heads = [(MESSAGE.unpack_from(data, start), start) for start in starts]
                rows = np.array([(head[4], start) for head, start in heads if head[2] in channels], np.uint64)
        except MalformedError as error:
            raise self._damaged(block, error) from None
        rows = rows.reshape(-1, 2)
        return rows[np.lexsort((rows[:, 1], rows[:, 0]))]

    def _message_index(self, offset: int) -> NDArray[np.uint64]:
        opcode, length, _, size = Cursor(self.source.read(offset, 15)).numbers("BQHI")
        data = self.source.read(offset + 15, size)
        if opcode != Opcode.MESSAGE_INDEX or len(data) != size or size % 16 or size + 6 > length:
            raise MalformedError("a message index is wrong")
        return np.frombuffer(data, "<u8")

    def span_ns(self, channels: Collection[int]) -> tuple[int, int]:
        """The first and last log time of channels that have messages."""
        blocks = self.blocks_of(channels)
        first, last = self.entries(blocks[0], channels), self.entries(blocks[-1], channels)
        return (int(first[0, 0]), int(last[-1, 0])) if len(first) and len(last) else (0, 0)

    def block_messages(self, block: Block, channels: Collection[int]) -> list[RawMessage]:
        """In time order."""
        data = self.read(block)
        if all(block.channels.values()) and any(channel not in channels for channel in block.channels):
            return [message_at(data, start) for start in self.entries(block, channels)[:, 1].tolist()]
        return sorted((m for m in messages_of(data) if m.channel in channels), key=lambda message: message.log_time)

    def payloads(self, block: Block, channels: Collection[int]) -> tuple[NDArray[np.int64], list[bytes]]:
        """The log times and the data of `block_messages`, at a fraction of the cost."""
        data, entries = self.read(block), self.entries(block, channels).astype(np.int64)
        starts = entries[:, 1]
        heads = (
            np.frombuffer(data, np.uint8)
            .take(starts[:, None] + np.arange(_HEAD.itemsize), mode="clip")
            .view(_HEAD)[:, 0]
        )
        if (heads["opcode"] != Opcode.MESSAGE).any() or (heads["log_time"] != entries[:, 0]).any():
            raise self._damaged(block, MalformedError("an index does not match its messages"))
        ends = starts + FRAME.size + heads["length"]
        return entries[:, 0], [data[a:b] for a, b in zip((starts + MESSAGE.size).tolist(), ends.tolist(), strict=True)]

    def messages(
        self, channels: Collection[int], start_ns: int = 0, end_ns: int = FOREVER_NS, first: Collection[int] = ()
    ) -> Iterator[RawMessage]:
        """Those in [start_ns, end_ns) by log time; on a tie, channels in `first` lead.

        Only the blocks that overlap the current time are in memory.
        """
        blocks = [b for b in self.blocks_of(channels) if b.end_ns >= start_ns and b.start_ns < end_ns]
        heap: list[tuple[int, bool, int, RawMessage, Iterator[RawMessage]]] = []
        opened = 0
        while heap or opened < len(blocks):
            if opened < len(blocks) and (not heap or blocks[opened].start_ns <= heap[0][0]):
                number, opened = opened, opened + 1
                inside = [m for m in self.block_messages(blocks[number], channels) if start_ns <= m.log_time < end_ns]
                if first:
                    inside.sort(key=lambda message: (message.log_time, message.channel not in first))
                rest = iter(inside)
            else:
                _, _, number, message, rest = heapq.heappop(heap)
                yield message
            if following := next(rest, None):
                heapq.heappush(heap, (following.log_time, following.channel not in first, number, following, rest))


def summary_bytes(source: Source) -> bytes | None:
    """The summary and the footer up to its checksum: empty if the file has none, None if it is damaged."""
    footer_start = source.size - _FOOTER.size
    if footer_start < len(MAGIC):
        return None
    opcode, _, start, _, checksum, magic = _FOOTER.unpack(source.read(footer_start, _FOOTER.size))
    if opcode != Opcode.FOOTER or magic != MAGIC or start > footer_start:
        return None
    data = source.read(start, footer_start - start + 25) if start else b""
    return None if data and checksum and crc32(data) != checksum else data


def _read_summary(source: Source) -> Contents | None:
    """None unless the summary is intact and tells everything."""
    if not (data := summary_bytes(source)):
        return None
    found = Contents(finished=True)
    try:
        _, length = Cursor(source.read(len(MAGIC), FRAME.size)).numbers("BQ")
        found.note(parse(Opcode.HEADER, source.read(len(MAGIC) + FRAME.size, min(length, 2**16))))
        for opcode, begin, end in frames_of(data[:-25]):
            record = parse(opcode, data[begin + FRAME.size : end])
            if isinstance(record, Block):
                found.blocks.append(record)
            elif isinstance(record, MetadataIndex):
                body = source.read(record.offset + FRAME.size, max(record.length - FRAME.size, 0))
                found.note(parse(Opcode.METADATA, body))
            else:
                found.note(record)
    except MalformedError:
        return None
    if (statistics := found.statistics) is None:
        return None
    found.counts.update({channel: count for channel, count in statistics.counts.items() if count})
    indexed = set().union(*(block.channels for block in found.blocks))
    complete = (
        (statistics.chunks, statistics.metadata) == (len(found.blocks), len(found.metadata))
        and statistics.messages == found.counts.total()
        and found.counts.keys() <= indexed & found.channels.keys()
        and all(channel.schema_id in (0, *found.schemas) for channel in found.channels.values())
    )
    found.blocks = [block for block in found.blocks if block.channels]
    return found if complete else None
