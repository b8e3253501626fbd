"""What a replay must know about messages that move a robot."""

import math

from ..episodes.read.reader import Reader
from ..errors import DataError
from ..messages.flatbuffers.codec import Values
from ..messages.json.documents import floats_in
from ..messages.spec import TopicSpec

_MODE = "ctrl_mode"

SLOWEST_SMOOTH_HZ = 10  # commands that are sent less often move an arm in jerks


def is_command(spec: TopicSpec) -> bool:
    """Wider than the role: a robot obeys such a message even if its episode lists it among the sensors."""
    return spec.is_command or spec.name.endswith("ctrl") or bool(spec.table and spec.table.name.endswith("Ctrl"))


def _has_mode_field(spec: TopicSpec) -> bool:
    return spec.table is not None and any(item.name == _MODE for item in spec.table.fields)


def command_fault(spec: TopicSpec, values: Values) -> str | None:
    """Why this command must not be sent, if it must not."""
    if not all(map(math.isfinite, floats_in(values))):
        return "the command is not finite"
    return f"the command has no {_MODE}" if _MODE not in values and _has_mode_field(spec) else None


def refuse_missing_mode(reader: Reader, topic: str) -> None:
    """On the wire, no mode means `mit`, which with no gains lets an arm fall."""
    spec = reader.topics[topic].spec
    if spec.key or not _has_mode_field(spec):  # what was recorded from the wire has the mode that the robot read
        return
    for stored in reader.stored([topic]):
        if not isinstance(reader.values(stored).get(_MODE), int):
            cause = f"the command has no {_MODE}, and replay will not guess one; log it, or leave the topic out"
            raise DataError(str(reader.located(ValueError(cause), topic, stored.arrival_ns)))


def has_untimed_moves(reader: Reader, topic: str) -> bool:
    """Whether an earlier release imported it from a slow ROS trajectory, of which it kept only where each move ends."""
    left_out = reader.manifest.get("metadata", {}).get("left_out_fields")
    source = reader.topics[topic].spec.ros.topic
    if not isinstance(left_out, dict) or "time_from_start" not in left_out.get(source, ()):
        return False
    return (reader.topics[topic].hz or 0) < SLOWEST_SMOOTH_HZ
