"""Writes an episode again: with other codecs, with fewer topics, or with topics decoded under other types."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...episodes.manifest import new_manifest, topic_counts
from ...episodes.read.images import LOST_KEYFRAME
from ...episodes.read.reader import Reader
from ...episodes.writer import EpisodeWriter, Size, all_or_nothing, create, raise_write_error
from ...errors import DataError, MalformedError
from ...messages.channels import BEFORE_SUFFIX, RAW_SUFFIX
from ...messages.flatbuffers.codec import codec_for
from ...messages.images.compression import Codecs, Compressor
from ...messages.images.frames import Frame, as_raw, from_wire
from ...messages.spec import Decoding, Origin, TopicSpec
from ...messages.stored import StateEncoder, Stored, store_frame, table_encoding
from ...recording.pipeline.streams import wire_stream


@dataclass(frozen=True)
class Rewriting:
    specs: Mapping[str, TopicSpec]  # the topics to keep, as they are to be
    retyped: frozenset[str]  # those of them that get another type
    color_codec: str | None
    state_format: str | None


def rewrite(reader: Reader, path: Path, how: Rewriting) -> tuple[Counter[str], list[str]]:
    """Returns how many messages each topic has in the new file, and notices."""
    recorded = reader.manifest.get("topics", {})
    ended = "recovered" if reader.ended == "cut" else reader.ended or "imported"
    manifest = new_manifest() | reader.manifest | {"ended": ended}
    topics = {name: _Topic(reader, spec, how) for name, spec in how.specs.items()}
    with all_or_nothing(create(path)) as output:
        tables = reader.embedded | {spec.table.name: spec.table for spec in how.specs.values() if spec.table}
        writer = EpisodeWriter(output, manifest, tables.values())
        for name, topic in topics.items():
            for stored in reader.beside(name, BEFORE_SUFFIX):
                topic.write_before(writer, stored)
        for stored in _arrivals(reader, list(topics)):
            topics[stored.topic].write(writer, stored)
            raise_write_error(output)
        for name in how.retyped & topics.keys():
            if topics[name].problems and not topics[name].written:
                raise DataError(
                    f"no message of {name} is of the type that `topic_types` gives it: {topics[name].problems[0]}"
                )
        counts = {
            name: recorded.get(name, {})
            | topic_counts(
                topic.written, recorded.get(name, {}).get("dropped", 0), topic.malformed(recorded.get(name, {}))
            )
            for name, topic in topics.items()
        }
        writer.finish(manifest | {"topics": counts})
    notices = [
        f"{len(t.problems)} messages of {name} stay malformed: {t.problems[0]}"
        for name, t in topics.items()
        if t.problems
    ]
    return +Counter({name: topic.written for name, topic in topics.items()}), notices


def _arrivals(reader: Reader, topics: list[str]) -> Iterator[Stored]:
    """Every message in order. A malformed one has its bytes in `raw`, and no `data`."""
    whole = reader.stored([name for name in topics if name in reader.topics])
    raws = [(raw._replace(data=b"", raw=raw.data) for raw in reader.beside(name, RAW_SUFFIX)) for name in topics]
    copied: set[tuple[str, int, int]] = set()
    for stored in heapq.merge(whole, *raws, key=lambda stored: stored.arrival_ns):
        place = stored.topic, stored.arrival_ns, stored.sequence
        if place in copied:
            copied.remove(place)  # the raw copy of a message, which follows it
        else:
            if stored.data and stored.raw is not None:
                copied.add(place)
            yield stored


class _Topic:
    def __init__(self, reader: Reader, spec: TopicSpec, how: Rewriting) -> None:
        self._reader, self._spec, self._how = reader, spec, how
        self._stream = wire_stream(spec, how.state_format or "json") if spec.name in how.retyped else None
        self._compress = Compressor(Codecs(how.color_codec or "jpeg"))
        self.written = self._mended = self._spoilt = 0
        self.problems: list[str] = []

    def malformed(self, recorded: Mapping[str, int]) -> int:
        return max(recorded.get("malformed", 0) - self._mended, 0) + self._spoilt

    def write(self, writer: EpisodeWriter, stored: Stored) -> None:
        was_malformed = not stored.data and stored.raw is not None
        stored = stored._replace(sequence=stored.sequence or self.written + 1)
        try:
            if was_malformed and not self._stream:
                writer.write_beside(stored.topic, RAW_SUFFIX, stored.arrival_ns, stored.sequence, stored.raw or b"")
                return
            converted, size = self._retyped(stored) if self._stream else self._restated(stored)
        except _Unusable as error:
            self.problems.append(str(error))
            self._spoilt += not was_malformed
            writer.write_beside(stored.topic, RAW_SUFFIX, stored.arrival_ns, stored.sequence, error.payload)
            return
        writer.write(self._stream.spec if self._stream else self._spec, converted, size)
        self.written += 1
        self._mended += was_malformed

    def write_before(self, writer: EpisodeWriter, stored: Stored) -> None:
        try:
            if self._stream:
                stored, _ = self._retyped(stored)
        except _Unusable:
            return
        if not self._spec.is_image:
            writer.write_before(self._spec, stored.encoding, stored.data, stored.arrival_ns)

    def _picture(self, stored: Stored, frame: Frame) -> tuple[Stored, Size]:
        encoding, data = store_frame(self._compress(frame, stored.arrival_ns), stored.topic)
        return stored._replace(encoding=encoding, data=data, raw=None), (frame.width, frame.height)

    def _retyped(self, stored: Stored) -> tuple[Stored, Size]:
        assert self._stream
        payload = self._wire(stored)
        try:
            if self._spec.is_image:
                return self._picture(stored, from_wire(payload))
            encoded = self._stream.encode(payload)
        except MalformedError as error:
            raise _Unusable(str(error), payload) from None
        return stored._replace(encoding=encoded.encoding, data=encoded.data, raw=encoded.raw), (0, 0)

    def _wire(self, stored: Stored) -> bytes:
        """What arrived. A message that was stored as JSON is built again under the table that it was read by."""
        if stored.raw is not None:
            return stored.raw
        old = self._reader.spec(stored.topic)
        if old.is_image or old.origin is not Origin.ZENOH:
            raise DataError(
                f"`topic_types` names {stored.topic}, of which the episode does not hold the bytes that arrived"
            )
        if old.table and stored.encoding.message_encoding == "json":
            return codec_for(old.table).encode(self._reader.values(stored))
        return stored.data

    def _restated(self, stored: Stored) -> tuple[Stored, Size]:
        spec, how = self._spec, self._how
        if spec.is_image and how.color_codec:
            if self._reader.is_lost(stored):
                raise _Unusable(LOST_KEYFRAME, stored.data)
            frame = self._reader.frame(stored)
            if not frame.is_depth and frame.format != how.color_codec:
                return self._picture(stored, as_raw(frame))
        if (
            spec.table
            and spec.decoding is Decoding.TABLE
            and how.state_format not in (None, stored.encoding.message_encoding)
        ):
            if how.state_format == "json":
                encoded = StateEncoder(spec.table, "json").encode(stored.data)
                return stored._replace(encoding=encoded.encoding, data=encoded.data, raw=encoded.raw), (0, 0)
            values = self._reader.values(stored)
            if spec.is_command and "ctrl_mode" not in values and any(f.name == "ctrl_mode" for f in spec.table.fields):
                return stored, (0, 0)  # FlatBuffers would give it the mode mit, which nobody asked for
            data = (stored.raw if spec.key else None) or codec_for(spec.table).encode(values)
            stored = stored._replace(encoding=table_encoding(spec.table, "flatbuffer"), data=data, raw=None)
        return stored, (0, 0)


class _Unusable(Exception):
    def __init__(self, reason: str, payload: bytes) -> None:
        super().__init__(reason)
        self.payload = payload
