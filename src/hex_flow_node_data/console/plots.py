"""The numbers that the page draws: each state, with the commands that move it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..episodes.columns import STAMPS, Arrays
from ..messages.spec import Role, TopicSpec
from ..robot.limb import Limb
from .clock import Seconds
from .streams import Indexes, Stream, nearest

Floats = NDArray[np.float64]

_STRETCHES = 600  # about one for every two pixels of a plot
_MAX_COLUMNS = 16  # more lines than this cannot be told apart
_ROLE_ORDER = (Role.STATE, Role.COMMAND, Role.OTHER)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Trace:
    topic: str | None
    t: Seconds
    columns: list[Column]
    gaps: list[list[float]]
    reach_s: float  # as a camera's
    holds: bool  # each value stands until the next, as for a topic that is sent on change


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    traces: list[Trace]  # a topic, then the commands to compare it with


def plots_of(streams: list[Stream], limbs: list[Limb], frames_s: Seconds) -> list[Plot]:
    """`frames_s` are the times at which the cursor stops. The sample nearest to each is kept, so its value is exact."""
    streams = sorted(streams, key=lambda stream: _ROLE_ORDER.index(stream.topic.spec.role))
    states = {c.topic: s.topic for limb in limbs for s, c in limb.target_of.items()}
    plots: dict[str, Plot] = {}
    for stream in streams:
        if not (columns := _columns(stream.topic.spec, stream.topic.arrays)):
            continue
        trace, plot = _trace(stream, columns, frames_s), plots.get(states.get(stream.name, ""))
        if plot and (matched := _named_as(trace, plot.traces[0])):
            plot.traces.append(matched)
        else:
            plots[stream.name] = Plot(stream.name, [trace])
    return list(plots.values())


def residual_plot(reference: Stream, others: list[Stream], positions: Indexes, frames_s: Seconds) -> Plot:
    """How well the topics can be paired with the frames at these positions of the reference."""

    def residuals_ms(other: Stream) -> NDArray[np.float32]:
        own_s = reference.common_s[positions]
        return ((other.common_s[nearest(other.common_s, own_s)] - own_s) * 1e3).round(3).astype(np.float32)

    columns = [Column(other.name, residuals_ms(other)) for other in others[:_MAX_COLUMNS]]
    trace = Trace(None, frames_s, columns, reference.gaps(frames_s, positions), reference.reach_s, holds=False)
    return Plot(f"From each frame of {reference.name} to the nearest sample, ms", [trace])


def _columns(spec: TopicSpec, arrays: Arrays) -> dict[str, Floats]:
    """What a training row takes of the topic, by name."""
    numeric = [name for name, array in arrays.items() if name not in STAMPS and array.dtype.kind in "biuf"]
    numeric = [name for name in numeric if arrays[name].size]
    preferred = [name for name in spec.default_fields or ("jnt_pos",) if name in numeric]
    columns: dict[str, Floats] = {}
    for field in preferred or numeric:
        array = arrays[field]
        table = array.reshape(len(array), -1).T
        names = [f"{field}[{number}]" for number in range(len(table))] if array.ndim > 1 else [field]
        if field == "jnt_pos" and len(spec.joint_names) == len(table):
            names = list(spec.joint_names)
        # Of a keyboard's many keys, only those that were pressed say anything.
        shown = [
            (name, column) for name, column in zip(names, table, strict=True) if array.dtype != bool or column.any()
        ]
        columns |= {name: column.astype(float) for name, column in shown[:_MAX_COLUMNS]}
    return dict(list(columns.items())[:_MAX_COLUMNS])


def _trace(stream: Stream, columns: dict[str, Floats], frames_s: Seconds) -> Trace:
    ordered = np.stack(list(columns.values()))[:, stream.order]
    wanted = [_extremes(ordered), nearest(stream.seconds, frames_s)]
    if stream.on_change:
        wanted.append((np.searchsorted(stream.seconds, frames_s, "right") - 1).clip(0))
    positions, seconds = stream.select(*wanted)
    gaps, kept = stream.gaps(seconds, positions), ordered[:, positions]
    earlier = _columns(stream.topic.spec, stream.topic.before or {})
    if stream.on_change and seconds[0] > 0 and earlier.keys() == columns.keys():  # its value from before the take
        seconds, kept = np.append(0, seconds), np.hstack([list(earlier.values()), kept])
    with np.errstate(over="ignore"):  # a value beyond float32 is left out, as NaN is
        kept = kept.astype(np.float32, order="C")
    named = [Column(name, values) for name, values in zip(columns, kept, strict=True)]
    return Trace(stream.name, seconds, named, gaps, stream.reach_s, stream.on_change)


def _extremes(columns: Floats) -> Indexes:
    """Where each column is lowest and highest in each stretch, so that a spike stays visible."""
    count = columns.shape[1]
    length = -(-count // _STRETCHES)
    stretches = np.pad(columns, ((0, 0), (0, -count % length)), "edge").reshape(len(columns), -1, length)
    starts = np.arange(stretches.shape[1]) * length
    return np.asarray(np.minimum([starts + stretches.argmin(2), starts + stretches.argmax(2)], count - 1).ravel())


def _named_as(command: Trace, state: Trace) -> Trace | None:
    """The command with each column named as the state's that it sets; None if that cannot be told."""
    names = [column.name for column in state.columns]
    if all(column.name in names for column in command.columns):
        return command
    is_plain_list = all(column.name.startswith(("jnt_pos[", "data")) for column in command.columns)
    if is_plain_list and len(command.columns) == len(names):
        return replace(command, columns=list(map(Column, names, (column.values for column in command.columns))))
    return None
