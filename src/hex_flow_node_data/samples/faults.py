"""What can make an episode's rows wrong, or cost it rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..episodes.loading import LoadedTopic
from ..timing.rhythm import nominal_rate
from .chosen import Chosen, is_action
from .driving import Velocities, follows, is_twist, odometry_topics, unexplained_silences
from .filling import Series
from .grid import Grid
from .motion import moves, wanders
from .on_change import PAUSE_NS, commands_an_arm
from .picking import hold_limit_s
from .vectors import EARLIER, Floats, Vector, present_together

_SLOWEST_CAMERA_HZ = 2  # below this a camera has stalled: no policy runs on it
_NOTABLE_END_S, _NOTABLE_END_SHARE = 1.0, 0.2  # a whole grasp fits into either


@dataclass(frozen=True)
class RowFault:
    kind: str  # long_hold, lost_command, slow_camera or missing_end
    topic: str
    start_s: float  # on the common clock, from the episode's start
    end_s: float
    detail: str  # with what would settle it

    @property
    def stops_export(self) -> bool:
        """The rows would be wrong. With a missing end they are right, but too few."""
        return self.kind != "missing_end"


def find_faults(
    grid: Grid, chosen: Chosen, series: list[Series], rows: slice, span_ns: tuple[int, int]
) -> list[RowFault]:
    """`rows` are those that are kept, of the `span_ns` in which the episode could have some."""
    driven = _lost_base_commands(grid, chosen, rows)
    commands = [v for key, part in chosen.features.items() if is_action(key) for v in part if v.topic not in driven]
    found = [
        *(fault for one in series for fault in _long_holds(grid, one, rows)),
        *(fault for vector in commands for fault in _lost_commands(grid, chosen.topics[vector.topic], vector, rows)),
        *(fault for faults in driven.values() for fault in faults),
        *(_slow_camera(grid) if grid.reference.topic in chosen.camera_topics else ()),
        *_missing_ends(grid, chosen, series, rows, span_ns),
    ]
    return list(dict.fromkeys(found))


def _seconds(grid: Grid, time_ns: int) -> float:
    return max(grid.timeline.seconds(time_ns), 0.0)


def _long_holds(grid: Grid, series: Series, rows: slice) -> Iterator[RowFault]:
    pick = series.pick[rows]
    age_s = np.where(pick.held, np.abs(pick.residual_ns), 0) / 1e9
    if (longest_s := float(age_s.max())) > pick.hold_limit_s:
        end_s = _seconds(grid, grid.rows_ns[rows][age_s.argmax()])
        detail = (
            f"{series.topic} would be held for {longest_s:.2f} s, until {end_s:.2f} s, and the limit is "
            f"{pick.hold_limit_s:g} s; raise `max_hold_s`, or trim or discard the episode"
        )
        yield RowFault("long_hold", series.topic, max(end_s - longest_s, 0), end_s, detail)


def _may_be_a_broken_stream(grid: Grid, topic: LoadedTopic, command: Vector) -> bool:
    """A slow stream of joint targets, or one of which most is lost, has the rhythm of a topic that is on change."""
    is_told = grid.recipe.topic(command.topic).on_change or topic.spec.on_change
    if is_told or command.field != "jnt_pos" or not len(topic):
        return False
    intervals = np.diff(np.sort(grid.times_ns[command.topic]))
    return commands_an_arm(topic) or (len(intervals) > 1 and bool(np.median(intervals) <= PAUSE_NS))


def _lost_commands(grid: Grid, topic: LoadedTopic, command: Vector, rows: slice) -> Iterator[RowFault]:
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
        limit_ns = hold_limit_s(times_ns[sent], grid.recipe) * 1e9
        starts_ns, ends_ns = np.append(first_ns, times_ns[sent]), np.append(times_ns[sent], last_ns).clip(max=last_ns)
        for number in np.flatnonzero(ends_ns - starts_ns > limit_ns).tolist():
            start_ns, end_ns = int(starts_ns[number]), int(ends_ns[number])
            held = command.values[sent[number - 1] if number else EARLIER]
            overdue_ns = max(start_ns + limit_ns, first_ns)
            for state, targets in _answers(command, columns, grid.answers[command.topic], held):
                silence = (state, grid.times_ns[state.topic], overdue_ns, end_ns)
                if wanders(*silence) if on_change else moves(*silence, targets, may_stop_short=is_gripper):
                    yield _lost(grid, command.topic, (start_ns, end_ns), f"{state.topic} moves on")
                    break


def _lost_base_commands(grid: Grid, chosen: Chosen, rows: slice) -> dict[str, list[RowFault]]:
    """For each command that an odometry is seen to follow."""
    commands = [Velocities.of(f, grid.times_ns[name]) for name, f in chosen.commanded.items() if is_twist(f)]
    first_ns, last_ns = grid.rows_ns[rows][[0, -1]].tolist()
    faults = {}
    for name in odometry_topics(chosen.fields) if commands else ():
        odometry = Velocities.of(chosen.fields[name], grid.times_ns[name])
        driving = [command for command in commands if follows(odometry, command)]
        for command in (command for command in driving if not grid.recipe.topic(command.topic).on_change):
            others = [other for other in driving if other is not command]
            limit_ns = hold_limit_s(command.times_ns, grid.recipe) * 1e9
            silences = unexplained_silences(command, odometry, others, limit_ns, (first_ns, last_ns))
            faults[command.topic] = [_lost(grid, command.topic, s, f"{name} does not keep to it") for s in silences]
    return faults


def _lost(grid: Grid, command: str, silence_ns: tuple[int, int], sign: str) -> RowFault:
    start_s, end_s = (_seconds(grid, time_ns) for time_ns in silence_ns)
    detail = (
        f"{command} is silent from {start_s:.2f} s to {end_s:.2f} s while {sign}, so it has been lost; "
        "trim or discard the episode, or allow that long with `max_hold_s`"
    )
    return RowFault("lost_command", command, start_s, end_s, detail)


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


def _slow_camera(grid: Grid) -> Iterator[RowFault]:
    recipe, reference = grid.recipe, grid.reference
    is_meant = recipe.fps and (recipe.fps <= _SLOWEST_CAMERA_HZ or recipe.max_hold_s is not None)
    if 0 < reference.rate_hz < _SLOWEST_CAMERA_HZ and not is_meant:
        detail = (
            f"{reference.topic} gives only {reference.rate_hz:.1f} frames a second; discard the episode, leave the "
            f"camera out with `video`, or if that is its rate, give `fps={nominal_rate(reference.rate_hz)}`"
        )
        yield RowFault("slow_camera", reference.topic, 0.0, _seconds(grid, grid.rows_ns[-1]), detail)


def _missing_ends(
    grid: Grid, chosen: Chosen, series: list[Series], rows: slice, span_ns: tuple[int, int]
) -> Iterator[RowFault]:
    vectors = [*chosen.vectors, *(vector for vectors in grid.answers.values() for vector in vectors)]
    usual_ns = hold_limit_s(grid.rows_ns, replace(grid.recipe, max_hold_s=None)) * 1e9  # topics never end together
    first_ns, last_ns = span_ns
    ends = {"start": (first_ns, int(grid.rows_ns[rows.start])), "end": (int(grid.rows_ns[rows.stop - 1]), last_ns)}
    lost = {
        end: (start_ns, end_ns)
        for end, (start_ns, end_ns) in ends.items()
        if end_ns - start_ns > usual_ns and any(moves(v, grid.times_ns[v.topic], start_ns, end_ns) for v in vectors)
    }
    lost_s = sum(end_ns - start_ns for start_ns, end_ns in lost.values()) / 1e9
    if lost_s <= min(_NOTABLE_END_S, _NOTABLE_END_SHARE * (last_ns - first_ns) / 1e9):
        return
    for end, (start_ns, end_ns) in lost.items():
        row = rows.start - 1 if end == "start" else rows.stop
        missing = next((one for one in series if 0 <= row < len(grid.rows_ns) and one.missing[row]), None)
        topic = missing.topic if missing else grid.reference.topic
        # A shared topic may have spoken already, though not yet for the gripper's joint.
        lacks_a_joint = missing and topic in chosen.commanded and missing.pick.index[row] >= 0
        is_unknown = topic in grid.on_change or lacks_a_joint
        cause = "not known yet; give its initial value in a recipe" if is_unknown else "missing there"
        detail = f"{(end_ns - start_ns) / 1e9:.1f} s of motion at the {end} have no rows, since {topic} is {cause}"
        yield RowFault("missing_end", topic, _seconds(grid, start_ns), _seconds(grid, end_ns), detail)
