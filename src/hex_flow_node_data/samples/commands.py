"""What a command topic commands: its control mode, its fields, and the state that answers it."""

import re
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from .on_change import commands_an_arm, names_a_gripper
from .vectors import Fields, Vector, state_named_for, stem_of

# These modes drive by the fields that they are named for, and ignore jnt_pos even if it is sent.
FIELDS_OF_MODE = {
    "pose": ("pose_pos", "pose_quat"),
    "pose_plan": ("pose_pos", "pose_quat"),
    "tau": ("jnt_eff",),
    "force": ("grip_force",),
}
_WORD = re.compile(r"[^\W_]+")


def control_mode(fields: Fields, used: NDArray[np.bool_], start_ns: int) -> str | None:
    """Of the messages that are `used`. Raises if it changes, since the action would change its meaning."""
    topic = fields.topic
    arrays = topic.arrays if len(topic) else topic.before or {}
    if "ctrl_mode" not in arrays:
        return None
    modes, arrival_ns = (arrays[name][used if len(topic) else slice(None)] for name in ("ctrl_mode", "arrival_ns"))
    enums = [item.enum for item in topic.spec.table.fields if item.name == "ctrl_mode"] if topic.spec.table else []
    names = {value: name for enum in enums for name, value in enum.items()}
    at = int((modes != modes[0]).argmax())
    first, other = (names.get(mode, str(mode)) for mode in modes[[0, at]].tolist())
    if first != other:
        raise DataError(
            f"{fields.name} changes its control mode from {first} to {other} at "
            f"{(arrival_ns[at] - start_ns) / 1e9:.3f} s; trim or discard the episode"
        )
    return first


def asked_fields(topic: str, action_field: Collection[str]) -> list[str]:
    """`action_field` holds "field" for every topic, or "topic=field" for one."""
    pairs = [(name.strip(" /"), field.strip()) for name, _, field in (text.rpartition("=") for text in action_field)]
    return [field for name, field in pairs if name == stem_of(topic)] or [field for name, field in pairs if not name]


def action_vectors(fields: Fields, mode: str | None, asked: list[str]) -> list[Vector]:
    spec, available = fields.topic.spec, [name for name in fields if name != "ctrl_mode"]
    has_joints = mode or "jnt_pos" in fields or spec.joint_names
    wanted = asked or list(spec.default_fields) or (["jnt_pos"] if has_joints else available)
    if not wanted:
        raise DataError(f"{fields.name} holds no numbers; leave it out with `actions`")
    for field in wanted:
        if field not in available:
            raise _commands_no(fields, field, mode)
    return [fields.vector(field) for field in wanted]


def refuse_if_ignored(fields: Fields, vectors: list[Vector], mode: str | None) -> None:
    if mode in FIELDS_OF_MODE and any(vector.field == "jnt_pos" for vector in vectors):
        raise _commands_no(fields, "jnt_pos", mode)


def _commands_no(fields: Fields, field: str, mode: str | None) -> DataError:
    offer = ",".join(f"{fields.name}={name}" for name in FIELDS_OF_MODE.get(mode or "", ["FIELD"]))
    available = ", ".join(name for name in fields if name != "ctrl_mode") or "none"
    return DataError(
        f"{fields.name}{f' in the mode {mode}' if mode else ''} commands no {field}; "
        f"pick another with `action_field='{offer}'` (it has {available})"
    )


def answering_states(commands: Mapping[str, Fields], states: Mapping[str, Fields]) -> dict[str, list[Vector]]:
    """For each command, the positions that it moves: those named for it, else those that no other command explains."""
    positions = {name: _positions(fields) for name, fields in states.items()}
    answers = {name: _named_for(command, states, positions) for name, command in commands.items()}
    explained = {vector.topic for vectors in answers.values() for vector in vectors}
    for name, command in commands.items():
        if not answers[name]:
            # A robot's only command moves it, even if that comes as single numbers, such as x, y and z.
            is_arm = commands_an_arm(command.topic) or (len(commands) == 1 and _is_single_numbers(command))
            free = [vector for topic in states if topic not in explained for vector in positions[topic]]
            answers[name] = _nearest_in_name(name, [vector for vector in free if (len(vector.names) > 1) == is_arm])
    return answers


def _is_single_numbers(command: Fields) -> bool:
    return len(list(command)) > 1 and "jnt_pos" not in command and not names_a_gripper(command.name)


def _nearest_in_name(command: str, positions: list[Vector]) -> list[Vector]:
    """left_action moves left_state, and not right_state."""
    words = set(_WORD.findall(command))
    shared = [len(words & set(_WORD.findall(vector.topic))) for vector in positions]
    return [vector for vector, count in zip(positions, shared, strict=True) if count == max(shared)]


def _positions(state: Fields) -> list[Vector]:
    return [state.vector(field) for field in ("jnt_pos", "pose_pos", "position") if field in state][:1]


def _named_for(command: Fields, states: Mapping[str, Fields], positions: Mapping[str, list[Vector]]) -> list[Vector]:
    if (twin := state_named_for(command.name)) in states:
        return positions[twin]
    joints = command.topic.spec.joint_names
    return [
        vector
        for state in states.values()
        for joint in joints
        if "jnt_pos" in state and joint in state.joint_names
        for vector in state.named(f"jnt_pos.{joint}")
    ]
