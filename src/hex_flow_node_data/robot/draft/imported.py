"""The robot of episodes that came from a set. Its features make the rows, so the parts serve only to judge them."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from ...arrays import Floats
from ...messages.spec import SET_ACTIONS, SET_FIELD, Role, TopicSpec
from ..description import ACTION, STATE, Part, Robot, is_feature_key
from ..fields import EARLIER
from .questions import Draft
from .survey import GRIPPER, Survey

_VELOCITY = re.compile(r"(?<![a-z])vel(ocity)?(?![a-z])", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"\w[\w.-]*")  # which an entry can hold as it is
_FOLLOWS_WITHIN = 0.1  # of the furthest that a joint travels: how far each usually is from its target, at most

Pairs = dict[int, int]  # a column of the action → the column of the state that it sets


def is_from_set(specs: Iterable[TopicSpec]) -> bool:
    return {bool(spec.feature) for spec in specs} == {True}


def draft_imported(survey: Survey) -> Draft:
    """It has no questions, since the set has answered them."""
    numbers = [spec for spec in survey.specs.values() if not spec.is_image]
    features: dict[str, tuple[str, ...]] = {STATE: (), ACTION: ()}
    for spec in numbers:
        features[spec.feature if spec.feature and is_feature_key(spec.feature) else f"{spec.name}_values"] = _all(spec)
    state = next((spec for spec in numbers if spec.role is Role.STATE), None)
    action = next((spec for spec in numbers if spec.feature in SET_ACTIONS), None)
    found = list(_parts(survey, state, action)) if action else []
    robot = Robot(
        type=(kind := survey.takes[0].reader.facts["metadata"].get("robot_type")) and str(kind),
        parts={name: part for name, part, _ in found},
        cameras={name: name for name, spec in survey.specs.items() if spec.is_image},
        features=features,
    )
    return Draft(robot, {name: evidence for name, _, evidence in found}, [])


def _parts(survey: Survey, state: TopicSpec | None, action: TopicSpec) -> Iterator[tuple[str, Part, str]]:
    """A set does not state its units, so a part's thresholds are shares of its travel."""
    pairs, groups = _joints(survey, state, action) if state else {}, dict[str, Pairs]()
    for command, column in pairs.items():
        groups.setdefault(_part_name(action.joint_names[command]), {})[command] = column
    for name, own in groups.items():
        assert state
        joints = tuple(state.joint_names[column] for column in own.values())
        if joints == tuple(action.joint_names[command] for command in own) and all(map(_PLAIN_NAME.fullmatch, joints)):
            part = Part(state=_all(state), joints=joints, command=_all(action), unit="other")
        else:
            part = Part(state=_entries(state, own.values()), command=_entries(action, own), unit="other")
        yield name, part, "its action is a target for its state"
    others = [number for number in range(len(action.joint_names)) if number not in pairs]
    speeds = [number for number in others if _VELOCITY.search(action.joint_names[number])]
    if speeds:
        yield "base", Part("velocity", command=_entries(action, speeds), unit="other"), "it is named as a velocity"
    if rest := [number for number in others if number not in speeds]:
        part = Part("pose", command=_entries(action, rest), unit="other")
        yield "motion", part, "no state keeps to this action, which may be a pose or a step; it is not judged"


def _joints(survey: Survey, state: TopicSpec, action: TopicSpec) -> Pairs:
    """Columns pair by name, or else by place. Steps of a pose have its names too, so the state must also follow."""
    places = {name: number for number, name in enumerate(state.joint_names)}
    pairs = {number: places[name] for number, name in enumerate(action.joint_names) if name in places}
    if not pairs and len(places) == len(action.joint_names):
        pairs = {number: number for number in places.values()}
    pairs = {command: column for command, column in pairs.items() if not _VELOCITY.search(action.joint_names[command])}
    # A gripper stops on an object, and its command may have another scale.
    arm = {command: column for command, column in pairs.items() if _part_name(action.joint_names[command]) == "arm"}
    positions, targets = _values(survey, state)[:, list(arm.values())], _values(survey, action)[:, list(arm)]
    if not (known := np.isfinite(positions - targets).all(axis=1)).any() or not arm:
        return {}
    misses = np.median(np.abs(positions - targets)[known], axis=0)
    return pairs if misses.max() <= _FOLLOWS_WITHIN * np.ptp(positions[known], axis=0).max() else {}


def _part_name(joint: str) -> str:
    """Arms are one part, so that one that rests is judged by the travel of the other."""
    if not GRIPPER.search(joint):
        return "arm"
    return "_".join([*re.findall("left|right", joint.lower())[:1], "gripper"])


def _values(survey: Survey, spec: TopicSpec) -> Floats:
    return np.concatenate([take.fields[spec.name].values(SET_FIELD)[:EARLIER] for take in survey.takes])


def _all(spec: TopicSpec) -> tuple[str, ...]:
    return (f"{spec.name}.{SET_FIELD}",)


def _entries(spec: TopicSpec, numbers: Iterable[int]) -> tuple[str, ...]:
    if (numbers := list(numbers)) == list(range(len(spec.joint_names))):
        return _all(spec)
    names = [name if _PLAIN_NAME.fullmatch(name) else number for number, name in enumerate(spec.joint_names)]
    return tuple(f"{spec.name}.{SET_FIELD}.{names[number]}" for number in numbers)
