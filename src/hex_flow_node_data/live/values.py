"""One topic of numbers as viewers get it."""

from collections.abc import Mapping
from math import hypot, isfinite
from typing import Any

import orjson

from ..messages.channel_encoding import ChannelEncoding
from ..messages.json_schema import inferred_schema
from ..messages.spec import TopicSpec
from ..messages.stored import json_encoding
from .protocol import timestamp
from .server import Server

_WORLD = "world"  # the messages name no frame, so all poses are drawn from one origin
_POSE_INTERVAL_NS = 30_000_000  # a screen shows no more
_POSE_FIELDS = (b'"pose_pos"', b'"pose_quat"')


def _transform(name: str, time_ns: int, position: list[float], quaternion: list[float]) -> dict[str, Any]:
    return {
        "timestamp": timestamp(time_ns),
        "parent_frame_id": _WORLD,
        "child_frame_id": name,
        "translation": dict(zip("xyz", position, strict=True)),
        "rotation": dict(zip("wxyz", quaternion, strict=True)),
    }


_TRANSFORM = json_encoding("foxglove.FrameTransform", inferred_schema(_transform("", 0, [0.0] * 3, [0.0] * 4)))


class ValuesOutlet:
    """JSON. A state's pose also goes to `<name>_tf`, which a 3D panel draws as labelled axes."""

    def __init__(self, server: Server, spec: TopicSpec, encoding: ChannelEncoding) -> None:
        self._name = spec.name
        self._values = server.outlet(spec.name, encoding)
        has_pose = not spec.is_command and all(field in encoding.schema for field in _POSE_FIELDS)
        self._pose = server.outlet(f"{spec.name}_tf", _TRANSFORM, newest_only=True) if has_pose else None
        self._pose_ns = 0

    @property
    def watched(self) -> bool:
        return self._values.watched or bool(self._pose and self._pose.watched)

    def wants(self, time_ns: int) -> bool:
        """Whether a message of this time is worth encoding."""
        return self._values.watched or self._is_pose_due(time_ns)

    def send(self, data: bytes, time_ns: int) -> None:
        self._values.send(data, time_ns)
        if self._pose and self._is_pose_due(time_ns) and (pose := _pose_in(orjson.loads(data))):
            self._pose_ns = time_ns
            self._pose.send(orjson.dumps(_transform(self._name, time_ns, *pose)), time_ns)

    def _is_pose_due(self, time_ns: int) -> bool:
        return bool(self._pose and abs(time_ns - self._pose_ns) >= _POSE_INTERVAL_NS and self._pose.watched)


def _pose_in(values: Mapping[str, Any]) -> tuple[list[float], list[float]] | None:
    """The position and the unit quaternion, if the message has sound ones."""
    try:
        position, quaternion = list(values["pose_pos"]), list(values["pose_quat"])
        length = hypot(*quaternion)
        is_sound = (len(position), len(quaternion)) == (3, 4) and length > 0 and isfinite(hypot(length, *position))
    except (KeyError, TypeError):
        return None
    return (position, [part / length for part in quaternion]) if is_sound else None
