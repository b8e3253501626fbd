"""What a source of messages is, and starting those that the settings ask for."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ...bus.session import Bus
from ...messages.spec import TopicSpec
from ...settings.nodes import RecordSettings
from ..recorder import Recorder
from .zenoh import DiscoveringSource, ZenohSource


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


def start_sources(
    recorder: Recorder, bus: Bus | None, topics: Sequence[TopicSpec], *, discovers: bool = False
) -> list[Source]:
    """For these Zenoh topics and for ROS2_TOPICS. The caller starts the bus afterwards, and closes the sources.

    With `discovers`, any other key with a known suffix is recorded too, from its first message on.
    """
    settings = recorder.settings
    zenoh_source = DiscoveringSource if discovers else ZenohSource
    sources: list[Source] = [zenoh_source(bus, topics)] if bus and topics else []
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
    from .ros2 import RosSource

    return RosSource(settings.ros2_topics, settings)
