"""Walks an MCAP file from its start, and carries on past damage."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Header, Metadata, Schema

from ...errors import MalformedError
from .records import (
    FRAME,
    MAGIC,
    MAX_CHUNK_BYTES,
    MESSAGE,
    PRIVATE_OPCODES,
    AttachmentIndex,
    Block,
    Chunk,
    Statistics,
    frames_of,
    parse,
)
from .source import FileSource

_RUN_BYTES = 2**20  # messages outside chunks are grouped into blocks of about this size
_WINDOW_BYTES = 2**20  # searched at a time, after damage
_PATTERN_BYTES = 64  # longer than any pattern below, so that the edge of a window cuts none
# Where a record may start again. Inside a damaged chunk lie messages that no checksum vouches for,
# so messages are looked for only in files without chunks. Each pattern is an opcode and a length under 4 GB: of a
# chunk with its compression's name, of the manifest or the end of the data, and of any record of the data section.
_CHUNK_START = rb"\x06.{4}\0{4}.{28}(?:\x04\0\0\0zstd|\x03\0\0\0lz4|\0{4}).{4}\0{4}"
_TAIL_START = rb"\x0c.{4}\0{4}\x07\0\0\0episode|\x0f\x04\0{7}"
_CHUNKED_START = re.compile(b"(?=" + _CHUNK_START + b"|" + _TAIL_START + b")", re.DOTALL)
_ANY_START = re.compile(rb"(?=[\x03-\x06\x09\x0c\x0f].{4}\0{4})", re.DOTALL)


@dataclass(frozen=True)
class Damage:
    offset: int
    length: int
    reason: str


@dataclass
class Contents:
    """What a file holds, and where."""

    profile: str = ""
    schemas: dict[int, Schema] = field(default_factory=dict)
    channels: dict[int, Channel] = field(default_factory=dict)
    metadata: list[Metadata] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)
    attachments: list[AttachmentIndex] = field(default_factory=list)
    statistics: Statistics | None = None
    damage: list[Damage] = field(default_factory=list)
    finished: bool = False

    def note(self, record: object) -> None:
        if isinstance(record, Schema):
            self.schemas.setdefault(record.id, record)
        elif isinstance(record, Channel):
            self.channels.setdefault(record.id, record)
        elif isinstance(record, Metadata):
            self.metadata.append(record)
        elif isinstance(record, AttachmentIndex) and record not in self.attachments:
            self.attachments.append(record)
        elif isinstance(record, Statistics):
            self.statistics = record
        elif isinstance(record, Header):
            self.profile = record.profile


def scan(source: FileSource) -> Contents:
    return _Scan(source).run()


class _Scan:
    def __init__(self, source: FileSource) -> None:
        self._source = source
        self._found = Contents()
        self._has_chunks = False
        self._has_plain_messages = False

    def run(self) -> Contents:
        found, offset, sure = self._found, len(MAGIC), len(MAGIC)
        if not MAGIC.startswith(self._source.read(0, len(MAGIC))):
            found.damage.append(Damage(0, len(MAGIC), "the file does not begin as MCAP does"))
        while offset < self._source.size and not found.finished:
            try:
                offset = self._record(offset)
            except MalformedError as error:
                # The fault may be a wrong length in a record before, which has then skipped the start of a chunk.
                last = found.blocks[-1].offset + found.blocks[-1].length if found.blocks else sure
                start, resumed = self._resume(offset + 1, max(last, sure))
                found.damage.append(Damage(min(offset, start), abs(start - offset), str(error)))
                offset = sure = resumed
        return found

    def _resume(self, offset: int, unsure: int) -> tuple[int, int]:
        """Takes the next good record, or a chunk that was passed over since `unsure`. Returns its start and end."""
        if not self._has_plain_messages:
            base = max(unsure, offset - _WINDOW_BYTES)
            for match in re.finditer(_CHUNK_START, self._source.read(base, offset - base + _PATTERN_BYTES), re.DOTALL):
                with suppress(MalformedError):
                    if base + match.start() < offset - 1:
                        return base + match.start(), self._record(base + match.start(), searching=True)
        patterns = [_ANY_START] if self._has_plain_messages else [_CHUNKED_START]
        if not (self._has_chunks or self._has_plain_messages):
            patterns = [re.compile(b"(?=" + _CHUNK_START + b")", re.DOTALL), _ANY_START]
        for pattern in patterns:
            for base in range(offset, self._source.size, _WINDOW_BYTES):
                for match in pattern.finditer(self._source.read(base, _WINDOW_BYTES + _PATTERN_BYTES)):
                    try:
                        return base + match.start(), self._record(base + match.start(), searching=True)
                    except MalformedError:
                        continue
        return self._source.size, self._source.size

    def _record(self, offset: int, *, searching: bool = False) -> int:
        """Takes the record at `offset` and returns its end, or raises and takes nothing."""
        head = self._source.read(offset, MESSAGE.size)
        opcode, length = FRAME.unpack_from(head) if len(head) >= FRAME.size else (0, MAX_CHUNK_BYTES)
        end: int = offset + FRAME.size + length
        self._has_chunks |= opcode == Opcode.CHUNK and not (searching or self._has_plain_messages)
        if end > self._source.size or length >= MAX_CHUNK_BYTES:
            raise MalformedError("a record is cut short")
        if (opcode == Opcode.MESSAGE or opcode >= PRIVATE_OPCODES or (searching and opcode != Opcode.CHUNK)) and not (
            self._starts_record(end)
        ):
            raise MalformedError("a record has a wrong length")
        if opcode == Opcode.MESSAGE:
            self._plain_message(offset, end, head)
            return end
        body = self._source.read(offset + FRAME.size, length)
        if opcode >= PRIVATE_OPCODES and re.match(
            _CHUNK_START, b"\x06" + head[1 : FRAME.size] + body[:_PATTERN_BYTES], re.DOTALL
        ):
            opcode = Opcode.CHUNK  # only its first byte is damaged
        record = parse(opcode, body)
        if isinstance(record, Chunk):
            self._chunk(offset, end, record.records())
        elif isinstance(record, Attachment):
            self._found.attachments.append(AttachmentIndex(offset, end - offset, record.name))
        elif opcode == Opcode.FOOTER:
            self._found.finished = self._source.read(end, len(MAGIC) + 1) == MAGIC
        else:
            self._found.note(record)
        return end

    def _starts_record(self, offset: int) -> bool:
        head = self._source.read(offset, FRAME.size)
        if len(head) < FRAME.size:
            return True
        _, length = FRAME.unpack(head)
        return bool(length < MAX_CHUNK_BYTES)

    def _plain_message(self, offset: int, end: int, head: bytes) -> None:
        _, _, channel, _, log_time, _ = MESSAGE.unpack(head.ljust(MESSAGE.size, b"\0"))
        if end - offset < MESSAGE.size or channel not in self._found.channels:
            raise MalformedError("a message belongs to no channel")
        self._has_plain_messages = True
        self._found.counts[channel] += 1
        blocks = self._found.blocks
        run = Block(offset, 0, log_time, log_time, {}, chunked=False)
        last = blocks[-1] if blocks else run
        if blocks and not last.chunked and last.offset + last.length == offset and last.length < _RUN_BYTES:
            run = blocks.pop()
        times = min(run.start_ns, log_time), max(run.end_ns, log_time)
        blocks.append(Block(run.offset, end - run.offset, *times, run.channels | {channel: 0}, chunked=False))

    def _chunk(self, offset: int, end: int, data: bytes) -> None:
        definitions, channels, times = [], [], []
        for opcode, start, stop in frames_of(data):
            if opcode == Opcode.MESSAGE:
                _, _, channel, _, log_time, _ = MESSAGE.unpack_from(data, start)
                channels.append(channel)
                times.append(log_time)
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                definitions.append(parse(opcode, data[start + FRAME.size : stop]))
        self._has_chunks = True
        for definition in definitions:  # under a checksum, so these win over copies outside the chunks
            if isinstance(definition, Schema):
                self._found.schemas[definition.id] = definition
            elif isinstance(definition, Channel):
                self._found.channels[definition.id] = definition
        if times:
            self._found.counts.update(channels)
            self._found.blocks.append(Block(offset, end - offset, min(times), max(times), dict.fromkeys(channels, 0)))
