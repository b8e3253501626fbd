"""Connects a plan's topics to Zenoh and ROS 2: what is observed comes in, and commands go out."""

import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..arrays import Floats
from ..bus.session import Bus, Sample
from ..errors import DataError, explain
from ..messages.images.frames import from_wire
from ..messages.json.documents import from_json
from ..messages.spec import PROPOSED_SUFFIX
from ..messages.topics import JSON_TYPE, builtin_codec, builtin_names
from ..robot.fields import stem_of
from ..ros.graph import Graph
from ..terminal import Throttle
from ..timing.causality import lineage
from .chunks import Link
from .commands import proposals_of, values_for, writer_for
from .feed import Feed, LiveTopic
from .plan import CommandTopic, ObservedTopic, RunPlan

if TYPE_CHECKING:
    from ..ros.subscriber import Subscriber

_POLL_S = 0.002  # of ROS 2, which adds half of this to the age of an observation
_GRAPH_S = 0.2  # between looks for new publishers
_ECHOES = 64  # of our own ROS 2 commands, which may be on their way back to us


def proposed_topics(plan: RunPlan) -> dict[str, str]:
    """For each command whose answers are recorded, the topic that holds them.

    A ROS 2 message cannot name the frame that it answers, so for those they are recorded even when they are sent.
    """
    linked = {number for output in plan.outputs.values() if output.key for number in output.places}
    topics = (column.source.topic for number, column in enumerate(plan.action) if number not in linked)
    return {topic: stem_of(topic) + PROPOSED_SUFFIX for topic in topics}


@dataclass
class _Outlet:
    send: Callable[[Floats, bytes, bool], None]  # the action, its lineage, and whether it must not be dropped
    rival_s: float = -math.inf  # when a message that was not ours last came on its key


