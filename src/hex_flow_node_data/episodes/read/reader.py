"""An episode's messages, arrays and frames, for this package's own use. `Episode` is its public face."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Flags
from ...errors import MalformedError
from ...messages.channels import BEFORE_SUFFIX, LINEAGE_SUFFIX, RAW_SUFFIX
from ...messages.flatbuffers.codec import Values
from ...messages.flatbuffers.reflection import Table
from ...messages.images.frames import Frame
from ...messages.spec import Origin, Role
from ...messages.stored import COMPRESSED_VIDEO, Stored, load_frame
from ...terminal import log
from ...timing.causality import Lineage
from ...timing.clocks import STEP_MS, Events, RecorderClock
from ...timing.rhythm import missing_after, period_ns, slower_rate
from ...timing.timeline import Stamps, Timeline, common_timeline
from ..labels.values import Labels
from ..mcap.index import FOREVER_NS
from ..mcap.source import FileSource
from . import frame_index
from .catalog import Catalog, Side
from .columns import Arrays
from .decoder import give_notices, refuse_if_misread, values_of
from .frame_index import FrameIndex
from .images import FrameAddresses, Images
from .loader import LoadedTopic, load_topics


class Reader(Catalog):
    def __init__(
        self, path: Path, source: FileSource | None = None, labels: Labels | None = None, *, quiet: bool = False
    ) -> None:
        super().__init__(path, source, labels)
        self.schema_notices = refuse_if_misread(self)
        give_notices(path.name, self.schema_notices)
        self._images: dict[str, Images] = {}
        # What is small and often asked for again, of each topic that has been loaded.
        self._stamps: dict[str, Stamps] = {}
        self._lineages: dict[str, list[Lineage | None]] = {}
        self._frame_indexes: dict[str, FrameIndex] = {}
        if self.ended == "cut" and not quiet:
            log.warning("%s is unfinished or damaged; reading what is whole", path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.path, self._index.source, self.labels)

    @cached_property
    def tables(self) -> dict[str, Table | None]:
        return {name: topic.spec.table for name, topic in self.topics.items()}

    def is_depth(self, topic: str) -> bool:
        return self.spec(topic).role is Role.DEPTH

    def time_ns(self, seconds: float) -> int:
        """The arrival time that many seconds into the episode."""
        return self.start_ns + round(min(max(seconds, -1e9), 1e10) * 1e9)

    def topic_named(self, source: str | None) -> str | None:
        """The topic that a lineage means, by its name or its key."""
        by_key = (name for name, topic in self.filled.items() if source and topic.key == source)
        return source if source in self.filled else next(by_key, None)

    # One message at a time

    def stored(self, topics: Iterable[str], start_ns: int = 0, end_ns: int = FOREVER_NS) -> Iterator[Stored]:
        """In arrival order, within [start_ns, end_ns), each with what its side channels hold."""
        names = {channel: name for name in topics for channel in self.topic(name).channels}
        sides = {
            c: side for c, side in self.sides.items() if side.topic in names.values() and side.suffix != BEFORE_SUFFIX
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
                raw = beside.get((name, RAW_SUFFIX, sequence))
                attachment = beside.get((name, LINEAGE_SUFFIX, sequence))
            yield Stored(name, self.encodings[channel], time_ns, sequence, data, raw, attachment)

    def beside(self, topic: str, suffix: str) -> Iterator[Stored]:
        """The messages of one side channel."""
        channels = [channel for channel, side in self.sides.items() if side == Side(topic, suffix)]
        for message in self._index.messages(channels):
            yield Stored(topic, self.encodings[message.channel], message.log_time, message.sequence, message.data)

    def values(self, stored: Stored) -> Values:
        try:
            return values_of(stored, self.spec(stored.topic))
        except (MalformedError, TypeError) as error:
            raise self.located(error, stored.topic, stored.arrival_ns) from None

    def frame(self, stored: Stored, *, luma: bool = False) -> Frame:
        """As `Images.frame`."""
        if stored.encoding.schema_name == COMPRESSED_VIDEO:
            images = self.images(stored.topic)
            return images.frame(images.find(stored.arrival_ns, stored.data), luma=luma)
        try:
            return load_frame(stored.encoding.schema_name, stored.data)
        except MalformedError as error:
            raise self.located(error, stored.topic, stored.arrival_ns) from None

    def is_lost(self, stored: Stored) -> bool:
        """Whether it is an H.264 frame that builds on one that is no longer in the file."""
        if stored.encoding.schema_name != COMPRESSED_VIDEO:
            return False
        images = self.images(stored.topic)
        return images.is_lost(images.find(stored.arrival_ns, stored.data))

    # Whole topics

    def load(self, topics: Collection[str], *, fields: bool = True) -> dict[str, LoadedTopic]:
        """In one pass. A topic may be one that spoke only before the take."""
        loaded = load_topics(self, topics, fields=fields)
        for name, topic in loaded.items():
            self._stamps[name], self._lineages[name] = topic.stamps, topic.lineages
            if topic.frames is not None:
                self._frame_indexes[name] = topic.frames
        return loaded

    def _load_stamps(self, topics: Iterable[str]) -> None:
        self.load([name for name in topics if name not in self._stamps], fields=False)

    def arrays(self, topic: str, *, fields: bool = True) -> Arrays:
        """Images and opaque topics have stamps only."""
        loaded = load_topics(self, [self.topic(topic).name], fields=fields)[topic]
        if loaded.shape_change:
            raise loaded.shape_change
        return loaded.arrays

    def stamps(self, topic: str) -> Stamps:
        self._load_stamps([topic])
        return self._stamps[topic]

    def lineages(self, topic: str) -> list[Lineage | None]:
        """One for each message, or none at all if no message has one."""
        if Side(topic, LINEAGE_SUFFIX) not in self.sides.values():
            return []
        self._load_stamps([topic])
        return self._lineages[topic]

    def timeline(
        self,
        events: Mapping[str, Events] | None = None,
        step_ms: float = STEP_MS,
        told: Mapping[str, tuple[str | None, float | None]] | None = None,
    ) -> Timeline:
        """Of all topics, so that it is the same for every reader. `told` has the user's `clock` and `delay_ms`."""
        self._load_stamps(self.filled)
        stamps = {name: self._stamps[name] for name in self.filled if len(self._stamps[name].ts_ns)}
        for name, (clock, delay_ms) in (told or {}).items():
            if name in stamps:
                stamps[name] = replace(stamps[name], told=clock, delay_ms=delay_ms)
        return common_timeline(stamps, self.start_ns, RecorderClock.of(self.manifest), events, step_ms)

    # Cameras

    def frame_index(self, topic: str) -> FrameIndex:
        self._load_stamps([topic])
        return self._frame_indexes[topic]

    def decodable(self, topic: str, hz: float | None = None) -> Flags | None:
        """For each frame, whether it can be decoded. None if nothing can have broken the camera's video.

        What ROS lost before it was numbered shows only in the stamps, by the camera's rate, which `hz` declares.
        """
        if not self._has_fragile_video(topic):
            return None
        frames, stamps = self.frame_index(topic), self.stamps(topic)
        if self.spec(topic).origin is not Origin.ROS2:
            return frame_index.decodable(frames)
        times_ns = np.maximum.accumulate(stamps.ts_ns if np.ptp(stamps.ts_ns) else stamps.arrival_ns)
        period = period_ns(times_ns, hz or slower_rate(times_ns))
        return frame_index.decodable(frames, np.append(False, missing_after(times_ns, period) > 0))

    def _has_fragile_video(self, topic: str) -> bool:
        """H.264 that may have lost frames after it was encoded: in a damaged file, or on their way from ROS."""
        info = self.topic(topic)
        is_video = any(self.encodings[channel].schema_name == COMPRESSED_VIDEO for channel in info.channels)
        return is_video and (self.ended in ("cut", "recovered") or info.spec.origin is Origin.ROS2)

    def images(self, topic: str, order: str | None = None) -> Images:
        """Without `order` it is this reader's own sequence, in RGB, which remembers where it last read."""
        if topic not in self._images:
            channels = self.topic(topic).channels
            blocks, offsets, arrival_ns = self._index.addresses(channels)
            schema_names = {channel: self.encodings[channel].schema_name for channel in channels}
            addresses = FrameAddresses(
                topic,
                self.fingerprint(),
                self.start_ns,
                schema_names,
                blocks,
                offsets,
                arrival_ns,
                self.decodable(topic),
            )
            self._images[topic] = Images(self._index.source, addresses)
        return Images(self._index.source, self._images[topic].addresses, order) if order else self._images[topic]

    def verify(self) -> None:
        """Raises unless every checksum holds."""
        self._index.verify()
