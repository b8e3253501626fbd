"""The contract: where each number of a row is on the wire, and what the demonstrations did with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """Where a topic's messages hold one number."""

    topic: str
    field: str
    number: int


@dataclass(frozen=True)
class WireTopic:
    key: str | None = None  # Zenoh's; None for a ROS 2 topic
    type: str | None = None  # its table, json, or its ROS type
    hz: float | None = None  # None if it is sent on change
    size: tuple[int, ...] | None = None  # of a camera's frames: width and height
    joints: tuple[str, ...] = ()  # if its messages name them, and may do so in any order
    widths: Mapping[str, int] = field(default_factory=dict)  # of the fields in use whose numbers have no names
    # Of a topic that a robot obeys: each field of its messages, with None for a value that changed.
    constants: Mapping[str, Any] | None = None

    def joint_at(self, slot: Slot) -> str | None:
        return None if slot.field in self.widths else self.joints[slot.number]


@dataclass(frozen=True)
class ActionColumn:
    source: Slot
    min: float
    max: float
    speed: float  # in its unit a second: the 99th percentile while it moves
    part: str | None = None
    state: Slot | None = None  # what measures the same quantity
    distance: float | None = None  # the largest from that


@dataclass(frozen=True)
class Rotation:
    slots: tuple[Slot, ...]  # of a quaternion that is observed or measured
    near: tuple[float, ...]  # it begins a take with the sign of this one


@dataclass(frozen=True)
class Contract:
    topics: Mapping[str, WireTopic]
    observed: Mapping[str, tuple[Slot, ...]]  # by feature key
    action: Mapping[str, ActionColumn]  # by name
    rotations: tuple[Rotation, ...] = ()
    action_quaternions: tuple[tuple[str, ...], ...] = ()  # each as the names of its columns

    def widened(self, other: "Contract", share: float) -> "Contract":
        """For a set that holds the episodes of both, of whose rows the other's are this share."""
        action = {name: _widest(column, other.action[name], share) for name, column in self.action.items()}
        return replace(self.agreeing(other), action=action)

    def agreeing(self, other: "Contract") -> "Contract":
        """With only those constants that the other has too, on the topics that it has."""
        topics = dict(self.topics)
        for name, topic in self.topics.items():
            if topic.constants and name in other.topics and (theirs := other.topics[name].constants):
                names = {**topic.constants, **theirs}
                constants = {field: _common(topic.constants.get(field), theirs.get(field)) for field in names}
                topics[name] = replace(topic, constants=constants)
        return replace(self, topics=topics)


def _widest(ours: ActionColumn, theirs: ActionColumn, share: float) -> ActionColumn:
    """The 99th percentile of a few rows is their one jump, so a higher speed counts only by their share."""
    speed = ours.speed + max(theirs.speed - ours.speed, 0) * (share if ours.speed else 1)
    distance = None if ours.distance is None else max(ours.distance, theirs.distance or 0)
    low, high = min(ours.min, theirs.min), max(ours.max, theirs.max)
    return replace(ours, min=low, max=high, speed=float(f"{speed:.4g}"), distance=distance)


def _common(ours: Any, theirs: Any) -> Any:
    if not isinstance(ours, list):
        return ours if ours == theirs else None
    if not isinstance(theirs, list) or len(theirs) != len(ours):
        return [None] * len(ours)
    return [_common(*pair) for pair in zip(ours, theirs, strict=True)]
