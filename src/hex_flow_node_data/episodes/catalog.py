"""What any MCAP file says about itself: its topics, manifest and labels."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcap.records import Channel

from ..messages.stored import IMAGE_TYPES, Form
from ..messages.topics import IMAGE_TABLE, LINEAGE_SUFFIX, RAW_SUFFIX, names_an_action, table_name_for
from .index import Index
from .labels import Labels, merge_labels, read_labels
from .manifest import find_manifest
from .records import Source
from .scanning import Contents

KINDS = ("video", "sensors", "actions")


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


def form_of(contents: Contents, channel: Channel) -> Form:
    if schema := contents.schemas.get(channel.schema_id):
        return Form(channel.message_encoding, schema.name, schema.encoding, schema.data)
    return Form(channel.message_encoding)


def side_channels(contents: Contents) -> dict[int, tuple[str, str]]:
    """Channel id → its topic and its suffix, for the channels that accompany a topic."""
    manifest = find_manifest(contents.metadata)
    names = {channel.topic for channel in contents.channels.values()} | manifest.get("topics", {}).keys()
    return {
        channel.id: (parent, suffix)
        for channel in contents.channels.values()
        for suffix in (RAW_SUFFIX, LINEAGE_SUFFIX)
        if manifest and channel.topic.endswith(suffix) and "origin" not in channel.metadata
        if (parent := channel.topic.removesuffix(suffix)) in names or channel.metadata.get("of") == parent
    }


class Catalog:
    def __init__(self, path: Path, source: Source | None = None, labels: Labels | None = None) -> None:
        """`source` and `labels` stand in for a file that is not on this machine."""
        self.path = path
        self.index = Index(path, source)
        contents = self.index.contents
        self.manifest = find_manifest(contents.metadata)
        self.labels = read_labels(path) if labels is None else labels
        self.forms = {number: form_of(contents, channel) for number, channel in contents.channels.items()}
        self.sides = side_channels(contents)
        by_name: dict[str, list[Channel]] = {}
        for channel in contents.channels.values():
            if channel.id not in self.sides:
                by_name.setdefault(channel.topic, []).append(channel)
        self.topics = {name: self._describe(name, by_name[name]) for name in sorted(by_name)}

    @property
    def duration_s(self) -> float:
        return (self.index.end_ns - self.index.start_ns) / 1e9

    @property
    def ended(self) -> str | None:
        """As the manifest has it, or `cut` for a file that is unfinished or damaged."""
        contents = self.index.contents
        return self.manifest.get("ended") if contents.finished and not contents.damage else "cut"

    @property
    def facts(self) -> dict[str, Any]:
        """Task, outcome, metadata, quality and note; later labels win over the manifest."""
        recorded = {name: self.manifest.get(name) for name in ("task", "outcome")}
        return merge_labels(recorded | {"metadata": self.manifest.get("metadata", {})}, self.labels)

    def summary(self) -> dict[str, Any]:
        """The episode as `info --json` shows it."""
        columns = ("type", "count", "hz", "dropped", "malformed")
        return {
            "path": str(self.path),
            "duration_s": self.duration_s,
            "size_mb": self.index.source.size / 2**20,
            **{name: self.facts.get(name) for name in ("task", "outcome", "quality", "note", "metadata")},
            "ended": self.ended,
            "reason": self.manifest.get("reason"),
            "topics": {name: {c: getattr(topic, c) for c in columns} for name, topic in self.topics.items()},
        }

    def _describe(self, name: str, channels: list[Channel]) -> TopicInfo:
        numbers = tuple(channel.id for channel in channels)
        metadata, form = channels[0].metadata, self.forms[numbers[0]]
        count = sum(self.index.contents.counts[number] for number in numbers)
        first_ns, last_ns = self.index.span_ns(numbers) if count > 1 else (0, 0)
        image = form.message_encoding == "protobuf" and form.schema_name in IMAGE_TYPES
        table = metadata.get("table")
        if not table and not form.schema and (named := table_name_for(name)) != IMAGE_TABLE:
            table = named if form.message_encoding == "json" else None  # the published recorder's files
        if form.message_encoding == "flatbuffer":
            table = form.schema_name.rpartition(".")[2]
        action = names_an_action(name) or (table or "").endswith("Ctrl")
        kind = metadata.get("kind") or ("actions" if action else "sensors")
        counts = self.manifest.get("topics", {}).get(name, {})
        readable = form.message_encoding == "json" or form.message_encoding == form.schema_encoding == "flatbuffer"
        return TopicInfo(
            name=name,
            type=table or ("values" if metadata.get("origin") == "log" else form.schema_name) or "bytes",
            kind="video" if image else kind,
            count=count,
            hz=(count - 1) * 1e9 / (last_ns - first_ns) if last_ns > first_ns else None,
            dropped=counts.get("dropped", 0),
            malformed=counts.get("malformed", 0),
            key=metadata.get("key"),
            arrival_only=metadata.get("stamp") == "arrival" or not (image or readable),
            opaque=not (image or readable),
            channels=numbers,
            metadata=metadata,
        )
