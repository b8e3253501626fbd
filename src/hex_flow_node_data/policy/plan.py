"""A set's recipe as what a run needs: the topics to observe, the messages to send, and the bounds to keep."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..contract.definition import ActionColumn, Contract, WireTopic
from ..errors import DataError
from ..jobs.places import Place
from ..messages.topics import JSON_TYPE
from ..robot.description import Part, SendTo
from ..robot.fields import FIELDS_OF_MODE, PLACES, SPEEDS, key_of, stem_of
from ..robot.file import load_robot, nearest_file
from ..ros.types import full_type
from ..samples.recipe.definition import CameraRecipe, Recipe
from ..samples.recipe.file import load_recipe
from .guard import Bounds

_STALE_S, _STALE_PERIODS = 0.5, 2.5  # a message is too old after the longer of these
_SETTLING_S = 1.0  # even a column that never moved may cover its usual distance from the state in this time
_FEED_FORWARD = ("jnt_eff", "mit_tau", *SPEEDS)
_TARGETS = ("jnt_pos", "pose_pos", "pose_quat")  # a control mode drives by some of these, and ignores the others
_OF_A_ROS_POSE = ("position", "orientation")
_TORQUES = ("jnt_eff", "mit_tau", "grip_force")


@dataclass(frozen=True)
class ObservedTopic:
    """A topic that is observed."""

    wire: WireTopic
    stale_s: float | None  # None for a topic that is sent on change
    initial: Mapping[str, tuple[float, ...]]
    by_arrival: bool  # its stamps say nothing
    delay_s: float  # from a message's acquisition to its arrival or its stamp


@dataclass(eq=False)
class CommandTopic:
    """A topic that is commanded."""

    key: str | None  # Zenoh's; None for a ROS 2 topic
    type: str | None
    joints: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # a whole message, with None for what is not known
    places: dict[int, tuple[str, int]] = field(default_factory=dict)  # column of the action → field, and number there
    stated: dict[str, Any] = field(default_factory=dict)  # the constants of its parts' `send_to`
    is_recorded: bool = False  # the set holds such messages, so the robot is known to obey them


@dataclass(frozen=True)
class RunPlan:
    fps: float
    rule: str
    contract: Contract
    cameras: Mapping[str, CameraRecipe]  # by feature key
    inputs: Mapping[str, ObservedTopic]
    outputs: Mapping[str, CommandTopic]  # none unless commands are sent
    bounds: tuple[Bounds, ...]  # of each column of the action, if commands are sent

    @property
    def action(self) -> list[ActionColumn]:
        return list(self.contract.action.values())

    @property
    def action_quaternions(self) -> list[list[int]]:
        names = list(self.contract.action)
        return [[names.index(name) for name in own] for own in self.contract.action_quaternions]

    @property
    def recorded(self) -> dict[str, WireTopic | CommandTopic]:
        """The topics that a take has to hold. A ROS 2 leader is left out, since it may be switched off."""
        topics = self.contract.topics.items()
        present = {name: wire for name, wire in topics if wire.key or wire.constants or name in self.inputs}
        return {**present, **self.outputs}


def make_plan(path: Path, *, send: bool) -> RunPlan:
    recipe = load_recipe(path)
    if not (recipe.contract and recipe.fps):
        raise DataError(
            f"{path} has no contract, so it gives no topics and no limits; use the recipe.yml that an export with "
            "actions has written, or Samples.recipe"
        )
    contract, topics = recipe.contract, {stem_of(name): name for name in recipe.contract.topics}
    if unknown := [camera.topic for camera in recipe.shown.values() if stem_of(camera.topic) not in topics]:
        raise DataError(f"{path}: its contract lacks the camera {unknown[0]}; take the recipe.yml of a new export")
    cameras = {key: CameraRecipe(topics[stem_of(c.topic)], c.size, c.crop) for key, c in recipe.shown.items()}
    slots = [slot for feature in contract.observed.values() for slot in feature]
    slots += [column.state for column in contract.action.values() if column.state]
    observed = [*(camera.topic for camera in cameras.values()), *(slot.topic for slot in slots)]
    inputs = {name: _input(recipe, name, contract.topics[name]) for name in observed}
    try:
        outputs = _outputs(contract, recipe.whole_robot.parts) if send else {}
        bounds = tuple(_bounds(recipe, contract, name) for name in contract.action) if send else ()
        for topic, output in outputs.items():
            _settle_other_fields(topic, output, bounds)
    except DataError as error:
        raise DataError(f"commands cannot be sent: {error}") from None
    return RunPlan(recipe.fps, recipe.rule, contract, cameras, inputs, outputs, bounds)


def _input(recipe: Recipe, name: str, wire: WireTopic) -> ObservedTopic:
    facts = recipe.whole_robot.topic(name)
    stale_s = wire.hz and max(_STALE_S, _STALE_PERIODS / wire.hz, recipe.max_hold_s or 0)
    return ObservedTopic(
        wire, stale_s, {} if wire.hz else facts.initial, facts.clock == "arrival", (facts.delay_ms or 0) / 1e3
    )


def _bounds(recipe: Recipe, contract: Contract, name: str) -> Bounds:
    column, robot = contract.action[name], recipe.whole_robot
    part, facts = robot.parts.get(column.part or "", Part()), robot.topic(column.source.topic)
    siblings = [other for other, its in contract.action.items() if its.part == column.part]

    def own(numbers: tuple[float, ...], title: str, default: Any) -> Any:
        """One number stands for all of a part's columns."""
        if len(numbers) not in (0, 1, len(siblings)):
            raise DataError(f"the {title} of {column.part} needs 1 or {len(siblings)} values, not {len(numbers)}")
        return numbers[siblings.index(name) % len(numbers)] if numbers else default

    low, high = own(part.limits.min, "min", column.min), own(part.limits.max, "max", column.max)
    if low > high:
        raise DataError(f"the limits of {name} leave it no range: from {low:g} to {high:g}")
    speed = own(part.limits.speed, "speed", max(column.speed, (column.distance or 0) / _SETTLING_S))
    if part.kind == "velocity" or facts.timeout_s or column.source.field in SPEEDS:
        if column.state or column.source.field.startswith(PLACES):
            raise DataError(f"{name} is a position, which `kind: velocity` or a timeout_s would send to zero")
        if not (part.timeout_s or facts.timeout_s):
            raise DataError(f"{name} is a velocity with no timeout_s; a robot that has none drives on if this dies")
        return Bounds(name, min(low, 0), max(high, 0), speed, is_velocity=True)
    is_gripper = (column.part or "").endswith("gripper")
    if column.distance is not None:
        return Bounds(name, low, high, speed, column.distance, is_gripper=is_gripper)
    initial = own(
        part.initial, "initial", dict(enumerate(facts.initial.get(column.source.field, ()))).get(column.source.number)
    )
    if initial is None and not is_gripper:
        raise DataError(
            f"no state measures {name}. If it is a velocity, give its part `kind: velocity` and a timeout_s; if it is "
            "a position, its first target could be a jump, so give its part an initial value"
        )
    return Bounds(name, low, high, speed, initial=initial, is_gripper=is_gripper)


