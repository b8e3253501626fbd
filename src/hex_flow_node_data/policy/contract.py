"""All that running a policy needs to know of its set: what it sees, what it may do, and how to tell the robot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..samples.recipe import CameraRecipe
from .guard import Bounds


class Slot(NamedTuple):
    """Where a topic's messages hold one number."""

    topic: str
    field: str
    place: int | str  # in the field, or the name of its joint


@dataclass(frozen=True)
class Input:
    """A topic that is observed."""

    key: str | None  # Zenoh's; None for a ROS 2 topic
    type: str | None  # its table, json, or its ROS type
    stale_s: float | None  # a message is too old after this; None for a topic that is sent on change
    size: tuple[int, int] | None = None  # of a camera's frames, as recorded
    widths: Mapping[str, int] = field(default_factory=dict)  # of the fields whose numbers have no names
    initial: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    by_arrival: bool = False  # its stamps say nothing
    delay_s: float = 0.0  # how long before its arrival, or its stamp, a message was acquired


@dataclass(frozen=True)
class Output:
    """A topic that is commanded."""

    key: str | None  # Zenoh's; None for a ROS 2 topic
    type: str | None
    fields: Mapping[str, Any]  # a whole message, with None for each number that the action has to give
    joints: tuple[str, ...] = ()


@dataclass(frozen=True)
class Column:
    """Of the action."""

    name: str
    command: Slot  # where the set took it from
    target: Slot | None  # where it is sent; None if the robot file does not say
    state: Slot | None  # what measures it
    bounds: Bounds | None


class Rotation(NamedTuple):
    slots: tuple[Slot, ...]  # of an observed quaternion
    near: tuple[float, ...]  # it begins a take with the sign of this one


@dataclass(frozen=True)
class Contract:
    fps: float
    inputs: Mapping[str, Input]
    cameras: Mapping[str, CameraRecipe]  # by feature key
    features: Mapping[str, tuple[Slot, ...]]  # the other observations
    action: tuple[Column, ...]
    outputs: Mapping[str, Output]
    rotations: tuple[Rotation, ...] = ()
    action_quaternions: tuple[tuple[int, ...], ...] = ()  # each as four columns of the action
    rule: str = "nearest"
    refusals: tuple[str, ...] = ()  # why commands may not be sent
