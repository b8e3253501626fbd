"""What an export was asked for, and what each episode's job is given."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from ..episodes.selection import TopicChoice
from ..errors import DataError
from ..importing.convert import COLOR_CODECS
from ..jobs.places import Place
from ..settings.thresholds import option_of
from ..timing.clocks import Events
from ..timing.pairing import RULES

_ALLOWED = {
    "rule": RULES,
    "action": ("command", "next-state"),
    "color_codec": COLOR_CODECS,
    "state_format": ("json", "flatbuffer"),
}
_NUMBERS = ("val_fraction", "fps", "depth_max_m", "tolerance_ms", "max_hold_s")
# Option → the formats that it applies to
_ONLY_FOR = {
    **dict.fromkeys(("fps", "action", "action_field", "depth", "depth_max_m"), ("lerobot",)),
    **dict.fromkeys(("tolerance_ms", "rule", "max_hold_s"), ("lerobot", "npz")),
    **dict.fromkeys(("color_codec", "state_format"), ("mcap",)),
    "events": ("lerobot", "hdf5", "npz"),
}


@dataclass(frozen=True)
class Options:
    format: str
    topics: TopicChoice
    val_fraction: float = 0.0
    fps: int | None = None
    action: str = "command"
    action_field: tuple[str, ...] = ()
    depth: bool = False
    depth_max_m: float = 4.095  # 12 bits in steps of a millimetre
    tolerance_ms: float | None = None
    rule: str = "nearest"
    max_hold_s: float | None = None
    events: dict[str, Events] | None = None
    color_codec: str | None = None
    state_format: str | None = None

    def __post_init__(self) -> None:
        for item in fields(self)[2:]:
            option, value = option_of(item.name), getattr(self, item.name)
            if value == item.default:
                continue
            if self.format not in (formats := _ONLY_FOR.get(item.name, (self.format,))):
                raise DataError(f"{option} applies to --format {' and '.join(formats)} only")
            if value not in (allowed := _ALLOWED.get(item.name, (value,))):
                raise DataError(f"{option} {value!r} is not valid: expected {', '.join(allowed)}")
            if item.name in _NUMBERS and not (isinstance(value, Real | float) and 0 <= float(value) < math.inf):
                raise DataError(f"{option} must be a number, 0 or more, not {value!r}")
        if self.val_fraction >= 1:
            raise DataError(f"--val-fraction must be below 1, not {self.val_fraction}")
        if self.fps is not None and not (1 <= self.fps <= 1000 and self.fps == int(self.fps)):
            raise DataError(f"--fps must be a whole number from 1 to 1000, not {self.fps}")
        if self.action_field and self.action != "command":
            raise DataError("--action-field picks a field of the commands, so it excludes --action next-state")
        if not self.depth_max_m:
            raise DataError("--depth-max-m must be above 0")
        if self.depth_max_m != Options.depth_max_m and not (self.depth or "video" in self.topics.listed):
            raise DataError("--depth-max-m needs --depth")


@dataclass(frozen=True)
class Job:
    source: Place
    fingerprint: str  # changes if the file does
    labels: dict[str, Any]
    kinds: dict[str, str]  # the topics to export
    split: str = "train"
    layout: Any = None  # what the format has settled for this episode

    @property
    def stem(self) -> str:
        return self.source.name.removesuffix(".partial").removesuffix(".mcap")


Notes = dict[str, Any]  # about one episode, for export.json
