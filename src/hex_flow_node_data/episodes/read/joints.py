"""The columns of ROS joint topics. ROS lists joints in any order, and its arrays of commands have no names."""

import math
from contextlib import suppress
from pathlib import Path

from ...errors import DataError
from ...messages.flatbuffers.codec import Values
from ...messages.spec import TopicSpec
from ..folder.names import episode_paths
from .catalog import Catalog


def joint_orders_in(folder: Path) -> dict[str, tuple[str, ...]]:
    """Each topic's joints in the folder's newest episode, if there is one."""
    with suppress(DataError):
        if folder.is_dir() and (paths := episode_paths(folder)):
            return {name: topic.spec.joint_names for name, topic in Catalog(paths[-1]).topics.items()}
    return {}


def pad_joints(spec: TopicSpec, values: Values) -> Values:
    """Gives a message the columns of joints that first appeared after it, as happens in a live take."""
    fill = math.nan if spec.ros.joint_fill is None else spec.ros.joint_fill
    for path in spec.ros.joint_fields:
        *outer, field = path.split(".")
        holder = values
        for name in outer:
            holder = dict(enumerate(holder)).get(int(name), {}) if isinstance(holder, list) else holder.get(name, {})
        if isinstance(row := holder.get(field), list):
            row += [fill] * (len(spec.joint_names) - len(row))
    return values
