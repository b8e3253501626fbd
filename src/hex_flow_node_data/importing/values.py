"""The numbers in a ROS 2 message, under plain names."""

import dataclasses
import math
import re
from operator import attrgetter
from typing import Any

import numpy as np

from ..errors import MalformedError
from ..messages.codec import Values

LONGEST_ARRAY = 4096  # a laser scan fits, and a point cloud or a map does not
_RESERVED = ("timestamp", "ts_ns", "arrival_ns", "absent")

_POSE = {"position": "position", "orientation": "orientation"}
_TWIST = {"linear": "linear", "angular": "angular"}
_WRENCH = {"force": "force", "torque": "torque"}


def _under(parent: str, paths: dict[str, str]) -> dict[str, str]:
    return {name: f"{parent}.{path}" for name, path in paths.items()}


# Type → field → where the message has it
_PLAIN = {
    "sensor_msgs/msg/Imu": {name: name for name in ("orientation", "angular_velocity", "linear_acceleration")},
    "sensor_msgs/msg/Joy": {"axes": "axes", "buttons": "buttons"},
    "nav_msgs/msg/Odometry": _under("pose.pose", _POSE) | _under("twist.twist", _TWIST),
    "geometry_msgs/msg/Wrench": _WRENCH,
    "geometry_msgs/msg/WrenchStamped": _under("wrench", _WRENCH),
    **{
        f"geometry_msgs/msg/{base}{suffix}": paths if not depth else _under(".".join([base.lower()] * depth), paths)
        for base, paths in (("Pose", _POSE), ("Twist", _TWIST))
        for suffix, depth in (("", 0), ("Stamped", 1), ("WithCovariance", 1), ("WithCovarianceStamped", 2))
    },
}
JOINT_TYPES = ("sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory")


def joint_names(message: Any) -> list[str]:
    return list(message.name if hasattr(message, "name") else message.joint_names)


class Flattener:
    """Turns one topic's messages into values, and notes what it leaves out."""

    def __init__(self, kind: str, joints: list[str]) -> None:
        self.left_out: dict[str, None] = {}
        self._type = kind
        self._slots = {name: slot for slot, name in enumerate(joints)}

    def __call__(self, message: Any) -> Values:
        if self._type in JOINT_TYPES:
            return self._joints(message)
        if paths := _PLAIN.get(self._type):
            if not self.left_out:
                self._note_rest(message, "", set(paths.values()))
            return {name: _vector(attrgetter(path)(message)) for name, path in paths.items()}
        values = self._numbers(message, "") or {}
        return {f"{name}_" if name in _RESERVED else name: value for name, value in values.items()}

    def _note_rest(self, message: Any, prefix: str, taken: set[str]) -> None:
        for name in _fields(message):
            path = prefix + name
            if any(other.startswith(f"{path}.") for other in taken):
                self._note_rest(getattr(message, name), f"{path}.", taken)
            elif path not in taken and path != "header":
                self.left_out[path] = None

    def _joints(self, message: Any) -> Values:
        if hasattr(message, "points"):
            if len(message.points) > 1:
                self.left_out["points before the last"] = None
            self.left_out |= dict.fromkeys(("accelerations", "time_from_start"))
            point = message.points[-1] if message.points else None
            given = (point.positions, point.velocities, point.effort) if point else ((), (), ())
        else:
            given = (message.position, message.velocity, message.effort)
        names, values = joint_names(message), {}
        for field, vector in zip(("jnt_pos", "jnt_vel", "jnt_eff"), given, strict=True):
            if np.isnan(vector).all():  # or empty
                continue
            if not names and not self._slots:
                values[field] = np.asarray(vector).tolist()
            elif len(vector) == len(names):
                values[field] = row = [math.nan] * len(self._slots)
                for name, value in zip(names, np.asarray(vector).tolist(), strict=True):
                    row[self._slots[name]] = value
            elif field == "jnt_pos":
                raise MalformedError(f"it has {len(vector)} positions for {len(names)} joint names")
            else:
                self.left_out[f"{field}, where it does not fit the names"] = None
        return values

    def _numbers(self, value: Any, path: str) -> Any:
        """None if there are none."""
        if isinstance(value, bool | int | float):
            return value
        if dataclasses.is_dataclass(value):
            names = [name for name in _fields(value) if path or name != "header"]
            if re.search(r"MultiArray$", self._type) and not path:
                names, self.left_out["layout"] = [name for name in names if name != "layout"], None
            parts = {name: self._numbers(getattr(value, name), f"{path}.{name}".lstrip(".")) for name in names}
            return {name: part for name, part in parts.items() if part is not None} or None
        if isinstance(value, str) or len(value) > LONGEST_ARRAY or path in self.left_out:
            self.left_out[path] = None
            return None
        if isinstance(value, np.ndarray):
            return value.tolist()
        items = [self._numbers(item, path) for item in value]
        return items if items and None not in items else None


def _fields(message: Any) -> list[str]:
    """Without constants, which are in capitals, and the filler of an empty message."""
    names = (item.name for item in dataclasses.fields(message))
    return [
        name for name in names if not (name.isupper() or name in ("__msgtype__", "structure_needs_at_least_one_member"))
    ]


def _vector(value: Any) -> Any:
    return (
        value.tolist()
        if isinstance(value, np.ndarray)
        else [getattr(value, axis) for axis in "xyzw" if hasattr(value, axis)]
    )
