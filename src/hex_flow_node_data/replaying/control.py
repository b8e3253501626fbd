"""Commands that steer a replay."""

import math
from typing import Any, TypedDict

from ..errors import DataError
from ..messages.json.documents import parse_command
from .plan import ReplayPlan
from .player import Player

_ARGUMENTS = {"pause": (), "resume": (), "step": ("count",), "seek": ("to_s",), "speed": ("speed",), "status": ()}


class ReplayStatus(TypedDict):
    state: str  # waiting, playing or paused
    path: str | None
    position_s: float
    duration_s: float
    speed: float


class Control:
    def __init__(self, player: Player, plan: ReplayPlan) -> None:
        self._player = player
        self._plan = plan

    def obey_json(self, payload: bytes) -> None:
        op, arguments = parse_command(payload, _ARGUMENTS)
        self.obey(op, **arguments)

    def obey(self, op: str, **arguments: Any) -> None:
        """Raises DataError, and changes nothing, for a bad or refused command."""
        player = self._player
        if op in ("pause", "resume"):
            player.change(paused=op == "pause")
        elif op == "step":
            count = int(_number(arguments, "count", 1, default=1))
            if count > 1:
                self._plan.refuse_jump("a step of several messages")
            player.step(count)
        elif op == "speed":
            self._plan.check_speed(speed := _number(arguments, "speed", 0))
            player.change(speed=speed)
        elif op == "seek":
            self._plan.refuse_jump("seeking")
            if player.reader is None:
                raise DataError("the replay has not started yet")
            player.seek(player.reader.time_ns(_number(arguments, "to_s", 0)))

    def status(self) -> ReplayStatus:
        player, reader = self._player, self._player.reader
        return {
            "state": "paused" if player.playhead.paused else "playing" if reader else "waiting",
            "path": str(reader.path) if reader else None,
            "position_s": round((player.position_ns - reader.start_ns) / 1e9, 3) if reader else 0.0,
            "duration_s": reader.duration_s if reader else 0.0,
            "speed": player.playhead.speed,
        }


def _number(arguments: dict[str, Any], name: str, least: float, default: float | None = None) -> float:
    value = arguments.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value < math.inf:
        raise DataError(f"{name} must be a number, {least} or more, not {value!r:.60}")
    return float(value)
