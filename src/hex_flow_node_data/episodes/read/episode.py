"""One episode, open for reading."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ...errors import DataError
from ...jobs.places import Place
from ...messages.images.frames import to_pixels
from ...terminal import log
from ...timing.causality import parse_lineage
from ...timing.clocks import Events
from ...timing.pairing import DEFAULT_TOLERANCE_MS
from .access import open_reader
from .catalog import TopicInfo
from .columns import Arrays
from .decoder import Message, dtypes_of, with_arrays
from .frames import Frames
from .images import LOST_KEYFRAME, Images
from .reader import Reader


def _listed(topics: str | Iterable[str]) -> list[str]:
    return [topics] if isinstance(topics, str) else list(topics)


class Episode:
    """Opens through the file's index, and may be shared with threads and forked or spawned workers."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._place = place = Place.of(path)
        if place.is_folder():
            raise DataError(f"{path} is a folder; open it as a Dataset")
        self.path = Path(place.url if "://" in str(path) else path).expanduser()
        self._reader = Reader(self.path) if place.local else open_reader(place)

    def __enter__(self) -> "Episode":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Episode({str(self.path if self._place.local else self._place)!r})"

    def close(self) -> None:
        self._reader.close()

    @property
    def topics(self) -> dict[str, TopicInfo]:
        return self._reader.topics

    @property
    def manifest(self) -> dict[str, Any]:
        """As recorded; empty for a file that has none."""
        return self._reader.manifest

    @property
    def labels(self) -> dict[str, Any]:
        """Task, outcome and metadata; quality, note, trim and segments if set. Later labels win over the manifest."""
        return self._reader.facts

    @property
    def task(self) -> str | None:
        return self.labels.get("task")

    @property
    def outcome(self) -> str | None:
        return self.labels.get("outcome")

    @property
    def duration_s(self) -> float:
        """From the first arrival to the last."""
        return self._reader.duration_s

    def arrays(self, topic: str) -> Arrays:
        """`ts_ns`, `arrival_ns` and one array a field, with a row a message.

        A vector that was never sent has no array, and one that is sometimes absent is NaN there.
        """
        return self._reader.arrays(topic)

    def images(self, topic: str, order: str = "rgb") -> Images:
        if self._reader.topic(topic).kind != "video":
            cameras = [name for name, info in self.topics.items() if info.kind == "video"]
            raise DataError(f"{topic} holds no images; these do: {', '.join(cameras) or 'none'}")
        if order not in ("rgb", "bgr"):
            raise DataError(f"the order {order!r} is not valid: expected rgb or bgr")
        return self._reader.images(topic, order)

    def messages(
        self, topics: str | Iterable[str] | None = None, start_s: float | None = None, end_s: float | None = None
    ) -> Iterator[Message]:
        """In arrival order, within [start_s, end_s) counted from the episode's first message."""
        names = [self._reader.topic(name).name for name in _listed(self.topics if topics is None else topics)]
        return self._messages(names, start_s or 0.0, 1e10 if end_s is None else end_s)

    def _messages(self, names: list[str], start_s: float, end_s: float) -> Iterator[Message]:
        reader = self._reader
        dtypes = {name: dtypes_of(reader.tables[name]) for name in names}
        data: Any
        broken: set[str] = set()
        for stored in reader.stored(names, reader.time_ns(start_s), reader.time_ns(end_s)):
            info = reader.topics[stored.topic]
            if reader.is_lost(stored):
                if stored.topic not in broken:
                    broken.add(stored.topic)
                    log.warning("%s: left out frames of %s: %s", self.path.name, stored.topic, LOST_KEYFRAME)
                continue
            if info.kind == "video":
                frame = reader.frame(stored)
                ts_ns, data = frame.ts_ns, to_pixels(frame)
            elif info.opaque:
                ts_ns, data = stored.arrival_ns, stored.data
            else:
                data = with_arrays(reader.values(stored), dtypes[stored.topic])
                ts_ns = data.pop("ts_ns", stored.arrival_ns)
            lineage = parse_lineage(stored.attachment) if stored.attachment else None
            yield Message(stored.topic, ts_ns, stored.arrival_ns, data, lineage)

    def frames(
        self,
        reference: str | float,
        tolerance_ms: float = DEFAULT_TOLERANCE_MS,
        rule: str = "nearest",
        *,
        topics: str | Iterable[str] | None = None,
        events: Mapping[str, Events] | None = None,
    ) -> Frames:
        """Topics aligned by acquisition time to a reference topic, or to a fixed rate in Hz.

        `events` gives, for topics on another clock, moments as (the topic's stamp, the recorder's time).
        """
        return Frames(self._reader, reference, None if topics is None else _listed(topics), tolerance_ms, rule, events)
