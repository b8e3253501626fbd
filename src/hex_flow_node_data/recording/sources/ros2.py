"""ROS 2 topics as a source of messages."""

import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...episodes.read.catalog import joint_orders_in
from ...errors import DataError, MalformedError, explain
from ...messages.images.frames import Frame
from ...messages.spec import Decoding
from ...messages.stored import Encoded
from ...ros.graph import Graph, distro
from ...ros.joint_order import settle_joint_order
from ...ros.mapping import TopicMapping
from ...ros.roles import is_static
from ...ros.subscriber import Received, Subscriber
from ...ros.types import TRANSFORMS
from ...settings.nodes import RecordSettings
from ..pipeline.streams import Stream
from ..recorder import Recorder

_POLL_S = 0.01  # the middleware notes each arrival, so this costs no precision
_GRAPH_S = 0.2  # between looks for new publishers
_LISTEN_S = 0.3  # at the start, for latched messages and for each publisher of shared joint states
_MATCH_S = 2.0
_STREAMING_NS = 100_000_000  # a latched history comes at once; what goes on for this long is a steady stream
_FEW_MESSAGES = 3  # so many may be the latched messages of several publishers
_IN_FLIGHT_S = 0.05  # at the end, for messages that have been sent


@dataclass(eq=False)
class _Topic:
    subscriber: Subscriber
    mapping: TopicMapping
    is_steady: bool
    is_ordered: bool = False  # whether its joints have been put in order
    stream: Stream = field(init=False)

    def __post_init__(self) -> None:
        spec = self.mapping.spec
        self.stream = Stream(spec)
        if spec.is_image:
            self.stream.to_frame = self._to_frame
        elif spec.decoding is not Decoding.BYTES:
            self.stream.encode = self._encode

    def _to_frame(self, payload: bytes) -> Frame:
        frame, _ = self.mapping.frame(payload)
        return frame

    def _encode(self, payload: bytes) -> Encoded:
        mapped = self.mapping.values(payload)
        self.stream.spec = self.mapping.spec
        return Encoded(mapped.encoding, mapped.data, mapped.ts_ns, None if mapped.is_whole else payload)

    @property
    def is_latched(self) -> bool:
        """An old command at a take's start would pass for a new one."""
        return self.subscriber.is_latched and not self.is_steady and not self.mapping.spec.is_command

    def identity(self, message: Received) -> Hashable:
        """Of a latched message: the next with the same identity replaces it."""
        if self.mapping.decoder.type == TRANSFORMS:  # many nodes publish static transforms, each its own
            with suppress(MalformedError):
                return frozenset(item.child_frame_id for item in self.mapping.decoder(message.payload).transforms)
        return None


