"""The numbers that the page draws: each part's state against its own command, and then what no part names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Indexes
from ...robot.episode import RobotEpisode
from ...robot.fields import EARLIER, Column, Fields, gather, sent_together
from ...robot.limb import Limb
from .time_axis import PlacedTopic, TimeAxis, nearest, stream_of

_STRETCHES = 600  # about one for every two pixels of a plot
_MAX_LINES = 16  # more than this cannot be told apart


@dataclass(frozen=True, eq=False)
class PlotLine:
    name: str
    values: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Trace:
    """The lines whose values come in the same messages."""

    topic: str | None
    t: Floats
    lines: list[PlotLine]
    gaps: list[list[float]]
    reach_s: float  # as a camera's
    holds: bool = False  # each value stands until the next, as for a topic that is sent on change
    is_command: bool = False  # of the plot's other line that has the same name


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    unit: str | None
    names: list[str]  # of its lines, in the order of the legend
    traces: list[Trace]


Named = Mapping[str, Column]


def plots_of(episode: RobotEpisode, clock: TimeAxis, steps: Floats) -> list[Plot]:
    """`steps` are the times at which the cursor stops. The sample nearest to each is kept, so its value is exact."""
    plots = []
    for title, unit, states, commands in (*_of_parts(episode), *_of_other_topics(episode)):
        names = list(states)
        for first in range(0, len(names), _MAX_LINES):
            own = names[first : first + _MAX_LINES]
            traces = [
                trace
                for named in (states, commands)
                for trace in _traces(episode, {n: named[n] for n in own if n in named}, clock, steps, named is commands)
            ]
            plots += [Plot(title, unit, own, traces)] if traces else []
    return plots


def short_names(limb: Limb, columns: Named) -> dict[str, Column]:
    """Without the part's name, which the title gives."""
    return {name.removeprefix(f"{limb.name}."): column for name, column in columns.items()}


def unit_of(limb: Limb, columns: Named) -> str | None:
    """A part's unit is that of its joints, and says nothing of a pose or a velocity."""
    are_joints = all(column.joint_like for column in columns.values())
    applies = are_joints and (limb.part.kind == "position" or columns is limb.state)
    return limb.part.unit if applies and limb.part.unit != "other" else None


def residual_plot(reference: PlacedTopic, others: list[PlacedTopic], positions: Indexes, frames_s: Floats) -> Plot:
    """How well the topics can be paired with the frames at these positions of the reference."""

    def residuals_ms(other: PlacedTopic) -> NDArray[np.float32]:
        own_s = reference.common_s[positions]
        return ((other.common_s[nearest(other.common_s, own_s)] - own_s) * 1e3).round(3).astype(np.float32)

    lines = [PlotLine(other.name, residuals_ms(other)) for other in others[:_MAX_LINES]]
    trace = Trace(None, frames_s, lines, reference.gaps(frames_s, positions), reference.reach_s)
    title = f"From each frame of {reference.name} to the nearest sample"
    return Plot(title, "ms", [line.name for line in lines], [trace])


def _of_parts(episode: RobotEpisode) -> Iterator[tuple[str, str | None, Named, Named]]:
    """A command that is another quantity than its part's state, such as a velocity, gets a plot of its own."""
    for limb in episode.limbs:
        states = short_names(limb, limb.state)
        targets = {name: limb.target_of[column] for name, column in states.items() if column in limb.target_of}
        yield limb.name, unit_of(limb, limb.state), states, targets
        others = {name: c for name, c in short_names(limb, limb.command).items() if c not in targets.values()}
        yield f"{limb.name} command", unit_of(limb, limb.command), others, {}


def _of_other_topics(episode: RobotEpisode) -> Iterator[tuple[str, None, Named, Named]]:
    in_parts = {column for limb in episode.limbs for column in limb.tracks}
    for name, fields in episode.fields.items():
        columns = [column for column in _telling_columns(fields) if column not in in_parts][:_MAX_LINES]
        has_one_field = len({column.field for column in columns}) == 1
        yield name, None, {(has_one_field and c.joint) or c.within_topic: c for c in columns}, {}


def _telling_columns(fields: Fields) -> Iterator[Column]:
    """Those that a row would take. Of a keyboard's many keys, only the ones that were pressed say anything."""
    if len(fields.topic) and not fields.spec.is_image:
        for field in [field for field in fields.usual(as_command=False) if field in fields] or fields:
            is_flag = fields.topic.arrays[field].dtype == bool
            yield from (column for column in fields.columns(field) if not is_flag or column.values[:EARLIER].any())


def _traces(episode: RobotEpisode, named: Named, clock: TimeAxis, steps: Floats, is_command: bool) -> Iterator[Trace]:
    """One for each publisher, since several may share a topic."""
    for columns, messages in sent_together(dict.fromkeys(named.values())):
        own = {name: column for name, column in named.items() if column in columns}
        values = gather(own.values())
        stream = stream_of(episode, columns[0].topic, clock, messages, columns) if len(messages) else None
        seconds, kept, gaps = _thinned(stream, values, steps) if stream else (np.empty(0), values[:0], [])
        holds = stream is None or stream.on_change
        if holds and np.isfinite(values[EARLIER]).all() and not (len(seconds) and seconds[0] == 0):
            seconds, kept = np.append(0, seconds), np.vstack([values[EARLIER], kept])  # its value from before the take
        with np.errstate(over="ignore"):  # a value beyond float32 is left out, as NaN is
            lines = list(map(PlotLine, own, kept.T.astype(np.float32, order="C")))
        if len(seconds):
            yield Trace(columns[0].topic, seconds, lines, gaps, stream.reach_s if stream else 0, holds, is_command)


def _thinned(stream: PlacedTopic, values: Floats, steps: Floats) -> tuple[Floats, Floats, list[list[float]]]:
    """The times, the values and the gaps of the samples that are worth drawing. `values` has a row a message."""
    ordered = values[stream.order]
    wanted = [_extremes(ordered.T), nearest(stream.seconds, steps)]
    if stream.on_change:
        wanted.append((np.searchsorted(stream.seconds, steps, "right") - 1).clip(0))
    positions, seconds = stream.select(*wanted)
    return seconds, ordered[positions], stream.gaps(seconds, positions)


def _extremes(columns: Floats) -> Indexes:
    """Where each column is lowest and highest in each stretch, so that a spike stays visible."""
    count = columns.shape[1]
    length = -(-count // _STRETCHES)
    stretches = np.pad(columns, ((0, 0), (0, -count % length)), "edge").reshape(len(columns), -1, length)
    starts = np.arange(stretches.shape[1]) * length
    return np.asarray(np.minimum([starts + stretches.argmin(2), starts + stretches.argmax(2)], count - 1).ravel())
