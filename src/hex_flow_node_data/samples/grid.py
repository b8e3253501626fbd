"""When an episode's rows are: its topics on one clock, the topic that the rows follow, and each row's time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..episodes.reader import Reader
from ..errors import DataError
from ..messages.spec import Role
from ..timing.beats import Indexes
from ..timing.clocks import Events
from ..timing.pairing import Times
from ..timing.period import period_ns
from ..timing.rhythm import nominal_rate, row_times, slowest
from ..timing.timeline import Timeline
from .chosen import Chosen
from .commands import answering_states
from .driving import is_twist, odometry_topics
from .on_change import is_on_change
from .recipe import Recipe
from .vectors import EARLIER, Floats, Vector, present_together


@dataclass(frozen=True, eq=False)
class Reference:
    topic: str
    usable: Indexes  # its messages that count
    rate_hz: float  # 0: not known
    own: Indexes | None  # for each row, which of the usable ones it was made for, or -1; None if it is resampled


@dataclass(frozen=True, eq=False)
class Grid:
    recipe: Recipe
    timeline: Timeline
    times_ns: dict[str, Times]  # of each topic's messages; empty for one that spoke only before the take
    on_change: set[str]
    answers: dict[str, list[Vector]]  # for each command, the positions that it moves
    reference: Reference
    fps: float
    rows_ns: Times
    next_ns: Times  # of the row after each
    recording_s: Floats  # of each row by arrival, as in labels


def make_grid(
    reader: Reader, recipe: Recipe, chosen: Chosen, events: Mapping[str, Events] | None, timeline: Timeline | None
) -> Grid:
    observed, commanded = chosen.observed, chosen.commanded
    states = {
        name: fields
        for name, fields in chosen.fields.items()
        if len(fields.topic) and not fields.topic.spec.is_command and name not in commanded
        if name in observed or fields.topic.spec.role is Role.STATE or "jnt_pos" in fields
    }
    answers = answering_states(commanded, states)
    names = [*chosen.camera_topics, *observed, *commanded, *filter(None, [recipe.reference])]
    names += [vector.topic for vectors in answers.values() for vector in vectors]
    names += odometry_topics(chosen.fields) if any(map(is_twist, commanded.values())) else []
    timeline = timeline or reader.timeline([name for name in dict.fromkeys(names) if name in reader.filled], events)
    times_ns = {name: timeline.times_ns.get(name, np.empty(0, np.int64)) for name in names}
    on_change = {
        name
        for name in (*observed, *commanded)
        if (told := recipe.topic(name).on_change)
        or (told is None and is_on_change(chosen.topics[name], times_ns[name], timeline.origin_ns))
    }

    topic = recipe.reference or _slowest_observation(chosen, times_ns, on_change)
    usable = usable_frames(reader, topic) if topic in chosen.camera_topics else _fullest_series(chosen, topic, times_ns)
    reference_ns = times_ns[topic][usable]
    rate_hz = 1e9 / period if (period := period_ns(reference_ns)) else 0.0
    if not (recipe.fps or rate_hz):
        raise DataError("the frame rate cannot be known from so few frames; give `fps`")
    fps = recipe.fps or nominal_rate(rate_hz)
    rows = row_times(reference_ns, fps)
    arrival_s = (reader.stamps(topic).arrival_ns[usable] - reader.start_ns) / 1e9
    return Grid(
        recipe=recipe,
        timeline=timeline,
        times_ns=times_ns,
        on_change=on_change,
        answers=answers,
        reference=Reference(topic, usable, rate_hz, rows.message),
        fps=fps,
        rows_ns=rows.time_ns,
        next_ns=np.append(rows.time_ns[1:], rows.time_ns[-1] + int(1e9 / fps)),
        recording_s=_when_arrived(rows.time_ns, rows.message, reference_ns, arrival_s),
    )


def usable_frames(reader: Reader, camera: str) -> Indexes:
    decodable = reader.decodable(camera)
    if decodable is not None and not decodable.any():
        raise DataError(f"{camera} has no keyframe, so none of its frames can be decoded")
    return np.arange(reader.topic(camera).count) if decodable is None else np.flatnonzero(decodable)


def _slowest_observation(chosen: Chosen, times_ns: Mapping[str, Times], on_change: set[str]) -> str:
    sending = [name for name in chosen.observed if len(times_ns[name])]
    if not (candidates := chosen.camera_topics or [name for name in sending if name not in on_change] or sending):
        raise DataError("none of its observations has a message")
    return slowest(candidates, times_ns)


def _fullest_series(chosen: Chosen, topic: str, times_ns: Mapping[str, Times]) -> Indexes:
    """If several publishers share the topic, the messages of the one that sends most."""
    vectors = [vector for vector in chosen.vectors if vector.topic == topic]
    series = [sent for vector in vectors[:1] for _, sent in present_together(vector.values[:EARLIER]) if len(sent)]
    return max(series, key=len, default=np.arange(len(times_ns[topic])))


def _when_arrived(rows_ns: Times, own: Indexes | None, reference_ns: Times, arrival_s: Floats) -> Floats:
    """That of the row's own frame, and for a row without one, a time between its neighbours'."""
    order = np.argsort(reference_ns, kind="stable")
    between_s = np.interp(rows_ns - rows_ns[0], reference_ns[order] - rows_ns[0], arrival_s[order])
    return np.asarray(between_s if own is None else np.where(own >= 0, arrival_s[own], between_s))
