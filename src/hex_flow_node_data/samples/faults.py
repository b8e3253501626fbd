"""What can make an episode's rows wrong, or cost it rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..timing.rhythm import nominal_rate
from .chosen import Chosen
from .filling import Series
from .grid import Grid
from .motion import moves
from .picking import hold_limit_s
from .silences import Silence, faulty_silences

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
    found = [
        *(fault for one in series for fault in _long_holds(grid, one, rows)),
        *(_lost_command(grid, silence) for silence in faulty_silences(grid, chosen, rows)),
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


def _lost_command(grid: Grid, silence: Silence) -> RowFault:
    start_s, end_s = _seconds(grid, silence.start_ns), _seconds(grid, silence.end_ns)
    detail = f"{silence.command} is silent from {start_s:.2f} s to {end_s:.2f} s while {silence.meanwhile}"
    return RowFault("lost_command", silence.command, start_s, end_s, detail)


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
