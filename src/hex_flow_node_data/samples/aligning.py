"""Makes an episode's sample table. It reads stamps and numbers, and decodes no picture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..episodes.label_values import Segment
from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..errors import DataError
from ..timing.beats import Indexes
from ..timing.clocks import Events
from ..timing.timeline import Timeline
from . import filling, picking, quaternions
from .choosing import choose
from .chosen import Chosen, is_action
from .faults import find_faults
from .filling import Filled, Series
from .grid import Grid, make_grid
from .picking import Flags, Pick
from .pictures import ResolutionChangedError
from .recipe import ACTION, STATE, CameraRecipe, Recipe
from .table import Camera, Feature, SampleTable, Source
from .vectors import Floats

_NOTABLE_END_S = 1.0  # shorter ends without rows are usual, since topics never start together
_NOTABLY_SLOW_HZ = 5  # the slowest rate that cameras are set to; one below it is starved of light or bandwidth


def sample_table(
    reader: Reader,
    labels: Mapping[str, Any],
    recipe: Recipe,
    events: Mapping[str, Events] | None = None,
    loaded: Mapping[str, LoadedTopic] | None = None,
    timeline: Timeline | None = None,
) -> SampleTable:
    """Raises DataError if the episode gives no rows. What would make rows wrong is in the table's `faults`.

    `loaded` saves reading topics again, and `timeline` is one that has them all.
    """
    start_s, end_s = labels.get("trim") or (-np.inf, np.inf)
    trim_ns = reader.time_ns(max(start_s, 0)), reader.time_ns(min(end_s, reader.duration_s))
    chosen = choose(reader, recipe, trim_ns, loaded)
    grid = make_grid(reader, recipe, chosen, events, timeline)
    if not len(within := np.flatnonzero(_inside(grid.recording_s, start_s, end_s, reader.duration_s))):
        raise DataError(f"its trim, {start_s:g} s to {end_s:g} s, holds no row")
    for name, fields in (chosen.observed | chosen.commanded).items():
        quaternions.make_continuous(fields, grid.times_ns[name])
    turned = quaternions.match_commands(chosen.observed, chosen.commanded, grid.times_ns, grid.rows_ns[within])

    series = [filling.camera_series(reader, grid, topic) for topic in chosen.camera_topics]
    filled = {
        key: filling.joined([filling.fill_observation(grid, vector) for vector in vectors])
        for key, vectors in chosen.features.items()
        if not is_action(key)
    }
    series += [one for feature in filled.values() for one in feature.series]
    shown = {one.topic: picking.worst_of([s.pick for s in series if s.topic == one.topic]) for one in series}
    commands = {
        name: picking.pick_command(reader, name, grid.times_ns[name], grid.rows_ns, grid.next_ns, shown)
        for name in chosen.commanded
    }
    for key in filter(is_action, chosen.features):
        parts = [
            filling.fill_command(reader, grid, chosen.fields[v.topic], v, commands[v.topic])
            for v in chosen.features[key]
        ]
        filled[key] = filling.joined(parts)
        series += filled[key].series

    rows = _complete_rows(series, within, chosen)
    faults = find_faults(grid, chosen, series, rows, _span_ns(grid, within, trim_ns))
    if recipe.action == "next-state":
        if rows.stop - rows.start == 1:
            raise DataError(
                "it has one frame with every topic in the tolerance, so no next state; raise `tolerance_ms`"
            )
        rows = slice(rows.start, rows.stop - 1)
    subtask, intervention = _segments_in_rows(labels.get("segments", ()), grid.recording_s[rows], reader.duration_s)
    velocities = [filling.fill_velocity(grid, chosen.fields[v.topic], v) for v in chosen.features.get(STATE, ())]
    table = SampleTable(
        fps=grid.fps,
        reference=grid.reference.topic,
        time_ns=grid.rows_ns[rows],
        elapsed_s=(grid.rows_ns[rows] - grid.rows_ns[0]) / 1e9,
        recording_s=grid.recording_s[rows],
        cameras={key: _camera(reader, camera, shown[camera.topic][rows]) for key, camera in chosen.cameras.items()},
        features=_features(grid, chosen, filled, rows),
        observed={name: _source(chosen.topics[name], pick[rows]) for name, pick in shown.items()},
        commands={name: _source(chosen.topics[name], pick[rows]) for name, pick in commands.items()},
        action_rule=_action_rule(recipe, [pick.linked[rows] for pick in commands.values()]),
        modes=chosen.modes,
        quaternions=[q for q in turned if any(name in q.names for v in chosen.vectors for name in v.names)],
        velocity=np.hstack(velocities)[rows] if velocities else None,
        subtask=subtask,
        intervention=intervention,
        left_out=(rows.start, len(grid.rows_ns) - rows.stop),
        skipped=chosen.skipped,
        notices=[],
        faults=faults,
    )
    table.notices.extend(_notices(table, grid, within, rows))
    return table


def _complete_rows(series: list[Series], within: Indexes, chosen: Chosen) -> slice:
    """From the first row `within` the trim that has every topic, to the last."""
    complete = within[~np.any([one.missing[within] for one in series], axis=0)]
    if len(complete):
        return slice(int(complete[0]), int(complete[-1]) + 1)
    worst = max(series, key=lambda one: one.missing[within].sum())
    if worst.pick.tolerance_ms is None:
        raise DataError(
            f"the first message of {worst.topic} comes after the last frame; give it an initial value in a recipe, "
            f"or leave it out with {'`actions`' if worst.topic in chosen.commanded else '`sensors`'}"
        )
    raise DataError(
        f"no frame has every topic within the tolerance ({worst.topic} misses {worst.pick.tolerance_ms:g} ms most "
        "often); raise `tolerance_ms`, or choose topics with `video` and `sensors`"
    )


def _span_ns(grid: Grid, within: Indexes, trim_ns: tuple[int, int]) -> tuple[int, int]:
    """Where the episode could have rows: from the first message of a steady topic to the last, within the trim."""
    steady = [times for name, times in grid.times_ns.items() if len(times) and name not in grid.on_change]
    first_ns, last_ns = grid.rows_ns[within[[0, -1]]].tolist()
    trim_start_ns, trim_end_ns = grid.timeline.place(np.array(trim_ns)).tolist()
    start_ns = max(min((int(times.min()) for times in steady), default=first_ns), trim_start_ns)
    end_ns = min(max((int(times.max()) for times in steady), default=last_ns), trim_end_ns)
    return min(start_ns, first_ns), max(end_ns, last_ns)


def _features(grid: Grid, chosen: Chosen, filled: Mapping[str, Filled], rows: slice) -> dict[str, Feature]:
    features = {}
    for key, vectors in chosen.features.items():
        owners, values = [vector for vector in vectors for _ in vector.names], filled[key].values[rows]
        if len(bad := np.argwhere(~np.isfinite(values))):
            vector, at_s = owners[bad[0, 1]], grid.timeline.seconds(grid.rows_ns[rows][bad[0, 0]])
            raise DataError(
                f"{vector.topic} at {at_s:.3f} s: {vector.field} is absent or not finite; trim or discard the episode"
            )
        features[key] = Feature(tuple(v.entry for v in vectors), [name for v in vectors for name in v.names], values)
    if grid.recipe.action == "next-state":
        features[ACTION] = Feature(features[STATE].entries, features[STATE].names, filled[STATE].values[1:][rows])
    return features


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


def _source(topic: LoadedTopic, pick: Pick) -> Source:
    earlier_ns = topic.before["ts_ns"] if topic.before else 0
    return Source(topic.spec.name, pick, np.append(topic.arrays["ts_ns"], earlier_ns)[pick.index])


def _action_rule(recipe: Recipe, linked: list[Flags]) -> str | None:
    if recipe.action == "next-state":
        return "next_state"
    return None if not linked else "linked" if np.all(linked) else "mixed" if np.any(linked) else "in_force"


def _inside(recording_s: Floats, start_s: float, end_s: float, duration_s: float) -> Flags:
    """A span leaves its end out, unless that is the episode's end, at which the last frame may arrive."""
    return (recording_s >= start_s) & (recording_s < (end_s if end_s < duration_s else np.inf))


