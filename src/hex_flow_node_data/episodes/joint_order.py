"""Notices commands without joint names whose columns are in another order than the state's."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..messages.spec import Origin, Role
from .columns import Arrays, ShapeChangedError
from .reader import Reader

# A position command is followed closely, so a right pairing is several times nearer than a wrong one.
_CLEARLY_NEARER = 3.0


class Mismatch(NamedTuple):
    command: str
    state: str
    joints: list[str]  # in the order of the command's columns
    is_imported: bool

    def __str__(self) -> str:
        entries = ", ".join(f"{self.state}.jnt_pos.{joint}" for joint in self.joints)
        remedy = f"import with `joints='{','.join(self.joints)}'`"
        remedy = remedy if self.is_imported else f"give a recipe observation.state: [{entries}]"
        return (
            f"{self.command} names no joints, and its values follow those of {self.state} in another order; "
            f"{remedy} to make their columns agree"
        )


def mismatched_orders(reader: Reader) -> Iterator[Mismatch]:
    specs = [topic.spec for topic in reader.filled.values() if topic.spec.origin is Origin.ROS2]
    unnamed = [spec for spec in specs if spec.is_command and not spec.joint_names]
    states = [spec for spec in specs if spec.role is Role.STATE and len(spec.joint_names) > 1]
    for command, state in product(unnamed, states):
        try:
            columns = _followed_columns(reader.arrays(command.name), reader.arrays(state.name))
        except ShapeChangedError:
            continue
        if columns != sorted(columns):
            joints = [state.joint_names[column] for column in columns]
            yield Mismatch(command.name, state.name, joints, reader.manifest.get("ended") == "imported")


def _followed_columns(command: Arrays, state: Arrays) -> list[int]:
    """For each of the command's columns, that of the state which follows it; none if that is not clear."""
    targets, positions = command.get("data", command.get("jnt_pos")), state.get("jnt_pos")
    if targets is None or positions is None or targets.ndim != 2 or not 1 < targets.shape[1] <= positions.shape[1]:
        return []
    reached = positions_at(command["arrival_ns"], state["arrival_ns"], positions)
    distance = np.array([np.abs(reached - target[:, None]).mean(axis=0) for target in targets.T])
    distance[np.isnan(distance)] = np.inf
    pairs: dict[int, int] = {}
    for target, joint in sorted(np.ndindex(distance.shape), key=lambda pair: distance[pair]):
        if target not in pairs and joint not in pairs.values():
            pairs[target] = joint
    columns = [pairs[target] for target in range(len(distance))]
    rows = np.arange(len(columns))
    is_clear = distance[rows, columns].sum() * _CLEARLY_NEARER < distance[rows, sorted(columns)].sum()
    return columns if is_clear else []


def positions_at(
    at_ns: NDArray[np.int64], times_ns: NDArray[np.int64], positions: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each joint, interpolated between the messages that have it."""
    result = np.full((len(at_ns), positions.shape[1]), np.nan)
    order = np.argsort(times_ns, kind="stable")
    for joint, column in enumerate(positions[order].T):
        if (known := np.isfinite(column)).any():
            result[:, joint] = np.interp(at_ns - times_ns[0], times_ns[order][known] - times_ns[0], column[known])
    return result
