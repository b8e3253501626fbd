"""The one check of a command: does its part move in a way that it does not ask for?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Floats, Times, runs
from ..episodes.read.trajectories import is_trajectory
from ..robot.episode import RobotEpisode
from ..robot.fields import SPEEDS, Column
from ..robot.limb import PAUSE_NS, RESPONSE_NS, Limb
from .grid import Grid
from .picks import hold_limit_s
from .values import Filled

_OVERSHOOT = 0.25  # of the highest command: how far a base's velocity may stray
_REST_SHARE = 0.2  # of what counts as standing still: a slow creep is no rest
_RELATED = 0.9  # the correlation of a joint with its command, whatever their scales
_SAME_MISS = 0.15  # of a joint's own spread: a command that is this near to it is the one that it follows
_STEP_NS = 50_000_000
_LAGS_NS = np.arange(0, 300_000_001, _STEP_NS)  # by which an arm may trail its path
_RECENT_NS = np.arange(0, int(RESPONSE_NS) + 1, 2 * _STEP_NS)  # the ages of targets that it may still be answering


class Lapse(NamedTuple):
    """A time in which the rows' action is not what the part was doing."""

    topic: str
    start_ns: int
    end_ns: int
    detail: str  # with {} for the two times
    kind: str = "lost_command"


def lapses(episode: RobotEpisode, grid: Grid, limb: Limb, actions: Filled, rows: slice) -> Iterator[Lapse]:
    """A command holds while it is silent. It is wrong if the part goes on without it, or keeps to another."""
    commands, states = list(limb.command.values()), list(limb.state.values())
    if not states:
        return
    first_ns, last_ns = grid.rows_ns[rows][[0, -1]].tolist()
    if is_trajectory(commands[0].fields.spec):
        yield from _off_path(grid, limb, actions, rows)
    is_arm = limb.part.kind == "position" and len(commands) > 1 and limb.target_of and not limb.is_gripper
    if is_arm and not commands[0].fields.spec.feature:  # an imported set's rows stay as they are
        far = episode.limits.jump_rad * limb.radian  # contact bends an arm by less, and a soft arm by twice that
        hung = [*_hung_leader(limb, far, first_ns, last_ns), *_hung_arm(episode, limb, far, first_ns, last_ns)]
        yield from hung[:1] or _astray(limb, 2 * far, first_ns, last_ns)
        yield from _crossed(grid, limb, actions, rows)
    if any(
        column.fields.facts.on_change or (column.fields.spec.on_change and len(column.fields.topic))
        for column in commands
    ):
        return  # the user, or its type, says that it stands for any time
    measures_speed = any(state.field in SPEEDS for state in limb.target_of)
    is_comparable = measures_speed if limb.is_velocity else limb.comes_to_its_targets
    pairs = [([s], [c]) for s, c in limb.target_of.items()] if is_comparable else [(states, commands)]
    for moved, moving in pairs:
        sent_ns = np.unique(np.concatenate([limb.tracks[column].times_ns for column in moving]))
        is_steady = not episode.is_on_change(moving[0].topic, moving[0])
        rhythm_ns = sent_ns[:0] if limb.is_velocity else sent_ns  # a controller does not wait for a slow operator
        limit_ns = hold_limit_s(rhythm_ns, grid.recipe.max_hold_s, moving[0].fields.facts.hz) * 1e9
        starts_ns, ends_ns = np.append(first_ns, sent_ns), np.append(sent_ns, last_ns).clip(max=last_ns)
        halts_ns = starts_ns + np.append(0, np.full(len(sent_ns), int((limb.timeout_s or 0) * 1e9)))
        for number in np.flatnonzero((ends_ns - halts_ns > limit_ns) & (ends_ns > first_ns)).tolist():
            sent = (limb.tracks[column].between(-np.inf, starts_ns[number]) for column in moving)
            asked = np.array([v[-1] if len(v) else actions[c][rows.start] for c, v in zip(moving, sent, strict=True)])
            asked *= not limb.timeout_s
            start_ns = max(halts_ns[number], first_ns)
            silence = _Silence(limb, start_ns, max(halts_ns[number] + limit_ns, first_ns), ends_ns[number], is_steady)
            if silence.leaves(moved[0], asked[0]) if is_comparable else silence.goes_on(moved, asked):
                yield Lapse(moving[0].topic, int(starts_ns[number]), int(ends_ns[number]), _lost(limb, moved[0]))


