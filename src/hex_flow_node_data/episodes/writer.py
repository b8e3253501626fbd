"""Writes episode files."""

import errno
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..messages.channels import BEFORE_SUFFIX, BYTES_ENCODING, LINEAGE_SUFFIX, RAW_SUFFIX, ChannelEncoding
from ..messages.flatbuffers.reflection import Table
from ..messages.spec import Role, TopicSpec
from ..messages.stored import COMPRESSED_IMAGE, COMPRESSED_VIDEO, Stored, load_frame, table_encoding
from .folder.names import PARTIAL, hold, move, sync_folder
from .manifest import RECORD_NAME, package_version, to_record
from .mcap.writer import CHUNK_BYTES, McapWriter
from .read import frame_index

_HELD_FRAME_BYTES = 4 * CHUNK_BYTES  # frames wait for chunks of their own, up to this much in all
_SEQUENCE_MASK = 0xFFFFFFFF  # MCAP's numbers have 32 bits

Size = tuple[int, int]  # width, height


class _OpenChannel(NamedTuple):
    spec: TopicSpec
    encoding: ChannelEncoding
    number: int
    is_image: bool


class Output:
    """A file that keeps in memory what the disk refuses, so that a write error cuts nothing in half.

    The caller watches `error`, stops adding data, and calls `retry` until the rest is written.
    """

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.error: OSError | None = None
        self._descriptor = descriptor
        self._unwritten: deque[memoryview] = deque()
        self._size = 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if data:
            self._unwritten.append(memoryview(data))
        if self.error is None:
            self.retry()

    def retry(self) -> bool:
        """Whether everything has now been written."""
        try:
            while self._unwritten:
                written = os.write(self._descriptor, self._unwritten[0])
                if rest := self._unwritten.popleft()[written:]:
                    self._unwritten.appendleft(rest)
        except OSError as error:
            self.error = self.error or error
        return not self._unwritten

    def tell(self) -> int:
        return self._size

    def sync(self) -> None:
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            self.error = self.error or error

    def hold(self) -> None:
        hold(self._descriptor)

    def stat(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    @property
    def is_deleted(self) -> bool:
        return not self.stat().st_nlink

    def locate(self) -> Path:
        """Where the file is now. Its folder may have been renamed, and another file may have its old path."""
        if self._is_at(self.path):
            return self.path
        with suppress(OSError):  # only Linux tells
            if self._is_at(moved := Path(os.readlink(f"/proc/self/fd/{self._descriptor}"))):
                self.path = moved
                return moved
        raise OSError(errno.ENOENT, "it was moved or deleted", str(self.path))

    def _is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(self.stat(), path.stat())
        except OSError:
            return False

    def drop_suffix(self) -> Path:
        self.locate()
        self.path = move(self.path, self.path.with_name(self.path.name.removesuffix(PARTIAL)))
        return self.path

    def close(self) -> None:
        os.close(self._descriptor)


class EpisodeWriter:
    """Each camera gets chunks of its own, so that reading states or one camera touches nothing else."""

    def __init__(
        self, output: Output, manifest: Mapping[str, Any], tables: Iterable[Table] = (), profile: str = ""
    ) -> None:
        self.output = output
        self.mcap = McapWriter(output, profile, f"hex_flow_node_data {package_version()}")
        self.mcap.add_metadata(RECORD_NAME, to_record(manifest))
        self._schemas: dict[ChannelEncoding, int] = {}
        self._channels: dict[tuple[object, ...], int] = {}
        self._frames: dict[int, list[tuple[int, int, bytes]]] = {}  # by channel: arrival, sequence number, data
        self._described: dict[int, tuple[str, ChannelEncoding]] = {}
        self._latest: dict[str, _OpenChannel] = {}
        self._frame_rows: dict[str, bytearray] = {}
        self._frame_bytes = 0
        for table in tables:
            self.schema(table_encoding(table, "flatbuffer"))

    def schema(self, encoding: ChannelEncoding) -> int:
        if encoding.schema_name and encoding not in self._schemas:
            self._schemas[encoding] = self.mcap.register_schema(
                encoding.schema_name, encoding.schema_encoding, encoding.schema
            )
        return self._schemas.get(encoding, 0)

    def channel(self, topic: str, encoding: ChannelEncoding, metadata: Mapping[str, str]) -> int:
        identity = (topic, encoding, *metadata.items())
        if identity not in self._channels:
            schema = self.schema(encoding)
            self._channels[identity] = self.mcap.register_channel(topic, encoding.message_encoding, schema, metadata)
            self._described[self._channels[identity]] = topic, encoding
            if encoding.schema_name in (COMPRESSED_IMAGE, COMPRESSED_VIDEO):
                self.mcap.compressed_channels.add(self._channels[identity])
        return self._channels[identity]

    def add(self, channel: int, arrival_ns: int, sequence: int, data: bytes) -> None:
        self.mcap.add_message(channel, arrival_ns, data, arrival_ns, sequence & _SEQUENCE_MASK)

    def add_frame(
        self,
        channel: int,
        arrival_ns: int,
        sequence: int,
        data: bytes,
        size: Size = (0, 0),
        facts: frame_index.FrameFacts | None = None,
    ) -> None:
        topic, encoding = self._described[channel]
        place = (arrival_ns, sequence & _SEQUENCE_MASK)
        row = facts.row(*place) if facts else frame_index.describe(encoding.schema_name, *place, data, size)
        self._frame_rows.setdefault(topic, bytearray()).extend(row)
        self._frames.setdefault(channel, []).append((arrival_ns, sequence, data))
        self._frame_bytes += len(data)
        if self._frame_bytes > _HELD_FRAME_BYTES:
            self.flush()

    def write(
        self, spec: TopicSpec, message: Stored, size: Size = (0, 0), facts: frame_index.FrameFacts | None = None
    ) -> None:
        """One message with its side channels. `size` is that of an H.264 frame; `facts` save parsing a frame."""
        _, encoding, arrival_ns, sequence, data, raw, attachment = message
        if raw is not None:
            self.write_beside(spec.name, RAW_SUFFIX, arrival_ns, sequence, raw)
        if attachment:
            self.write_beside(spec.name, LINEAGE_SUFFIX, arrival_ns, sequence, attachment)
        channel = self._channel_of(spec, encoding, data)
        if channel.is_image:
            self.add_frame(channel.number, arrival_ns, sequence, data, size, facts)
        else:
            self.add(channel.number, arrival_ns, sequence, data)

    def state_channel(self, spec: TopicSpec, encoding: ChannelEncoding) -> int:
        """For `add`, which is the short way for many messages that have no side channels."""
        return self._channel_of(spec, encoding, b"").number

    def write_beside(self, topic: str, suffix: str, arrival_ns: int, sequence: int, data: bytes) -> None:
        """Alone, with RAW_SUFFIX, this keeps a malformed payload."""
        self.add(self.channel(topic + suffix, BYTES_ENCODING, {"of": topic}), arrival_ns, sequence, data)

    def write_before(self, spec: TopicSpec, encoding: ChannelEncoding, data: bytes, first_ns: int) -> None:
        """A topic's last message from before the take. It is filed at `first_ns`, the take's first arrival."""
        metadata = spec.to_metadata() | {"of": spec.name}
        self.add(self.channel(spec.name + BEFORE_SUFFIX, encoding, metadata), first_ns, 0, data)

    def _channel_of(self, spec: TopicSpec, encoding: ChannelEncoding, data: bytes) -> _OpenChannel:
        latest = self._latest.get(spec.name)
        if latest is None or latest.spec is not spec or latest.encoding is not encoding:
            stored = spec
            if spec.is_image:  # the frame knows better than the topic's name
                stored = replace(
                    spec, role=Role.DEPTH if load_frame(encoding.schema_name, data).is_depth else Role.COLOR
                )
            number = self.channel(spec.name, encoding, stored.to_metadata())
            latest = self._latest[spec.name] = _OpenChannel(spec, encoding, number, spec.is_image)
        return latest

    def flush(self) -> None:
        self.mcap.flush()
        for channel, frames in self._frames.items():
            for frame in frames:
                self.add(channel, *frame)
            self.mcap.flush()
        self._frames.clear()
        self._frame_bytes = 0

    def finish(self, manifest: Mapping[str, Any]) -> None:
        self.flush()
        for topic, rows in self._frame_rows.items():
            self.mcap.add_attachment(0, 0, frame_index.attachment_name(topic), frame_index.MEDIA_TYPE, bytes(rows))
        self.mcap.add_metadata(RECORD_NAME, to_record(manifest))
        self.mcap.finish()


@contextmanager
def all_or_nothing(output: Output) -> Iterator[Output]:
    """For files made from data that stays on disk: after any failure no file is left."""
    try:
        yield output
        output.sync()
        raise_write_error(output)
        if output.path.name.endswith(PARTIAL):
            sync_folder(output.drop_suffix().parent)
    except BaseException:
        output.path.unlink(missing_ok=True)
        raise
    finally:
        output.close()


def raise_write_error(output: Output) -> None:
    if error := output.error:
        raise OSError(error.errno, error.strerror, str(output.path))


def create(path: Path) -> Output:
    """A scratch file, replaced if it exists."""
    return Output(path, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666))
