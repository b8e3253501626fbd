"""The numbers in a ROS 2 message, under plain names. Whatever ROS lists by name is keyed by that name."""

import dataclasses
import math
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import orjson

from ..errors import MalformedError
from ..messages.flatbuffers.codec import Values
from .types import JOINT_JOG, JOINT_STATE, TRAJECTORY, TRANSFORMS, CdrDecoder, nanoseconds

LONGEST_ARRAY = 4096  # a laser scan fits, and a point cloud or a map does not
_RESERVED = ("timestamp", "ts_ns", "arrival_ns", "absent")
_NAME_LISTS = ("name", "names", "joint_names", "dof_names")  # these name the items of a message's other lists
_OWN_NAMES = ("child_frame_id", "name", "joint_name")  # these name the item of a list that has them
_JOINT_FIELDS = ("jnt_pos", "jnt_vel", "jnt_eff")
_POINT_FIELDS = {"jnt_pos": "positions", "jnt_vel": "velocities", "jnt_acc": "accelerations", "jnt_eff": "effort"}

_POSE = {"position": "position", "orientation": "orientation"}
_TWIST = {"linear": "linear", "angular": "angular"}
_WRENCH = {"force": "force", "torque": "torque"}


def _under(parent: str, paths: dict[str, str]) -> dict[str, str]:
    return {name: f"{parent}.{path}" for name, path in paths.items()}