def _lost(limb: Limb, state: Column) -> str:
    if limb.is_velocity and not limb.timeout_s:
        return (
            f"is silent from {{}} to {{}} while {state.topic} does not keep to its velocity; if its controller halts "
            "in a silence, give it that timeout_s in a recipe or the robot file, and else it has been lost: trim or "
            "discard the episode"
        )
    remedy = "trim or discard the episode, or allow that long with `max_hold_s`"
    return f"is silent from {{}} to {{}} while {state.topic} moves on, so it has been lost; {remedy}"


class _Silence(NamedTuple):
    limb: Limb
    start_ns: float
    overdue_ns: float  # until then the part may still be answering earlier commands
    end_ns: float
    is_steady: bool

    def leaves(self, state: Column, target: float) -> bool:
        """Where state and command are one quantity, the state may approach its target, and stop short of it."""
        limb, track = self.limb, self.limb.tracks[state]
        distance = np.abs(track.between(self.overdue_ns, self.end_ns) - target)
        slack = limb.still_within[state]
        if limb.is_velocity:
            highest = np.abs(limb.tracks[limb.target_of[state]].values).max(initial=0)
            slack = max(2 * limb.moved_rad, _OVERSHOOT * highest, limb.noise(state))
        at_start = abs(track.at(np.array([int(self.start_ns)]))[0] - target)
        return len(distance) > 0 and max(_greatest_rise(distance), distance[-1] - at_start) > slack

    def goes_on(self, states: list[Column], asked: Floats) -> bool:
        """Otherwise it may finish the move that was asked for, but not turn back, start anew or go on unslowed."""
        limb, due_ns = self.limb, self.start_ns + RESPONSE_NS
        if limb.is_velocity and np.abs(asked).max() * (self.end_ns - self.start_ns) / 1e9 > 2 * limb.moved_rad:
            if limb.moves(max(due_ns, self.end_ns - RESPONSE_NS), self.end_ns):
                return self.is_steady  # nothing shows whether it is this velocity that the part keeps to
            return self.end_ns > due_ns + PAUSE_NS and limb.moves(-np.inf, np.inf)
        for state in states:
            track, still = limb.tracks[state], limb.still_within[state]
            if _travel(path := track.between(self.overdue_ns, self.end_ns)) <= still:
                continue
            rest = max(_REST_SHARE * still, limb.noise(state))
            early, late = (_travel(track.between(at, at + PAUSE_NS)) for at in (self.start_ns, self.end_ns - PAUSE_NS))
            starts_anew = _travel(track.between(self.start_ns, due_ns)) <= rest
            if _there_and_back(path) > still or starts_anew or (self.is_steady and late > max(rest, early / 2)):
                return True
        return False


def _travel(path: Floats | Times) -> float:
    return float(np.ptp(path)) if len(path) else 0.0


def _greatest_rise(path: Floats) -> float:
    return float((path - np.minimum.accumulate(path)).max())


def _there_and_back(path: Floats) -> float:
    return min(_greatest_rise(path), _greatest_rise(-path))


