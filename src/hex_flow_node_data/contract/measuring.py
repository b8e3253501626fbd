"""Takes an episode's contract from its rows, and a set's from those of its episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats, Times
from ..episodes.read.columns import STAMPS
from ..messages.spec import Origin, Role, TopicSpec, role_of
from ..messages.topics import JSON_TYPE
from ..robot.episode import RobotEpisode
from ..robot.fields import Column, Fields
from ..robot.limb import Limb
from ..ros.roles import classify
from .definition import ActionColumn, Contract, Rotation, Slot, WireTopic

_USUAL_PERCENT = 99
_MOVING = 0.01  # a step below this share of a column's largest is noise, or rest
_OF_A_PATH = ("path", "time_from_start")  # what episodes keep of a JointTrajectory beside its last point


def episode_contract(
    episode: RobotEpisode,
    observed: Mapping[str, Sequence[Column]],
    action: Mapping[str, Column],
    actions: Floats,
    rows_ns: Times,
    frame_sizes: Mapping[str, tuple[int, int]],
) -> Contract:
    """`actions` are the rows' values. Ranges, speeds and the signs of rotations are left to `set_contract`."""
    limbs = [replace(limb) for limb in episode.limbs]  # afresh, since the rows may have turned a quaternion's sign
    columns = {
        name: _action_column(limbs, column, values, rows_ns)
        for (name, column), values in zip(action.items(), actions.T, strict=True)
    }
    seen = [column for feature in observed.values() for column in feature]
    states = [c for limb in limbs for c in limb.state.values() if _slot(c) in {a.state for a in columns.values()}]
    topics = {
        name: replace(_address(episode.loaded[name].spec), hz=_rate(episode, name), size=size)
        for name, size in frame_sizes.items()
    }
    for fields in dict.fromkeys(column.fields for column in (*seen, *states, *action.values())):
        used = [column for column in (*seen, *states, *action.values()) if column.fields is fields]
        topics[fields.name] = _numbers_topic(episode, fields, used, rows_ns)
    names = {column: name for name, column in action.items()}
    return Contract(
        topics,
        {key: tuple(map(_slot, feature)) for key, feature in observed.items()},
        columns,
        tuple(Rotation(tuple(map(_slot, own)), ()) for own in _quaternions([*seen, *states])),
        tuple(tuple(names[c] for c in own) for own in _quaternions(list(names)) if names.keys() >= set(own)),
    )


def _slot(column: Column) -> Slot:
    return Slot(column.topic, column.field, column.number)


def _quaternions(columns: Sequence[Column]) -> list[list[Column]]:
    topics = dict.fromkeys(column.fields for column in columns)
    return [own for fields in topics for own in fields.quaternions.values() if not set(own).isdisjoint(columns)]


def _action_column(limbs: Sequence[Limb], column: Column, values: Floats, rows_ns: Times) -> ActionColumn:
    limb = next((limb for limb in limbs if column in limb.command.values()), None)
    if limb:
        states = [state for state, command in limb.target_of.items() if command == column and limb.is_one_quantity]
    else:  # the next state, if it is a part's
        limb = next((limb for limb in limbs if column in limb.state.values()), None)
        states = [column] if limb else []
    found = ActionColumn(_slot(column), 0, 0, 0, limb.name if limb else None)
    if limb is None or limb.is_velocity or not states or not len(states[0].track.values):
        return found
    return replace(found, state=_slot(states[0]), distance=float(np.abs(values - states[0].track.at(rows_ns)).max()))


def _address(spec: TopicSpec) -> WireTopic:
    if spec.origin is Origin.ROS2 and not spec.table:
        return WireTopic(None, spec.ros.type)
    return WireTopic(spec.key or spec.name.strip("/"), spec.table.name if spec.table else JSON_TYPE)


def _rate(episode: RobotEpisode, topic: str) -> float:
    period_ns = episode.period_ns(topic)
    return float(f"{1e9 / period_ns:.3g}") if period_ns else 1.0


