"""What can make an episode's rows wrong, or cost it rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Flags, Floats, runs
from ..messages.spec import Role
from ..robot.description import NEXT_STATE
from ..robot.episode import RobotEpisode
from ..robot.fields import EARLIER, Column
from ..robot.limb import PAUSE_NS, Limb
from ..timing.rhythm import nominal_rate
from ..timing.timeline import lag_question
from .columns import Choice
from .grid import Grid
from .lapses import lapses
from .picks import hold_limit_s
from .values import Filled, PickedSeries

_SLOWEST_CAMERA_HZ = 2  # below this a camera has stalled: no policy runs on it
_NOTABLE_END_S, _NOTABLE_END_SHARE = 1.0, 0.2  # a whole grasp fits into either
_LEAST_SHARE = 0.1  # less than this of an episode is no demonstration
_STRAY_WINDOW = 7  # readings, of which up to three in a row may be another publisher's


@dataclass(frozen=True)
class RowFault:
    kind: str  # `quality.row_costs` lists them
    topic: str
    start_s: float  # on the common clock, from the episode's start
    end_s: float
    detail: str  # with what would settle it

    @property
    def stops_export(self) -> bool:
        """The rows would be wrong. With a missing end they are right, but too few."""
        return self.kind != "missing_end"


@dataclass(frozen=True, eq=False)
class Inspection:
    episode: RobotEpisode
    grid: Grid
    choice: Choice
    series: list[PickedSeries]
    rows: slice  # those that are kept

    def faults(self, limbs: list[Limb], observed: Filled, actions: Filled, trim_ns: tuple[int, int]) -> list[RowFault]:
        found = [
            *self._unsure_clocks([*observed, *actions]),
            *self._long_holds(),
            *self._stray_values(observed),
            *self._stray_values({c: v for c, v in actions.items() if c.fields.spec.role is Role.STATE}),
            *self._lost_commands(limbs, actions),  # after false values, which pass for motion
            *self._unexplained_motion(),
            *self._slow_camera(),
            *self._missing_ends(trim_ns),
        ]
        return list(dict.fromkeys(found))

    def _seconds(self, time_ns: int) -> float:
        return max(self.episode.timeline.seconds(time_ns), 0.0)

    def _unsure_clocks(self, columns: list[Column]) -> Iterator[RowFault]:
        topics = [*self.choice.topics(commanded=False), *self.choice.topics(commanded=True)]
        used: dict[str, Flags] = {}
        for column in columns:
            used[column.topic] = used.get(column.topic, False) | np.isfinite(column.values[:EARLIER])
        for topic, lag_ns in self.episode.timeline.in_doubt(topics, 1e9 / self.grid.fps, used).items():
            yield RowFault(
                "unsure_clock", topic, 0.0, self._seconds(self.grid.rows_ns[-1]), lag_question(topic, lag_ns)
            )

    def _long_holds(self) -> Iterator[RowFault]:
        for series in self.series:
            pick = series.pick[self.rows]
            age_s = np.where(pick.held, np.abs(pick.residual_ns), 0) / 1e9
            if (longest_s := float(age_s.max())) > pick.hold_limit_s:
                end_s = self._seconds(self.grid.rows_ns[self.rows][age_s.argmax()])
                detail = (
                    f"{series.topic} would be held for {longest_s:.2f} s, until {end_s:.2f} s, and the limit is "
                    f"{pick.hold_limit_s:g} s; raise `max_hold_s`, or trim or discard the episode"
                )
                yield RowFault("long_hold", series.topic, max(end_s - longest_s, 0), end_s, detail)

    def _lost_commands(self, limbs: list[Limb], actions: Filled) -> Iterator[RowFault]:
        for lapse in (lapse for limb in limbs for lapse in lapses(self.episode, self.grid, limb, actions, self.rows)):
            start_s, end_s = self._seconds(lapse.start_ns), self._seconds(lapse.end_ns)
            detail = lapse.detail.replace("{}", f"{start_s:.2f} s", 1).replace("{}", f"{end_s:.2f} s", 1)
            yield RowFault(lapse.kind, lapse.topic, start_s, end_s, f"{lapse.topic} {detail}")

    def _stray_values(self, filled: Filled) -> Iterator[RowFault]:
        rows_ns = self.grid.rows_ns[self.rows]
        for limb in self.episode.limbs:
            for column in (column for column in limb.tracks if column in filled and column.joint_like):
                if len(at_ns := rows_ns[self._strays(limb, column, filled[column][self.rows])]):
                    start_s, end_s = self._seconds(at_ns[0]), self._seconds(at_ns[-1])
                    detail = (
                        f"{column.topic} leaps away and back, which would put false values of {limb.name} into "
                        f"{len(at_ns)} rows from {start_s:.2f} s on; does a second node publish it, or its driver send "
                        "zeros? Trim or discard the episode"
                    )
                    yield RowFault("stray_value", column.topic, start_s, end_s, detail)
                    break

    def _strays(self, limb: Limb, column: Column, values: Floats) -> Flags:
        """The rows with a measured position that was never the robot's.

        It leaps away and comes straight back, or it leaps to and from a stretch of exact zeros that nobody asked for.
        """
        (times_ns, path), rows_ns = limb.tracks[column], self.grid.rows_ns[self.rows]
        none = np.zeros(len(values), bool)
        if len(path) < _STRAY_WINDOW or column.fields.spec.feature:  # an imported set's rows stay as they are
            return none
        interval_ns = np.median(np.diff(times_ns))
        least, window = limb.jump(column, self.episode.limits, interval_ns), _STRAY_WINDOW
        if limb.is_gripper and limb.is_used and limb.travel < least and 3 * interval_ns < PAUSE_NS:
            least, window = limb.travel / 2, 3  # a finger's whole stroke is less than a jump, but it takes its time
        if not (leaps := np.abs(np.diff(path)) > least).any():
            return none
        usual = np.median(sliding_window_view(np.pad(path, window // 2, "edge"), window), axis=1)
        is_off = np.abs(values - np.interp(rows_ns, times_ns, usual)) > least
        strays = is_off & np.isin(values, path[np.abs(path - usual) > least])
        side = limb.state if column in limb.state.values() else limb.command
        if len(side) > 2 and not (limb.is_gripper or limb.is_velocity):
            all_zero = np.all([limb.tracks[other].at(times_ns) == 0 for other in side.values()], axis=0)
            asked = limb.tracks[limb.target_of[column]].at(times_ns) if column in limb.target_of else path + np.inf
            is_button, steps_elsewhere = np.isin(path, (0, 1)).all(), (leaps & (path[:-1] * path[1:] != 0)).any()
            for first, last in runs(path == 0):
                edges, stretch = [*leaps[first - 1 : first], *leaps[last : last + 1]], slice(first, last + 1)
                is_false = (len(edges) == 2 and not (is_button or steps_elsewhere)) or all_zero[stretch].all()
                if is_false and edges and all(edges) and not np.abs(asked[stretch]).min() <= least:
                    before_ns, after_ns = times_ns[np.clip([first - 1, last + 1], 0, len(path) - 1)]
                    strays |= (values == 0) & (rows_ns >= before_ns - PAUSE_NS) & (rows_ns <= after_ns + PAUSE_NS)
        return np.asarray(strays)

    def _unexplained_motion(self) -> Iterator[RowFault]:
        """The draft has asked nothing about a part that stood still in its takes."""
        for limb in (limb for limb in self.episode.limbs if limb.name in self.grid.recipe.at_rest):
            first_ns, last_ns = self.grid.rows_ns[self.rows][[0, -1]].tolist()
            if limb.is_used and limb.moves(first_ns, last_ns):
                topic = next(iter(limb.state.values())).topic
                detail = (
                    f"{limb.name} of {topic} moves, unlike in the folder's first takes, and no command explains it; "
                    f"run hex-flow-data robot and read its file, in which that part needs a command or {NEXT_STATE}"
                )
                yield RowFault("no_command", topic, self._seconds(first_ns), self._seconds(last_ns), detail)

    def _slow_camera(self) -> Iterator[RowFault]:
        grid, recipe = self.grid, self.grid.recipe
        is_meant = recipe.fps and (recipe.fps <= _SLOWEST_CAMERA_HZ or recipe.max_hold_s is not None)
        is_camera = any(camera.topic == grid.reference for camera in self.choice.cameras.values())
        if is_camera and 0 < grid.rate_hz < _SLOWEST_CAMERA_HZ and not is_meant:
            detail = (
                f"{grid.reference} gives only {grid.rate_hz:.1f} frames a second; discard the episode, leave the "
                f"camera out with `video`, or if that is its rate, give `fps={nominal_rate(grid.rate_hz)}`"
            )
            yield RowFault("slow_camera", grid.reference, 0.0, self._seconds(grid.rows_ns[-1]), detail)

    def _missing_ends(self, trim_ns: tuple[int, int]) -> Iterator[RowFault]:
        episode, rows_ns, rows = self.episode, self.grid.rows_ns, self.rows
        first_ns, last_ns = self._span_ns(trim_ns)
        ends = {"start": (first_ns, int(rows_ns[rows.start])), "end": (int(rows_ns[rows.stop - 1]), last_ns)}
        lost = {
            end: span_ns
            for end, span_ns in ends.items()
            if span_ns[1] - span_ns[0] > hold_limit_s(rows_ns, None) * 1e9  # topics never end together
            if any(limb.moves(*span_ns) or limb.moves(*span_ns, commands=True) for limb in episode.limbs)
        }
        lost_s = sum(end_ns - start_ns for start_ns, end_ns in lost.values()) / 1e9
        if lost_s <= min(_NOTABLE_END_S, _NOTABLE_END_SHARE * (last_ns - first_ns) / 1e9):
            return
        for end, (start_ns, end_ns) in lost.items():
            row = rows.start - 1 if end == "start" else rows.stop
            missing = next((one for one in self.series if 0 <= row < len(rows_ns) and one.missing[row]), None)
            topic = missing.topic if missing else self.grid.reference
            is_unknown = missing and missing.pick.tolerance_ms is None
            cause = "not known yet; give its initial value in a recipe" if is_unknown else "missing there"
            detail = f"{(end_ns - start_ns) / 1e9:.1f} s of motion at the {end} have no rows, since {topic} is {cause}"
            is_most = lost_s > (1 - _LEAST_SHARE) * (last_ns - first_ns) / 1e9
            if is_most and not is_unknown:
                detail += "; trim or discard the episode, or leave that topic out"
            yield RowFault(
                "missing_most" if is_most else "missing_end",
                topic,
                self._seconds(start_ns),
                self._seconds(end_ns),
                detail,
            )

    def _span_ns(self, trim_ns: tuple[int, int]) -> tuple[int, int]:
        """Where the episode could have rows: from the first message that they use to the last, within the trim."""
        topics = {one.topic for one in self.series} | {c.topic for limb in self.episode.limbs for c in limb.tracks}
        times_ns = np.concatenate([self.episode.times_ns(topic) for topic in topics])
        start_ns, end_ns = self.episode.timeline.place(np.array(trim_ns)).clip(times_ns.min(), times_ns.max()).tolist()
        first_ns, last_ns = self.grid.rows_ns[self.grid.within[[0, -1]]].tolist()
        return min(start_ns, first_ns), max(end_ns, last_ns)
