"""What any MCAP file says about itself: its topics, manifest and labels."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mcap.records import Channel

from ...errors import DataError, MalformedError, UnknownTopicError
from ...messages.channels import BEFORE_SUFFIX, SUFFIXES, ChannelEncoding
from ...messages.flatbuffers.reflection import Table, parse_schema
from ...messages.json.documents import parse_json
from ...messages.spec import (
    IMAGE_TABLE,
    Decoding,
    Role,
    TopicSpec,
    from_metadata,
    quaternions_in,
    role_of,
    spec_of_table,
)
from ...messages.stored import COMPRESSED_VIDEO, IMAGE_TYPES, load_frame, reshaped_name
from ...messages.topics import builtin_names, builtin_table, table_name_for
from ..folder.names import episode_paths
from ..labels.places import read_labels
from ..labels.values import Labels, merge_labels
from ..manifest import find_manifest
from ..mcap.index import Index
from ..mcap.scanner import Contents
from ..mcap.source import FileSource
from . import frame_index


@dataclass(frozen=True)
class TopicInfo:
    name: str
    type: str  # the table's name, else the schema's
    kind: str  # video, sensors or actions
    count: int
    hz: float | None  # by arrival
    dropped: int
    malformed: int
    key: str | None  # the Zenoh key that it was recorded from
    arrival_only: bool  # its messages came with no stamp
    opaque: bool  # its bytes cannot be decoded
    channels: tuple[int, ...] = field(repr=False)
    metadata: dict[str, str] = field(repr=False)
    spec: TopicSpec = field(repr=False, compare=False)


class Side(NamedTuple):
    topic: str
    suffix: str


def encoding_of(contents: Contents, channel: Channel) -> ChannelEncoding:
    if schema := contents.schemas.get(channel.schema_id):
        return ChannelEncoding(channel.message_encoding, schema.name, schema.encoding, schema.data)
    return ChannelEncoding(channel.message_encoding)


def side_channels(contents: Contents) -> dict[int, Side]:
    """The channels that accompany a topic, by their ids."""
    if not (manifest := find_manifest(contents.metadata)):
        return {}
    names = {channel.topic for channel in contents.channels.values()} | manifest["topics"].keys()
    sides = {}
    for channel in contents.channels.values():
        for suffix in filter(channel.topic.endswith, SUFFIXES):
            parent = channel.topic.removesuffix(suffix)
            # Recovery may have lost the metadata, but a topic that was logged or imported is never a side channel.
            unmarked = parent in names and "origin" not in channel.metadata and suffix != BEFORE_SUFFIX
            if channel.metadata.get("of") == parent or unmarked:
                sides[channel.id] = Side(parent, suffix)
    return sides


def _type_name(name: str, encoding: ChannelEncoding, metadata: Mapping[str, str]) -> str:
    if encoding.message_encoding == "flatbuffer":
        return encoding.schema_name.rpartition(".")[2]
    table = metadata.get("table")
    if (
        not table
        and encoding.message_encoding == "json"
        and not encoding.schema
        and table_name_for(name) != IMAGE_TABLE
    ):
        table = table_name_for(name)  # the files of 0.0.2.1 name no type
    if not table and encoding.schema_name == reshaped_name(name):
        return metadata.get("ros_type", encoding.schema_name)
    return table or ("values" if metadata.get("origin") == "log" else encoding.schema_name) or "bytes"


def derive_spec(
    name: str, encoding: ChannelEncoding, metadata: Mapping[str, str], tables: Mapping[str, Table]
) -> TopicSpec:
    """What a channel's metadata says, and for a file that says less, what its name and its schema suggest."""
    type_name = _type_name(name, encoding, metadata)
    table = tables.get(type_name) or (builtin_table(type_name) if type_name in builtin_names() else None)
    if encoding.message_encoding == "protobuf" and encoding.schema_name in IMAGE_TYPES:
        spec = TopicSpec(name, role_of(name, IMAGE_TABLE), Decoding.IMAGE, table)
    elif (
        encoding.message_encoding != "json"
        and not encoding.message_encoding == encoding.schema_encoding == "flatbuffer"
    ):
        spec = spec_of_table(name, None)
    elif table:
        spec = spec_of_table(name, table)
    else:
        spec = TopicSpec(name, role_of(name, type_name), Decoding.JSON)
        with suppress(MalformedError, AttributeError, TypeError):
            spec = replace(spec, quaternions=quaternions_in(parse_json(encoding.schema)))
    if "kind" in metadata and not spec.is_image:
        spec = spec.as_kind(metadata["kind"])
    return from_metadata(metadata, spec)


