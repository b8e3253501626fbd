"""Stands between a policy and a robot that obeys anything. No I/O: wishes and measurements go in, targets come out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import DataError

_TURN = 7  # in radians, and a little more: no joint in the set's unit starts further than this from its range
_SHORTEST_QUATERNION = 0.5  # a shorter one is too far from any rotation to say which is meant


@dataclass(frozen=True)
class Bounds:
    """What one column of the action may do."""

    name: str
    min: float
    max: float
    speed: float  # in its unit a second
    distance: float = np.inf  # from its measured state; infinite if no state measures it
    initial: float | None = None  # where it starts if no state measures it
    is_velocity: bool = False
    is_gripper: bool = False


class Hold(NamedTuple):
    """The targets that a robot still has from an earlier stretch, or NaN, and where it was when it got them."""

    targets: Floats
    measured: Floats


class Guard:
    """For one stretch in which a policy drives. A `measured` has the state of each column, or NaN."""

    def __init__(
        self,
        bounds: Sequence[Bounds],
        quaternions: Sequence[Sequence[int]],
        fps: float,
        measured: Floats,
        *,
        is_resumed: bool = False,
        held: Hold | None = None,
    ) -> None:
        """Each of the `quaternions` is four columns. If it `is_resumed`, the robot has left its initial position.

        A gripper goes on from the target that it has `held`, since its measured position would loosen its grip. Not so
        if it has been moved away from that.
        """
        self._min = np.array([column.min for column in bounds], float)
        self._max = np.array([column.max for column in bounds], float)
        self._stride = np.array([column.speed / fps for column in bounds], float)
        self._distance = np.array([column.distance for column in bounds], float)
        self._is_velocity = np.array([column.is_velocity for column in bounds])
        self._is_gripper = np.array([column.is_gripper for column in bounds])
        self._quaternions = [list(columns) for columns in quaternions]
        if held is not None:
            squeeze = np.fmin(1.5 * np.abs(held.targets - held.measured), self._distance)  # a soft thing springs back
            squeezes = self._is_gripper & (np.abs(held.targets - measured) <= squeeze + self._stride)
            is_unmeasured = np.isinf(self._distance) & (self._is_gripper | (not is_resumed))
            measured = np.where(squeezes | is_unmeasured, held.targets, measured)
        self._target = np.array(
            [_start(column, state, is_resumed) for column, state in zip(bounds, measured, strict=True)]
        )

    def step(self, wish: Floats, measured: Floats) -> Floats:
        """The next target, which lies between the last one and the wish."""
        if wish.shape != self._target.shape or not np.isfinite(wish).all():
            raise DataError(f"an action must be {len(self._target)} finite numbers")
        last = np.where(np.isnan(self._target), np.clip(wish, self._min, self._max), self._target)
        self._target = last
        # The range comes before the speed, so that an arm which starts outside its range does not jump into it.
        target = np.clip(self._on_our_side(wish), self._min, self._max)
        target = np.clip(target, *self._leash(measured))
        slowest, fastest = last - self._stride, last + self._stride
        target = np.clip(  # a velocity may always stop at once
            target,
            np.where(self._is_velocity, np.minimum(slowest, 0), slowest),
            np.where(self._is_velocity, np.maximum(fastest, 0), fastest),
        )
        for columns in self._quaternions:
            length = np.linalg.norm(target[columns])
            target[columns] = target[columns] / length if length > _SHORTEST_QUATERNION else last[columns]
        self._target = target
        return target.copy()

    def pause(self) -> Floats:
        """While the next wish is awaited: positions stay, and velocities are zero."""
        self._target = np.where(self._is_velocity, 0.0, self._target)
        return self._target.copy()

    def hold(self, measured: Floats) -> Floats:
        """The last target: an arm stays where it is, and a gripper keeps its grip.

        A reading that is much further from the target than the arm has ever been is not believed.
        """
        is_believed = np.abs(measured - self._target) <= 2 * self._distance + self._stride
        is_arm = is_believed & ~self._is_gripper & ~self._is_velocity
        self._target = np.where(is_arm, measured, self._target)
        return self.pause()

    def _leash(self, measured: Floats) -> tuple[Floats, Floats]:
        """A target waits for a blocked arm. It is never pulled along, or it would follow an arm that sags."""
        last, is_free = self._target, np.isinf(self._distance)
        is_known = np.isfinite(measured) & ~is_free
        low = np.minimum(last, np.where(is_known, measured, last) - np.where(is_known | is_free, self._distance, 0))
        high = np.maximum(last, np.where(is_known, measured, last) + np.where(is_known | is_free, self._distance, 0))
        return low, high

    def _on_our_side(self, wish: Floats) -> Floats:
        """A quaternion's negative is the same rotation, but the way to it leads through every other."""
        wish = wish.copy()
        for columns in self._quaternions:
            if np.clip(wish[columns], -1, 1) @ self._target[columns] < 0:
                wish[columns] *= -1
        return wish


def refuse_other_units(bounds: Sequence[Bounds], measured: Floats) -> None:
    for column, state in zip(bounds, measured, strict=True):
        if abs(state) > _TURN + 3 * max(abs(column.min), abs(column.max)):
            raise DataError(
                f"{column.name} is at {state:g}, far from its range of {column.min:g} to {column.max:g}; "
                "has its driver another unit than in the set?"
            )


def _start(column: Bounds, measured: float, is_resumed: bool) -> float:
    if column.is_velocity:
        return 0.0
    if np.isfinite(measured):
        return float(measured)
    if np.isinf(column.distance) and column.initial is not None and not is_resumed:
        return column.initial
    if np.isinf(column.distance) and column.is_gripper:
        return np.nan  # it starts at the first wish, since any other start could drop what it holds
    raise DataError(f"the position of {column.name} is not known, so its first target could be a jump")
