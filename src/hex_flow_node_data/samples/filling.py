"""The values of an observation or a command in every row."""

from dataclasses import dataclass, replace

import numpy as np

from ..episodes.reader import Reader
from ..episodes.trajectories import is_trajectory, setpoints
from ..errors import DataError
from ..messages.spec import Origin
from ..timing.beats import Indexes
from . import picking
from .grid import Grid, usable_frames
from .motion import moves
from .picking import Flags, Pick
from .vectors import EARLIER, Fields, Floats, Vector, present_together


@dataclass(frozen=True, eq=False)
class Series:
    """What the rows take from a camera, or from columns of a topic that are sent together."""

    topic: str
    pick: Pick
    missing: Flags  # such a row is dropped if it lies at an end


@dataclass(frozen=True, eq=False)
class Filled:
    values: Floats  # (rows, columns)
    series: list[Series]


def joined(parts: list[Filled]) -> Filled:
    return Filled(np.hstack([part.values for part in parts]), [series for part in parts for series in part.series])


def _steady_series(grid: Grid, topic: str, usable: Indexes, *, is_camera: bool = False) -> Series:
    is_reference = topic == grid.reference.topic and np.array_equal(usable, grid.reference.usable)
    pick = picking.pick_steady(
        grid.rows_ns,
        grid.times_ns[topic][usable],
        grid.fps,
        grid.recipe,
        is_reference=is_reference and is_camera,
        own=grid.reference.own if is_reference else None,
    )
    return Series(topic, picking.among(pick, usable), pick.held)


def camera_series(reader: Reader, grid: Grid, topic: str) -> Series:
    return _steady_series(grid, topic, usable_frames(reader, topic), is_camera=True)


def fill_observation(grid: Grid, vector: Vector) -> Filled:
    """A value that is not finite counts as a missing message, for its own columns only."""
    topic, filled = vector.topic, Filled(np.empty((len(grid.rows_ns), len(vector.names))), [])
    for columns, usable in present_together(vector.values[:EARLIER]):
        known_earlier = np.isfinite(vector.values[EARLIER, columns]).all()
        if topic in grid.on_change and (len(usable) or known_earlier):
            pick = picking.among(picking.pick_in_force(grid.rows_ns, grid.times_ns[topic][usable]), usable)
            series = Series(topic, pick, (pick.index < 0) & ~known_earlier)
        elif len(usable):
            series = _steady_series(grid, topic, usable)
        else:
            raise DataError(f"{vector.names[columns[0]]} is never a number; leave it out with `sensors` or a recipe")
        filled.values[:, columns] = vector.values[series.pick.index][:, columns]
        filled.series.append(series)
    return filled


def fill_command(reader: Reader, grid: Grid, fields: Fields, vector: Vector, pick: Pick) -> Filled:
    spec, targets = fields.topic.spec, vector.values.copy()
    if not (vector.topic in grid.on_change or _is_held_from_before(grid, vector)):
        targets[EARLIER] = np.nan
    if spec.origin is Origin.ROS2:  # a joint that a message leaves out keeps its target
        sent = np.where(np.isnan(targets[:EARLIER]), EARLIER, np.arange(len(targets) - 1)[:, None])
        targets[:EARLIER] = np.take_along_axis(targets, np.maximum.accumulate(sent), axis=0)
    values = targets[pick.index]
    if is_trajectory(spec) and vector.field == "jnt_pos" and len(fields.topic):
        values = setpoints(reader, spec.name, grid.timeline, grid.next_ns)[:, fields.columns_of(vector)]
    if timeout_s := grid.recipe.topic(vector.topic).timeout_s:
        if vector.field.startswith(("jnt_pos", "pose_", "position", "orientation")):
            raise DataError(f"the recipe's timeout_s would make {vector.entry} zero; it is for velocities alone")
        age_ns = grid.next_ns - grid.rows_ns - pick.residual_ns
        values[(age_ns > timeout_s * 1e9) | (pick.index < 0)] = 0
    unknown = np.isnan(values).any(axis=1) & ((pick.index < 0) | (spec.origin is Origin.ROS2))
    return Filled(values, [Series(vector.topic, pick, np.asarray(unknown))])


def _is_held_from_before(grid: Grid, command: Vector) -> bool:
    """Whether a steady command's earlier value stands until its first message: if the arm was seen to hold it."""
    times_ns, states = grid.times_ns[command.topic], grid.answers[command.topic]
    if command.field in grid.recipe.topic(command.topic).initial or not len(times_ns):
        return True
    start_ns, first_ns = grid.rows_ns[0], times_ns.min()
    is_late = first_ns - start_ns > picking.hold_limit_s(times_ns, grid.recipe) * 1e9
    return bool(is_late and states) and not any(moves(s, grid.times_ns[s.topic], start_ns, first_ns) for s in states)


def fill_velocity(grid: Grid, fields: Fields, position: Vector) -> Floats:
    """The recorded velocity of these columns, or NaN."""
    if position.field == "jnt_pos" and "jnt_vel" in fields and fields.width("jnt_vel") == fields.width("jnt_pos"):
        velocity = replace(position, values=fields.values("jnt_vel")[:, fields.columns_of(position)])
        if np.isfinite(velocity.values[:EARLIER]).any(axis=0).all():
            return fill_observation(grid, velocity).values
    return np.full((len(grid.rows_ns), len(position.names)), np.nan)
