"""The numbers that the page draws: each state, with the commands that move it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..episodes.columns import Arrays, ShapeChangedError
from ..episodes.reader import Reader
from ..messages.spec import Role, TopicSpec
from .clock import Seconds
from .streams import Indexes, Stream

Floats = NDArray[np.float64]

_STRETCHES = 600  # about one for every two pixels of a plot
_MAX_COLUMNS = 16  # more lines than this cannot be told apart
_STAMPS = ("ts_ns", "arrival_ns")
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
    holds: bool  # each value stands until the next, as for a topic that is sent on change


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    traces: list[Trace]  # a topic, then the commands to compare it with


def plots_of(reader: Reader, streams: list[Stream], frames_s: Seconds) -> list[Plot]:
    """`frames_s` are the times at which the cursor stops. The sample nearest to each is kept, so its value is exact."""
    traces: dict[TopicSpec, Trace] = {}
    for stream in sorted(streams, key=lambda stream: _ROLE_ORDER.index(stream.topic.spec.role)):
        spec = stream.topic.spec
        with suppress(ShapeChangedError):  # it is among the findings
            if not stream.topic.opaque and (columns := _columns(spec, reader.arrays(spec.name))):
                traces[spec] = _trace(stream, columns, frames_s)
    plots: dict[TopicSpec, Plot] = {}
    for spec, trace in traces.items():
        if spec.is_command and (state := _state_of(spec, traces)):
            plots[state].traces.append(trace)
        else:
            plots[spec] = Plot(spec.name, [trace])
    return list(plots.values())


def residual_plot(reference: Stream, others: list[Stream], positions: Indexes, frames_s: Seconds) -> Plot:
    """How well the topics can be paired with the frames at these positions of the reference."""
    exact_s = reference.seconds[positions]
    columns = [
        Column(other.topic.name, ((other.seconds[other.nearest(exact_s)] - exact_s) * 1e3).round(3).astype(np.float32))
        for other in others[:_MAX_COLUMNS]
    ]
    trace = Trace(None, frames_s, columns, reference.gaps(frames_s, positions), holds=False)
    return Plot(f"From each frame of {reference.topic.name} to the nearest sample, ms", [trace])


def _columns(spec: TopicSpec, arrays: Arrays) -> dict[str, Floats]:
    """What a training row takes of the topic, by name."""
    numeric = [name for name, array in arrays.items() if name not in _STAMPS and array.dtype.kind in "biuf"]
    numeric = [name for name in numeric if arrays[name].size]
    preferred = [name for name in spec.default_fields or ("jnt_pos",) if name in numeric]
    columns = {}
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
    wanted = [_extremes(ordered), stream.nearest(frames_s)]
    if stream.on_change:
        wanted.append((np.searchsorted(stream.seconds, frames_s, "right") - 1).clip(0))
    positions, seconds = stream.select(*wanted)
    with np.errstate(over="ignore"):  # a value beyond float32 is left out, as NaN is
        kept = ordered[:, positions].astype(np.float32, order="C")
    named = [Column(name, values) for name, values in zip(columns, kept, strict=True)]
    return Trace(stream.topic.name, seconds, named, stream.gaps(seconds, positions), stream.on_change)


def _extremes(columns: Floats) -> Indexes:
    """Where each column is lowest and highest in each stretch, so that a spike stays visible."""
    count = columns.shape[1]
    length = -(-count // _STRETCHES)
    stretches = np.pad(columns, ((0, 0), (0, -count % length)), "edge").reshape(len(columns), -1, length)
    starts = np.arange(stretches.shape[1]) * length
    return np.asarray(np.minimum([starts + stretches.argmin(2), starts + stretches.argmax(2)], count - 1).ravel())


def _state_of(command: TopicSpec, traces: dict[TopicSpec, Trace]) -> TopicSpec | None:
    """The state with the command's columns: the one that is named like it, or else the only one."""
    names = [column.name for column in traces[command].columns]
    states = [spec for spec in traces if spec.role is Role.STATE]
    fitting = [spec for spec in states if [column.name for column in traces[spec].columns] == names]
    if command.name.endswith("ctrl"):
        return next((spec for spec in fitting if spec.name == command.name.removesuffix("ctrl") + "state"), None)
    return fitting[0] if len(fitting) == 1 else None