class RosSource:
    def __init__(self, topics: Sequence[str], settings: RecordSettings) -> None:
        self._names = list(dict.fromkeys("/" + topic.strip().strip("/") for topic in topics))
        self._folder = settings.record_path
        self._topics: list[_Topic] = []
        self._earlier_orders: Mapping[str, Sequence[str]] = {}
        self._graph: Graph | None = None
        self._poller: threading.Thread | None = None
        self._closing = threading.Event()
        self._polled = threading.Event()
        self._facts: dict[str, Any] = {}

    def start(self, recorder: Recorder) -> None:
        self._graph = graph = Graph()
        heard = _listen(graph.subscribe(self._names))
        self._facts = {"mode": "live", "distro": distro(), "topics": self._names}
        if graph.has_simulated_time:
            self._facts["sim_time"] = True
        self._earlier_orders = joint_orders_in(self._folder)
        for subscriber, messages in heard.items():
            is_steady = _is_steady(subscriber.topic, messages)
            mapping = TopicMapping(
                subscriber.topic, subscriber.decoder, latched=subscriber.is_latched and not is_steady
            )
            mapping.keep_definition()
            self._topics.append(_Topic(subscriber, mapping, is_steady))
            recorder.add_stream(self._topics[-1].stream)
        self._deliver(recorder, {topic: heard[topic.subscriber] for topic in self._topics})
        self._poller = threading.Thread(target=self._poll, args=(recorder, graph), name="ros2", daemon=True)
        self._poller.start()

    def _poll(self, recorder: Recorder, graph: Graph) -> None:
        looked_s = 0.0
        while not self._closing.wait(_POLL_S) and graph.is_open:
            try:
                self._deliver(recorder, {topic: topic.subscriber.take() for topic in self._topics})
                if time.monotonic() - looked_s > _GRAPH_S:
                    looked_s = time.monotonic()
                    for topic in self._topics:
                        topic.subscriber.follow_publishers()
            except Exception as error:  # rclpy's own have no common class, and the next poll may work
                if graph.is_open:
                    recorder.report(f"cannot receive from ROS 2: {explain(error)}", repeats=True)
            self._polled.set()

    def _deliver(self, recorder: Recorder, taken: Mapping[_Topic, list[Received]]) -> None:
        self._order_joints(taken)
        arrivals = [(message, topic) for topic, messages in taken.items() for message in messages]
        for message, topic in sorted(arrivals, key=lambda arrival: arrival[0].received_ns):
            if topic.is_latched:
                recorder.put_latched(topic.stream, message.payload, topic.identity(message))
            else:
                recorder.put(topic.stream, message.payload, waited_ns=time.time_ns() - message.received_ns)
        for topic in taken:
            topic.stream.counts_loss = topic.subscriber.is_numbered
            topic.stream.is_shared = topic.subscriber.is_shared
            if lost := topic.subscriber.newly_lost():
                recorder.count_lost(topic.stream, lost)

    def _order_joints(self, taken: Mapping[_Topic, list[Received]]) -> None:
        """By each topic's first messages, before any is stored. Joints that come later go last."""
        new = [topic for topic, messages in taken.items() if messages and not topic.is_ordered]
        for topic in new:
            topic.is_ordered = True
            if not topic.mapping.is_keyed:
                continue
            for message in taken[topic]:
                with suppress(MalformedError):  # counted when it is written
                    topic.mapping.values(message.payload)
        if new:
            settled = [topic.mapping.spec for topic in self._topics if topic not in new]
            settle_joint_order([topic.mapping for topic in new], self._earlier_orders, settled=settled)

    def _unpublished(self) -> list[str]:
        """A command's publisher often starts with the take."""
        return [t.stream.name for t in self._topics if not (t.subscriber.offers or t.mapping.spec.is_command)]

    def wait_until_ready(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while names := self._unpublished():
            if time.monotonic() > deadline_s:
                raise DataError(f"nothing published {', '.join(names)} within {timeout_s:g} s; it has only subscribers")
            time.sleep(_POLL_S)

    def risk(self) -> str | None:
        cameras = [topic for topic in self._topics if topic.mapping.spec.is_image]
        names = [t.stream.name for t in cameras if not all(offer.reliable for offer in t.subscriber.offers)]
        advice = "is published best effort, which loses large images; make its publisher reliable"
        return f"{', '.join(names)} {advice}" if names else None

    def flush(self, timeout_s: float) -> None:
        time.sleep(min(_IN_FLIGHT_S, timeout_s))
        for _ in range(2):  # the first poll may have begun already
            self._polled.clear()
            self._polled.wait(timeout_s / 2 if self._poller and self._poller.is_alive() else 0)

    def metadata(self, counts: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
        written = [counts[name]["written"] for name in self._names if name in counts]
        return {"ros2": self._facts | ({"message_count": sum(written)} if written else {})}

    def close(self) -> None:
        self._closing.set()
        if self._poller:
            self._poller.join()
        if graph := self._graph:
            self._graph = None
            graph.close()


def _is_steady(topic: str, messages: Sequence[Received]) -> bool:
    """Static transforms also keep coming for a while, since their many publishers are found one by one."""
    goes_on = len(messages) > _FEW_MESSAGES and messages[-1].received_ns - messages[0].received_ns > _STREAMING_NS
    return goes_on and not is_static(topic)


def _listen(subscribers: list[Subscriber]) -> dict[Subscriber, list[Received]]:
    """What comes until a moment after the last subscription has found its publishers."""
    heard: dict[Subscriber, list[Received]] = {subscriber: [] for subscriber in subscribers}
    started_s = unready_s = time.monotonic()
    while (now_s := time.monotonic()) < min(unready_s, started_s + _MATCH_S) + _LISTEN_S:
        for subscriber, messages in heard.items():
            subscriber.follow_publishers()
            messages += subscriber.take()
            if not subscriber.is_matched or (subscriber.is_latched and not messages):
                unready_s = now_s
        time.sleep(_POLL_S)
    return heard
