"""What becomes of each topic of a bag."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from ...episodes.folder.filters import TopicChoice, find_topic
from ...errors import DataError, MalformedError, require
from ...messages.images.frames import Frame
from ...messages.spec import IMAGE_TABLE
from ...messages.topics import builtin_table, check_topic_name, table_name_for
from ...ros.images import UnusableImageError
from ...ros.mapping import TopicMapping
from ...ros.roles import is_service
from ...ros.types import IMAGE_TYPES, JOINT_STATE, TRAJECTORY, CdrDecoder
from .bag import Bag
from .storage import BagTopic

Routes = dict[str, TopicMapping]  # by the name in the bag


def plan_import(bag: Bag, choice: TopicChoice, rename: Mapping[str, str]) -> tuple[Routes, dict[str, str]]:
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
            routes[name] = TopicMapping(
                name, CdrDecoder(topic.type, topic.definition), kind=kinds[name], latched=topic.latched
            )
    if not routes:
        name, reason = next((name, reason) for name, reason in skipped.items() if bag.topics[name].count)
        more = f", and {len(skipped) - 1} more topics are skipped" if len(skipped) > 1 else ""
        raise DataError(f"{bag.path} has nothing to import: {name}: {reason}{more}")
    for old, new in rename.items():
        if (source := find_topic("`rename`", old, bag.topics)) in skipped:
            raise DataError(f"`rename` names {source}, which is skipped: {skipped[source]}")
        _rename(bag, routes[source], new, choice)
    for name, count in Counter(route.spec.name for route in routes.values()).items():
        if count > 1:
            raise DataError(f"`rename` gives {count} topics the name {name!r}")
    return routes, skipped


def _obstacle(bag: Bag, topic: BagTopic) -> str | None:
    if not topic.count:
        return "no messages"
    if is_service(topic.name, topic.type):
        return "service events"
    if topic.serialization != "cdr":
        return f"the unknown serialization {topic.serialization!r}"
    if topic.name in bag.mixed:
        return "recorded with several types"
    if not CdrDecoder(topic.type, topic.definition).is_known:
        return f"the bag has no usable definition of the custom type {topic.type} (ROS 2 Iron and later embed one)"
    try:
        _first_frame(bag, topic)
    except UnusableImageError as error:
        return str(error)
    except MalformedError:
        pass  # reported when it is written
    return None


def _first_frame(bag: Bag, topic: BagTopic) -> Frame | None:
    decoder = CdrDecoder(topic.type, topic.definition)
    if decoder.type not in IMAGE_TYPES or (record := next(bag.records([topic.name]), None)) is None:
        return None
    frame, _ = TopicMapping(topic.name, decoder).frame(record.data)
    return frame


def _rename(bag: Bag, route: TopicMapping, name: str, choice: TopicChoice) -> None:
    check_topic_name(name, {})
    table = builtin_table(found) if (found := table_name_for(name)) else None
    kind = route.spec.kind
    if kind == "video":
        if not table or table.name != IMAGE_TABLE:
            raise DataError(f"`rename`: {route.topic} holds images, so its new name must end in color or depth")
        with suppress(MalformedError):
            first = _first_frame(bag, bag.topics[route.topic])
            if not name.endswith(holds := "depth" if first and first.is_depth else "color"):
                raise DataError(f"`rename`: {route.topic} holds {holds}, so its new name must end in {holds}")
    elif route.decoder.type not in (JOINT_STATE, TRAJECTORY):
        raise DataError(f"`rename` takes joints and images, and {route.topic} is a {route.decoder.type}")
    elif not table or all(item.name != "jnt_pos" for item in table.fields):
        endings = "arm_state, grip_state, jnt_state, arm_ctrl or grip_ctrl"
        raise DataError(f"`rename`: {route.topic} holds joints, so its new name must end in {endings}")
    elif kind not in choice.listed:
        kind = "sensors" if table.is_state else "actions"
    route.rename(name, table, kind)
