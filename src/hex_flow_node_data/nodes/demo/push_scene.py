"""The demo's task: push a disc onto a mark, seen from above. No I/O: time passes when `advance` is called."""

import numpy as np
from numpy.typing import NDArray

from ...arrays import Pixels

Point = NDArray[np.float64]  # x and y in metres, on a table of one by one

SIDE = 64  # of the camera's picture
_PUSHER_M, _DISC_M, _MARK_M = 0.04, 0.07, 0.09  # radii
_TOUCH_M = _PUSHER_M + _DISC_M
_SOLVED_M = 0.06  # between the centres of the disc and the mark
_LAG_S = 0.05  # of the pusher behind its target
_LEAD_M = 0.04  # the furthest that the operator's target is from the pusher
_TREMOR_M = 0.01  # a policy learns to recover only from an operator who strays
_TABLE, _MARK, _DISC, _PUSHER = (200, 200, 200), (40, 190, 70), (225, 50, 40), (40, 80, 230)
_CENTRES = (np.arange(SIDE) + 0.5) / SIDE


class PushScene:
    def __init__(self, random: np.random.Generator) -> None:
        """A new start."""
        self._random = random
        self.pusher: Point = random.uniform((0.25, 0.06), (0.75, 0.14))
        self.disc: Point = random.uniform((0.3, 0.32), (0.7, 0.45))
        self.mark: Point = random.uniform((0.2, 0.7), (0.8, 0.85))
        self.target: Point = self.pusher.copy()
        self._tremor: Point = np.zeros(2)

    @property
    def is_solved(self) -> bool:
        return bool(np.linalg.norm(self.disc - self.mark) < _SOLVED_M)

    def advance(self, seconds: float) -> None:
        """The disc slides only while it is pushed, straight away from the pusher."""
        self.pusher = self.pusher + (self.target - self.pusher) * (1 - np.exp(-seconds / _LAG_S))
        apart = self.disc - self.pusher
        if 0 < (distance := np.linalg.norm(apart)) < _TOUCH_M:
            self.disc = self.pusher + apart * _TOUCH_M / distance

    def picture(self) -> Pixels:
        """RGB, with y upwards."""
        pixels = np.full((SIDE, SIDE, 3), _TABLE, float)
        shapes = ((self.mark, _MARK_M, _MARK), (self.disc, _DISC_M, _DISC), (self.pusher, _PUSHER_M, _PUSHER))
        for (x, y), radius, colour in shapes:
            distance = np.hypot(_CENTRES[None] - x, _CENTRES[::-1, None] - y)
            cover = np.clip((radius - distance) * SIDE + 0.5, 0, 1)[..., None]
            pixels += cover * (colour - pixels)
        return pixels.round().astype(np.uint8)

    def operators_target(self) -> Point:
        """Gets behind the disc, and pushes as far as it is lined up with the mark."""
        forward = (self.mark - self.disc) / max(float(np.linalg.norm(self.mark - self.disc)), 1e-9)
        sideways = np.array([forward[1], -forward[0]])
        ahead_m, aside_m = (self.pusher - self.disc) @ forward, (self.pusher - self.disc) @ sideways
        lined_up = np.exp(-((aside_m / 0.05) ** 2))
        is_clear = np.clip(-ahead_m / _DISC_M, 0, 1)  # from beside the disc, it backs off first
        wanted_ahead_m = -_TOUCH_M - 0.03 + 0.065 * lined_up
        move = (wanted_ahead_m - ahead_m) * forward - 1.2 * is_clear * aside_m * sideways
        move *= min(1.0, _LEAD_M / max(float(np.linalg.norm(move)), 1e-9))
        self._tremor = 0.6 * self._tremor + 0.8 * self._random.normal(0, _TREMOR_M, 2)
        target: Point = self.pusher + move + self._tremor
        return target
