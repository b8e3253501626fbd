"""What becomes of each topic of a bag."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..episodes.selection import TopicChoice, find_topic
from ..errors import DataError, MalformedError, require
from ..messages.reflection import Table
from ..messages.spec import IMAGE_TABLE
from ..messages.topics import builtin_table, check_topic_name, table_name_for
from .bag import IMAGE_TYPES, Bag, is_service
from .decoding import Decoder
from .images import frame_of, is_supported
from .storage import BagTopic
from .values import JOINT_TYPES


@dataclass
class Route:
    source: str
    name: str
    kind: str
    decode: Decoder
    table: Table | None = None  # of the hex-flow topic that it is renamed to
    joints: list[str] = field(default_factory=list)


def plan_import(bag: Bag, choice: TopicChoice, rename: Mapping[str, str]) -> tuple[dict[str, Route], dict[str, str]]:
    """The topics to import, and why each other one is skipped. Raises if there are none."""
    require("ros2", "rosbags")
    filled = [topic for topic in bag.topics.values() if topic.count]
    if not filled:
        raise DataError(f"{bag.path} is an empty bag: it holds no message; record it again, with its topics running")
    if all(topic.serialization != "cdr" for topic in filled):
        raise DataError(
            f"{bag.path} has the unknown serialization {filled[0].serialization!r}; "
            "turn it into cdr first, with ros2 bag convert"
        )
    kinds, routes, skipped = bag.kinds(choice), {}, {}
    for name, topic in bag.topics.items():
        if reason := _obstacle(bag, topic) if name in kinds else "excluded by an option":
            skipped[name] = reason
        else:
            routes[name] = Route(name, name, kinds[name], Decoder(topic))
    if not routes:
        name, reason = next((name, reason) for name, reason in skipped.items() if bag.topics[name].count)
        more = f", and {len(skipped) - 1} more topics are skipped" if len(skipped) > 1 else ""
        raise DataError(f"{bag.path} has nothing to import: {name}: {reason}{more}")
    for old, new in rename.items():
        if (source := find_topic("--rename", old, bag.topics)) in skipped:
            raise DataError(f"--rename names {source}, which is skipped: {skipped[source]}")
        _rename(routes[source], new, choice)
        if routes[source].kind == "video":
            _check_image_name(bag, routes[source])
    for name, count in Counter(route.name for route in routes.values()).items():
        if count > 1:
            raise DataError(f"--rename gives {count} topics the name {name!r}")
    return routes, skipped


def _obstacle(bag: Bag, topic: BagTopic) -> str | None:
    if not topic.count:
        return "no messages"
    if is_service(topic):
        return "service events"
    if topic.serialization != "cdr":
        return f"the unknown serialization {topic.serialization!r}"
    if topic.name in bag.mixed:
        return "recorded with several types"
    if not Decoder(topic).is_known:
        return f"the bag has no usable definition of the custom type {topic.type} (ROS 2 Iron and later embed one)"
    if (first := _first_image(bag, topic.name)) and not is_supported(first):
        return f"the image encoding {getattr(first, 'encoding', None) or first.format!r} is not supported"
    return None


def _first_image(bag: Bag, name: str) -> Any:
    if (decode := Decoder(bag.topics[name])).type in IMAGE_TYPES:
        with suppress(MalformedError, StopIteration):
            return decode(next(bag.records([name]))[2])
    return None


def _check_image_name(bag: Bag, route: Route) -> None:
    with suppress(MalformedError):
        if first := _first_image(bag, route.source):
            holds = "depth" if frame_of(first, 0).is_depth else "color"
            if not route.name.endswith(holds):
                raise DataError(f"--rename: {route.source} holds {holds}, so its new name must end in {holds}")


def _rename(route: Route, name: str, choice: TopicChoice) -> None:
    check_topic_name(name, {})
    table = builtin_table(found) if (found := table_name_for(name)) else None
    if route.decode.type in IMAGE_TYPES:
        if not table or table.name != IMAGE_TABLE:
            raise DataError(f"--rename: {route.source} holds images, so its new name must end in color or depth")
    elif route.decode.type not in JOINT_TYPES:
        raise DataError(f"--rename takes joints and images, and {route.source} is a {route.decode.type}")
    elif not table or all(item.name != "jnt_pos" for item in table.fields):
        endings = "arm_state, grip_state, jnt_state, arm_ctrl or grip_ctrl"
        raise DataError(f"--rename: {route.source} holds joints, so its new name must end in {endings}")
    elif route.kind not in choice.listed:
        route.kind = "sensors" if table.is_state else "actions"
    route.name, route.table = name, table