def _outputs(contract: Contract, parts: Mapping[str, Part]) -> dict[str, CommandTopic]:
    """Parts that share a topic go into one message."""
    outputs: dict[str, CommandTopic] = {}
    for number, name, column in _in_the_robots_order(contract):
        if column.part and column.part not in parts:
            raise DataError(f"{name} belongs to the part {column.part}, which the recipe's robot no longer has")
        part, wire = parts.get(column.part or "", Part()), contract.topics[column.source.topic]
        if column.source.field in _TORQUES:
            raise DataError(f"{name} is a torque or a force, which no limit on positions can guard")
        topic, output = _destination(contract, column.source.topic, part.send_to)
        if output is None:
            raise DataError(
                f"{name} comes from {column.source.topic}, which is not known to be a command that the robot obeys; "
                "give its part a send_to with a key, a type and any constants"
            )
        output = outputs.setdefault(topic, output)
        if topic == column.source.topic or part.kind != "position":
            place = column.source.field, column.source.number
            width = wire.widths.get(place[0], len(wire.joints))
            output.fields.setdefault(place[0], [0.0 if part.kind == "velocity" else None] * width)
        else:
            named = column.state or column.source  # a leader's joints may have other names
            place = _next_joint(output, contract.topics[named.topic].joint_at(named) or name.rpartition(".")[2])
        if place in output.places.values():
            raise DataError(f"two columns of the action would both go to {topic}.{place[0]}.{place[1]}")
        output.places[number] = place
        output.stated |= part.send_to.constants
    return outputs