def _segments_in_rows(segments: Sequence[Segment], recording_s: Floats, duration_s: float) -> tuple[list[str], Flags]:
    """Each row's subtask, of which the one that began last wins, and whether it lies in an intervention."""
    subtask, intervention = np.full(len(recording_s), "", object), np.zeros(len(recording_s), bool)
    for segment in sorted(segments, key=lambda segment: segment["start_s"]):
        inside = _inside(recording_s, segment["start_s"], segment["end_s"], duration_s)
        if segment["kind"] == "intervention":
            intervention |= inside
        else:
            subtask[inside] = segment["text"] or ""
    return subtask.tolist(), intervention


def _notices(table: SampleTable, grid: Grid, within: Indexes, rows: slice) -> Iterator[str]:
    yield from (f"held the last value of {name} in {count} frames" for name, count in table.held.items())
    is_camera = any(camera.topic == table.reference for camera in table.cameras.values())
    if is_camera and not grid.recipe.fps and grid.fps < _NOTABLY_SLOW_HZ:
        yield f"rows follow {table.reference}, which gives only {grid.fps:g} frames a second; `fps` confirms that"
    ends_ns = {"start": table.time_ns[0] - grid.rows_ns[within[0]], "end": grid.rows_ns[within[-1]] - table.time_ns[-1]}
    yield from [fault.detail for fault in table.faults if not fault.stops_export] or (
        f"trimmed {length_ns / 1e9:.1f} s at the {end}, where a topic is missing"
        for end, length_ns in ends_ns.items()
        if length_ns > _NOTABLE_END_S * 1e9
    )
    for name, source in table.commands.items():
        at_next_frame = ~source.pick.linked & (source.pick.residual_ns == grid.next_ns[rows] - table.time_ns)
        if at_next_frame.mean() > 0.5 and len(grid.times_ns[name]) < 1.5 * len(grid.rows_ns):
            advice = "if each answers that frame, its action is one step late: record it with source="
            yield f"the commands of {name} have the stamps of frames; {advice}"
