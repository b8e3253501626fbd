"""Reads many topics of an episode in one pass over its chunks, and no picture."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from ...errors import MalformedError
from ...messages.channels import BEFORE_SUFFIX, LINEAGE_SUFFIX, RAW_SUFFIX, ChannelEncoding
from ...messages.flatbuffers.codec import Values
from ...messages.spec import Decoding, Origin, Role, TopicSpec
from ...messages.stored import Stored
from ...timing.causality import Lineage, parse_lineage
from ...timing.timeline import Stamps
from ..mcap.index import Payloads
from . import frame_index
from .catalog import Catalog
from .columns import Arrays, Columns, ShapeChangedError, parse_plain_json
from .decoder import dtypes_of, values_of
from .frame_index import FrameIndex

_BATCH = 64  # small enough that its objects die young, before the garbage collector has to walk them


@dataclass(eq=False)
class LoadedTopic:
    """Everything has a row a message, in arrival order."""

    spec: TopicSpec
    arrays: Arrays  # ts_ns, arrival_ns, and the fields if it has any and they keep their shape
    absent: Arrays = field(default_factory=dict)  # for each field that some messages lack, which ones
    shape_change: ShapeChangedError | None = None
    lineages: list[Lineage | None] = field(default_factory=list)  # empty if no message has one
    before: Arrays | None = None  # one row: its last message from before the take
    frames: FrameIndex | None = None  # of a camera

    def __len__(self) -> int:
        return len(self.arrays["ts_ns"])

    @property
    def stamps(self) -> Stamps:
        spec = self.spec
        publisher = spec.key.rpartition("/")[0] if spec.key else spec.to_metadata().get("origin", "")
        ts_ns, arrival_ns = self.arrays["ts_ns"], self.arrays["arrival_ns"]
        # In ROS, several nodes send their own joints on one topic. Each is known by the first joint that it gives.
        unsent = np.isnan(self.arrays.get("jnt_pos", ())) if spec.origin is Origin.ROS2 and spec.joint_names else None
        senders = unsent.argmin(axis=1) if unsent is not None and unsent.ndim == 2 and unsent.any() else None
        return Stamps(ts_ns, arrival_ns, not spec.stamped, publisher, spec.is_image, spec.role is Role.STATE, senders)


def load_topics(catalog: Catalog, names: Collection[str], *, fields: bool = True) -> dict[str, LoadedTopic]:
    """A camera's chunks are read only if the file has no index of its frames."""
    loaders = {name: _Loader(catalog, catalog.spec(name), fields) for name in names}
    sides = {channel: side for channel, side in catalog.sides.items() if side.topic in loaders}
    # Only a message that is stored as values can have a raw copy. A camera's raw channel holds whole pictures.
    sides = {c: side for c, side in sides.items() if side.suffix != RAW_SUFFIX or loaders[side.topic].has_values}
    owners = {
        channel: loader
        for name, loader in loaders.items()
        if loader.frames is None and name in catalog.topics
        for channel in catalog.topics[name].channels
    }
    for channel, payloads in catalog._index.payloads_in_file_order([*sides, *owners]):
        if side := sides.get(channel):
            loaders[side.topic].add_beside(side.suffix, catalog.encodings[channel], payloads)
        else:
            owners[channel].add(catalog.encodings[channel], payloads)
    return {name: loader.finish() for name, loader in loaders.items()}


