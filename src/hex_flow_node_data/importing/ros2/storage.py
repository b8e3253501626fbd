"""One storage file of a bag.

The readers of `rosbags` refuse files that a crash has cut, and overlook SQLite's write-ahead log. So the files
are opened with sqlite3 and with this package's MCAP index, and `rosbags` decodes what is in them.
"""

import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import zstandard

from ...episodes.read.plain_mcap import MAGIC, PlainMcap
from ...errors import DataError
from .locations import ROS1_ADVICE

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_TABLES = {
    "topics": ("id", "name", "type", "serialization_format"),
    "message_definitions": ("topic_type", "encoded_message_definition"),
    "messages": ("id", "topic_id", "timestamp", "data"),
}
_NOTHING_LEFT = "is cut short, and no message of it is left; copy it again"
_PIECE_BYTES = 2**16  # of a compressed file, which may unpack to a thousand times as much


class Record(NamedTuple):
    topic: str
    time_ns: int  # the bag's
    data: bytes


@dataclass(frozen=True)
class BagTopic:
    name: str
    type: str
    serialization: str
    count: int = 0
    first_ns: int = 0
    last_ns: int = 0
    definition: str = ""  # in .msg or IDL form; "": not embedded
    latched: bool = False


class Storage(Protocol):
    topics: list[BagTopic]
    is_cut: bool

    def records(self, names: Collection[str]) -> Iterator[Record]: ...
    def close(self) -> None: ...


class _Sqlite:
    def __init__(self, path: Path, title: Path, scratch: Path) -> None:
        self._title, self.is_cut = title, False
        mode = "immutable=1"
        if (journal := Path(f"{path}-wal")).exists() and journal.stat().st_size:  # replaying it writes, so on a copy
            shutil.copyfile(journal, f"{scratch}-wal")
            path, mode = shutil.copyfile(path, scratch), "mode=rw"
        with self._explained():
            self._database = database = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
            definitions = {}
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
                definitions = dict(
                    database.execute("SELECT topic_type, encoded_message_definition FROM message_definitions")
                )
            query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
            spans = {number: span for number, *span in database.execute(query)}
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics").fetchall()
        self._names = {number: name for number, name, _, _ in rows}
        self.topics = []
        for number, name, kind, serialization in rows:
            count, first_ns, last_ns = spans.get(number, (0, 0, 0))
            self.topics.append(
                BagTopic(name, kind, serialization, count, first_ns, last_ns, definitions.get(kind) or "")
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DataError(f"{self._title} is damaged or no bag ({error}); sqlite3's .recover may save it") from None

    def records(self, names: Collection[str]) -> Iterator[Record]:
        numbers = ",".join(str(int(number)) for number, name in self._names.items() if name in names)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({numbers}) ORDER BY timestamp, id"
        with self._explained():
            for number, time_ns, data in self._database.execute(query):
                yield Record(self._names[number], time_ns, data)

    def close(self) -> None:
        self._database.close()


class _Mcap:
    def __init__(self, path: Path, title: Path) -> None:
        self._file = file = PlainMcap(path)
        if file.is_episode and all(channel.encoding.message_encoding != "cdr" for channel in file.channels.values()):
            raise DataError(f"{title} is an episode already, not a ROS 2 bag")
        self.is_cut = file.is_cut
        self.topics = []
        for number, channel in file.channels.items():
            encoding = channel.encoding
            if encoding.message_encoding == "ros1":
                raise DataError(f"{title} {ROS1_ADVICE}")
            facts = (channel.count, *file.span_ns(number), encoding.schema.decode(errors="replace"))
            self.topics.append(BagTopic(channel.topic, encoding.schema_name, encoding.message_encoding, *facts))

    def records(self, names: Collection[str]) -> Iterator[Record]:
        wanted = {number: channel.topic for number, channel in self._file.channels.items() if channel.topic in names}
        for message in self._file.messages(wanted):
            yield Record(wanted[message.channel], message.log_time, message.data)

    def close(self) -> None:
        self._file.close()


def unpacked(data: bytes) -> bytes:
    """A message of a bag that may be compressed message by message. CDR itself starts with a zero."""
    if data.startswith(ZSTD_MAGIC):
        with suppress(zstandard.ZstdError):  # whoever decodes it reports it
            return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    return data


def _unpack_file(packed: Path, target: Path) -> bool:
    """Returns whether the file was whole, which zstandard's own streams do not tell."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    with packed.open("rb") as source, target.open("wb") as sink:
        while piece := frame.unused_data + source.read(_PIECE_BYTES):
            if frame.eof:
                frame = zstandard.ZstdDecompressor().decompressobj()
            try:
                sink.write(frame.decompress(piece))
            except zstandard.ZstdError as error:
                raise DataError(f"{packed} is damaged ({error})") from None
    return frame.eof


def _salvage(cut: Path, title: Path) -> Path:
    """Copies the rows that are left of a database whose end is missing, since any index of them may be gone."""
    saved = cut.with_suffix(".saved")
    with closing(sqlite3.connect(cut)) as source, closing(sqlite3.connect(saved)) as sink, sink:
        source.execute("PRAGMA writable_schema=ON")  # without which SQLite refuses a file that is too short
        for table, columns in _TABLES.items():
            sink.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            with suppress(sqlite3.DatabaseError):
                for row in source.execute(f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED"):
                    sink.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        if not sink.execute("SELECT 1 FROM messages JOIN topics ON topic_id = topics.id").fetchone():
            raise DataError(f"{title} {_NOTHING_LEFT}")
    return saved


def open_storage(title: Path, scratch: Path) -> Storage:
    """`scratch` is a free name, for a decompressed copy."""
    path, is_cut = title, False
    if _head(title).startswith(ZSTD_MAGIC):
        path, is_cut = scratch, not _unpack_file(title, scratch)
        if (twin := title.with_suffix("")).is_file() and twin.stat().st_size > scratch.stat().st_size:
            path, is_cut = twin, False
    head = _head(path)
    if is_cut and not head:
        raise DataError(f"{title} {_NOTHING_LEFT}")
    if head.startswith(b"SQLite format 3"):
        storage = _Sqlite(_salvage(path, title) if is_cut else path, title, scratch)
        storage.is_cut = is_cut
        return storage
    if head.startswith(MAGIC):
        return _Mcap(path, title)
    if head.startswith(b"#ROSBAG"):
        raise DataError(f"{title} {ROS1_ADVICE}")
    raise DataError(f"{title} is {'neither an SQLite nor an MCAP file' if head else 'empty'}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
