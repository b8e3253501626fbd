"""What only a ROS 2 topic has, and the entries of a channel's metadata that keep it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson


@dataclass(frozen=True)
class RosDetails:
    topic: str | None = None  # its name in ROS, which an import may have changed
    type: str = ""
    is_context: bool = False  # it describes the set-up, as a calibration or a log does
    kind: str | None = None  # video, sensors or actions
    definition: str | None = None  # of its type, if no bag has that
    frame_id: str | None = None  # of its first message's header
    is_trajectory: bool = False  # its field `path` holds every point
    joint_fill: float | None = None  # what a joint has that a message does not name, if not NaN
    joint_fields: tuple[str, ...] = ()  # those with a column a joint
    parent_frames: Mapping[str, str] | None = None  # of transforms: each frame's parent

    def to_metadata(self) -> dict[str, str]:
        return {
            key: entry.to_text(value)
            for key, entry in ROS_ENTRIES.items()
            if (value := getattr(self, entry.field)) != getattr(RosDetails, entry.field)
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "RosDetails":
        values = {}
        for key, entry in ROS_ENTRIES.items():
            with suppress(KeyError, ValueError, AttributeError):  # metadata may lack it, and has no checksum
                values[entry.field] = entry.from_text(metadata[key])
        return cls(**values)


class _Entry(NamedTuple):
    field: str
    to_text: Callable[[Any], str] = str
    from_text: Callable[[str], Any] = str


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _parents(text: str) -> dict[str, str]:
    return {child: str(parent) for child, parent in orjson.loads(text).items()}


ROS_ENTRIES = {
    "ros_topic": _Entry("topic"),
    "ros_type": _Entry("type"),
    "context": _Entry("is_context", _json, orjson.loads),
    "kind": _Entry("kind"),
    "ros_definition": _Entry("definition"),
    "frame_id": _Entry("frame_id"),
    "path": _Entry("is_trajectory", _json, orjson.loads),
    "joint_fill": _Entry("joint_fill", str, float),
    "joint_fields": _Entry("joint_fields", ",".join, lambda text: tuple(text.split(","))),
    "parent_frames": _Entry("parent_frames", _json, _parents),
}