def _numbers_topic(episode: RobotEpisode, fields: Fields, used: Sequence[Column], rows_ns: Times) -> WireTopic:
    address = _address(fields.spec)
    joints = fields.spec.joint_names if address.key is None else ()
    is_steady = len(fields.topic) and not all(episode.is_on_change(fields.name, column) for column in used)
    return replace(
        address,
        hz=_rate(episode, fields.name) if is_steady else None,
        joints=joints,
        widths={c.field: fields.width(c.field) for c in used if not (joints and fields.holds_joints(c.field))},
        constants=_constants(fields, rows_ns) if _is_obeyed(fields.spec, address) else None,
    )


def _is_obeyed(spec: TopicSpec, address: WireTopic) -> bool:
    """By its own name and type. To list a leader among the actions does not make a robot listen to it."""
    if address.key is None:
        return classify(spec.name, address.type or "").kind == "actions"
    return (
        bool(spec.key)
        and role_of(spec.name, address.type or "") is Role.COMMAND
        and not (spec.table and spec.table.is_state)
    )


def _constants(fields: Fields, rows_ns: Times) -> dict[str, Any]:
    """Of the messages that are in force during the rows."""
    arrays, used = fields.topic.before or {}, np.arange(1)
    if len(fields.topic):
        first, end = np.searchsorted(fields.times_ns[fields.order], rows_ns[[0, -1]], "right")
        arrays, used = fields.topic.arrays, fields.order[max(first - 1, 0) : end + 1]
    constants = {}
    for name, array in arrays.items():
        values = array[used]
        if name not in (*STAMPS, *_OF_A_PATH) and values.ndim <= 2 and (values == values).any():  # else it is absent
            constants[name] = np.where(
                (values == values[0]).all(axis=0), values[0].astype(object), np.array(None)
            ).tolist()
    if constants.get("ctrl_mode") is not None:
        constants["ctrl_mode"] = fields.modes()[used[0]]
    frame_id = fields.spec.ros.frame_id
    return constants | ({"frame_id": frame_id} if frame_id else {})


def set_contract(
    own: Contract, all_of_them: Sequence[Contract], actions: Sequence[Floats], names: Sequence[str], fps: float
) -> Contract:
    """`own` is of the episode whose topics the set goes by. `actions` has the rows of each, in the order of `names`."""
    values = np.concatenate(actions)
    speeds = np.abs(np.concatenate([np.diff(rows, axis=0) for rows in actions])) * fps
    action = {}
    for name, column_values, column_speeds in zip(names, values.T, speeds.T, strict=True):
        columns = [contract.action[name] for contract in all_of_them]
        moving = column_speeds[column_speeds > _MOVING * column_speeds.max(initial=0)]
        distances = [column.distance for column in columns if column.distance is not None]
        is_measured = own.action[name].state is not None and 2 * len(distances) >= len(columns)
        action[name] = replace(
            own.action[name],
            min=float(column_values.min()),
            max=float(column_values.max()),
            speed=_rounded(np.percentile(moving, _USUAL_PERCENT)) if len(moving) else 0.0,
            state=own.action[name].state if is_measured else None,
            distance=_rounded(max(distances)) if is_measured else None,
        )
    for other in all_of_them:
        own = own.agreeing(other)
    return replace(own, action=action)


def completeness(contract: Contract) -> tuple[int, int]:
    """An episode in which a command never spoke, or a part did not follow, says less than the others."""
    measured = sum(column.state is not None for column in contract.action.values())
    return sum(bool(topic.constants) for topic in contract.topics.values()), measured


def with_sides(contract: Contract, sides: Mapping[Slot, Sequence[float]]) -> Contract:
    """`sides` has the side of each quaternion in the rows, by its slots. One that only measures has its command's."""
    measuring = {column.state: sides.get(column.source) for column in contract.action.values()}
    rotations = []
    for rotation in contract.rotations:
        found = (table.get(slot) for table in (sides, measuring) for slot in rotation.slots)
        if near := next(filter(None, found), None):
            rotations.append(replace(rotation, near=tuple(near)))
    return replace(contract, rotations=tuple(rotations))


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
