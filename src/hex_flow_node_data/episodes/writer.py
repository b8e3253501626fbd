"""Writes episode files."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from mcap.data_stream import RecordBuilder
from mcap.records import Channel, Schema
from mcap.writer import CompressionType, Writer

from ..messages.reflection import Table
from ..messages.stored import Form, table_form
from .folder import PARTIAL, move, sync_folder
from .manifest import RECORD_NAME, package_version, to_record

_CHUNK_BYTES = 2 * 2**20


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

    def flush(self) -> None:
        """Writes are not buffered."""

    def sync(self) -> None:
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            self.error = self.error or error

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self._descriptor).st_nlink

    def drop_suffix(self) -> Path:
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
        self.mcap = Writer(cast(IO[bytes], output), _CHUNK_BYTES, CompressionType.LZ4)
        self.mcap.start(profile, f"hex_flow_node_data {package_version()}")
        self.mcap.add_metadata(RECORD_NAME, to_record(manifest))
        self._schemas: dict[Form, int] = {}
        self._channels: dict[tuple[object, ...], int] = {}
        self._frames: dict[int, list[tuple[int, int, bytes]]] = {}
        self._frame_bytes = 0
        for table in tables:
            self.schema(table_form(table, "flatbuffer"))

    def schema(self, form: Form) -> int:
        if form.schema_name and form not in self._schemas:
            self._schemas[form] = self.mcap.register_schema(form.schema_name, form.schema_encoding, form.schema)
            self._repeat(Schema(self._schemas[form], form.schema, form.schema_encoding, form.schema_name))
        return self._schemas.get(form, 0)

    def channel(self, topic: str, form: Form, metadata: Mapping[str, str]) -> int:
        identity = (topic, form, *metadata.items())
        if identity not in self._channels:
            schema = self.schema(form)
            self._channels[identity] = self.mcap.register_channel(topic, form.message_encoding, schema, dict(metadata))
            self._repeat(Channel(self._channels[identity], topic, form.message_encoding, dict(metadata), schema))
        return self._channels[identity]

    def _repeat(self, definition: Schema | Channel) -> None:
        """Also outside the chunk, since until there is a summary one bad chunk would cost a topic its name."""
        definition.write(builder := RecordBuilder())
        self.output.write(builder.end())  # type: ignore[no-untyped-call]

    def add(self, channel: int, arrival_ns: int, sequence: int, data: bytes) -> None:
        self.mcap.add_message(channel, arrival_ns, data, arrival_ns, sequence & 0xFFFFFFFF)

    def add_frame(self, channel: int, arrival_ns: int, sequence: int, data: bytes) -> None:
        self._frames.setdefault(channel, []).append((arrival_ns, sequence, data))
        self._frame_bytes += len(data)
        if self._frame_bytes > 4 * _CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        self.mcap.flush()  # type: ignore[no-untyped-call]
        for channel, frames in self._frames.items():
            for frame in frames:
                self.add(channel, *frame)
            self.mcap.flush()  # type: ignore[no-untyped-call]
        self._frames.clear()
        self._frame_bytes = 0

    def finish(self, manifest: Mapping[str, Any]) -> None:
        self.flush()
        self.mcap.add_metadata(RECORD_NAME, to_record(manifest))
        self.mcap.finish()  # type: ignore[no-untyped-call]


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
