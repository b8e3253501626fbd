"""The same decoded messages from a file or from the live bus."""

import queue
from collections.abc import Generator, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ..bus.config import check_remap, is_endpoint
from ..bus.session import Bus, Sample
from ..episodes.folder.names import episode_paths
from ..episodes.read.catalog import Catalog
from ..episodes.read.decoder import Message, dtypes_of, with_arrays
from ..episodes.read.episode import Episode
from ..episodes.read.reader import Reader
from ..errors import DataError, MalformedError
from ..messages.flatbuffers.codec import codec_for
from ..messages.images.frames import from_wire, to_pixels
from ..messages.json.documents import from_json
from ..messages.json.topics import JsonEncoder
from ..messages.spec import Decoding, TopicSpec
from ..messages.topics import resolve_topics
from ..settings.declare import load
from ..settings.nodes import RecordSettings
from ..terminal import Throttle, log
from ..timing.causality import parse_lineage
from ..timing.now import open_clock

_WAITING_BYTES = 256 * 2**20  # beyond this, a slow loop loses messages instead of filling the memory
_OVERHEAD_BYTES = 256  # Python's own, for one waiting message
_ROUTER_TIMEOUT_S = 10.0


class _Arrival(NamedTuple):
    topic: TopicSpec
    time_ns: int
    payload: bytes
    attachment: bytes | None


def stream(
    source: str | PathLike[str] | Episode,
    topics: str | Iterable[str] | Mapping[str, str] | None = None,
    *,
    timeout_s: float | None = None,
) -> Generator[Message, None, None]:
    """Messages in arrival order, from an episode, a folder, "live", or an endpoint such as "tcp/host:7447".

    `topics` are names, or names with their Zenoh keys, which only the bus needs. A live stream ends
    when nothing has come for `timeout_s`.
    """
    wanted = [topics] if isinstance(topics, str) else None if topics is None else list(topics)
    if not (isinstance(source, str) and (source == "live" or is_endpoint(source))):
        if isinstance(source, Episode):
            return (message for message in source.messages(wanted))
        return _recorded(episode_paths(Path(source).expanduser()), wanted)
    settings = load(RecordSettings)
    if wanted is None:
        wanted = list(settings.hex_flow_remap)
    remap = dict(topics) if isinstance(topics, Mapping) else {name: settings.key(name) for name in wanted}
    if not remap:
        raise DataError("a live stream needs topics, such as {'left_arm_state': 'robot/left_arm_state'}")
    check_remap(remap)
    types = {name: table for name, table in settings.topic_types.items() if name in remap}
    bus = Bus("stream", settings.zenoh_connect if source == "live" else [source], settings.zenoh_config)
    messages = _live(bus, resolve_topics(remap, types, settings.schema_path), settings, timeout_s)
    next(messages)  # subscribes now, so that nothing sent after this call is missed
    return messages


def _recorded(paths: list[Path], wanted: list[str] | None) -> Generator[Message, None, None]:
    for name in wanted or ():
        if all(name not in Catalog(path).topics for path in paths):
            Reader(paths[0]).topic(name)  # raises, with the known topics
    for episode in map(Episode, paths):
        if lacking := [name for name in wanted or () if name not in episode.topics]:
            log.warning("%s has no %s", episode.path.name, ", ".join(lacking))
        yield from episode.messages(wanted and [name for name in wanted if name not in lacking])


def _live(
    bus: Bus, topics: list[TopicSpec], settings: RecordSettings, timeout_s: float | None
) -> Generator[Any, None, None]:
    clock, warnings = open_clock(settings.hex_ptp_clock), Throttle()
    offset_ns = clock.unix_offset_ns()
    waiting: queue.SimpleQueue[_Arrival] = queue.SimpleQueue()
    received = taken = 0  # bytes; each has one writer

    def receive(topic: TopicSpec, sample: Sample) -> None:
        nonlocal received
        arrival_ns, attachment = clock.now_ns() + offset_ns, sample.attachment
        if received - taken > _WAITING_BYTES:
            warnings.warn("slow", "the loop over stream() is too slow, so messages are being dropped")
            return
        received += len(sample.payload) + _OVERHEAD_BYTES
        waiting.put(
            _Arrival(
                topic, arrival_ns, sample.payload.to_bytes(), None if attachment is None else attachment.to_bytes()
            )
        )

    for topic in topics:
        bus.subscribe(topic.key or topic.name, partial(receive, topic))
    try:
        bus.start()
        bus.wait_for_router(_ROUTER_TIMEOUT_S)
        yield None
        while True:
            try:
                topic, arrival_ns, payload, attachment = waiting.get(timeout=timeout_s)
            except queue.Empty:
                return
            taken += len(payload) + _OVERHEAD_BYTES
            try:
                ts_ns, data = _decode(topic, payload, arrival_ns)
            except MalformedError as error:
                warnings.warn(topic.name, f"{topic.name}: skipped a malformed message ({error})")
                continue
            yield Message(topic.name, ts_ns, arrival_ns, data, parse_lineage(attachment) if attachment else None)
    finally:
        bus.close()


def _decode(topic: TopicSpec, payload: bytes, arrival_ns: int) -> tuple[int, Any]:
    if topic.decoding is Decoding.JSON:  # by way of its stored form, so that the file gives the same
        encoded = JsonEncoder(topic).encode(payload)
        values = with_arrays(from_json(encoded.raw or encoded.data), {})
        return values.pop("ts_ns", arrival_ns), values
    if topic.table is None:
        return arrival_ns, payload
    if topic.is_image:
        frame = from_wire(payload)
        return frame.ts_ns, to_pixels(frame)
    values = with_arrays(codec_for(topic.table).decode(payload), dtypes_of(topic.table))
    return values.pop("ts_ns", arrival_ns), values
