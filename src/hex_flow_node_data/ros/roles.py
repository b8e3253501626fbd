"""What a ROS 2 topic is for, told by its type and its name."""

import re
from typing import NamedTuple

from ..messages.spec import names_a_command
from .types import IMAGE_TYPES, JOINT_STATE, full_type

_COMMAND_TYPE = re.compile(
    r"\w+/msg/(Twist(Stamped)?|(MultiDOF)?JointTrajectory(Point)?|JointJog|AckermannDrive(Stamped)?|\w+Command)"
)
_MEASURED_WORD = re.compile(r"(?<![a-z])(states?|current|measured|actual|feedback|odom|odometry)(?![a-z])")
_CONTEXT_TYPES = (
    "sensor_msgs/msg/CameraInfo",
    "rosgraph_msgs/msg/Clock",
    "rcl_interfaces/msg/Log",
    "rcl_interfaces/msg/ParameterEvent",
    "diagnostic_msgs/msg/DiagnosticArray",
    "std_msgs/msg/String",
)


class Classification(NamedTuple):
    kind: str  # video, sensors or actions
    rule: str  # what chose it: type, name or default


def is_service(name: str, type_name: str) -> bool:
    return "/srv/" in type_name or name.endswith("/_service_event")


def classify(name: str, type_name: str) -> Classification:
    if full_type(type_name) in IMAGE_TYPES:
        return Classification("video", "type")
    is_measured = _MEASURED_WORD.search(name) and not names_a_command(name)
    if _COMMAND_TYPE.fullmatch(full_type(type_name)) and not is_measured:
        return Classification("actions", "type")
    # The feedback and status of an action server are under `_action`, and command nothing.
    if names_a_command(name) and "/_action/" not in name and not is_service(name, type_name):
        return Classification("actions", "name")
    return Classification("sensors", "default")


def is_static(name: str) -> bool:
    return name.endswith("/tf_static")


def is_context(name: str, type_name: str) -> bool:
    """Whether the topic describes the set-up, and not what the robot does."""
    return type_name in _CONTEXT_TYPES or is_static(name)


def can_latch(type_name: str) -> bool:
    """ros2_control offers even its joint states as transient local, but an old one says nothing about now."""
    return type_name != JOINT_STATE and type_name not in IMAGE_TYPES