class Wiring:
    """Make it before the bus starts. For a plan with no outputs, it has no publisher on any command."""

    def __init__(self, plan: RunPlan, bus: Bus, remap: Mapping[str, str], now_ns: Callable[[], int]) -> None:
        self._plan, self._bus, self._remap, self._now_ns = plan, bus, remap, now_ns
        self._mark = uuid.uuid4().hex[:12]  # in the id of each of our commands
        self._count = 0
        on_ros = None in (*(i.wire.key for i in plan.inputs.values()), *(o.key for o in plan.outputs.values()))
        self._graph = Graph("policy") if on_ros else None
        self._polled: dict[Subscriber, Callable[[bytes], None]] = {}
        self._closing = threading.Event()
        self._poller = threading.Thread(target=self._poll, name="ros2", daemon=True)
        inputs = [self._zenoh_input(n, i) if i.wire.key else self._ros_input(n, i) for n, i in plan.inputs.items()]
        self.feed = Feed(plan, inputs)
        self._outlets = {
            n: self._zenoh_outlet(n, o) if o.key else self._ros_outlet(n, o) for n, o in plan.outputs.items()
        }
        proposals = proposals_of(plan)
        self._proposals = [
            (proposals[topic], bus.publisher(remap.get(name, name))) for topic, name in proposed_topics(plan).items()
        ]
        if self._graph:
            self._poller.start()

    def key_of(self, topic: str) -> str:
        key = self._plan.inputs[topic].wire.key
        return self._remap.get(topic, key) if key else "ROS 2"

    def rivals(self, since_s: float) -> list[str]:
        """The topics that somebody else has commanded since then."""
        return [topic for topic, outlet in self._outlets.items() if outlet.rival_s > since_s]

    @property
    def rival_s(self) -> float:
        """When somebody else last commanded any topic."""
        return max((outlet.rival_s for outlet in self._outlets.values()), default=-math.inf)

    def key_of_output(self, topic: str) -> str:
        key = self._plan.outputs[topic].key
        return self._remap.get(topic, key) if key else "ROS 2"

    def missing_listeners(self) -> list[str]:
        """In words. DDS finds a node up to seconds after its start, and delivers nothing that was sent before."""
        if self._graph is None:
            return []
        topics = [f"/{stem_of(name)}" for name, output in self._plan.outputs.items() if not output.key]
        return [f"no {who} listens to {topic}" for topic in topics for who in self._graph.missing_listeners(topic)]

    def send(self, action: Floats, link: Link | None) -> None:
        attachment = self._lineage(link)
        for outlet in self._outlets.values():
            outlet.send(action, attachment, False)

    def send_last(self, action: Floats, but_for: list[str]) -> None:
        """No later command makes up for this one, so it waits for a congested link."""
        attachment = self._lineage(None)
        for topic, outlet in self._outlets.items():
            if topic not in but_for:
                outlet.send(action, attachment, True)

    def propose(self, action: Floats, link: Link | None) -> None:
        for proposal, publisher in self._proposals:
            publisher.put(proposal(action, self._now_ns()), self._lineage(link))

    def close(self) -> None:
        self._closing.set()
        if self._graph:
            self._poller.join()
            self._graph.close()

    def _lineage(self, link: Link | None) -> bytes:
        self._count += 1
        source, ts_ns = link or (None, None)
        return lineage(source, ts_ns, f"{self._mark}-{self._count}")

    def _zenoh_input(self, name: str, expected: ObservedTopic) -> LiveTopic:
        if expected.wire.size:
            topic = LiveTopic(name, expected, from_wire)
        elif expected.wire.type == JSON_TYPE:
            topic = LiveTopic(name, expected, from_json)
        elif expected.wire.type in builtin_names():
            topic = LiveTopic(name, expected, builtin_codec(str(expected.wire.type)).decode)
        else:
            raise DataError(
                f"{name} has the type {expected.wire.type}; a policy can observe hex-flow's tables and json"
            )
        self._bus.subscribe(
            self.key_of(name), lambda sample: topic.put(sample.payload.to_bytes()), bulk=bool(expected.wire.size)
        )
        return topic

    def _zenoh_outlet(self, name: str, output: CommandTopic) -> _Outlet:
        key, write, mark = self.key_of_output(name), writer_for(output, self._plan.fps), self._mark
        dropping, waiting = self._bus.publisher(key), self._bus.publisher(key, reliable=True)

        def send(action: Floats, attachment: bytes, is_last: bool) -> None:
            payload = write(values_for(output, action), self._now_ns())
            (waiting if is_last else dropping).put(payload, attachment)

        def hear(sample: Sample) -> None:
            if sample.attachment is None or mark.encode() not in sample.attachment.to_bytes():
                outlet.rival_s = time.monotonic()

        outlet = _Outlet(send)
        self._bus.subscribe(key, hear)
        return outlet

    def _subscriber(self, name: str, expected_type: str | None) -> "Subscriber":
        assert self._graph
        (subscriber,) = self._graph.subscribe([f"/{stem_of(name)}"])
        if subscriber.decoder.type != expected_type:
            raise DataError(f"{subscriber.topic} is a {subscriber.decoder.type}, but the recipe has {expected_type}")
        return subscriber

    def _ros_input(self, name: str, expected: ObservedTopic) -> LiveTopic:
        from ..ros.mapping import TopicMapping  # loads the ROS libraries

        subscriber = self._subscriber(name, expected.wire.type)
        mapping = TopicMapping(subscriber.topic, subscriber.decoder)
        if expected.wire.size:
            topic = LiveTopic(name, expected, lambda payload: mapping.frame(payload)[0])
        else:
            decode = lambda payload: from_json(mapping.values(payload).data)  # noqa: E731
            topic = LiveTopic(name, expected, decode, lambda: mapping.spec.joint_names)
        self._polled[subscriber] = topic.put
        return topic

    def _ros_outlet(self, name: str, output: CommandTopic) -> _Outlet:
        assert self._graph
        subscriber = self._subscriber(name, output.type)
        publish = self._graph.publisher(subscriber.topic, str(output.type))
        write, echoes = writer_for(output, self._plan.fps), deque[bytes](maxlen=_ECHOES)

        def send(action: Floats, _: bytes, __: bool) -> None:
            payload = write(values_for(output, action), self._ros_now_ns())
            echoes.append(_content(payload))
            publish(payload)

        def hear(payload: bytes) -> None:
            """Not every release of ROS 2 tells who sent a message, so ours are known by their bytes."""
            try:
                echoes.remove(_content(payload))
            except ValueError:
                outlet.rival_s = time.monotonic()

        outlet = _Outlet(send)
        self._polled[subscriber] = hear
        return outlet

    def _ros_now_ns(self) -> int:
        """A controller drops a command whose stamp is old on its own clock, which may be a simulator's."""
        if self._graph and self._graph.has_simulated_time:
            return self.feed.latest_stamp_ns()
        return time.time_ns()

    def _poll(self) -> None:
        warn, looked_s = partial(Throttle().warn, ""), 0.0
        while not self._closing.wait(_POLL_S):
            try:
                for subscriber, receive in self._polled.items():
                    for message in subscriber.take():
                        receive(message.payload)
                if time.monotonic() - looked_s > _GRAPH_S:
                    looked_s = time.monotonic()
                    for subscriber in self._polled:
                        subscriber.follow_publishers()
            except Exception as error:  # rclpy's own have no common class; if it lasts, the topics go stale
                warn(f"cannot receive from ROS 2: {explain(error)}")


def _content(payload: bytes) -> bytes:
    """Without the header and the padding, which the middleware may change."""
    return payload[4:].rstrip(b"\0")
