"""What a topic is. Its source says so once, its channel's metadata keeps that, and every reader takes it from there."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from .flatbuffers.reflection import Table
from .ros_details import ROS_ENTRIES, RosDetails

IMAGE_TABLE = "HexImgSimple"
PROPOSED_SUFFIX = "/proposed"  # of the JSON topic that holds what a policy answered for a command; nothing obeys it

_COMMAND_WORD = re.compile(r"ctrl$|(?<![a-z])(cmd|command|action)s?(?![a-z])", re.IGNORECASE)
_QUATERNION_NAME = re.compile(r"quat|orientation|rotation", re.IGNORECASE)
SET_FIELD = "values"  # the one field of an imported feature that holds numbers
SET_ACTIONS = ("action", "actions")  # a set's key for its action: LeRobot's, and that in openpi's examples


class Role(Enum):
    COLOR = "color"
    DEPTH = "depth"
    STATE = "state"
    COMMAND = "command"
    OTHER = "other"


class Decoding(Enum):
    IMAGE = "image"
    TABLE = "table"  # by a FlatBuffers schema, whether it is stored as that or as JSON
    JSON = "json"
    BYTES = "bytes"  # not at all


class Origin(Enum):
    ZENOH = "zenoh"
    LOG = "log"  # `take.log`
    ROS2 = "ros2"
    LEROBOT = "lerobot"  # a feature of an imported set


@dataclass(frozen=True)
class TopicSpec:
    name: str
    role: Role
    decoding: Decoding
    table: Table | None = None
    origin: Origin = Origin.ZENOH
    key: str | None = None  # Zenoh's
    stamped: bool = True  # whether its messages carry the time of their acquisition
    joint_names: tuple[str, ...] = ()  # of the columns of jnt_pos, jnt_vel and jnt_eff
    # Fields that are a vector of four, or that hold x, y, z and w. The name of an inner field is "outer.inner".
    quaternions: tuple[str, ...] = ()
    default_fields: tuple[str, ...] = ()  # what a training row takes of it; empty: jnt_pos, else all its numbers
    on_change: bool | None = None  # None: its source cannot tell, but its rhythm will
    feature: str | None = None  # its key in the set that it was imported from
    set_fps: float | None = None  # of that set
    ros: RosDetails = field(default_factory=RosDetails, hash=False)
    other_metadata: Mapping[str, str] = field(default_factory=dict, hash=False)  # of another writer; copies keep it

    @property
    def is_image(self) -> bool:
        return self.role in (Role.COLOR, Role.DEPTH)

    @property
    def is_command(self) -> bool:
        return self.role is Role.COMMAND

    @property
    def kind(self) -> str:
        """The role in the words of `video`, `sensors` and `actions`."""
        return "video" if self.is_image else "actions" if self.is_command else "sensors"

    def as_kind(self, kind: str) -> "TopicSpec":
        """The topic after a user has listed it under `sensors` or `actions`."""
        return self if kind == self.kind else replace(self, role=Role.COMMAND if kind == "actions" else Role.OTHER)

    def to_metadata(self) -> dict[str, str]:
        """Leaves out what follows from the table, whose schema the file embeds."""
        lists = {name: getattr(self, name) for name in _LISTS}
        role: Role | None = self.role
        if self.table and self.decoding is Decoding.TABLE:
            implied = spec_of_table(self.name, self.table)
            role = None if self.role is implied.role is role_of("", self.table.name) else self.role
            lists = {name: names for name, names in lists.items() if names != getattr(implied, name)}
        entries = {
            "role": role and role.value,
            "key": self.key,
            "table": self.table and self.table.name,
            "origin": self.origin is not Origin.ZENOH and self.origin.value,
            "stamp": not self.stamped and "arrival",
            "on_change": self.on_change is not None and json.dumps(self.on_change),
            "set_feature": self.feature,
            "set_fps": self.set_fps,
            **{name: names and json.dumps(names) for name, names in lists.items()},
        }
        own = {name: str(text) for name, text in entries.items() if text}
        return {**self.other_metadata, **self.ros.to_metadata(), **own}


_LISTS = ("joint_names", "quaternions", "default_fields")
_OWN_ENTRIES = ("role", "key", "table", "origin", "stamp", "on_change", "set_feature", "set_fps", *_LISTS, *ROS_ENTRIES)


def from_metadata(metadata: Mapping[str, str], derived: TopicSpec) -> TopicSpec:
    """`derived` has the name, the table and the decoding, and stands in for entries that older files lack."""
    stored: dict[str, Any] = {name: names for name in _LISTS if (names := _names_in(metadata.get(name)))}
    for name, choices in (("role", Role), ("origin", Origin)):
        with suppress(ValueError):
            stored[name] = choices(metadata.get(name))
    if stored.get("origin") is Origin.LEROBOT:
        with suppress(KeyError, ValueError):
            stored |= {"feature": metadata["set_feature"], "set_fps": float(metadata["set_fps"])}
    return replace(
        derived,
        key=metadata.get("key"),
        stamped=derived.stamped and metadata.get("stamp") != "arrival",
        on_change={"true": True, "false": False}.get(metadata.get("on_change", "")),
        ros=RosDetails.from_metadata(metadata),
        other_metadata={name: text for name, text in metadata.items() if name not in _OWN_ENTRIES},
        **stored,
    )


def _names_in(text: str | None) -> tuple[str, ...]:
    try:
        return tuple(map(str, json.loads(text or "[]")))
    except (ValueError, TypeError):
        return ()


def names_a_command(topic: str) -> bool:
    return bool(_COMMAND_WORD.search(topic)) and not topic.endswith(PROPOSED_SUFFIX)


def role_of(name: str, type_name: str) -> Role:
    """For a source that knows only a topic's name and its table or type. A camera's first frame overrules this."""
    if type_name == IMAGE_TABLE:
        return Role.DEPTH if "depth" in name else Role.COLOR
    if type_name.endswith("Ctrl") or names_a_command(name):
        return Role.COMMAND
    return Role.STATE if type_name.endswith("State") else Role.OTHER


def quaternions_in(schema: Mapping[str, Any]) -> tuple[str, ...]:
    """The fields of a JSON Schema that are named or built like a quaternion."""

    def walk(node: Any, path: str) -> Iterator[str]:
        if not isinstance(node, dict):
            return
        properties = node.get("properties") or {}
        is_vector = node.get("type") == "array" and node.get("items", {}).get("type") == "number"
        if set(properties) == set("xyzw") or (is_vector and _QUATERNION_NAME.search(path.rpartition(".")[2])):
            yield path
        yield from walk(node.get("items"), path)
        for name, inner in properties.items():
            yield from walk(inner, f"{path}.{name}" if path else name)

    return tuple(walk(schema, ""))


def spec_of_table(name: str, table: Table | None, key: str | None = None) -> TopicSpec:
    """A topic whose wire messages are of this table; None stands for bytes of no known type."""
    if table is None:
        return TopicSpec(name, role_of(name, ""), Decoding.BYTES, key=key, stamped=False)
    quaternions = [
        item.name
        for item in table.fields
        if (item.vector and _QUATERNION_NAME.search(item.name))
        or (item.type in table.objects and {inner.name for inner in table.objects[item.type].fields} == set("xyzw"))
    ]
    return TopicSpec(
        name,
        role_of(name, table.name),
        Decoding.IMAGE if table.name == IMAGE_TABLE else Decoding.TABLE,
        table,
        key=key,
        stamped=any(item.name == "ts_ns" for item in table.fields),
        quaternions=tuple(quaternions),
    )