class _Loader:
    def __init__(self, catalog: Catalog, spec: TopicSpec, fields: bool) -> None:
        self._catalog, self._spec, self._fields = catalog, spec, fields
        self.has_values = spec.decoding in (Decoding.TABLE, Decoding.JSON)
        self.frames = catalog.stored_frame_index(spec.name) if spec.is_image else None
        self._frame_rows = bytearray()
        self._columns = self._new_columns()
        self._sequences: list[int] = []
        self._before: Arrays | None = None
        self._beside: dict[str, dict[tuple[int, int], bytes]] = {RAW_SUFFIX: {}, LINEAGE_SUFFIX: {}}

    def _new_columns(self) -> Columns:
        return Columns(self._spec.name, dtypes_of(self._spec.table), self._catalog.start_ns)

    def add_beside(self, suffix: str, encoding: ChannelEncoding, payloads: Payloads) -> None:
        if suffix != BEFORE_SUFFIX:
            self._beside[suffix].update(zip(payloads.places(), payloads.data, strict=True))
        elif self.has_values:
            self._add_values(columns := self._new_columns(), encoding, payloads[-1:])
            self._before = columns.arrays()

    def add(self, encoding: ChannelEncoding, payloads: Payloads) -> None:
        if self._spec.is_image:
            for (arrival_ns, sequence), data in zip(payloads.places(), payloads.data, strict=True):
                try:
                    self._frame_rows += frame_index.describe(encoding.schema_name, arrival_ns, sequence, data)
                except MalformedError as error:
                    raise self._catalog.located(error, self._spec.name, arrival_ns) from None
            return
        self._sequences += payloads.sequence.tolist()
        if not self.has_values:
            self._columns.add([], payloads.log_time, payloads.log_time)
            return
        for start in range(0, len(payloads.data), _BATCH):
            self._add_values(self._columns, encoding, payloads[start : start + _BATCH])

    def _add_values(self, columns: Columns, encoding: ChannelEncoding, batch: Payloads) -> None:
        is_plain = encoding.message_encoding == "json" and not self._beside[RAW_SUFFIX] and not self._is_padded
        if parsed := is_plain and parse_plain_json(batch.data):
            rows, ts_ns = parsed
        else:
            rows = [self._values(encoding, place, data) for place, data in zip(batch.places(), batch.data, strict=True)]
            stamps = [row.pop("ts_ns", time) for row, time in zip(rows, batch.log_time.tolist(), strict=True)]
            ts_ns = np.array(stamps, np.int64)
        columns.add(rows if self._fields else [], ts_ns, batch.log_time)

    @property
    def _is_padded(self) -> bool:
        """A topic that gains joints within a take goes on in a new channel."""
        return self._spec.name in self._catalog.topics and len(self._catalog.topics[self._spec.name].channels) > 1

    def _values(self, encoding: ChannelEncoding, place: tuple[int, int], data: bytes) -> Values:
        stored = Stored(self._spec.name, encoding, *place, data, self._beside[RAW_SUFFIX].get(place))
        try:
            return values_of(stored, self._spec)
        except (MalformedError, TypeError) as error:
            raise self._catalog.located(error, stored.topic, stored.arrival_ns) from None

    def finish(self) -> LoadedTopic:
        if self._spec.is_image:
            frames = frame_index.from_rows(bytes(self._frame_rows)) if self.frames is None else self.frames
            topic = LoadedTopic(self._spec, {name: frames[name].copy() for name in ("ts_ns", "arrival_ns")})
            topic.frames, sequences = frames, frames["sequence"]
        else:
            columns = self._columns
            topic = LoadedTopic(self._spec, columns.arrays(), columns.absences(), columns.shape_change)
            sequences = np.array(self._sequences)
            if (np.diff(topic.arrays["arrival_ns"]) < 0).any():  # the file's chunks overlap in time
                order = np.argsort(topic.arrays["arrival_ns"], kind="stable")
                topic.arrays = {name: column[order] for name, column in topic.arrays.items()}
                topic.absent = {name: column[order] for name, column in topic.absent.items()}
                sequences = sequences[order]
        if attachments := self._beside[LINEAGE_SUFFIX]:
            places = zip(topic.arrays["arrival_ns"].tolist(), sequences.tolist(), strict=True)
            topic.lineages = [parse_lineage(attachments.get(place)) for place in places]
        topic.before = self._before
        return topic
