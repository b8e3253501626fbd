"""What can make an episode's rows wrong, or cost it rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..timing.pairing import Times
from ..timing.timeline import Timeline
from .motion import moves
from .picking import Pick
from .vectors import EARLIER, Floats, Vector, present_together

SLOWEST_CAMERA_HZ = 2  # below this a camera has stalled: no policy runs on it
_NOTABLE_END_S, _NOTABLE_END_SHARE = 1.0, 0.2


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


def long_holds(topic: str, pick: Pick, rows_ns: Times, timeline: Timeline) -> Iterator[RowFault]:
    age_s = np.where(pick.held, np.abs(pick.residual_ns), 0) / 1e9
    if age_s.max() > pick.hold_limit_s:
        end_s = timeline.seconds(rows_ns[age_s.argmax()])
        detail = (
            f"{topic} would be held for {age_s.max():.2f} s, until {end_s:.2f} s, and the limit is "
            f"{pick.hold_limit_s:g} s; raise `max_hold_s`, or trim or discard the episode"
        )
        yield RowFault("long_hold", topic, max(end_s - age_s.max(), 0), end_s, detail)


def lost_commands(
    command: Vector, states: list[Vector], limit_s: float, span_ns: tuple[int, int], timeline: Timeline
) -> Iterator[RowFault]:
    """A steady command that falls silent holds, as the arm does. If the joints go on moving, it has been lost."""
    times_ns = timeline.times_ns.get(command.topic, np.empty(0, np.int64))
    for columns, sent in present_together(command.values[:EARLIER]):
        sent = sent[np.argsort(times_ns[sent], kind="stable")]
        starts_ns, ends_ns = np.append(span_ns[0], times_ns[sent]), np.append(times_ns[sent], span_ns[1])
        for number in np.flatnonzero(ends_ns - starts_ns > limit_s * 1e9).tolist():
            start_ns, end_ns = int(starts_ns[number]), min(int(ends_ns[number]), span_ns[1])
            held = command.values[sent[number - 1] if number else EARLIER]
            since_ns = max(start_ns + limit_s * 1e9, span_ns[0])
            answers = _answers(command, columns, states, held)
            if moved := [s.topic for s, to in answers if moves(s, timeline.times_ns[s.topic], since_ns, end_ns, to)]:
                start_s, end_s = max(timeline.seconds(start_ns), 0), timeline.seconds(end_ns)
                detail = (
                    f"{command.topic} is silent from {start_s:.2f} s to {end_s:.2f} s while {moved[0]} moves on, so "
                    f"the recording has lost it; trim or discard the episode, or allow that long with `max_hold_s`"
                )
                yield RowFault("lost_command", command.topic, start_s, end_s, detail)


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


def missing_ends(
    blamed: tuple[str, str],
    span_ns: tuple[int, int],
    rows_ns: Times,
    least_s: float,
    vectors: list[Vector],
    timeline: Timeline,
    remedies: Mapping[str, str],
) -> Iterator[RowFault]:
    """For the ends of `span_ns` that have no row, because the `blamed` topics are missing. `least_s` is no loss."""
    ends = {"start": (span_ns[0], int(rows_ns[0])), "end": (int(rows_ns[-1]), span_ns[1])}
    lost = {
        (end, topic): (start_ns, end_ns)
        for (end, (start_ns, end_ns)), topic in zip(ends.items(), blamed, strict=True)
        if end_ns - start_ns > least_s * 1e9
        and any(moves(vector, timeline.times_ns[vector.topic], start_ns, end_ns) for vector in vectors)
    }
    lost_s = sum(end_ns - start_ns for start_ns, end_ns in lost.values()) / 1e9
    if lost_s > min(_NOTABLE_END_S, _NOTABLE_END_SHARE * (span_ns[1] - span_ns[0]) / 1e9):
        for (end, topic), (start_ns, end_ns) in lost.items():
            detail = f"{(end_ns - start_ns) / 1e9:.1f} s at the {end} have no rows though the robot moves, since "
            detail += f"{topic} is missing there{remedies.get(topic, '') if end == 'start' else ''}"
            yield RowFault("missing_end", topic, max(timeline.seconds(start_ns), 0), timeline.seconds(end_ns), detail)