# Type → field → where the message has it
PLAIN_FIELDS = {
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


class Flattener:
    """Turns one topic's messages into values, and notes what it leaves out."""

    def __init__(self, decoder: CdrDecoder) -> None:
        self.left_out: dict[str, None] = {}
        self.columns: dict[str, int] = {}  # joint → its place in each of the joint fields; new joints go last
        self.joint_fields: dict[str, None] = {}
        self.fill = 0.0 if decoder.type == JOINT_JOG else math.nan  # a joint that is not jogged stands still
        self.frames: dict[str, str] = {}  # the name of each transform's series → its parent frame
        self._type = decoder.type
        self._has_had_names = False
        self._unnamed_jog_width = 0
        self._parents: dict[str, str] = {}  # frame → the first frame that it was given in
        self._sequences = cache(decoder.sequences)
        lists = self._sequences(decoder.type)
        self.name_list = next((name for name in _NAME_LISTS if lists.get(name) == "string"), None)

    def __call__(self, message: Any) -> Values:
        names = getattr(message, self.name_list) if self.name_list else []
        if any(names):
            self._has_had_names = True
        else:
            names = []  # some drivers send [""], or a blank for each joint
        if self._type == JOINT_STATE:
            return self._joints(names, (message.position, message.velocity, message.effort))
        if self._type == TRAJECTORY:
            return self._trajectory(names, message)
        if self._type == JOINT_JOG:
            return self._jog(names, message)
        if self._type == "std_msgs/msg/String":
            return {"data": message.data}
        if paths := PLAIN_FIELDS.get(self._type):
            if not self.left_out:
                self._note_rest(message, "", set(paths.values()))
            return {name: _vector(attrgetter(path)(message)) for name, path in paths.items()}
        values = self._frames(message) if self._type == TRANSFORMS else self._numbers(message, "", names) or {}
        return {f"{name}_" if name in _RESERVED else name: value for name, value in values.items()}

    def _note_rest(self, message: Any, prefix: str, taken: set[str]) -> None:
        for name in _fields(message.__class__):
            path = prefix + name
            if any(other.startswith(f"{path}.") for other in taken):
                self._note_rest(getattr(message, name), f"{path}.", taken)
            elif path not in taken and path != "header":
                self.left_out[path] = None

    def _row(self, field: str, names: list[str], vector: list[float]) -> list[float]:
        self.joint_fields[field] = None
        if names == list(self.columns):  # as nearly always
            return vector
        places = [self.columns.setdefault(name, len(self.columns)) for name in names]
        row = [self.fill] * len(self.columns)
        for place, value in zip(places, vector, strict=True):
            row[place] = value
        return row

    def _joints(self, names: list[str], vectors: tuple[Any, ...]) -> Values:
        values = {}
        for field, array in zip(_JOINT_FIELDS, vectors, strict=True):
            vector = array.tolist()
            if all(map(math.isnan, vector)):  # or empty
                continue
            if not names and not self.columns:
                values[field] = vector
            elif len(vector) == len(names):
                values[field] = self._row(field, names, vector)
            elif field == "jnt_pos":
                raise MalformedError(f"it has {len(vector)} positions for {len(names)} joint names")
            else:
                self.left_out[f"{field}, where it does not fit the names"] = None
        return values

    def _trajectory(self, names: list[str], message: Any) -> Values:
        """The last point, and the whole path as JSON text, which is one array however many points there are."""
        points = message.points
        after_s = [nanoseconds(point.time_from_start) / 1e9 for point in points]
        path = {"joints": names, "start_ns": nanoseconds(message.header.stamp), "after_s": after_s}
        for field, ros_name in _POINT_FIELDS.items():
            rows = [getattr(point, ros_name).tolist() for point in points]
            if any(rows) and all(len(row) == len(names or rows[0]) for row in rows):
                path[field] = rows
            elif any(rows) and field == "jnt_pos":
                raise MalformedError(f"one of its points does not have a position for each of {len(names)} joints")
            elif any(rows):
                self.left_out[f"{ros_name}, where only some points have them"] = None
        last = points[-1] if points else None
        values = self._joints(names, (last.positions, last.velocities, last.effort)) if last else {}
        return values | {"time_from_start": max(after_s, default=0.0), "path": orjson.dumps(path).decode()}

    def _jog(self, names: list[str], message: Any) -> Values:
        values: Values = {field: getattr(message, field).tolist() for field in ("displacements", "velocities")}
        if not self._has_had_names and (width := max(map(len, values.values())) or self._unnamed_jog_width):
            self._unnamed_jog_width = width
            self.columns, self.joint_fields = {}, {}  # an empty jog before it was taken for one of named joints
            values = {field: vector or [0.0] * width for field, vector in values.items()}
            return values | {"duration": message.duration}
        for field, vector in values.items():
            if vector and len(vector) != len(names):
                raise MalformedError(f"it has {len(vector)} {field} for {len(names)} joint names")
            values[field] = self._row(field, names, vector or [0.0] * len(names))
        return values | {"duration": message.duration}

    def _frames(self, message: Any) -> Values:
        self.left_out["transforms.header"] = None
        return {
            self._frame_name(item): {
                "translation": _vector(item.transform.translation),
                "rotation": _vector(item.transform.rotation),
            }
            for item in message.transforms
        }

    def _frame_name(self, transform: Any) -> str:
        """A marker that two cameras see, or an object that is picked up, has a series for each of its parents."""
        child, parent = transform.child_frame_id.lstrip("/"), transform.header.frame_id.lstrip("/")
        name = str(child if self._parents.setdefault(child, parent) == parent else f"{child}_in_{parent}")
        self.frames[name] = parent
        return name

    def _numbers(self, value: Any, path: str, names: list[str]) -> Any:
        """None if there are none. `names` belong to the lists that are as long as they."""
        if isinstance(value, bool | int | float):
            return value
        if _is_message(value):
            return self._numbers_of_fields(value, path, names)
        if isinstance(value, str) or len(value) > LONGEST_ARRAY or path in self.left_out:
            self.left_out[path] = None
            return None
        if isinstance(value, np.ndarray):
            return value.tolist()
        is_path = any(hasattr(item, "time_from_start") for item in value)  # its items are times, which hold the joints
        items = [
            self._numbers(item, f"{path}.{place}", names) if is_path else self._numbers(item, path, [])
            for place, item in enumerate(value)
        ]
        if not items or None in items:
            return None
        if is_path:
            return items
        own = next((name for name in _OWN_NAMES if isinstance(getattr(value[0], name, None), str)), None)
        keys = [getattr(item, own) for item in value] if own else names
        return dict(zip(keys, items, strict=True)) if all(keys) and len(set(keys)) == len(keys) == len(items) else items

    def _numbers_of_fields(self, message: Any, path: str, names: list[str]) -> Values | None:
        values = {}
        for field in _fields(message.__class__):
            inner, value = f"{path}.{field}".lstrip("."), getattr(message, field)
            if inner == "header" or inner == self.name_list:
                continue
            varies = field in self._sequences(message.__msgtype__)
            if field == "header" or (inner == "layout" and self._type.endswith("MultiArray")):
                self.left_out[inner] = None
            elif varies and names and isinstance(value, np.ndarray) and len(value) == len(names):
                values[field] = self._row(inner, names, value.tolist())
            elif varies and self.name_list and not len(value):
                continue  # ROS's way to leave a field out
            elif (numbers := self._numbers(value, inner, names if varies or _is_message(value) else [])) is not None:
                values[field] = numbers
        return values or None


def _is_message(value: Any) -> bool:
    return hasattr(value, "__msgtype__")


@cache
def _fields(kind: type) -> list[str]:
    """Without constants, which are in capitals, and the filler of an empty message."""
    names = (item.name for item in dataclasses.fields(kind))
    return [
        name for name in names if not (name.isupper() or name in ("__msgtype__", "structure_needs_at_least_one_member"))
    ]


def _vector(value: Any) -> Any:
    return (
        value.tolist()
        if isinstance(value, np.ndarray)
        else [getattr(value, axis) for axis in "xyzw" if hasattr(value, axis)]
    )