def _off_path(grid: Grid, limb: Limb, actions: Filled, rows: slice) -> Iterator[Lapse]:
    """Streams of single targets are what was sent, and a gripper stops short of its path on an object."""
    for state, command in limb.target_of.items():
        if command.fields.spec.on_change and not limb.is_gripper:
            misses = np.abs(limb.tracks[state].at(grid.next_ns[rows] + _LAGS_NS[:, None]) - actions[command][rows])
            if len(off_ns := grid.rows_ns[rows][misses.min(axis=0) > limb.still_within[state]]):
                detail = (
                    f"gives a path that {state.topic} does not follow from {{}} to {{}}, as with speed scaling; record "
                    "the controller's state, whose reference is the true setpoint, or trim or discard the episode"
                )
                detail += ". If the part grasps, end its name in gripper" * (len(limb.state) < 3)
                yield Lapse(command.topic, int(off_ns[0]), int(off_ns[-1]), detail)
                return


def _astray(limb: Limb, far: float, first_ns: int, last_ns: int) -> Iterator[Lapse]:
    """In an arm that has followed its targets there and back, a joint moves `far` away from all recent ones.

    One that is blocked or slow does not move away. One with another zero or scale moves along with its target.
    """
    at_ns = np.arange(first_ns, last_ns + 1, _STEP_NS)
    courses = {state: _Course.of(limb, state, at_ns) for state in limb.target_of}
    followers = [state for state, course in courses.items() if course.has_followed(far / 2)]
    for state, (path, recent, beyond, is_near, flows) in courses.items() if followers else ():
        command = limb.target_of[state]
        if np.abs(np.diff(limb.tracks[command].values)).max(initial=0) > np.pi * limb.radian:
            continue  # an endless joint may take the other way round
        if state not in followers and (not is_near.any() or _is_related(path, recent)):
            continue
        away = np.diff(path, prepend=path[0]) * np.sign(beyond)
        for first, last in runs(~is_near & flows):
            run = slice(first, last + 1)
            if np.abs(beyond[run]).max() > far and _greatest_rise(away[run].cumsum()) > far / 2:
                detail = (
                    f"does not ask for what {state.topic} does from {{}} to {{}}; does something else move the arm? "
                    "Trim or discard the episode"
                )
                yield Lapse(command.topic, int(at_ns[first]), int(at_ns[last]), detail)
                return


class _Course(NamedTuple):
    """One joint beside its targets, at even times."""

    path: Floats
    recent: Floats  # a row of targets for each age
    beyond: Floats  # how far the path is outside those
    is_near: Flags
    flows: Flags  # whether commands are coming, since a silence is judged apart

    @classmethod
    def of(cls, limb: Limb, state: Column, at_ns: Times) -> "_Course":
        path, targets = limb.tracks[state].at(at_ns), limb.tracks[limb.target_of[state]]
        recent = targets.at(at_ns - _RECENT_NS[:, None])
        beyond = path - path.clip(recent.min(axis=0), recent.max(axis=0))
        flows = np.r_[False, np.diff(targets.times_ns) <= PAUSE_NS, False][np.searchsorted(targets.times_ns, at_ns)]
        return cls(path, recent, beyond, np.abs(beyond) <= limb.still_within[state], flows)

    def has_followed(self, swing: float) -> bool:
        stretches = (self.path[first : last + 1] for first, last in runs(self.is_near & self.flows))
        return any(_there_and_back(stretch) > swing for stretch in stretches)


def _is_related(one: Floats, delayed: Floats) -> bool:
    """Whether it goes along with any row of the other, on whatever scale."""
    moving = delayed[np.ptp(delayed, axis=1) > 0]
    return bool(np.ptp(one) > 0 and len(moving) and np.abs(np.corrcoef(one, moving)[0, 1:]).max() > _RELATED)


