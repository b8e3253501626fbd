"""Commands for a ROS 2 robot, from values under the names that episodes have for them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .types import JOINT_STATE, TRAJECTORY, standard_store

Values = Mapping[str, Any]


class CommandWriter:
    """Serializes one topic's messages. Raises KeyError for a field that the type needs and the values lack."""

    def __init__(self, type_name: str, joints: Sequence[str], period_s: float) -> None:
        self._type, self._joints, self._period_s = type_name, list(joints), period_s
        self._store = standard_store("LATEST")

    def __call__(self, values: Values, now_ns: int) -> bytes:
        return bytes(self._store.serialize_cdr(_BUILDERS[self._type](self, values, now_ns), self._type))

    def _new(self, package: str, name: str, *fields: Any) -> Any:
        return self._store.types[f"{package}/msg/{name}"](*fields)

    def _header(self, values: Values, stamp_ns: int) -> Any:
        stamp = self._new("builtin_interfaces", "Time", *divmod(stamp_ns, 10**9))
        return self._new("std_msgs", "Header", stamp, str(values.get("frame_id", "")))

    def _joint_state(self, values: Values, now_ns: int) -> Any:
        vectors = (_array(values.get(field, ())) for field in ("jnt_pos", "jnt_vel", "jnt_eff"))
        return self._new("sensor_msgs", "JointState", self._header(values, now_ns), self._joints, *vectors)

    def _trajectory(self, values: Values, _: int) -> Any:
        """One point, to be reached when the next is due. A stamp of zero means at once, on any clock."""
        after = self._new("builtin_interfaces", "Duration", *divmod(round(self._period_s * 1e9), 10**9))
        point = self._new(
            "trajectory_msgs", "JointTrajectoryPoint", _array(values["jnt_pos"]), *[_array(())] * 3, after
        )
        return self._new("trajectory_msgs", "JointTrajectory", self._header(values, 0), self._joints, [point])

    def _multi_array(self, values: Values, _: int) -> Any:
        layout = self._new("std_msgs", "MultiArrayLayout", [], 0)
        return self._new("std_msgs", "Float64MultiArray", layout, _array(values["data"]))

    def _number(self, values: Values, _: int) -> Any:
        return self._new("std_msgs", "Float64", _array(values["data"]).item())

    def _pose_stamped(self, values: Values, now_ns: int) -> Any:
        position = self._new("geometry_msgs", "Point", *values["position"])
        pose = self._new(
            "geometry_msgs", "Pose", position, self._new("geometry_msgs", "Quaternion", *values["orientation"])
        )
        return self._new("geometry_msgs", "PoseStamped", self._header(values, now_ns), pose)

    def _twist(self, values: Values, _: int) -> Any:
        vectors = (self._new("geometry_msgs", "Vector3", *values[field]) for field in ("linear", "angular"))
        return self._new("geometry_msgs", "Twist", *vectors)

    def _twist_stamped(self, values: Values, now_ns: int) -> Any:
        return self._new("geometry_msgs", "TwistStamped", self._header(values, now_ns), self._twist(values, now_ns))


def _array(numbers: Any) -> Any:
    return np.array(numbers, np.float64, ndmin=1)


_BUILDERS: dict[str, Callable[[CommandWriter, Values, int], Any]] = {
    JOINT_STATE: CommandWriter._joint_state,
    TRAJECTORY: CommandWriter._trajectory,
    "std_msgs/msg/Float64MultiArray": CommandWriter._multi_array,
    "std_msgs/msg/Float64": CommandWriter._number,
    "geometry_msgs/msg/PoseStamped": CommandWriter._pose_stamped,
    "geometry_msgs/msg/Twist": CommandWriter._twist,
    "geometry_msgs/msg/TwistStamped": CommandWriter._twist_stamped,
}
COMMAND_TYPES = tuple(_BUILDERS)
