"""Where messages come from. Zenoh is here; ROS 2 is in `ros_source`."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..bus.session import Bus, Sample
from ..errors import DataError, suggest
from ..messages.codec import MAX_MESSAGE_BYTES
from ..messages.spec import Decoding, TopicSpec
from ..settings.nodes import RecordSettings
from .budget import BULK_BYTES
from .recorder import Recorder
from .streams import Stream, wire_stream

_LISTEN_S = 1.0  # for the keys that are being published, when a topic stays silent
_MIN_ROUTER_WAIT_S = 2.0  # scouting alone takes one


class Source(Protocol):
    def start(self, recorder: Recorder) -> None:
        """Adds its streams, and feeds them from then on with `recorder.put`. It may add more later."""

    def wait_until_ready(self, timeout_s: float) -> None:
        """Raises DataError, naming what is missing, if a take that began now would lack a topic."""

    def risk(self) -> str | None:
        """Why messages are likely to be lost on their way, with the remedy."""

    def flush(self, timeout_s: float) -> None:
        """Hands over what has been sent and is still on its way, before the last take ends."""

    def metadata(self, counts: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
        """What to add to a take's metadata, given each topic's counts at its end, and none at its start."""

    def close(self) -> None: ...


def start_sources(recorder: Recorder, bus: Bus | None, topics: Sequence[TopicSpec]) -> list[Source]:
    """For these Zenoh topics and for ROS2_TOPICS. The caller starts the bus afterwards, and closes the sources."""
    settings = recorder.settings
    sources: list[Source] = [ZenohSource(bus, topics)] if bus and topics else []
    if settings.ros2_topics:
        sources.append(_ros_source(settings))
    try:
        for source in sources:
            source.start(recorder)
        settings.check_required_topics(recorder.streams)
    except BaseException:
        for source in sources:
            source.close()
        raise
    recorder.risks = lambda: [risk for source in sources if (risk := source.risk())]
    recorder.source_metadata = lambda counts: {k: v for source in sources for k, v in source.metadata(counts).items()}
    return sources


def _ros_source(settings: RecordSettings) -> Source:
    from .ros_source import RosSource  # loads the ROS libraries

    return RosSource(settings.ros2_topics, settings)


class ZenohSource:
    def __init__(self, bus: Bus, topics: Sequence[TopicSpec]) -> None:
        self._bus = bus
        self._topics = topics
        self._streams: dict[Stream, str] = {}  # each with its key

    def start(self, recorder: Recorder) -> None:
        for topic in self._topics:
            assert topic.key
            stream = wire_stream(topic, recorder.settings.state_format)
            recorder.add_stream(stream)
            self._streams[stream] = topic.key
            self._subscribe(recorder, stream, topic.key)

    def _subscribe(self, recorder: Recorder, stream: Stream, key: str) -> None:
        def receive(sample: Sample) -> None:
            payload = sample.payload
            size = len(payload)
            if size > BULK_BYTES and recorder.hear(stream, payload):
                return
            data = payload.to_bytes() if size <= MAX_MESSAGE_BYTES else None
            attachment = sample.attachment
            recorder.put(stream, data, None if attachment is None else attachment.to_bytes(), size=size)

        self._bus.subscribe(key, receive, bulk=stream.spec.decoding in (Decoding.IMAGE, Decoding.BYTES))

    def wait_until_ready(self, timeout_s: float) -> None:
        self._bus.wait_for_router(max(timeout_s, _MIN_ROUTER_WAIT_S))
        deadline_s = time.monotonic() + timeout_s
        while silent := {stream.name: key for stream, key in self._streams.items() if stream.heard_ns is None}:
            if time.monotonic() > deadline_s:
                published = self._bus.published_keys(_LISTEN_S)
                names = ", ".join(f"{name} ({key})" for name, key in silent.items())
                hint = suggest(next(iter(silent.values())), published)
                raise DataError(
                    f"no message came within {timeout_s:g} s on {names}; being published: "
                    f"{', '.join(published) or 'nothing'}{f'; {hint}' if hint.endswith('?') else ''}"
                )
            time.sleep(0.005)

    def risk(self) -> str | None:
        has_camera = any(topic.is_image for topic in self._topics)
        return "; ".join(self._bus.loss_risks()) if has_camera else None

    def flush(self, timeout_s: float) -> None:
        self._bus.catch_up(timeout_s)

    def metadata(self, counts: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        """The bus outlives it, to publish the last status."""
