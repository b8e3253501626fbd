"""What a training row is made of. Every entry is optional; the defaults are worked out from each episode."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from ..episodes.selection import TopicChoice
from ..errors import DataError, suggest
from ..timing.pairing import RULES

STATE, ACTION = "observation.state", "action"
IMAGES = "observation.images."
ACTION_SOURCES = ("command", "next-state")
MAX_FPS = 1000


@dataclass(frozen=True)
class CameraRecipe:
    topic: str
    size: tuple[int, int] | None = None  # width and height, after the crop
    crop: tuple[int, int, int, int] | None = None  # x, y, width, height


@dataclass(frozen=True)
class TopicRecipe:
    names: tuple[str, ...] = ()  # of its joints
    on_change: bool | None = None
    initial: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # field → its value before the first message
    near: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # field → a quaternion whose sign it takes
    quaternions: bool | None = None  # False: all its signs stay as they came
    timeout_s: float | None = None  # a velocity command is zero after this long a silence


@dataclass(frozen=True)
class Recipe:
    fps: float | None = None
    robot_type: str | None = None
    cameras: Mapping[str, CameraRecipe] | None = None  # by feature key
    features: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # key → "topic", "topic.field", …
    topics: Mapping[str, TopicRecipe] = field(default_factory=dict)
    action: str = "command"
    depth: bool = False
    depth_max_m: float = 4.095  # 12 bits in steps of a millimetre
    tolerance_ms: float | None = None
    rule: str = "nearest"
    max_hold_s: float | None = None
    # These have no entry in a file. They come from arguments, and win over `cameras` and `features`.
    choice: TopicChoice = field(default_factory=lambda: TopicChoice({}))
    action_field: tuple[str, ...] = ()  # "field" for every command, or "topic=field" for one
    reference: str | None = None  # the topic that rows follow; by default the slowest camera

    def topic(self, name: str) -> TopicRecipe:
        """A ROS name's leading slash is optional."""
        return self.topics.get(name) or self.topics.get(name.removeprefix("/")) or TopicRecipe()

    def with_arguments(self, **arguments: Any) -> "Recipe":
        """Those that are not None replace the entries of their name."""
        given = {name: value for name, value in arguments.items() if value is not None}
        for name, value in given.items():
            check_entry(name, value, f"`{name}`")
        recipe = replace(self, **given)
        if recipe.action_field and recipe.action != "command":
            raise DataError("`action_field` picks a field of the commands, so it excludes `action='next-state'`")
        if "depth_max_m" in given and not (recipe.depth or recipe.cameras or "video" in recipe.choice.listed):
            raise DataError("`depth_max_m` needs `depth`")
        return recipe


def check_entry(name: str, value: Any, title: str) -> None:
    """For the entries that hold one value, whether they come from a file or from an argument."""
    if (allowed := {"rule": RULES, "action": ACTION_SOURCES}.get(name)) and value not in allowed:
        raise DataError(f"{title} {value!r} is not valid: expected {', '.join(allowed)}{_nearest(value, allowed)}")
    is_number = isinstance(value, Real) and 0 <= float(value) < math.inf
    if name in ("depth_max_m", "tolerance_ms", "max_hold_s") and not is_number:
        raise DataError(f"{title} must be a number, 0 or more, not {value!r}")
    if name == "fps" and not (is_number and 1 <= value <= MAX_FPS and value == int(value)):
        raise DataError(f"{title} must be a whole number from 1 to {MAX_FPS}, not {value!r}")
    if name == "depth_max_m" and not value:
        raise DataError(f"{title} must be above 0")


def _nearest(value: Any, allowed: tuple[str, ...]) -> str:
    hint = suggest(str(value), allowed)
    return f"; {hint}" if hint.endswith("?") else ""
