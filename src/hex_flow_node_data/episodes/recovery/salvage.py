"""Copies what is whole in a damaged MCAP file into a new one, and says what is lost."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from mcap.records import Attachment, Channel

from ...errors import MalformedError
from ...messages.channels import BEFORE_SUFFIX, OPAQUE, RAW_SUFFIX, ChannelEncoding
from ...messages.stored import COMPRESSED_VIDEO, IMAGE_TYPES, load_frame
from ..manifest import RECORD_NAME, Manifest, find_manifest, new_manifest, package_version, topic_counts
from ..mcap.records import Block, RawMessage, messages_of, read_attachment, read_block
from ..mcap.scanner import Contents
from ..mcap.source import FileSource
from ..mcap.writer import McapWriter
from ..read import frame_index
from ..read.catalog import encoding_of, side_channels
from ..writer import EpisodeWriter, Output, raise_write_error

_MAX_PLACES = 20  # of damage, that are told one by one


def message_count(found: Contents) -> int:
    """Without the messages from before the take."""
    earlier = [number for number, (_, suffix) in side_channels(found).items() if suffix == BEFORE_SUFFIX]
    return found.counts.total() - sum(found.counts[number] for number in earlier)


def seconds_in(found: Contents) -> float:
    times = [time for block in found.blocks for time in (block.start_ns, block.end_ns)]
    return (max(times, default=0) - min(times, default=0)) / 1e9


def losses_of(found: Contents) -> list[str]:
    losses = [f"{d.length} bytes at byte {d.offset}: {d.reason}" for d in found.damage[:_MAX_PLACES]]
    if len(found.damage) > _MAX_PLACES:
        losses.append(f"{len(found.damage) - _MAX_PLACES} more damaged places")
    for number, count in (found.statistics.counts if found.statistics else {}).items():
        if number in found.channels and count > found.counts[number]:
            losses.append(f"{count - found.counts[number]} of {count} messages of {found.channels[number].topic}")
    for number in found.counts.keys() - found.channels.keys():
        losses.append(f"the name and type of channel {number}; its messages are kept as unknown_{number}")
    if not found.finished and found.statistics:
        losses.append("the end of the index, which has been rebuilt")
    elif not found.finished:
        losses.append(f"whatever followed the first {seconds_in(found):.2f} s")
    return losses


def salvage(source: FileSource, found: Contents, output: Output) -> list[str]:
    """Writes the new file, and returns the losses."""
    losses = losses_of(found)
    for number in found.counts.keys() - found.channels.keys():
        found.note(Channel(number, f"unknown_{number}", OPAQUE.message_encoding, {}, 0))
    is_ros = found.profile == "ros2" or any(channel.message_encoding == "cdr" for channel in found.channels.values())
    if is_ros and not find_manifest(found.metadata):
        _copy_bag(source, found, output)
        return losses
    return _copy_episode(source, found, EpisodeWriter(output, {}, profile=found.profile), losses)


def _copy_bag(source: FileSource, found: Contents, output: Output) -> None:
    """A manifest would make it an episode, which cannot be imported."""
    writer = McapWriter(output, found.profile, f"hex_flow_node_data {package_version()}")
    _copy_extras(source, found, writer)
    schemas = {number: writer.register_schema(s.name, s.encoding, s.data) for number, s in found.schemas.items()}
    channels = {
        number: writer.register_channel(c.topic, c.message_encoding, schemas.get(c.schema_id, 0), c.metadata)
        for number, c in found.channels.items()
    }
    for block in found.blocks:
        for m in messages_of(read_block(source, block)):
            writer.add_message(channels[m.channel], m.log_time, m.data, m.publish_time, m.sequence)
        writer.flush()
        raise_write_error(output)
    writer.finish()


def _copy_extras(source: FileSource, found: Contents, writer: McapWriter) -> None:
    for record in found.metadata:
        if record.name != RECORD_NAME:
            writer.add_metadata(record.name, record.metadata)
    for item in _attachments(source, found):
        if item.media_type != frame_index.MEDIA_TYPE:
            writer.add_attachment(item.create_time, item.log_time, item.name, item.media_type, item.data)


def _attachments(source: FileSource, found: Contents) -> Iterator[Attachment]:
    for index in found.attachments:
        with suppress(MalformedError):
            yield read_attachment(source, index)


def _copy_episode(source: FileSource, found: Contents, writer: EpisodeWriter, losses: list[str]) -> list[str]:
    for schema in found.schemas.values():
        if schema.encoding == "flatbuffer":  # embedded even if no channel uses it
            writer.schema(ChannelEncoding("flatbuffer", schema.name, schema.encoding, schema.data))
    _copy_extras(source, found, writer.mcap)
    renumbered = {n: writer.channel(c.topic, encoding_of(found, c), c.metadata) for n, c in found.channels.items()}
    tally, cameras = _Tally(found), _Cameras(found)
    for block in found.blocks:
        for m in messages_of(read_block(source, block)):
            if cameras.admit(m, block):
                writer.mcap.add_message(renumbered[m.channel], m.log_time, m.data, m.publish_time, m.sequence)
                tally.add(m)
            else:
                writer.write_beside(found.channels[m.channel].topic, RAW_SUFFIX, m.log_time, m.sequence, m.data)
        writer.flush()
        raise_write_error(writer.output)
    for topic, rows in cameras.indexes().items():
        writer.mcap.add_attachment(0, 0, frame_index.attachment_name(topic), frame_index.MEDIA_TYPE, rows)
    losses = losses + [
        f"{count} H.264 frames of {topic} that build on lost ones; their bytes are kept in {topic}{RAW_SUFFIX}"
        for topic, count in cameras.undecodable.items()
    ]
    known = find_manifest(found.metadata)
    first_ns, last_ns = min(b.start_ns for b in found.blocks), max(b.end_ns for b in found.blocks)
    manifest = new_manifest(start_ns=first_ns, end_ns=last_ns) | known
    if losses or known.get("ended") != "recovered":  # else an earlier recovery was killed, and has told the reason
        manifest["reason"] = "lost " + "; ".join(losses) if losses else "nothing was lost"
    writer.finish(manifest | {"ended": "recovered", "topics": tally.counts(known, cameras.undecodable)})
    return losses


class _Cameras:
    """Indexes the frames that can still be shown. An H.264 frame needs its keyframe, and every frame since."""

    def __init__(self, found: Contents) -> None:
        self.undecodable: Counter[str] = Counter()
        self._found = found
        sides = side_channels(found)
        encodings = {n: encoding_of(found, channel) for n, channel in found.channels.items() if n not in sides}
        self._types = {
            number: encoding.schema_name
            for number, encoding in encodings.items()
            if encoding.message_encoding == "protobuf" and encoding.schema_name in IMAGE_TYPES
        }
        self._rows: dict[str, bytearray] = defaultdict(bytearray)
        self._unindexed: set[str] = set()
        self._last_good: dict[int, tuple[RawMessage, Block]] = {}

    def admit(self, message: RawMessage, block: Block) -> bool:
        if (schema_name := self._types.get(message.channel)) is None:
            return True
        topic = self._found.channels[message.channel].topic
        if schema_name == COMPRESSED_VIDEO:
            if not (_stands_alone(message) or self._continues(message, block)):
                self._last_good.pop(message.channel, None)
                self.undecodable[topic] += 1
                return False
            self._last_good[message.channel] = message, block
        try:
            self._rows[topic] += frame_index.describe(schema_name, message.log_time, message.sequence, message.data)
        except (MalformedError, OverflowError):  # whoever reads that frame reports it
            self._unindexed.add(topic)
        return True

    def indexes(self) -> dict[str, bytes]:
        return {topic: bytes(rows) for topic, rows in self._rows.items() if topic not in self._unindexed}

    def _continues(self, message: RawMessage, block: Block) -> bool:
        """A hole without damage is a frame that the recorder dropped. Its encoder never saw it, so nothing breaks."""
        if message.channel not in self._last_good:
            return False
        last, last_block = self._last_good[message.channel]
        if message.sequence == last.sequence + 1:
            return True
        return not any(last_block.offset < damage.offset <= block.offset for damage in self._found.damage)


def _stands_alone(message: RawMessage) -> bool:
    try:
        return frame_index.FrameFacts.of(load_frame(COMPRESSED_VIDEO, message.data)).stands_alone
    except MalformedError:  # another codec, about which nothing is known
        return True


class _Tally:
    """Rebuilds the counts of a manifest from the messages and the holes in their sequence numbers."""

    def __init__(self, found: Contents) -> None:
        self._sides = side_channels(found)
        self._names = {number: channel.topic for number, channel in found.channels.items()}
        self._written: Counter[str] = Counter()
        self._highest: Counter[str] = Counter()
        self._only_raw: dict[str, set[int]] = defaultdict(set)

    def add(self, message: RawMessage) -> None:
        name, suffix = self._sides.get(message.channel, (self._names[message.channel], ""))
        if suffix == BEFORE_SUFFIX:
            return
        self._highest[name] = max(self._highest[name], message.sequence)
        if suffix == RAW_SUFFIX:
            self._only_raw[name].add(message.sequence)
        elif not suffix:
            self._written[name] += 1
            self._only_raw[name].discard(message.sequence)

    def counts(self, known: Manifest, undecodable: Counter[str]) -> dict[str, dict[str, int]]:
        """Frames that cannot be decoded count as malformed."""
        counts = {}
        for name in (*known.get("topics", {}), *self._highest, *undecodable):
            recorded = known.get("topics", {}).get(name, {})
            malformed = max(len(self._only_raw[name]), recorded.get("malformed", 0)) + undecodable[name]
            # Other programs' sequence numbers need not count this file's arrivals.
            received = max(recorded.get("received", 0), self._highest[name] if known else 0)
            dropped = max(0, received - self._written[name] - malformed)
            counts[name] = recorded | topic_counts(self._written[name], dropped, malformed)
        return counts
