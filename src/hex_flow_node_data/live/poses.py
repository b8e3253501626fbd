"""The poses in a topic's messages, as the transforms that a 3D panel draws."""

from collections.abc import Mapping
from contextlib import suppress
from math import hypot, isfinite
from typing import Any, NamedTuple

import orjson

from ..messages.json.schema import inferred_schema
from ..messages.spec import Origin, TopicSpec
from ..messages.stored import json_encoding
from .protocol import timestamp

_WORLD = "world"  # for messages that name no frame


class Pose(NamedTuple):
    parent: str
    child: str
    position: dict[str, float]
    rotation: dict[str, float]  # a unit quaternion

    def as_transform(self, time_ns: int) -> dict[str, Any]:
        return {
            "timestamp": timestamp(time_ns),
            "parent_frame_id": self.parent,
            "child_frame_id": self.child,
            "translation": self.position,
            "rotation": self.rotation,
        }


_EXAMPLE = Pose("", "", dict.fromkeys("xyz", 0.0), dict.fromkeys("wxyz", 0.0))
TRANSFORM = json_encoding("foxglove.FrameTransform", inferred_schema(_EXAMPLE.as_transform(0)))


def has_poses(spec: TopicSpec, schema: bytes) -> bool:
    """`schema` is the topic's JSON Schema."""
    fields = orjson.loads(schema).get("properties", {}).keys()
    if spec.origin is Origin.ROS2 and (spec.ros.parent_frames is not None or fields >= {"position", "orientation"}):
        return True
    return not spec.is_command and fields >= {"pose_pos", "pose_quat"}


def poses_in(spec: TopicSpec, values: Mapping[str, Any]) -> list[Pose]:
    """Those that are sound. hex-flow puts a quaternion's w first, and ROS last."""
    name = spec.name.lstrip("/")
    if spec.ros.parent_frames is not None:
        found = [
            _pose(parent, child, frame.get("translation"), frame.get("rotation"), "xyzw")
            for child, parent in spec.ros.parent_frames.items()
            if isinstance(frame := values.get(child), dict)
        ]
    elif "pose_pos" in values:
        found = [_pose(_WORLD, spec.name, values["pose_pos"], values.get("pose_quat"), "wxyz")]
    else:
        parent = (spec.ros.frame_id or "").lstrip("/") or _WORLD
        found = [_pose(parent, name, values.get("position"), values.get("orientation"), "xyzw")]
    return [pose for pose in found if pose]


def _pose(parent: str, child: str, position: Any, quaternion: Any, order: str) -> Pose | None:
    with suppress(TypeError, ValueError):
        if (length := hypot(*quaternion)) > 0 and isfinite(hypot(length, *position)):
            rotation = {axis: part / length for axis, part in zip(order, quaternion, strict=True)}
            return Pose(parent, child, dict(zip("xyz", position, strict=True)), rotation)
    return None
