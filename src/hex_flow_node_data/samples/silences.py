"""Silences of a command in which its last value is not what the robot was doing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..episodes.loading import LoadedTopic
from ..timing.pairing import Times
from .chosen import Chosen, is_action
from .driving import STARTING_NS, Hold, Velocities, follows, is_twist, odometry_topics, unexplained_silences
from .grid import Grid
from .motion import moves, wanders
from .on_change import PAUSE_NS, commands_an_arm
from .picking import hold_limit_s
from .vectors import EARLIER, Floats, Vector, present_together

_VELOCITIES = ("linear", "angular", "velocities", "jnt_vel")
_NOTABLE_TRAVEL = 0.1  # in metres or radians: an arm that went so far would be seen to move


class Silence(NamedTuple):
    command: str
    start_ns: int
    end_ns: int
    meanwhile: str  # what the robot did, and what would settle it


def faulty_silences(grid: Grid, chosen: Chosen, rows: slice) -> Iterator[Silence]:
    driven = _lost_base_commands(grid, chosen, rows)
    commands = [v for key, part in chosen.features.items() if is_action(key) for v in part if v.topic not in driven]
    for vector in commands:
        yield from _lost_commands(grid, chosen.topics[vector.topic], vector, rows)
        yield from _stale_velocities(grid, vector, rows)
    yield from (silence for silences in driven.values() for silence in silences)


def _may_be_a_broken_stream(grid: Grid, topic: LoadedTopic, command: Vector) -> bool:
    """A slow stream of joint targets, or one of which most is lost, has the rhythm of a topic that is on change."""
    is_told = grid.recipe.topic(command.topic).on_change or topic.spec.on_change
    if is_told or command.field != "jnt_pos" or not len(topic):
        return False
    intervals = np.diff(np.sort(grid.times_ns[command.topic]))
    return commands_an_arm(topic) or (len(intervals) > 1 and bool(np.median(intervals) <= PAUSE_NS))


def _lost_commands(grid: Grid, topic: LoadedTopic, command: Vector, rows: slice) -> Iterator[Silence]:
    """A steady command that falls silent holds, as the arm does. If the joints go on moving, it has been lost.

    One that only seems to be on change may leave them a long way to go, so they must go back and forth.
    """
    times_ns, on_change = grid.times_ns[command.topic], command.topic in grid.on_change
    if on_change and not _may_be_a_broken_stream(grid, topic, command):
        return
    is_gripper = not commands_an_arm(topic)
    first_ns, last_ns = grid.rows_ns[rows][[0, -1]].tolist()
    for columns, sent in present_together(command.values[:EARLIER]):
        sent = sent[np.argsort(times_ns[sent], kind="stable")]
        limit_ns, timeout_ns = _hold(grid, command.topic, times_ns[sent])
        if timeout_ns < np.inf:  # until then the robot is meant to move on, and then it brakes
            limit_ns = max(limit_ns, timeout_ns + STARTING_NS)
        starts_ns, ends_ns = np.append(first_ns, times_ns[sent]), np.append(times_ns[sent], last_ns).clip(max=last_ns)
        for number in np.flatnonzero(ends_ns - starts_ns > limit_ns).tolist():
            start_ns, end_ns = int(starts_ns[number]), int(ends_ns[number])
            held = command.values[sent[number - 1] if number else EARLIER]
            overdue_ns = max(start_ns + limit_ns, first_ns)
            for state, targets in _answers(command, columns, grid.answers[command.topic], held):
                silence = (state, grid.times_ns[state.topic], overdue_ns, end_ns)
                if wanders(*silence) if on_change else moves(*silence, targets, may_stop_short=is_gripper):
                    yield _lost(command.topic, (start_ns, end_ns), state.topic)
                    break


def _stale_velocities(grid: Grid, command: Vector, rows: slice) -> Iterator[Silence]:
    """A velocity that is held while the arm stands still is no action: the arm's controller has timed out."""
    told, states = grid.recipe.topic(command.topic), grid.answers[command.topic]
    if command.field not in _VELOCITIES or told.on_change or told.timeout_s or not states:
        return
    order = np.argsort(grid.times_ns[command.topic], kind="stable")
    times_ns, (first_ns, last_ns) = grid.times_ns[command.topic][order], grid.rows_ns[rows][[0, -1]].tolist()
    ends_ns = np.append(times_ns, last_ns)[1:].clip(max=last_ns)
    due_ns = (times_ns + max(STARTING_NS, _velocity_hold(grid, command.topic).limit_ns)).clip(min=first_ns)
    travel = np.abs(np.nan_to_num(command.values[order])).max(axis=1) * (ends_ns - due_ns) / 1e9

    def anything_moves(start_ns: float, end_ns: float) -> bool:
        return any(moves(state, grid.times_ns[state.topic], start_ns, end_ns) for state in states)

    for number in np.flatnonzero(travel > _NOTABLE_TRAVEL).tolist():
        if anything_moves(first_ns, last_ns) and not anything_moves(due_ns[number], ends_ns[number]):
            yield _not_kept_to(command.topic, (times_ns[number], ends_ns[number]), states[0].topic)


def _lost_base_commands(grid: Grid, chosen: Chosen, rows: slice) -> dict[str, list[Silence]]:
    """For each command that an odometry is seen to follow."""
    commands = [Velocities.of(f, grid.times_ns[name]) for name, f in chosen.commanded.items() if is_twist(f)]
    first_ns, last_ns = grid.rows_ns[rows][[0, -1]].tolist()
    faults = {}
    for name in odometry_topics(chosen.fields) if commands else ():
        odometry = Velocities.of(chosen.fields[name], grid.times_ns[name])
        driving = [command for command in commands if follows(odometry, command)]
        for command in (command for command in driving if not grid.recipe.topic(command.topic).on_change):
            others = [other for other in driving if other is not command]
            hold = _velocity_hold(grid, command.topic)
            silences = unexplained_silences(command, odometry, others, hold, (first_ns, last_ns))
            faults[command.topic] = [_not_kept_to(command.topic, silence, name) for silence in silences]
    return faults


def _hold(grid: Grid, command: str, times_ns: Times) -> Hold:
    return Hold(hold_limit_s(times_ns, grid.recipe) * 1e9, (grid.recipe.topic(command).timeout_s or np.inf) * 1e9)


def _velocity_hold(grid: Grid, command: str) -> Hold:
    """A controller's timeout does not grow with the pauses between an operator's key presses."""
    return _hold(grid, command, np.empty(0, np.int64))


def _not_kept_to(command: str, silence_ns: tuple[int, int], state: str) -> Silence:
    timeout = f"if its controller halts in a silence, give {command} that timeout_s in a recipe"
    rest = f"{state} does not keep to its velocity; {timeout}, and else it has been lost: trim or discard the episode"
    return Silence(command, *silence_ns, rest)


def _lost(command: str, silence_ns: tuple[int, int], state: str) -> Silence:
    remedy = "trim or discard the episode, or allow that long with `max_hold_s`"
    return Silence(command, *silence_ns, f"{state} moves on, so it has been lost; {remedy}")


def _answers(
    command: Vector, columns: list[int], states: list[Vector], held: Floats
) -> Iterator[tuple[Vector, Floats | None]]:
    """The states that these columns of a command move, each with its targets if the command gives them."""
    joints = [name.rpartition(".")[2] for name in command.names]
    for state in states:
        own = [name.rpartition(".")[2] for name in state.names]
        if not set(own) <= set(joints):
            yield state, held if len(own) == len(joints) else None
        elif set(places := [joints.index(joint) for joint in own]) & set(columns):
            yield state, held[places]
