"""Makes an episode's sample table. It reads stamps and numbers, and decodes no picture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Indexes
from ..episodes.labels.values import Segment
from ..episodes.read.reader import Reader
from ..errors import DataError
from ..robot.description import ACTION, STATE
from ..robot.episode import RobotEpisode
from ..timing.rhythm import slower_rate
from .columns import Choice, choose, commanded_limbs
from .faults import Inspection
from .grid import Grid, inside, make_grid, usable_frames
from .picks import Pick, pick_command, pick_in_force, worst_of
from .pictures import ResolutionChangedError
from .quaternions import match_commands
from .recipe.definition import CameraRecipe, Recipe, is_action
from .table import Camera, Feature, Provenance, SampleTable
from .values import Filled, PickedSeries, fill_commands, fill_observations, fill_velocities, steady_series

_NOTABLE_END_S = 1.0  # shorter ends without rows are usual, since topics never start together
_NOTABLY_SLOW_HZ = 5  # the slowest rate that cameras are set to; one below it is starved of light or bandwidth


def sample_table(episode: RobotEpisode, labels: Mapping[str, Any], recipe: Recipe) -> SampleTable:
    """Raises DataError if the episode gives no rows. What would make rows wrong is in the table's `faults`."""
    reader, (start_s, end_s) = episode.reader, labels.get("trim") or (-np.inf, np.inf)
    trim_ns = reader.time_ns(max(start_s, 0)), reader.time_ns(min(end_s, reader.duration_s))
    choice = choose(episode, recipe, trim_ns)
    grid = make_grid(episode, recipe, choice, (start_s, end_s))
    quaternions = match_commands(episode, choice, grid.rows_ns[grid.within])

    cameras = dict.fromkeys(camera.topic for camera in choice.cameras.values())
    observed, series = fill_observations(episode, grid, choice.columns(commanded=False))
    series = [*(steady_series(episode, grid, name, usable_frames(episode, name)) for name in cameras), *series]
    shown = {one.topic: worst_of([s.pick for s in series if s.topic == one.topic]) for one in series}
    commands = {n: pick_command(episode, n, grid.rows_ns, grid.next_ns, shown) for n in choice.topics(commanded=True)}
    limbs = commanded_limbs(episode, choice)
    others = {c.topic for limb in limbs for c in limb.command.values()} - commands.keys()
    picks = commands | {n: pick_in_force(grid.rows_ns, episode.times_ns(n), grid.next_ns) for n in others}
    actions, unknown = fill_commands(episode, grid, limbs, picks)
    series += [PickedSeries(c.topic, commands[c.topic], unknown[c]) for c in choice.columns(commanded=True)]

    rows = _complete_rows(series, grid.within, commands)
    faults = Inspection(episode, grid, choice, series, rows).faults(limbs, observed, actions, trim_ns)
    if choice.next_state:
        if rows.stop - rows.start == 1:
            raise DataError(
                "it has one frame with every topic in the tolerance, so no next state; raise `tolerance_ms`"
            )
        rows = slice(rows.start, rows.stop - 1)
    subtask, intervention = _segments_in_rows(labels.get("segments", ()), grid.recording_s[rows], reader.duration_s)
    state = list(choice.features.get(STATE, {}).values())
    table = SampleTable(
        fps=grid.fps,
        reference=grid.reference,
        time_ns=grid.rows_ns[rows],
        elapsed_s=(grid.rows_ns[rows] - grid.rows_ns[0]) / 1e9,
        recording_s=grid.recording_s[rows],
        cameras={key: _camera(reader, camera, shown[camera.topic][rows]) for key, camera in choice.cameras.items()},
        features={key: _feature(episode, grid, choice, key, observed, actions, rows) for key in choice.features},
        entries=choice.entries,
        observed={name: _source(episode, name, pick[rows]) for name, pick in shown.items()},
        commands={name: _source(episode, name, pick[rows]) for name, pick in commands.items()},
        stems=choice.stems,
        action_rule=_action_rule(choice, [pick.linked[rows] for pick in commands.values()]),
        modes=choice.modes,
        units=choice.units,
        quaternions=quaternions,
        velocity=fill_velocities(episode, grid, state)[rows] if state else None,
        subtask=subtask,
        intervention=intervention,
        left_out=(rows.start, len(grid.rows_ns) - rows.stop),
        needs=choice.needs,
        notices=[],
        faults=faults,
    )
    table.notices.extend(_notices(episode, table, grid, choice, rows))
    return table


def _complete_rows(series: list[PickedSeries], within: Indexes, commands: Mapping[str, Pick]) -> slice:
    """From the first row `within` the trim that has every topic, to the last."""
    complete = within[~np.any([one.missing[within] for one in series], axis=0)]
    if len(complete):
        return slice(int(complete[0]), int(complete[-1]) + 1)
    worst = max(series, key=lambda one: one.missing[within].sum())
    if worst.pick.tolerance_ms is None:
        raise DataError(
            f"no message of {worst.topic} comes before the last frame; give it an initial value in a recipe or the "
            f"robot file, or leave it out with {'`actions`' if worst.topic in commands else '`sensors`'}"
        )
    raise DataError(
        f"no frame has every topic within the tolerance ({worst.topic} misses {worst.pick.tolerance_ms:g} ms most "
        "often); raise `tolerance_ms`, or choose topics with `video` and `sensors`"
    )


