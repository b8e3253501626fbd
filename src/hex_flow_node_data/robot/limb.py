"""A part of the robot with the columns that one episode has of it, and what counts as its moving."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..settings.thresholds import Thresholds
from .description import RADIAN_IN, Part
from .fields import SPEEDS, Column, Track

PAUSE_NS = 250e6  # no control loop is slower, and no hiccup is longer
RESPONSE_NS = 1e9  # a robot has begun to follow a command within this
_SLOWEST_MOVE_NS = 60e9  # a lift has reached its goal within this
_FINGER_SHARE = 0.2  # of an arm's least motion
_NOISE_BENDS = 5  # noise stays within this many of its usual second differences


@dataclass(frozen=True, eq=False)
class Limb:
    name: str
    part: Part
    state: dict[str, Column]  # by their names in a row
    command: dict[str, Column]  # empty if no topic holds it
    moved_rad: float = Thresholds.moved_rad

    @cached_property
    def tracks(self) -> dict[Column, Track]:
        """The angle of a wheel or an endless joint may wrap around, which is no motion."""
        tracks = {column: column.track for column in (*self.state.values(), *self.command.values())}
        if (turn := {"rad": 2 * np.pi, "deg": 360}.get(self.part.unit)) and not self.is_gripper:
            for column in (column for column in tracks if column.joint_like):
                turns = np.diff(values := tracks[column].values, prepend=values[:1]) / turn
                wraps = np.sign(turns) * (np.abs(np.abs(turns) - 1) < 0.25)
                tracks[column] = tracks[column]._replace(values=values - turn * np.cumsum(wraps))
        return tracks

    @cached_property
    def on_change(self) -> set[Column]:
        sides = {"state": self.state, "command": self.command}
        return {column for side in sides if self.part.on_change in (True, side) for column in sides[side].values()}

    @property
    def timeout_s(self) -> float | None:
        return next((c.fields.facts.timeout_s for c in self.command.values()), None) or self.part.timeout_s

    @property
    def is_gripper(self) -> bool:
        """One may stop short of its command, on an object."""
        return self.name.endswith("gripper")

    @property
    def is_velocity(self) -> bool:
        return self.part.kind == "velocity" or bool(self.timeout_s)

    @cached_property
    def target_of(self) -> dict[Column, Column]:
        """For each column of the state that has one, the column of the command that sets it."""
        states, commands = list(self.state.values()), list(self.command.values())
        if self.part.kind == "position" and not self.is_velocity and len(commands) in (1, len(states)):
            return dict(zip(states, commands * len(states), strict=False))
        by_name = {command.within_topic: command for command in commands}
        return {state: by_name[state.within_topic] for state in states if state.within_topic in by_name}

    @cached_property
    def travel(self) -> float:
        """Of the joint that travels furthest in the episode."""
        paths = [self.tracks[column].values for column in self.state.values() or self.command.values()]
        return max((float(np.ptp(path)) for path in paths if len(path)), default=0.0)

    @property
    def radian(self) -> float:
        return RADIAN_IN[self.part.unit] or self.travel

    def tick(self, column: Column) -> float:
        """How far an encoder's readings stray while it stands between two of its counts."""
        steps = np.abs(np.diff(self.tracks[column].values))
        dither = 2.5 * float(steps[steps > 0].min()) if steps.any() else 0.0
        return dither if self.part.unit == "other" else min(dither, Thresholds.moved_rad * self.radian)

    def noise(self, column: Column) -> float:
        """How far its readings stray while it stands still."""
        bends = np.abs(np.diff(self.tracks[column].values, 2))
        return max(_NOISE_BENDS * float(np.median(bends)), self.tick(column)) if len(bends) else 0.0

    @cached_property
    def still_within(self) -> dict[Column, float]:
        """A part that travels little in the whole episode, such as a finger, moves if it covers a quarter of that."""
        share = np.clip(self.travel / 4 / (Thresholds.moved_rad * self.radian or 1), 0.1, 1)
        return {column: max(self.moved_rad * self.radian * share, self.noise(column)) for column in self.tracks}

    def jump(self, column: Column, limits: Thresholds, interval_ns: Any) -> Any:
        """The least step between two readings that no joint makes."""
        reach = np.maximum(limits.jump_rad, limits.jump_rad_s * interval_ns / 1e9) * self.radian
        return np.maximum(reach, self.noise(column) if self.part.unit == "other" else self.tick(column))

    def moves(self, start_ns: float, end_ns: float, *, commands: bool = False) -> bool:
        """Whether its state does between two times, or with `commands` its target."""
        for column in (self.command if commands else self.state).values():
            path = self.tracks[column].between(start_ns, end_ns)
            if column.field in SPEEDS and len(path):
                if np.abs(path).max() > max(2 * self.moved_rad, self.noise(column)):
                    return True
            elif len(path) and np.ptp(path) > self.still_within[column]:
                return True
        return False

    @property
    def is_used(self) -> bool:
        """Whether its state moves at all in the episode. A finger that has never opened before may be in metres."""
        least = self.moved_rad * (_FINGER_SHARE if self.is_gripper else self.radian)
        return self.travel > least and self.moves(-np.inf, np.inf)

    def _answers(self, state: Column) -> tuple[Floats, Floats]:
        """Each target, and where the state came to for it: a second later or by the next one, whichever is nearer."""
        sent_ns, targets = self.tracks[self.target_of[state]]
        next_ns = np.append(sent_ns[1:], sent_ns[-1] + int(_SLOWEST_MOVE_NS))
        soon, late = (self.tracks[state].at(at) for at in (np.minimum(next_ns, sent_ns + int(RESPONSE_NS)), next_ns))
        return targets, np.where(np.abs(soon - targets) < np.abs(late - targets), soon, late)

    @cached_property
    def comes_to_its_targets(self) -> bool:
        """Whether the state usually comes to where the command says, as fingers in metres and a trigger do not."""
        is_telling = not self.is_used  # else a target of zero is no evidence, since that is zero on any scale
        for state, command in self.target_of.items():
            if len(self.tracks[command].values):
                targets, reached = self._answers(state)
                if not np.abs(reached - targets).mean() <= max(self.travel / 4, self.still_within[state]):
                    return False
                is_telling |= np.abs(targets).max() > self.still_within[state]
            elif (state.field, len(self.state)) != (command.field, len(self.command)):
                return False
        return bool(self.target_of and is_telling)

    @cached_property
    def is_one_quantity(self) -> bool:
        """A gripper need only come to one end of its command's range, since an object may bar the other."""
        if self.comes_to_its_targets or not self.is_gripper:
            return self.comes_to_its_targets
        for state in (state for state, command in self.target_of.items() if len(self.tracks[command].values)):
            targets, reached = self._answers(state)
            for end in (end for end in (targets.min(), targets.max()) if abs(end) > np.ptp(targets) / 10):
                is_at_end = np.abs(targets - end) <= np.ptp(targets) / 10
                if np.median(np.abs(reached - targets)[is_at_end]) <= abs(end) / 10:
                    return True
        return False

    def shares_zero(self, state: Column) -> bool:
        """Whether a command of zero keeps the state at zero, as with an open gripper that is then told to close.

        Its way back shows that. With none, it must go a tenth of the way from zero to its target, and not past it.
        """
        if not len(self.tracks[self.target_of[state]].values):
            return False
        targets, reached = self._answers(state)
        is_away = np.abs(reached) > self.still_within[state]
        if (is_back := np.maximum.accumulate(is_away) & ~is_away).any():
            return bool(np.median(np.abs(targets[is_back])) <= np.ptp(targets) / 10)
        furthest = np.abs(targets).argmax()
        way, gone = abs(targets[furthest]), reached[furthest] * np.sign(targets[furthest])
        return bool(is_away[furthest] and way / 10 < gone <= way + self.still_within[state])
