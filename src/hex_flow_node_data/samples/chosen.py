"""What a recipe takes of one episode, what it leaves out, and what it must not lack."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..errors import DataError
from ..messages.spec import Role, TopicSpec
from .recipe import ACTION, STATE, CameraRecipe, Recipe
from .vectors import Fields, Vector, stem_of

OPERATORS_KEYS = "it holds the operator's keys"  # nobody expects these in a row, so this reason is not warned of


@dataclass(eq=False)
class Chosen:
    topics: dict[str, LoadedTopic]  # all that were looked at
    fields: dict[str, Fields]  # of those that hold numbers
    cameras: dict[str, CameraRecipe] = field(default_factory=dict)
    features: dict[str, list[Vector]] = field(default_factory=dict)
    modes: dict[str, str] = field(default_factory=dict)  # of the commands
    skipped: dict[str, str] = field(default_factory=dict)  # topic → why

    @property
    def vectors(self) -> list[Vector]:
        return [vector for vectors in self.features.values() for vector in vectors]

    @property
    def camera_topics(self) -> list[str]:
        return list(dict.fromkeys(camera.topic for camera in self.cameras.values()))

    @property
    def observed(self) -> dict[str, Fields]:
        return {
            v.topic: self.fields[v.topic] for key, part in self.features.items() if not is_action(key) for v in part
        }

    @property
    def commanded(self) -> dict[str, Fields]:
        return {v.topic: self.fields[v.topic] for key, part in self.features.items() if is_action(key) for v in part}


def key_of(topic: str) -> str:
    """A name that is safe as a feature and as a folder."""
    return re.sub(r"[^\w-]+", "_", stem_of(topic))


def is_action(key: str) -> bool:
    return key.partition(".")[0] == ACTION


def note_skipped(
    reader: Reader, recipe: Recipe, chosen: Chosen, specs: Mapping[str, TopicSpec], kinds: Mapping[str, str]
) -> None:
    """Says why a default leaves a topic out, and why the state has no joints if the episode has some."""
    used = {vector.topic for vector in chosen.vectors}
    state = list(dict.fromkeys(vector.topic for vector in chosen.features.get(STATE, ())))
    is_default = "sensors" not in recipe.choice.listed and STATE not in recipe.features
    lacks_joints = state and STATE not in recipe.features and not any("jnt_pos" in chosen.fields[n] for n in state)
    for name, spec in specs.items():
        if name in used or spec.is_image:
            continue
        fields, to_add = chosen.fields.get(name), f"`sensors='{','.join([*state, name])}'` adds it to the state"
        if kinds.get(name) == "actions" and ACTION not in recipe.features:
            is_unused = recipe.action == "next-state"
            chosen.skipped[name] = "the action is the next state" if is_unused else "it holds no numbers"
        elif is_default and kinds.get(name) == "sensors" and name in reader.filled:
            chosen.skipped[name] = _why_not_state(fields, to_add)
        elif lacks_joints and fields and "jnt_pos" in fields and not spec.is_command:
            chosen.skipped[name] = f"so the state holds no joints; {to_add}"
    by_default = {
        Role.COLOR: recipe.cameras is None and "video" not in recipe.choice.listed,
        Role.STATE: is_default,
        Role.COMMAND: recipe.action == "command"
        and ACTION not in recipe.features
        and "actions" not in recipe.choice.listed,
    }
    for name, spec in reader.silent.items():
        if by_default.get(spec.role) and name not in used:
            effect = ", so the rows have no state" if spec.role is Role.STATE and not state else ""
            chosen.skipped[name] = f"no message of it arrived{effect}"


def _why_not_state(fields: Fields | None, to_add: str) -> str:
    if fields is None:
        return "its bytes cannot be decoded"
    if (table := fields.topic.spec.table) and table.name == "HexTeleopKeyboard":
        return OPERATORS_KEYS
    if change := fields.topic.shape_change:
        return change.change
    return f"it holds no joints; {to_add}" if any(fields) else "it holds no numbers"


def refuse_if_lacking(reader: Reader, recipe: Recipe, chosen: Chosen) -> None:
    if not chosen.cameras and recipe.cameras is None and "video" not in recipe.choice.listed:
        reasons = [f"{name} holds depth, which `depth` exports" for name, spec in reader.specs.items() if spec.is_image]
        reasons += [f"{name} has no frame that can be read" for name, spec in reader.silent.items() if spec.is_image]
        if reasons:
            raise DataError(f"its rows would have no camera: {reasons[0]}; for a set without one, give `video=''`")
    if not chosen.cameras and all(map(is_action, chosen.features)):
        raise DataError("it has no camera and no joints to observe; name topics with `video` or `sensors`")
    if recipe.action == "next-state" and STATE not in chosen.features:
        raise DataError("`action='next-state'` needs a state, and it has none; name one with `sensors`")
    used = {vector.topic for vector in chosen.vectors}
    if twice := repeated([key_of(name) for name in used | {*chosen.camera_topics}]):
        raise DataError(f"two topics would both be called {twice}; choose one with `video`, `sensors` or `actions`")


def repeated(names: list[str]) -> str | None:
    return next((name for number, name in enumerate(names) if name in names[:number]), None)
