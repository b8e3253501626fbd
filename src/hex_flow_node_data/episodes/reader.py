"""An episode's messages, arrays and frames, for this package's own use. `Episode` is its public face."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DataError, MalformedError, UnknownTopicError
from ..messages.codec import Values
from ..messages.frames import Frame
from ..messages.sides import BEFORE_SUFFIX, LINEAGE_SUFFIX, RAW_SUFFIX
from ..messages.spec import Role
from ..messages.stored import COMPRESSED_VIDEO, Stored, load_frame, stamp_of
from ..terminal import log
from ..timing.causality import Lineage, parse_lineage
from ..timing.clocks import STEP_MS, Events
from ..timing.timeline import Stamps, Timeline, common_timeline
from .catalog import Catalog, TopicInfo
from .columns import Arrays, Columns, parse_plain_json
from .decoding import dtypes_of, refuse_if_misread, values_of
from .images import Stills
from .labels import Labels
from .mcap.records import Source

_BATCH = 64  # small enough that its objects die young, before the garbage collector has to walk them
_FOREVER_NS = 2**64


class Reader(Catalog):
    def __init__(
        self, path: Path, source: Source | None = None, labels: Labels | None = None, *, quiet: bool = False
    ) -> None:
        super().__init__(path, source, labels)
        refuse_if_misread(self)
        self.tables = {name: topic.spec.table for name, topic in self.topics.items()}
        self._stills: dict[str, Stills] = {}
        self._stamps: dict[str, Stamps] = {}
        if self.ended == "cut" and not quiet:
            log.warning("%s is unfinished or damaged; reading what is whole", path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self._index.source.absolute,)

    def topic(self, name: str) -> TopicInfo:
        if name not in self.topics:
            silent = " (no message of it arrived)" if name in self.manifest.get("topics", {}) else ""
            known = ", ".join(self.topics) or "none"
            raise UnknownTopicError(f"{self.path.name} has no topic {name!r}{silent}; its topics: {known}")
        return self.topics[name]

    @cached_property
    def filled(self) -> dict[str, TopicInfo]:
        """The topics that have messages."""
        return {name: topic for name, topic in self.topics.items() if topic.count}

    def time_ns(self, seconds: float) -> int:
        return self.start_ns + round(min(max(seconds, -1e9), 1e10) * 1e9)

    def located(self, error: Exception, topic: str, arrival_ns: int) -> MalformedError:
        return MalformedError(f"{self.path.name}: {topic} at {(arrival_ns - self.start_ns) / 1e9:.3f} s: {error}")

    def stored(self, topics: Iterable[str], start_ns: int = 0, end_ns: int = _FOREVER_NS) -> Iterator[Stored]:
        """In arrival order, within [start_ns, end_ns), each with what its side channels hold."""
        names = {channel: name for name in topics for channel in self.topic(name).channels}
        sides = {
            channel: side
            for channel, side in self.sides.items()
            if side[0] in names.values() and side[1] != BEFORE_SUFFIX
        }
        beside: dict[tuple[str, str, int], bytes] = {}
        beside_ns = -1
        for time_ns, channel, sequence, _, data in self._index.messages({*names, *sides}, start_ns, end_ns, sides):
            if beside and time_ns != beside_ns:
                beside.clear()
            if channel in sides:
                beside[(*sides[channel], sequence)], beside_ns = data, time_ns
                continue
            name, raw, attachment = names[channel], None, None
            if beside:
                raw, attachment = (
                    beside.get((name, RAW_SUFFIX, sequence)),
                    beside.get((name, LINEAGE_SUFFIX, sequence)),
                )
            yield Stored(name, self.forms[channel], time_ns, sequence, data, raw, attachment)

    def values(self, stored: Stored) -> Values:
        try:
            return values_of(stored, self.tables[stored.topic])
        except (MalformedError, TypeError) as error:
            raise self.located(error, stored.topic, stored.arrival_ns) from None

    def stills(self, topic: str) -> Stills:
        if topic not in self._stills:
            self._stills[topic] = Stills(self, topic)
        return self._stills[topic]

    def frame(self, stored: Stored) -> Frame:
        """In a form that needs no other frame."""
        if stored.form.schema_name == COMPRESSED_VIDEO:
            stills = self.stills(stored.topic)
            return stills.frame(int(np.searchsorted(stills.arrival_ns, stored.arrival_ns)))
        try:
            return load_frame(stored.form.schema_name, stored.data)
        except MalformedError as error:
            raise self.located(error, stored.topic, stored.arrival_ns) from None

    def is_depth(self, topic: str) -> bool:
        return self.topic(topic).spec.role is Role.DEPTH

    def arrays(self, topic: str, *, fields: bool = True) -> Arrays:
        """Images and opaque topics have stamps only."""
        info = self.topic(topic)
        if info.kind != "video" and not info.opaque:
            return self.columns(topic, fields=fields).arrays()
        pairs = [
            (m.arrival_ns if info.opaque else stamp_of(m.form.schema_name, m.data), m.arrival_ns)
            for m in self.stored([topic])
        ]
        stamps = np.array(pairs, np.int64).reshape(-1, 2)
        return {"ts_ns": stamps[:, 0].copy(), "arrival_ns": stamps[:, 1].copy()}

    def columns(self, topic: str, *, fields: bool = True) -> Columns:
        info = self.topic(topic)
        columns = Columns(topic, dtypes_of(self.tables[topic]), self.start_ns)
        for rows, ts_ns, arrival_ns in self._batches(info):
            columns.add(rows if fields else [{}] * len(rows), ts_ns, arrival_ns)
        return columns

    def _batches(self, info: TopicInfo) -> Iterator[tuple[list[Values], Any, Any]]:
        blocks = self._index.blocks_of(info.channels)
        simple = (
            len(info.channels) == 1
            and (info.name, RAW_SUFFIX) not in self.sides.values()
            and all(a.end_ns <= b.start_ns for a, b in pairwise(blocks))
        )
        if not simple:
            messages = self.stored([info.name])
            while batch := list(islice(messages, _BATCH)):
                yield self._decoded(batch)
            return
        form = self.forms[info.channels[0]]
        for block in blocks:
            arrivals, payloads = self._index.payloads(block, info.channels)
            for start in range(0, len(payloads), _BATCH):
                times, part = arrivals[start : start + _BATCH], payloads[start : start + _BATCH]
                if form.message_encoding == "json" and (parsed := parse_plain_json(part)):
                    yield *parsed, times
                else:
                    pairs = zip(times.tolist(), part, strict=True)
                    yield self._decoded([Stored(info.name, form, time, 0, data, None, None) for time, data in pairs])

    def _decoded(self, batch: list[Stored]) -> tuple[list[Values], Any, Any]:
        rows = [self.values(message) for message in batch]
        ts_ns = [row.pop("ts_ns", message.arrival_ns) for row, message in zip(rows, batch, strict=True)]
        return rows, np.array(ts_ns, np.int64), np.array([message.arrival_ns for message in batch], np.int64)

    def lineages(self, topic: str) -> list[Lineage | None]:
        """One for each message."""
        if (topic, LINEAGE_SUFFIX) not in self.sides.values():
            return [None] * self.topic(topic).count
        return [parse_lineage(message.attachment) for message in self.stored([topic])]

    def topic_named(self, source: str | None) -> str | None:
        """The topic that a lineage means, by its name or its key."""
        by_key = (name for name, topic in self.filled.items() if source and topic.key == source)
        return source if source in self.filled else next(by_key, None)

    def stamps(self, topic: str, arrays: Arrays | None = None) -> Stamps:
        """`arrays` saves reading the topic again."""
        if topic not in self._stamps:
            info, arrays = self.topic(topic), arrays or self.arrays(topic, fields=False)
            publisher = (info.key or "").rpartition("/")[0] or info.metadata.get("origin", "")
            self._stamps[topic] = Stamps(arrays["ts_ns"], arrays["arrival_ns"], info.arrival_only, publisher)
        return self._stamps[topic]

    def timeline(
        self, topics: Iterable[str], events: Mapping[str, Events] | None = None, step_ms: float = STEP_MS
    ) -> Timeline:
        stamps = {name: self.stamps(name) for name in topics}
        for name, found in stamps.items():
            if not len(found.ts_ns):
                raise DataError(f"{self.path.name}: {name} has no message")
        return common_timeline(stamps, self.start_ns, self.manifest.get("clock_offset_ns", 0), events, step_ms)
