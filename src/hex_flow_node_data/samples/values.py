"""The values of an observation or a command in every row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats, Indexes, Times
from ..episodes.read.trajectories import Arm, is_trajectory, setpoints
from ..errors import DataError
from ..messages.spec import Origin
from ..robot.description import ACTION
from ..robot.episode import RobotEpisode
from ..robot.fields import EARLIER, PLACES, Column, Fields, sent_together
from ..robot.limb import Limb
from .grid import Grid
from .picks import Pick, among, hold_limit_s, pick_in_force, pick_steady

Filled = dict[Column, Floats]  # one value a row


@dataclass(frozen=True, eq=False)
class PickedSeries:
    """What the rows take from a camera, or from columns of a topic that are sent together."""

    topic: str
    pick: Pick
    missing: Flags  # such a row is dropped if it lies at an end


def steady_series(episode: RobotEpisode, grid: Grid, topic: str, usable: Indexes) -> PickedSeries:
    stretch = usable[(usable >= grid.usable[0]) & (usable <= grid.usable[-1])]
    is_reference = topic == grid.reference and np.array_equal(stretch, grid.usable)
    usable = grid.usable if is_reference else usable
    pick = pick_steady(
        grid.rows_ns,
        episode.times_ns(topic)[usable],
        grid.fps,
        grid.recipe,
        episode.robot.topic(topic).hz,
        is_reference=is_reference and episode.loaded[topic].spec.is_image,
        own=grid.own if is_reference else None,
    )
    return PickedSeries(topic, among(pick, usable), pick.held)


def fill_observations(episode: RobotEpisode, grid: Grid, columns: list[Column]) -> tuple[Filled, list[PickedSeries]]:
    """A value that is not finite counts as a missing message, for its own columns only."""
    filled, found = Filled(), []
    on_change = {column for column in columns if episode.is_on_change(column.topic, column)}
    for group, usable in sent_together(column for column in columns if column not in on_change):
        if not len(usable):
            raise DataError(f"{group[0].entry} is never a number; leave it out with `sensors` or a recipe")
        found.append(series := steady_series(episode, grid, group[0].topic, usable))
        filled |= {column: column.values[series.pick.index] for column in group}
    for group, usable in sent_together(column for column in columns if column in on_change):
        pick = among(pick_in_force(grid.rows_ns, group[0].fields.times_ns[usable]), usable)
        filled |= {c: np.where(pick.index < 0, _state_before(episode, c), c.values[pick.index]) for c in group}
        found.append(PickedSeries(group[0].topic, pick, np.any([np.isnan(filled[column]) for column in group], axis=0)))
    return filled, found


def _state_before(episode: RobotEpisode, column: Column) -> float:
    """A part that reports only while it moves has stood where its first message finds it."""
    known = [column.values[EARLIER]]
    for limb in (limb for limb in episode.limbs if column in limb.state.values()):
        known += [] if limb.command else limb.part.initial[list(limb.state.values()).index(column) :][:1]
        known += list(limb.tracks[column].values[:1]) if limb.part.on_change else []
    return next((value for value in known if np.isfinite(value)), np.nan)


def fill_commands(
    episode: RobotEpisode, grid: Grid, limbs: list[Limb], picks: Mapping[str, Pick]
) -> tuple[Filled, dict[Column, Flags]]:
    """Also gives the rows in which each column is not known yet."""
    owners = {column: limb for limb in limbs for column in limb.command.values()}
    filled = {column: _in_force(column, picks[column.topic]) for column in owners}
    for fields in {
        column.fields for column in owners if is_trajectory(column.fields.spec) and column.field == "jnt_pos"
    }:
        if len(fields.topic):
            filled |= zip(fields.columns("jnt_pos"), _along_paths(episode, grid, fields).T, strict=True)
    unknown = {c: _complete(episode, grid, limb, c, picks[c.topic], filled[c]) for c, limb in owners.items()}
    return filled, unknown


def _in_force(column: Column, pick: Pick) -> Floats:
    targets = np.append(column.values[:EARLIER], np.nan)
    if column.fields.spec.origin is Origin.ROS2:  # a joint that a message leaves out keeps its target
        sent = np.where(np.isnan(targets[:EARLIER]), EARLIER, np.arange(len(targets) - 1))
        targets[:EARLIER] = targets[np.maximum.accumulate(sent)]
    return targets[pick.index]


def _complete(episode: RobotEpisode, grid: Grid, limb: Limb, column: Column, pick: Pick, values: Floats) -> Flags:
    """Sets the `values` before the first message and after a timeout. Gives the rows that stay unknown."""
    if (unsent := np.isnan(values) & ((pick.index < 0) | (column.fields.spec.origin is Origin.ROS2))).any():
        values[:] = np.where(unsent, _command_before(episode, grid, limb, column), values)
    if limb.timeout_s:
        if column.field.startswith(PLACES):
            raise DataError(f"timeout_s would make {column.entry} zero; it is for velocities alone")
        values[(grid.next_ns - grid.rows_ns - pick.residual_ns > limb.timeout_s * 1e9) | (pick.index < 0)] = 0
    return np.asarray(unsent & np.isnan(values))


def _command_before(episode: RobotEpisode, grid: Grid, limb: Limb, column: Column) -> float | Floats:
    """What stands for a command until its first message; NaN if nothing can be known."""
    sent_ns, known = limb.tracks[column].times_ns, column.values[EARLIER]
    if np.isnan(known) and limb.part.initial:
        known = limb.part.initial[list(limb.command.values()).index(column)]
    is_given = limb.part.initial or column.field in column.fields.facts.initial
    if np.isfinite(known) and (is_given or not len(sent_ns) or episode.is_on_change(column.topic, column)):
        return float(known)
    start_ns, first_ns = grid.rows_ns[grid.within[0]], sent_ns[0] if len(sent_ns) else grid.next_ns[-1]
    is_late = first_ns - start_ns > hold_limit_s(sent_ns, grid.recipe.max_hold_s) * 1e9
    if not is_late or limb.moves(start_ns, first_ns):  # a stream was under way, of which the take missed the last
        return np.nan
    if np.isfinite(known) and limb.state and not limb.is_velocity and not limb.moves(grid.rows_ns[0], first_ns):
        return float(known)
    if ACTION in grid.recipe.features and not any(other.moves(start_ns, first_ns) for other in episode.limbs):
        return np.nan  # a listed action begins with its commands, unless that would cost some motion
    if limb.is_velocity:
        return 0.0
    for state in (state for state, command in limb.target_of.items() if command == column):
        positions = state.track.at(grid.rows_ns)
        is_at_zero = abs(positions[grid.within[0]]) <= limb.still_within[state]
        if limb.is_one_quantity or (is_at_zero and limb.shares_zero(state)):
            return positions
    return np.nan


def _along_paths(episode: RobotEpisode, grid: Grid, paths: Fields) -> Floats:
    """The controller's setpoints, by whichever of its settings the arm kept closer to."""
    states = {c.number: s for limb in episode.limbs for s, c in limb.target_of.items() if c.fields is paths}
    tracks = {number: state.track for number, state in states.items()}

    def positions(at_ns: Times) -> Floats:
        unknown = np.full(len(at_ns), np.nan)
        return np.stack([tracks[n].at(at_ns) if n in tracks else unknown for n in range(len(paths.joint_names))], 1)

    arm = Arm(positions, grid.rows_ns, grid.rows_ns)
    for state in [state.fields for state in states.values() if len(state.fields.topic)][:1]:
        if (np.diff(stamps_ns := episode.timeline.stamps[state.name].ts_ns[state.order]) >= 0).all() and np.ptp(
            stamps_ns
        ):
            arm = Arm(positions, state.times_ns[state.order], stamps_ns)
    both = (setpoints(paths.topic, paths.times_ns, arm, grid.next_ns, may_end_moving=may) for may in (False, True))
    return min(both, key=lambda values: np.nansum(np.abs(values - positions(grid.next_ns))))


def fill_velocities(episode: RobotEpisode, grid: Grid, positions: list[Column]) -> Floats:
    """The recorded velocity of each of these columns, or NaN."""
    recorded = {
        position: velocity
        for position in positions
        if position.field == "jnt_pos" and position.fields.shapes.get("jnt_vel") == position.fields.shapes["jnt_pos"]
        if len((velocity := position._replace(field="jnt_vel")).track.values)
    }
    filled, unknown = fill_observations(episode, grid, list(recorded.values()))[0], np.full(len(grid.rows_ns), np.nan)
    return np.stack([filled[recorded[p]] if p in recorded else unknown for p in positions], axis=1)