def _feature(
    episode: RobotEpisode, grid: Grid, choice: Choice, key: str, observed: Filled, actions: Filled, rows: slice
) -> Feature:
    columns, values = choice.features[key], []
    for name, column in columns.items():
        is_next = key == ACTION and name in choice.next_state
        values.append((observed[column][1:] if is_next else (actions if is_action(key) else observed)[column])[rows])
        if len(bad_ns := grid.rows_ns[rows][~np.isfinite(values[-1])]):
            at_s = episode.timeline.seconds(bad_ns[0])
            raise DataError(
                f"{column.topic} at {at_s:.3f} s: {column.field} is absent or not finite; trim or discard the episode"
            )
    origins = [(column.topic, column.field, column.number) for column in columns.values()]
    return Feature(list(columns), np.stack(values, axis=1), origins)


def _camera(reader: Reader, recipe: CameraRecipe, pick: Pick) -> Camera:
    frames = reader.frame_index(recipe.topic)[pick.index]
    sizes = np.stack([frames["width"], frames["height"]], axis=1)[frames["width"] > 0]
    if not len(sizes):  # H.264 from an older file or from ROS does not say
        first = reader.images(recipe.topic).frame(int(pick.index[0]))
        sizes = np.array([[first.width, first.height]])
    width, height = sizes[0].tolist()
    if len(others := sizes[(sizes != sizes[0]).any(axis=1)]):
        raise ResolutionChangedError(recipe.topic, (width, height), tuple(others[0].tolist()))
    if recipe.crop:
        x, y, crop_width, crop_height = recipe.crop
        if x + crop_width > width or y + crop_height > height:
            raise DataError(f"the crop {list(recipe.crop)} does not fit into {recipe.topic}, which is {width}×{height}")
    return Camera(recipe, reader.is_depth(recipe.topic), (width, height))


def _source(episode: RobotEpisode, name: str, pick: Pick) -> Provenance:
    if (topic := episode.loaded.get(name)) is None:  # it never spoke
        return Provenance(name, pick, np.zeros_like(pick.index))
    return Provenance(
        name, pick, np.append(topic.arrays["ts_ns"], topic.before["ts_ns"] if topic.before else 0)[pick.index]
    )


def _action_rule(choice: Choice, linked: list[Flags]) -> str | None:
    if choice.next_state and choice.next_state >= choice.features[ACTION].keys():
        return "next_state"
    return None if not linked else "linked" if np.all(linked) else "mixed" if np.any(linked) else "in_force"


def _segments_in_rows(segments: Sequence[Segment], recording_s: Floats, duration_s: float) -> tuple[list[str], Flags]:
    """Each row's subtask, of which the one that began last wins, and whether it lies in an intervention."""
    subtask, intervention = np.full(len(recording_s), "", object), np.zeros(len(recording_s), bool)
    for segment in sorted(segments, key=lambda segment: segment["start_s"]):
        covered = inside(recording_s, segment["start_s"], segment["end_s"], duration_s)
        if segment["kind"] == "intervention":
            intervention |= covered
        else:
            subtask[covered] = segment["text"] or ""
    return subtask.tolist(), intervention


def _notices(episode: RobotEpisode, table: SampleTable, grid: Grid, choice: Choice, rows: slice) -> Iterator[str]:
    for name, count in table.held.items():
        rate = not episode.robot.topic(name).hz and slower_rate(episode.times_ns(name))
        yield f"held the last value of {name} in {count} frames" + (
            f"; if it sends {rate} a second, give it `hz: {rate}`" if rate else ""
        )
    if table.cameras and not grid.recipe.fps and grid.fps < _NOTABLY_SLOW_HZ:
        yield f"rows follow {table.reference}, which gives only {grid.fps:g} frames a second; `fps` confirms that"
    first_ns, last_ns = grid.rows_ns[grid.within[[0, -1]]]
    notable_ns = _NOTABLE_END_S * 1e9
    if episode.reader.spec(table.reference).feature:  # of an imported set, every row is expected back
        own_ns, notable_ns = episode.times_ns(table.reference), 0.99e9 / grid.fps
        if len(grid.within) == len(grid.rows_ns):
            first_ns, last_ns = own_ns.min(), own_ns.max()
    yield from [fault.detail for fault in table.faults if not fault.stops_export] or (
        f"trimmed {length_ns / 1e9:.1f} s at the {end}, where a topic is missing"
        for end, length_ns in {"start": table.time_ns[0] - first_ns, "end": last_ns - table.time_ns[-1]}.items()
        if length_ns > notable_ns
    )
    for name, source in table.commands.items():
        at_next_frame = source.pick.residual_ns == grid.next_ns[rows] - table.time_ns
        is_one_a_frame = at_next_frame.mean() > 0.5 and len(episode.times_ns(name)) < 1.5 * len(grid.rows_ns)
        if is_one_a_frame and not any(episode.reader.lineages(name)):
            advice = "if each answers that frame, its action is one step late: record it with source="
            yield f"the commands of {name} have the stamps of frames; {advice}"
