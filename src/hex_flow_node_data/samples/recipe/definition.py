"""What a training row is made of. Every entry is optional; the robot's parts are the default."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from ...contract.definition import Contract
from ...episodes.folder.filters import TopicChoice
from ...episodes.folder.outline import Outline, refuse_unknown_topics
from ...errors import DataError
from ...robot.description import ACTION, IMAGES, NEXT_STATE, Robot, TopicFacts
from ...robot.fields import split_entry
from ...settings.entries import choice
from ...timing.pairing import RULES

ENVIRONMENT = "observation.environment_state"  # what LeRobot's ACT looks at if there is no camera
MAX_FPS = 1000


def is_action(key: str) -> bool:
    return key.partition(".")[0] == ACTION


@dataclass(frozen=True)
class CameraRecipe:
    topic: str  # or the robot's name for it
    size: tuple[int, int] | None = None  # width and height, after the crop
    crop: tuple[int, int, int, int] | None = None  # x, y, width, height


@dataclass(frozen=True)
class Recipe:
    fps: float | None = None
    depth_max_m: float = 4.095  # 12 bits in steps of a millimetre
    tolerance_ms: float | None = None
    max_hold_s: float | None = None
    robot_type: str | None = None
    action: str = "command"
    rule: str = "nearest"
    depth: bool = False
    cameras: Mapping[str, CameraRecipe] | None = None  # by feature key; None: the robot's
    features: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # key → "topic", "topic.field", …
    topics: Mapping[str, TopicFacts] = field(default_factory=dict)
    robot: Robot | None = None
    contract: Contract | None = None  # of the set that it was stored with; rows do not depend on it
    # No file has these two entries.
    reference: str | None = None  # the topic that rows follow, if not the slowest camera
    at_rest: tuple[str, ...] = ()  # a draft's parts that have no command, and that stood still in its takes

    @property
    def whole_robot(self) -> Robot:
        """With what this recipe says of its topics."""
        return (self.robot or Robot()).with_topics(self.topics)

    @property
    def shown(self) -> dict[str, CameraRecipe]:
        """The cameras, each with its topic."""
        topics = (self.robot and self.robot.cameras) or {}
        listed = {IMAGES + name: CameraRecipe(name) for name in topics} if self.cameras is None else self.cameras
        return {key: replace(camera, topic=topics.get(camera.topic, camera.topic)) for key, camera in listed.items()}

    def with_arguments(self, **arguments: Any) -> "Recipe":
        """Those that are not None replace the entries of their name."""
        given = {name: value for name, value in arguments.items() if value is not None}
        for name, value in given.items():
            check_entry(name, value, f"`{name}`")
        return replace(self, **given)


@dataclass(frozen=True)
class Asked:
    """What a caller said of the rows. Its recipe has the flags that are entries of one; the others are here."""

    recipe: Recipe = field(default_factory=Recipe)
    robot: Robot | None = None
    choice: TopicChoice = field(default_factory=lambda: TopicChoice({}))
    action_field: tuple[str, ...] = ()  # "field" for every command, or "topic=field" for one

    def __post_init__(self) -> None:
        if self.action_field and self.recipe.action != "command":
            raise DataError("`action_field` picks a field of the commands, so it excludes `action='next-state'`")

    def refuse_misspelt_topics(self, outlines: Iterable[Outline]) -> None:
        """A topic need not be in any episode if a feature takes its initial value."""
        known = [name for outline in outlines for name in (*outline.specs, *outline.silent)]
        entries, topics = [entry for some in self.recipe.features.values() for entry in some], self.recipe.topics
        named = [n for n in topics if not (topics[n].initial and any(split_entry(entry, [n]) for entry in entries))]
        refuse_unknown_topics("the recipe's topics", named, known)
        named = [text.rpartition("=")[0].strip() for text in self.action_field if "=" in text]
        refuse_unknown_topics("`action_field`", named, known)


@dataclass(frozen=True)
class Settled:
    """What rows are made by, for the episodes of one folder that have the same topics."""

    recipe: Recipe  # with its robot; where something is open, by the best answer
    questions: tuple[str, ...] = ()
    needs: str | None = None  # why an export needs an option
    skipped: Mapping[str, str] = field(default_factory=dict)  # topic → why a default leaves it out
    advice: str = ""  # how to answer the questions

    @property
    def obstacle(self) -> str | None:
        """Why an export stops."""
        more = f" ({len(self.questions) - 1} more are open)" if len(self.questions) > 1 else ""
        return f"{self.questions[0]}{more} {self.advice}" if self.questions else self.needs


def check_entry(name: str, value: Any, title: str) -> None:
    """For the entries that hold one value, whether they come from a file or from an argument."""
    if allowed := {"rule": RULES, "action": ("command", NEXT_STATE)}.get(name):
        choice(value, title, allowed)
    is_number = isinstance(value, Real) and 0 <= float(value) < math.inf
    if name in ("depth_max_m", "tolerance_ms", "max_hold_s") and not is_number:
        raise DataError(f"{title} must be a number, 0 or more, not {value!r}")
    if name == "fps" and not (is_number and 1 <= value <= MAX_FPS and value == int(value)):
        raise DataError(f"{title} must be a whole number from 1 to {MAX_FPS}, not {value!r}")
    if name == "depth_max_m" and not value:
        raise DataError(f"{title} must be above 0")
