"""Which numbers of a topic go into `observation.state` and `action`."""

import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...episodes.columns import Arrays
from ...episodes.reader import Reader
from ...errors import DataError
from ..native import STAMPS

# These modes drive by the field that they are named for, and ignore jnt_pos even if it is sent.
_FIELD_OF_MODE = {
    "pose": "pose_pos,pose_quat",
    "pose_plan": "pose_pos,pose_quat",
    "tau": "jnt_eff",
    "force": "grip_force",
}


@dataclass(frozen=True, eq=False)
class Vector:
    names: list[str]
    values: NDArray[np.float64]  # (messages, names)
    mode: str | None = None


def _numeric_fields(arrays: Arrays) -> list[str]:
    return [
        name for name, column in arrays.items() if name not in STAMPS and column.dtype.kind in "fiub" and column.size
    ]


def _vector(reader: Reader, topic: str, arrays: Arrays, fields: list[str], mode: str | None = None) -> Vector:
    if not fields:
        raise DataError(f"{topic} holds no numbers; leave it out with --sensors or --actions")
    joints = json.loads(reader.topics[topic].metadata.get("joint_names", "[]"))
    names, columns = [], [arrays[field].reshape(len(arrays[field]), -1) for field in fields]
    for field, column in zip(fields, columns, strict=True):
        parts = joints if field.startswith("jnt_") and len(joints) == column.shape[1] else range(column.shape[1])
        stem = f"{topic.strip('/')}.{field}"
        names += [f"{stem}.{part}" for part in parts] if arrays[field].ndim > 1 else [stem]
    return Vector(names, np.hstack(columns).astype(float), mode)


def state_vector(reader: Reader, topic: str, arrays: Arrays) -> Vector:
    return _vector(reader, topic, arrays, ["jnt_pos"] if "jnt_pos" in arrays else _numeric_fields(arrays))


def action_vector(reader: Reader, topic: str, arrays: Arrays, asked: tuple[str, ...]) -> Vector:
    """`asked` holds `field` for every topic, or `topic=field` for one."""
    pairs = [(name.strip(" /"), field.strip()) for name, _, field in (text.rpartition("=") for text in asked)]
    fields = [field for name, field in pairs if name == topic.strip("/")] or [
        field for name, field in pairs if not name
    ]
    mode, available = _mode(reader, topic, arrays), [name for name in _numeric_fields(arrays) if name != "ctrl_mode"]
    jointed = mode or "jnt_pos" in arrays or "joint_names" in reader.topics[topic].metadata
    fields = fields or (["jnt_pos"] if jointed else available)
    for field in fields:
        if field not in available or (field == "jnt_pos" and mode in _FIELD_OF_MODE):
            offer = ",".join(f"{topic}={name}" for name in _FIELD_OF_MODE.get(mode or "", "FIELD").split(","))
            raise DataError(
                f"{topic}{f' in the mode {mode}' if mode else ''} commands no {field}; "
                f"pick another with --action-field {offer} (it has {', '.join(available) or 'none'})"
            )
    vector = _vector(reader, topic, arrays, fields, mode)
    if reader.topics[topic].metadata.get("origin") == "ros2":  # a joint that a message leaves out keeps its target
        latest = np.maximum.accumulate(np.arange(len(vector.values))[:, None] * ~np.isnan(vector.values))
        vector.values[:] = np.take_along_axis(vector.values, latest, axis=0)
    if (bad := ~np.isfinite(vector.values).all(axis=1)).any():
        at_s = (arrays["arrival_ns"][bad.argmax()] - reader.start_ns) / 1e9
        raise DataError(f"{topic} at {at_s:.3f} s: {', '.join(fields)} is absent or not finite; discard the episode")
    return vector


def _mode(reader: Reader, topic: str, arrays: Arrays) -> str | None:
    if (modes := arrays.get("ctrl_mode")) is None:
        return None
    table = reader.tables[topic]
    enums = [item.enum for item in table.fields if item.name == "ctrl_mode"] if table else []
    names = {value: name for enum in enums for name, value in enum.items()}
    at = int((modes != modes[0]).argmax())
    first, other = (names.get(mode, str(mode)) for mode in modes[[0, at]].tolist())
    if at:
        at_s = (arrays["arrival_ns"][at] - reader.start_ns) / 1e9
        raise DataError(
            f"{topic} changes its control mode from {first} to {other} at {at_s:.3f} s; discard the episode"
        )
    return first
