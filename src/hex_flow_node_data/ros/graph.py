"""A node of our own in the user's ROS 2, through the user's rclpy."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from importlib.metadata import PackageNotFoundError, version

from ..errors import DataError, MissingExtraError, explain, require
from .definitions import message_class
from .subscriber import Subscriber

DISCOVERY_S = 5.0  # DDS announces itself every 3 s, so a lost announcement is made up for by then
_LOOK_S = 0.02
_LISTED_TOPICS = 30
_NODE_PREFIX = "hex_flow_"
_DISTROS = {"3": "humble", "4": "iron", "7": "jazzy", "9": "kilted"}  # by rclpy's major version


def distro() -> str:
    if name := os.environ.get("ROS_DISTRO"):
        return name
    with suppress(PackageNotFoundError):
        return _DISTROS.get(version("rclpy").partition(".")[0], "unknown")
    return "unknown"


class Graph:
    """Has a context of its own, so it leaves a program's nodes, signal handlers and logging alone."""

    def __init__(self, name: str = "recorder") -> None:
        try:
            import rclpy
            from rclpy.node import Node
        except ImportError as error:
            python = "{}.{}".format(*sys.version_info)
            raise MissingExtraError(
                f"recording ROS 2 topics needs rclpy, which Python {python} cannot import ({explain(error)}): "
                "source your ROS set-up first, such as /opt/ros/jazzy/setup.bash"
            ) from None
        require("ros2", "rosbags")
        self._context = rclpy.Context()
        try:
            programs_own = rclpy.get_default_context()
            domain_id = programs_own.get_domain_id() if programs_own.ok() else None
            self._context.init(args=[], initialize_logging=False, domain_id=domain_id)
            self._node = Node(
                f"{_NODE_PREFIX}{name}_{os.getpid()}",
                context=self._context,
                use_global_arguments=False,
                enable_rosout=False,
                start_parameter_services=False,
            )
        except RuntimeError as error:
            self._context.try_shutdown()
            raise DataError(f"ROS 2 does not start: {explain(error)}") from None

    @property
    def is_open(self) -> bool:
        """A program's own rclpy shuts every context down on Ctrl-C."""
        return bool(self._context.ok())

    @property
    def has_simulated_time(self) -> bool:
        return bool(self._node.count_publishers("/clock"))

    def subscribe(self, topics: Sequence[str]) -> list[Subscriber]:
        """Waits for the topics to be discovered, and raises DataError for one that is not."""
        deadline = time.monotonic() + DISCOVERY_S
        while True:
            types = dict(self._node.get_topic_names_and_types())
            if not (missing := [topic for topic in topics if topic not in types]):
                return [Subscriber(self._node, topic, self._published_type(topic, types[topic])) for topic in topics]
            if time.monotonic() > deadline:
                raise DataError(self._not_found(missing, sorted(types.keys() - {"/parameter_events", "/rosout"})))
            time.sleep(_LOOK_S)

    def publisher(self, topic: str, type_name: str) -> Callable[[bytes], None]:
        """It takes serialized messages. It is reliable, which subscribers of either kind can hear."""
        publish: Callable[[bytes], None] = self._node.create_publisher(message_class(type_name), topic, 1).publish
        return publish

    def missing_listeners(self, topic: str) -> list[str]:
        """Which of the robot and the recorder have not been discovered as its subscribers, and would miss a message."""
        nodes = [endpoint.node_name for endpoint in self._node.get_subscriptions_info_by_topic(topic)]
        listens = {
            "robot": any(not node.startswith((f"{_NODE_PREFIX}recorder", f"{_NODE_PREFIX}policy")) for node in nodes),
            "recorder": any(node.startswith(f"{_NODE_PREFIX}recorder") for node in nodes),
        }
        return [who for who in listens if not listens[who]]

    def _published_type(self, topic: str, types: list[str]) -> str:
        types = sorted({endpoint.topic_type for endpoint in self._node.get_publishers_info_by_topic(topic)}) or types
        if len(types) > 1:
            raise DataError(f"{topic} has several types, {' and '.join(types)}; give each a topic of its own")
        return types[0]

    def _not_found(self, missing: list[str], known: list[str]) -> str:
        names = [
            f"{topic!r}" + "".join(f" (did you mean {near!r}?)" for near in get_close_matches(topic, known, n=1))
            for topic in missing
        ]
        more = f" and {len(known) - _LISTED_TOPICS} more" if len(known) > _LISTED_TOPICS else ""
        available = f"available: {', '.join(known[:_LISTED_TOPICS])}{more}"
        nothing = f"no topic is available in ROS_DOMAIN_ID={self._context.get_domain_id()}; is the robot running?"
        return f"ROS 2 has no topic {', '.join(names)}; {available if known else nothing}"

    def close(self) -> None:
        self._node.destroy_node()
        self._context.try_shutdown()
