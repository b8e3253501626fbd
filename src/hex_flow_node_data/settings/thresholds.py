"""The thresholds of `check` and `report`. Each is an option, and has its reason in the manual."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import DataError


def _threshold(default: float, meaning: str, reason: str) -> Any:
    return field(default=default, metadata={"meaning": meaning, "reason": reason})


def option_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Thresholds:
    tolerance_ms: float = _threshold(15, "Samples further apart are not paired.", "Just under half a frame at 30 Hz.")
    gap_periods: float = _threshold(
        1.5, "A longer interval is a gap.", "Half way to one missing sample. One that is only late is none."
    )
    short_s: float = _threshold(
        0.5, "A stream that misses more at either end is short.", "Above any camera's latency. At least 3 periods."
    )
    dead_s: float = _threshold(
        1, "A sensor that is silent or black for longer is an error.", "A whole grasp fits in it. At least 5 periods."
    )
    step_ms: float = _threshold(20, "A lasting change of a clock above this is a step.", "Above scheduling noise.")
    lost_share: float = _threshold(
        0.05, "A larger share of dropped or malformed messages is an error.", "Beyond it, held values shape the data."
    )
    missing_share: float = _threshold(
        0.25,
        "A camera with a larger share of missing or black frames is an error.",
        "It is no longer that camera's rate.",
    )
    late_ms: float = _threshold(250, "A topic that always arrives later is a warning.", "Above any camera's latency.")
    moved_rad: float = _threshold(
        0.05, "The robot moves if a joint travels further.", "Visible in a picture. A finger needs less."
    )
    frozen_s: float = _threshold(
        1, "Unchanged for this long is frozen.", "Real sensors have noise; drivers repeat a frame or two."
    )
    black_level: float = _threshold(
        10, "A frame with nothing brighter is black.", "Above a capped lens's noise, of 255."
    )
    jump_rad: float = _threshold(0.2, "A joint jumps if it moves this far in one sample…", "Far above encoder noise.")
    jump_rad_s: float = _threshold(10, "…and faster than this.", "Beyond the joint speed of teleoperated arms.")
    rate_share: float = _threshold(
        0.2, "A rate this far from the folder's is inconsistent.", "Separates 30 from 20 Hz, but not from 29.7."
    )
    held_share: float = _threshold(
        0.05, "An episode with a larger share of held rows is doubtful.", "A busy computer loses a frame now and then."
    )
    idle_s: float = _threshold(
        3, "A longer stillness at either end is idle.", "Time to reach from the key to the leader arm."
    )
    length_ratio: float = _threshold(
        2.5,
        "An episode this many times longer or shorter than its task's median is odd.",
        "A second attempt doubles a take.",
    )

    def __post_init__(self) -> None:
        for item in fields(self):
            if not 0 <= (value := getattr(self, item.name)) < math.inf:
                raise DataError(f"`{item.name}` must be a number, 0 or more, not {value}")