def _standstills(limb: Limb, first_ns: int, last_ns: int, *, commands: bool) -> Iterator[tuple[int, int]]:
    """The long times in which all readings of one side repeat exactly, after that side has moved."""
    columns = list(limb.target_of.values() if commands else limb.target_of)
    times_ns = limb.tracks[columns[0]].times_ns
    changes = np.asarray(np.diff([limb.tracks[column].at(times_ns) for column in columns]).any(axis=0))
    for first, last in runs(~changes):
        start_ns, end_ns = max(int(times_ns[first]), first_ns), min(int(times_ns[last + 1]), last_ns)
        is_long = end_ns - start_ns > RESPONSE_NS
        if is_long and changes[:first].sum() > 2 and limb.moves(-np.inf, start_ns, commands=commands):
            yield start_ns, end_ns


def _hung_leader(limb: Limb, far: float, first_ns: int, last_ns: int) -> Iterator[Lapse]:
    """The joints come to its last reading, and then go `far` from it. One that overshoots had further to come."""
    for start_ns, end_ns in _standstills(limb, first_ns, last_ns, commands=True):
        for state, command in limb.target_of.items():
            target = limb.tracks[command].at(np.array([start_ns]))
            distance = np.abs(limb.tracks[state].between(start_ns, end_ns) - target)
            has_come = np.minimum.accumulate(distance) <= limb.still_within[state]
            if (distance[has_come] > distance[:1].max(initial=far)).any():
                yield Lapse(command.topic, start_ns, end_ns, _repeats_while(state))


def _hung_arm(episode: RobotEpisode, limb: Limb, far: float, first_ns: int, last_ns: int) -> Iterator[Lapse]:
    """Its target goes `far` on, and no obstacle explains that.

    A blocked joint follows a target that draws back, and does not leap afterwards. Nor do most stop at one instant.
    """
    for start_ns, end_ns in _standstills(limb, first_ns, last_ns, commands=False):
        furthest, cut_short, is_unexplained = 0.0, 0, False
        for state, command in limb.target_of.items():
            times_ns, path = limb.tracks[state]
            first, last = np.searchsorted(times_ns, [start_ns, end_ns], "right") - 1
            misses = limb.tracks[command].between(start_ns, end_ns - PAUSE_NS) - path[last]
            nearer, further = sorted((misses.max(initial=0), -misses.min(initial=0)))
            leap = limb.jump(state, episode.limits, _travel(times_ns[last : last + 2]))
            is_unexplained |= nearer > far or (end_ns < last_ns and _travel(path[last : last + 2]) > leap)
            cut_short += further > limb.still_within[state] and _travel(path[max(first - 2, 0) : first + 1]) > 0
            furthest = max(furthest, further)
        if furthest > far and (is_unexplained or 2 * cut_short > len(limb.target_of)):
            detail = f"{_repeats_while(command)}. If the part grasps, end its name in gripper"
            yield Lapse(state.topic, start_ns, end_ns, detail, "frozen_state")


def _repeats_while(other: Column) -> str:
    return f"repeats one value from {{}} to {{}} while {other.topic} moves on; trim or discard the episode"


def _crossed(grid: Grid, limb: Limb, actions: Filled, rows: slice) -> Iterator[Lapse]:
    """A joint that keeps to another column of the action, as when two arms or a list's order are mixed up."""
    for name, state in limb.state.items():
        paths = limb.tracks[state].at(grid.next_ns[rows] + _LAGS_NS[:, None])
        if state not in limb.target_of or not np.ptp(paths, axis=1).min() > 4 * limb.still_within[state]:
            continue
        own = actions[command := limb.target_of[state]][rows]
        if not np.ptp(own) > 0 or _is_related(own, paths):
            continue
        misses = {column: np.abs(paths - values[rows]).mean(axis=1).min() for column, values in actions.items()}
        for other in (column for column in misses if misses[column] < _SAME_MISS * min(paths.std(), misses[command])):
            detail = (
                f"does not move {name} from {{}} to {{}}: that follows {other.entry}, and not {command.entry}; "
                "correct the part's joints or command in the robot file, or discard the episode"
            )
            yield Lapse(command.topic, int(grid.rows_ns[rows][0]), int(grid.rows_ns[rows][-1]), detail)
            return
