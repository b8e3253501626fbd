"""The facts about one robot, as its file states them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..errors import DataError
from ..settings.entries import plain

NEXT_STATE = "next-state"  # as a part's command: no topic holds it
KINDS = ("position", "pose", "velocity")
# What stands for a radian of an arm's joint, in which thresholds are given. A joint moves a hand 0.4 m away by that
# many metres. With `other`, it is how far the part travels.
RADIAN_IN = {"rad": 1.0, "deg": 57.3, "m": 0.4, "other": None}
CLOCKS = ("arrival", "stamps")

STATE, ACTION = "observation.state", "action"
IMAGES = "observation.images."
FEATURE_KEY = re.compile(r"\w[\w-]*(\.[\w-]+)*")  # a key names a column, and for a camera a folder too
_OWN_COLUMNS = (
    *("timestamp", "frame_index", "episode_index", "index", "task_index", "task", "action_is_pad"),
    *("intervention", "subtask", "subtask_index", "language_persistent", "language_events"),
)


def is_feature_key(key: str) -> bool:
    """Whether numbers can have this key in a row."""
    is_reserved = key in _OWN_COLUMNS or f"{key}.".startswith((IMAGES, "source."))
    return bool(FEATURE_KEY.fullmatch(key)) and not is_reserved


_Entries = TypeVar("_Entries", "TopicFacts", "Limits")


def _overruled(ours: _Entries, theirs: _Entries) -> _Entries:
    """With each entry that theirs gives."""
    return replace(ours, **{name: getattr(theirs, name) for name in plain(theirs)})


@dataclass(frozen=True)
class TopicFacts:
    names: tuple[str, ...] = ()  # of its joints
    on_change: bool | None = None
    initial: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # field → its value before the first message
    near: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # field → a quaternion whose sign it takes
    quaternions: bool | tuple[str, ...] | None = None  # fields that are ones; False: all signs stay as they came
    timeout_s: float | None = None  # a velocity command is zero after this long a silence
    hz: float | None = None
    clock: str | None = None  # which of a message's two times to believe
    delay_ms: float | None = None  # from acquisition to that time

    def overruled_by(self, other: "TopicFacts") -> "TopicFacts":
        given = _overruled(self, other)
        return replace(given, initial={**self.initial, **other.initial}, near={**self.near, **other.near})


@dataclass(frozen=True)
class Limits:
    """For a policy, in place of the recorded ones. Each has one number, or one for each column of the command."""

    min: tuple[float, ...] = ()
    max: tuple[float, ...] = ()
    speed: tuple[float, ...] = ()


@dataclass(frozen=True)
class SendTo:
    """Where a policy's commands go, if not to the part's `command`, and the rest of their message."""

    key: str | None = None  # Zenoh's, or a ROS 2 topic
    type: str | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    kind: str = "position"  # of its command
    state: tuple[str, ...] = ()  # entries: "topic", "topic.field" or "topic.field.joint"
    joints: tuple[str, ...] = ()
    command: tuple[str, ...] = ()  # entries, or NEXT_STATE alone
    unit: str = "rad"
    timeout_s: float | None = None
    on_change: bool | str = False  # True, or "state" or "command" for that one alone
    initial: tuple[float, ...] = ()  # of its command, or without one of its state
    limits: Limits = Limits()
    send_to: SendTo = field(default_factory=SendTo, hash=False)

    @property
    def is_next_state(self) -> bool:
        return self.command == (NEXT_STATE,)


@dataclass(frozen=True)
class Robot:
    type: str | None = None
    parts: Mapping[str, Part] = field(default_factory=dict)
    cameras: Mapping[str, str] | None = None  # name → topic; None: every colour camera
    topics: Mapping[str, TopicFacts] = field(default_factory=dict)
    features: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # as in a recipe, whose own win

    def topic(self, name: str) -> TopicFacts:
        """A ROS name's leading slash is optional."""
        return self.topics.get(name) or self.topics.get(name.removeprefix("/")) or TopicFacts()

    def with_safeguards_of(self, other: "Robot") -> "Robot":
        """With the `limits` and `send_to` that the other gives. No row depends on those."""
        parts = dict(self.parts)
        for name, theirs in other.parts.items():
            if not (plain(theirs.limits) or plain(theirs.send_to)):
                continue
            if (ours := parts.get(name)) is None:
                known = ", ".join(parts) or "none"
                raise DataError(f"the set has no part {name} to take its limits or send_to; its parts are {known}")
            send_to = theirs.send_to if plain(theirs.send_to) else ours.send_to
            parts[name] = replace(ours, limits=_overruled(ours.limits, theirs.limits), send_to=send_to)
        return replace(self, parts=parts)

    def with_topics(self, stronger: Mapping[str, TopicFacts]) -> "Robot":
        merged = {name.removeprefix("/"): facts for name, facts in self.topics.items()}
        for name, facts in stronger.items():
            merged[name.removeprefix("/")] = merged.get(name.removeprefix("/"), TopicFacts()).overruled_by(facts)
        return replace(self, topics=merged)
