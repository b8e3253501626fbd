"""Random access to any MCAP file: through its summary if it has a usable one, else by one scan."""

import heapq
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
    damaged,
    frames_of,
    message_at,
    messages_of,
    parse,
    read_attachment,
    read_block,
)
from .scanner import Contents, scan
from .source import FileSource

FOREVER_NS = 2**64
_FOOTER = struct.Struct("<BQQQI8s")  # opcode, length, where the summary and its offsets start, CRC, magic
_CHECKED_FOOTER_BYTES = struct.calcsize("<BQQQ")  # the summary's CRC covers the footer up to itself
_INDEX_ENTRY_BYTES = 16  # log time and offset
_INDEX_HEAD = struct.Struct("<BQHI")  # opcode, length, channel, bytes of entries
_HEAD = np.dtype([("opcode", "u1"), ("length", "<i8"), ("channel", "<u2"), ("sequence", "<u4"), ("log_time", "<i8")])


@dataclass(frozen=True, eq=False)
class Payloads:
    """Messages of one channel, in time order."""

    log_time: NDArray[np.int64]
    sequence: NDArray[np.uint32]
    data: list[bytes]

    def __getitem__(self, part: slice) -> "Payloads":
        return Payloads(self.log_time[part], self.sequence[part], self.data[part])

    def places(self) -> Iterator[tuple[int, int]]:
        """The log time and sequence number of each, which a message shares with its side channels."""
        return zip(self.log_time.tolist(), self.sequence.tolist(), strict=True)