def _in_the_robots_order(contract: Contract) -> list[tuple[int, str, ActionColumn]]:
    """Each with its number in the action. Joints with no names go by their place in the state, whatever their parts."""
    slots = [column.state or column.source for column in contract.action.values()]
    vectors = [(slot.topic, slot.field) for slot in slots]

    def place(number: int) -> tuple[int, int]:
        has_name = contract.topics[slots[number].topic].joint_at(slots[number])
        return (number, 0) if has_name else (vectors.index(vectors[number]), slots[number].number)

    columns = list(contract.action.items())
    return [(number, *columns[number]) for number in sorted(range(len(columns)), key=place)]


def _destination(contract: Contract, source: str, send_to: SendTo) -> tuple[str, CommandTopic | None]:
    """The topic's name, and its message as far as the set knows it."""
    is_ros = "/" in (send_to.type or "") or (send_to.key or "").startswith("/")
    address = send_to.key and (f"/{stem_of(send_to.key)}" if is_ros else send_to.key)
    known = {wire.key or f"/{stem_of(name)}": name for name, wire in contract.topics.items()}
    if name := known.get(address) if address else source:
        wire = contract.topics[name]
        if wire.constants or address:
            fields = {key: list(v) if isinstance(v, list) else v for key, v in (wire.constants or {}).items()}
            return name, CommandTopic(wire.key, wire.type, list(wire.joints), fields, is_recorded=bool(wire.constants))
    if not (address and send_to.type):
        return source, None
    if is_ros:
        return address, CommandTopic(None, full_type(send_to.type))
    name = address.rpartition("/")[2]
    return key_of(address) if name in contract.topics else name, CommandTopic(address, send_to.type)


def _next_joint(output: CommandTopic, joint: str) -> tuple[str, int]:
    """For a position that goes to another topic than it came from: by its name, or else after those before it."""
    name = "data" if str(output.type).startswith("std_msgs/") else "jnt_pos"
    if joint not in output.joints:
        output.joints.append(joint)
    number = output.joints.index(joint) if output.key is None and name != "data" else len(output.places)
    numbers = output.fields.setdefault(name, [])
    if isinstance(numbers, list):
        numbers += [None] * (number + 1 - len(numbers))
    return name, number


def _settle_other_fields(topic: str, output: CommandTopic, bounds: Sequence[Bounds]) -> None:
    """Beside the action, a message must move nothing: its velocities and torques are zero, and it has no target."""
    commanded = Counter(name for name, _ in output.places.values())
    velocities = {name for column, (name, _) in output.places.items() if bounds[column].is_velocity}
    for name in commanded.keys() & output.stated.keys():
        if np.size(output.stated[name]) < (width := np.size(output.fields[name])):
            raise DataError(f"the constant {topic}.{name} needs {width} values, of which the action replaces its own")
    output.fields |= output.stated
    driven = (*FIELDS_OF_MODE.get(str(output.fields.get("ctrl_mode")), ("jnt_pos",)), *_OF_A_ROS_POSE)
    may_be_velocities = output.type == JSON_TYPE and velocities  # the names of its other fields tell nothing
    for name, value in list(output.fields.items()):
        if name in output.stated or commanded[name] == np.size(value):
            continue
        if value is not None and (name in _FEED_FORWARD or name in velocities):
            output.fields[name] = np.zeros(np.shape(value)).tolist()
        elif commanded[name] or (name in driven and name not in _TORQUES) or (may_be_velocities and _is_nonzero(value)):
            raise DataError(
                f"{topic}.{name} holds a target that is not in the action, so the robot could jump to it; add it to "
                "the part's command, or accept it by giving it under the constants of the part's send_to"
            )
        elif name in (*_FEED_FORWARD, *_TARGETS):
            del output.fields[name]


def _is_nonzero(value: Any) -> bool:
    return any(type(number) in (int, float) and number for number in (value if isinstance(value, list) else [value]))


def refuse_other_limits(recipe_path: Path, folder: Path) -> None:
    """A run goes by its recipe alone. Somebody who has since tightened the robot file must not be misled."""
    if not ((file := nearest_file(Place.of(folder))) and (robot := load_robot(file.url))):
        return
    parts = load_recipe(recipe_path).whole_robot.parts
    for name, part in robot.parts.items():
        for entry in ("limits", "send_to"):
            if getattr(part, entry) not in (getattr(Part(), entry), getattr(parts.get(name), entry, None)):
                raise DataError(
                    f"commands cannot be sent: the entry {entry} of {name} in {file} is not that in {recipe_path}, "
                    "which a run goes by; make them agree"
                )
