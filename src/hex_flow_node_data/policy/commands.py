"""An action as the messages that command a robot, and the commands that must not be sent at all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import orjson

from ..arrays import Floats
from ..errors import DataError, explain, require
from ..messages.flatbuffers.codec import Values
from ..messages.topics import JSON_TYPE, builtin_codec, builtin_names
from ..messages.wire import encode, with_enum_numbers
from ..robot.fields import FIELDS_OF_MODE
from ..ros.commands import COMMAND_TYPES, CommandWriter
from .plan import CommandTopic, RunPlan

Writer = Callable[[Values, int], bytes]  # a message from its values and its stamp

_TORQUE_MODES = ("tau", "force")
_MODES_OF_GAINS = ("mit", "comp")  # in these, a joint with no stiffness is limp
_MODES_OF_ERRORS, _TUNING = ("pos", "pose"), {"mit_kp", "mit_kd", "lim_err"}  # an arm has no defaults for these


def values_for(output: CommandTopic, action: Floats) -> Values:
    """One topic's message, with all the parts that it commands."""
    values = {name: list(value) if isinstance(value, list) else value for name, value in output.fields.items()}
    for column, (name, number) in output.places.items():
        if isinstance(values[name], list):
            values[name][number] = float(action[column])
        else:
            values[name] = float(action[column])
    return values


def writer_for(output: CommandTopic, fps: float) -> Writer:
    if output.key is None:
        require("ros2", "rosbags")
        return CommandWriter(str(output.type), output.joints, 1 / fps)
    if output.type == JSON_TYPE:
        return lambda values, ts_ns: orjson.dumps({"ts_ns": ts_ns, **_nested(values)})
    codec = builtin_codec(str(output.type))
    return lambda values, ts_ns: codec.encode(with_enum_numbers(codec.table, values) | {"ts_ns": ts_ns})


def _nested(values: Values) -> Values:
    """Episodes name an inner field "outer.inner"."""
    document: Values = {}
    for name, value in values.items():
        *parents, leaf = name.split(".")
        inner = document
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[leaf] = value
    return document


@dataclass(frozen=True)
class Proposal:
    """The columns of the action that came from one topic, for recording beside it."""

    fields: dict[str, list[int]]

    def __call__(self, action: Floats, ts_ns: int) -> bytes:
        return orjson.dumps({"ts_ns": ts_ns} | {name: action[own].tolist() for name, own in self.fields.items()})


def proposals_of(plan: RunPlan) -> dict[str, Proposal]:
    proposals: dict[str, Proposal] = {}
    for number, column in enumerate(plan.action):
        proposals.setdefault(column.source.topic, Proposal({})).fields.setdefault(column.source.field, []).append(
            number
        )
    return proposals


def refuse_unsafe_messages(plan: RunPlan) -> None:
    """Raises DataError unless every command can be made, and made safely."""
    if reason := next(_reasons(plan), None):
        raise DataError(f"commands cannot be sent: {reason}")


def _reasons(plan: RunPlan) -> Iterator[str]:
    for topic, output in plan.outputs.items():
        values = values_for(output, np.zeros(len(plan.action)))
        if unknown := [name for name, value in values.items() if _has_gap(value)]:
            yield (
                f"{topic}.{unknown[0]} is neither in the action nor constant in the set; "
                "give it under the constants of the part's send_to"
            )
        yield from _unwritable(topic, output, values, plan.fps)
        if "ctrl_mode" in values and output.type in builtin_names():
            yield from _faults_of_mode(topic, output, values)


def _faults_of_mode(topic: str, output: CommandTopic, values: Values) -> Iterator[str]:
    (modes,) = (item.enum for item in builtin_codec(str(output.type)).table.fields if item.name == "ctrl_mode")
    mode = next((name for name, number in modes.items() if values["ctrl_mode"] in (name, number)), "")
    if mode in _TORQUE_MODES:
        yield f"{topic} is in the mode {mode}, which no limit on positions can guard"
    if lacking := [name for name in FIELDS_OF_MODE.get(mode, ("jnt_pos",)) if name not in values]:
        yield f"{topic} is in the mode {mode}, which goes by {lacking[0]}, and the action has none"
    gains = np.ravel(values.get("mit_kp", ()))
    if mode in _MODES_OF_GAINS and not (len(gains) == np.size(values["jnt_pos"]) and (gains > 0).all()):
        yield f"{topic} is in the mode {mode} without a mit_kp above 0 for each joint, so it commands torques"
    damping = np.ravel(values.get("mit_kd", ()))
    is_stated = "mit_kd" in output.stated or (mode in _MODES_OF_GAINS and not output.is_recorded)
    if (damping < 0).any() or (is_stated and len(damping) != len(gains)):
        yield f"{topic} needs a mit_kd of 0 or more beside each mit_kp"
    if not output.is_recorded and mode in _MODES_OF_ERRORS and (absent := sorted(_TUNING - values.keys())):
        yield f"{topic} is in the mode {mode} without {', '.join(absent)}; give them under the constants of send_to"


def _has_gap(value: object) -> bool:
    numbers = value if isinstance(value, list) else [value]
    return any(number is None or (isinstance(number, float) and not math.isfinite(number)) for number in numbers)


def _unwritable(topic: str, output: CommandTopic, values: Values, fps: float) -> Iterator[str]:
    known = COMMAND_TYPES if output.key is None else (*builtin_names(), JSON_TYPE)
    if output.type not in known:
        types = ", ".join(name.rpartition("/")[2] for name in COMMAND_TYPES)
        expected = f"one of {types}" if output.key is None else "a table of hex-flow, or json"
        yield f"{topic} has the type {output.type}, and not {expected}"
    try:
        if output.type in builtin_names():
            encode(str(output.type), **values)  # which checks more than the writer has time for
        writer_for(output, fps)(values, 0)
    except KeyError as error:
        yield f"{topic} needs the field {error}; give it under the constants of the part's send_to"
    except (DataError, TypeError) as error:
        yield f"{topic} cannot be filled in: {explain(error)}"
