"""One episode as rows: what each shows, and the action that answers it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...episodes.tracks import Indexes, choose_commands
from ...errors import DataError
from ...timing.pairing import Times
from ..options import Notes
from ..sampling import Choice, account, choose_samples, ticks_of, usable_rows
from .material import ACTION, STATE, Material, Shape, key_of

Commands = dict[str, tuple[Indexes, NDArray[np.bool_]]]  # each row's command, and whether it named that row


@dataclass(frozen=True, eq=False)
class Rows:
    frames: dict[str, Choice]  # of each camera
    columns: dict[str, NDArray[Any]]
    notes: Notes


def rows_of(material: Material, fps: int, order: Shape) -> Rows:
    """With the dimensions in the order of `order`, since bags list joints in any."""
    times, options = material.times, material.options
    ticks = ticks_of(times[material.reference], fps)
    choices = {
        name: choose_samples(ticks, times[name], fps, options, is_reference=name == material.reference)
        for name in material.cameras
    }
    states = {name: _sample_state(material, name, ticks, fps) for name in material.states}
    choices |= {name: choice for name, (choice, _) in states.items()}
    shown, next_ns = {name: c.index for name, c in choices.items()}, np.append(ticks[1:], ticks[-1] + 10**9 // fps)
    commands = {name: choose_commands(material.reader, name, times[name], shown, next_ns) for name in material.commands}
    rows = usable_rows(ticks, choices, _first_commanded(commands))
    vectors = {STATE: [values for _, values in states.values()]}
    vectors[ACTION] = [material.commands[name].values[index] for name, (index, _) in commands.items()]
    if options.action == "next-state":
        rows, vectors[ACTION] = slice(rows.start, rows.stop - 1), [values[1:] for values in vectors[STATE]]
        if rows.stop == rows.start:
            raise DataError(
                "it has one frame with every topic in the tolerance, so no next state; raise --tolerance-ms"
            )
    columns: dict[str, NDArray[Any]] = {
        key: np.hstack(vectors[key])[rows][:, [names.index(name) for name in order.names[key]]].astype(np.float32)
        for key, names in material.shape.names.items()
    }
    choices = {name: choice[rows] for name, choice in choices.items()}
    commands = {name: (index[rows], linked[rows]) for name, (index, linked) in commands.items()}
    notes: Notes = account(ticks, rows, choices) | {"skipped_topics": material.skipped}
    notes["action_rule"] = "next_state" if options.action == "next-state" else _rule(commands)
    for name, (index, linked) in commands.items():
        if (~linked & (times[name][index] == next_ns[rows])).mean() > 0.5 and len(times[name]) < 1.5 * len(ticks):
            advice = "if each answers that frame, its action is one step late: record it with source="
            notes["notices"].append(f"the commands of {name} have the stamps of frames; {advice}")
    columns |= _evidence(material, ticks[rows], choices, commands)
    return Rows({name: choices[name] for name in material.cameras}, columns, notes)


def _first_commanded(commands: Commands) -> int:
    for name, (index, _) in commands.items():
        if index[-1] < 0:
            raise DataError(f"the first command of {name} comes after the last frame; leave it out with --actions")
    return max((int(np.flatnonzero(index < 0).max(initial=-1)) + 1 for index, _ in commands.values()), default=0)


def _rule(commands: Commands) -> str | None:
    if not commands:
        return None
    linked = np.concatenate([linked for _, linked in commands.values()])
    return "linked" if linked.all() else "mixed" if linked.any() else "in_force"


def _evidence(material: Material, ticks: Times, choices: dict[str, Choice], commands: Commands) -> dict[str, Any]:
    parts = {name: (choice.index, "held", choice.held) for name, choice in choices.items()}
    parts |= {name: (index, "linked", linked) for name, (index, linked) in commands.items()}
    columns: dict[str, Any] = {}
    for name, (index, flag, flags) in sorted(parts.items()):
        stem = f"source.{key_of(name)}"
        columns[f"{stem}.ts_ns"] = material.reader.stamps(name).ts_ns[index]
        columns[f"{stem}.residual_ns"] = material.times[name][index] - ticks
        columns[f"{stem}.{flag}"] = flags
    return columns


def _sample_state(material: Material, topic: str, ticks: Times, fps: int) -> tuple[Choice, NDArray[np.float64]]:
    """A value that is not finite counts as a missing message, for its own dimensions only.

    Several publishers may share a ROS topic, each with some joints. A row's stamp is then its worst.
    """
    vector, times = material.states[topic], material.times[topic]
    finite, groups = np.isfinite(vector.values), dict[bytes, list[int]]()
    for dimension in range(finite.shape[1]):
        groups.setdefault(finite[:, dimension].tobytes(), []).append(dimension)
    values, parts = np.empty((len(ticks), finite.shape[1])), []
    for dimensions in groups.values():
        if not (usable := np.flatnonzero(finite[:, dimensions[0]])).size:
            raise DataError(f"{vector.names[dimensions[0]]} is never a number; leave {topic} out with --sensors")
        choice = choose_samples(ticks, times[usable], fps, material.options)
        parts.append(replace(choice, index=usable[choice.index]))
        values[:, dimensions] = vector.values[parts[-1].index][:, dimensions]
    index, residual_ns, held = (np.array([getattr(p, n) for p in parts]) for n in ("index", "residual_ns", "held"))
    worst = (np.abs(residual_ns).argmax(axis=0), np.arange(len(ticks)))
    slowest = max(parts, key=lambda part: (part.limit_s, part.tolerance_ms))
    return replace(slowest, index=index[worst], residual_ns=residual_ns[worst], held=np.asarray(held.any(0))), values