class Catalog:
    def __init__(self, path: Path, source: FileSource | None = None, labels: Labels | None = None) -> None:
        """`source` and `labels` stand in for a file that is not on this machine."""
        self.path = path
        self._index = Index(path, source)
        contents = self._index.contents
        self.start_ns, self.end_ns = self._index.start_ns, self._index.end_ns  # the first and the last arrival
        self.manifest = find_manifest(contents.metadata)
        self.labels = read_labels(path) if labels is None else labels
        self.encodings = {number: encoding_of(contents, channel) for number, channel in contents.channels.items()}
        self.sides = side_channels(contents)
        self.embedded: dict[str, Table] = {}  # the FlatBuffers schemas that the file was written under
        self.unreadable_schemas: dict[str, MalformedError] = {}
        for schema in contents.schemas.values():
            if schema.encoding == "flatbuffer":
                try:
                    self.embedded[parse_schema(schema.data).name] = parse_schema(schema.data)
                except MalformedError as error:
                    self.unreadable_schemas[schema.name] = error
        by_name: dict[str, list[Channel]] = {}
        for channel in contents.channels.values():
            if channel.id not in self.sides:
                by_name.setdefault(channel.topic, []).append(channel)
        self.topics = {name: self._describe(name, by_name[name]) for name in sorted(by_name)}
        # With the topics that spoke only before the take.
        self.specs = {
            side.topic: derive_spec(
                side.topic, self.encodings[number], contents.channels[number].metadata, self.embedded
            )
            for number, side in self.sides.items()
            if side.suffix == BEFORE_SUFFIX
        } | {name: topic.spec for name, topic in self.filled.items()}
        self.specs = dict(sorted(self.specs.items()))

    @cached_property
    def filled(self) -> dict[str, TopicInfo]:
        """The topics that have messages."""
        return {name: topic for name, topic in self.topics.items() if topic.count}

    @property
    def silent(self) -> dict[str, TopicSpec]:
        """The topics that were to be recorded, and of which the file has nothing. Their names are all that is known."""
        names = sorted(self.manifest.get("topics", {}).keys() - self.specs.keys())
        return {name: spec_of_table(name, builtin_table(t) if (t := table_name_for(name)) else None) for name in names}

    def topic(self, name: str) -> TopicInfo:
        if name not in self.topics:
            silent = " (no message of it arrived)" if name in self.manifest.get("topics", {}) else ""
            known = ", ".join(self.topics) or "none"
            raise UnknownTopicError(f"{self.path.name} has no topic {name!r}{silent}; its topics: {known}")
        return self.topics[name]

    def spec(self, name: str) -> TopicSpec:
        return self.specs.get(name) or self.topic(name).spec

    def located(self, error: Exception, topic: str, arrival_ns: int) -> MalformedError:
        return MalformedError(f"{self.path.name}: {topic} at {(arrival_ns - self.start_ns) / 1e9:.3f} s: {error}")

    def stored_frame_index(self, topic: str) -> frame_index.FrameIndex | None:
        """None if the file has none, or one that an older release's recovery has outdated."""
        rows = self._index.attachment(frame_index.attachment_name(topic)) or b""
        is_whole = len(rows) == self.topic(topic).count * frame_index.ROW.itemsize
        return frame_index.from_rows(rows) if is_whole else None

    def close(self) -> None:
        self._index.source.close()

    @property
    def duration_s(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9

    @property
    def size_bytes(self) -> int:
        return self._index.source.size

    def fingerprint(self) -> str:
        return self._index.source.fingerprint()

    @property
    def ended(self) -> str | None:
        """As the manifest has it, or `cut` for a file that is unfinished or damaged."""
        contents = self._index.contents
        return self.manifest.get("ended") if contents.finished and not contents.damage else "cut"

    @property
    def recorded_labels(self) -> Labels:
        recorded = {name: self.manifest.get(name) for name in ("task", "outcome")}
        return recorded | {"metadata": self.manifest.get("metadata", {})}

    @property
    def facts(self) -> dict[str, Any]:
        """Task, outcome, metadata, quality and note; later labels win over the manifest."""
        return merge_labels(self.recorded_labels, self.labels)

    def summary(self) -> dict[str, Any]:
        """The episode as `info --json` shows it."""
        columns = ("type", "count", "hz", "dropped", "malformed")
        return {
            "path": str(self.path),
            "duration_s": self.duration_s,
            "size_mb": self.size_bytes / 2**20,
            **{name: self.facts.get(name) for name in ("task", "outcome", "quality", "note", "metadata")},
            **{name: self.facts[name] for name in ("trim", "segments") if name in self.facts},
            "ended": self.ended,
            "reason": self.manifest.get("reason"),
            "topics": {name: {c: getattr(topic, c) for c in columns} for name, topic in self.topics.items()},
        }

    def _describe(self, name: str, channels: list[Channel]) -> TopicInfo:
        numbers = tuple(channel.id for channel in channels)
        # A ROS topic that gains joints or frames within a take goes on in a new channel, which knows them all.
        described = channels[-1] if channels[-1].metadata.get("origin") == "ros2" else channels[0]
        metadata, encoding = described.metadata, self.encodings[described.id]
        spec = derive_spec(name, encoding, metadata, self.embedded)
        count = sum(self._index.contents.counts[number] for number in numbers)
        if spec.is_image and count and "role" not in metadata:
            spec = replace(spec, role=self._camera_role(spec, numbers))
        first_ns, last_ns = self._index.span_ns(numbers) if count > 1 else (0, 0)
        counts = self.manifest.get("topics", {}).get(name, {})
        return TopicInfo(
            name=name,
            type=_type_name(name, encoding, metadata),
            kind=spec.kind,
            count=count,
            hz=(count - 1) * 1e9 / (last_ns - first_ns) if last_ns > first_ns else None,
            dropped=counts.get("dropped", 0),
            malformed=counts.get("malformed", 0),
            key=spec.key,
            arrival_only=not spec.stamped,
            opaque=spec.decoding is Decoding.BYTES,
            channels=numbers,
            metadata=metadata,
            spec=spec,
        )

    def _camera_role(self, spec: TopicSpec, channels: tuple[int, ...]) -> Role:
        """Told by the first frame, in a file that does not say."""
        if self.encodings[channels[0]].schema_name == COMPRESSED_VIDEO:
            return Role.COLOR
        try:
            if rows := self._index.attachment(frame_index.attachment_name(spec.name)):
                is_depth = frame_index.from_rows(rows)["is_depth"][0]
            else:
                first = next(self._index.messages(channels))
                is_depth = load_frame(self.encodings[first.channel].schema_name, first.data).is_depth
        except (MalformedError, StopIteration):
            return spec.role  # whoever reads that frame reports it
        return Role.DEPTH if is_depth else Role.COLOR


def joint_orders_in(folder: Path) -> dict[str, tuple[str, ...]]:
    """Each topic's joints in the folder's newest episode, if there is one."""
    with suppress(DataError):
        if folder.is_dir() and (paths := episode_paths(folder)):
            return {name: topic.spec.joint_names for name, topic in Catalog(paths[-1]).topics.items()}
    return {}