class Index:
    def __init__(self, path: Path, source: FileSource | None = None) -> None:
        try:
            self.source = source or FileSource(path)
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

    def attachment(self, name: str) -> bytes | None:
        """None if there is none, or if it is damaged."""
        if index := next((index for index in self.contents.attachments if index.name == name), None):
            with suppress(MalformedError):
                return read_attachment(self.source, index).data
        return None

    def entries(self, block: Block, channels: Collection[int], records: bytes | None = None) -> NDArray[np.int64]:
        """The log time and the offset of each message of these channels in a block, in time order."""
        indexes = [block.channels[channel] for channel in channels if channel in block.channels]
        if all(indexes):
            rows = np.concatenate([self._message_index(block, offset) for offset in indexes])
        else:
            data = read_block(self.source, block) if records is None else records
            starts = [start for opcode, start, _ in frames_of(data) if opcode == Opcode.MESSAGE]
            messages = [(message_at(data, start), start) for start in starts]
            rows = np.array([(m.log_time, start) for m, start in messages if m.channel in channels], np.uint64)
        rows = rows.reshape(-1, 2).astype(np.int64)
        log_times, offsets = rows.T
        return rows[np.lexsort((offsets, log_times))]

    def _message_index(self, block: Block, offset: int) -> NDArray[np.uint64]:
        opcode, length, _, size = _INDEX_HEAD.unpack(self.source.read(offset, _INDEX_HEAD.size).ljust(_INDEX_HEAD.size))
        data = self.source.read(offset + _INDEX_HEAD.size, size) if size < length else b""
        if opcode != Opcode.MESSAGE_INDEX or len(data) != size or size % _INDEX_ENTRY_BYTES:
            raise damaged(self.source, block, "a message index is wrong")
        return np.frombuffer(data, "<u8")

    def addresses(self, channels: Collection[int]) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """For each message in time order: its block (offset, length, is a chunk), its offset there, its log time."""
        blocks = self.blocks_of(channels)
        entries = [self.entries(block, channels) for block in blocks]
        places = np.array([(block.offset, block.length, block.chunked) for block in blocks], np.int64).reshape(-1, 3)
        log_times, offsets = np.concatenate([np.empty((0, 2), np.int64), *entries]).T
        order = np.argsort(log_times, kind="stable")
        return places.repeat([len(rows) for rows in entries], axis=0)[order], offsets[order], log_times[order]

    def verify(self) -> None:
        if self.contents.finished and summary_bytes(self.source) is None:
            raise MalformedError(f"the summary of {self.source.path} is damaged; run hex-flow-data recover on it")
        for block in self.blocks:
            read_block(self.source, block)

    def span_ns(self, channels: Collection[int]) -> tuple[int, int]:
        """The first and last log time of channels that have messages."""
        blocks = self.blocks_of(channels)
        (first, _), (last, _) = self.entries(blocks[0], channels).T, self.entries(blocks[-1], channels).T
        return (int(first[0]), int(last[-1])) if len(first) and len(last) else (0, 0)

    def block_messages(self, block: Block, channels: Collection[int]) -> list[RawMessage]:
        """In time order."""
        data = read_block(self.source, block)
        if all(block.channels.values()) and any(channel not in channels for channel in block.channels):
            _, starts = self.entries(block, channels).T
            return [message_at(data, start) for start in starts.tolist()]
        return sorted((m for m in messages_of(data) if m.channel in channels), key=lambda message: message.log_time)

    def payloads_in_file_order(self, channels: Sequence[int]) -> Iterator[tuple[int, Payloads]]:
        """A block's messages channel by channel, at a fraction of the cost of `messages`. Each block is read once."""
        for block in sorted(self.blocks_of(channels), key=lambda block: block.offset):
            records = read_block(self.source, block)
            present = [channel for channel in channels if channel in block.channels]
            log_times, starts = self.entries(block, present, records).T
            cells = np.frombuffer(records, np.uint8).take(starts[:, None] + np.arange(_HEAD.itemsize), mode="clip")
            heads = cells.view(_HEAD)[:, 0]
            if (heads["opcode"] != Opcode.MESSAGE).any() or (heads["log_time"] != log_times).any():
                raise damaged(self.source, block, "an index does not match its messages")
            spans = np.stack([starts + MESSAGE.size, starts + FRAME.size + heads["length"]], axis=1)
            for channel in present:
                own = heads["channel"] == channel
                data = [records[start:end] for start, end in spans[own].tolist()]
                yield channel, Payloads(log_times[own], heads["sequence"][own], data)

    def messages(
        self, channels: Collection[int], start_ns: int = 0, end_ns: int = FOREVER_NS, first: Collection[int] = ()
    ) -> Iterator[RawMessage]:
        """Those in [start_ns, end_ns) by log time; on a tie, channels in `first` lead.

        Only the blocks that overlap the current time are in memory.
        """
        blocks = [b for b in self.blocks_of(channels) if b.end_ns >= start_ns and b.start_ns < end_ns]
        # Each open block's next message, after its sort key: log time, whether it follows `first`, block number.
        heap: list[tuple[int, bool, int, RawMessage, Iterator[RawMessage]]] = []
        opened = 0
        while heap or opened < len(blocks):
            if opened < len(blocks) and (not heap or blocks[opened].start_ns <= heap[0][0]):  # the earliest log time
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


def summary_bytes(source: FileSource) -> bytes | None:
    """The summary and the footer up to its checksum: empty if the file has none, None if it is damaged."""
    footer_start = source.size - _FOOTER.size
    if footer_start < len(MAGIC):
        return None
    opcode, _, start, _, checksum, magic = _FOOTER.unpack(source.read(footer_start, _FOOTER.size))
    if opcode != Opcode.FOOTER or magic != MAGIC or start > footer_start:
        return None
    data = source.read(start, footer_start - start + _CHECKED_FOOTER_BYTES) if start else b""
    return None if data and checksum and crc32(data) != checksum else data


def _read_summary(source: FileSource) -> Contents | None:
    """None unless the summary is intact and tells everything."""
    if not (data := summary_bytes(source)):
        return None
    found = Contents(finished=True)
    try:
        _, length = Cursor(source.read(len(MAGIC), FRAME.size)).numbers("BQ")
        found.note(parse(Opcode.HEADER, source.read(len(MAGIC) + FRAME.size, min(length, 2**16))))
        for opcode, begin, end in frames_of(data[:-_CHECKED_FOOTER_BYTES]):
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
