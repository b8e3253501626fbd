"""Which topics and fields of an episode a recipe takes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..episodes.selection import find_topic
from ..errors import DataError, suggest
from ..messages.spec import Decoding, Role, TopicSpec, role_of
from . import commands
from .chosen import Chosen, is_action, key_of, note_skipped, refuse_if_lacking, repeated
from .recipe import ACTION, IMAGES, STATE, CameraRecipe, Recipe
from .vectors import Fields, Vector, state_named_for, stem_of


def choose(
    reader: Reader, recipe: Recipe, window_ns: tuple[int, int], loaded: Mapping[str, LoadedTopic] | None = None
) -> Chosen:
    """Only commands that are in force within `window_ns` of arrivals must keep to one control mode."""
    if not reader.filled:
        raise DataError("it has no message; discard it")
    specs = _specs(reader, recipe)
    kinds = recipe.choice.apply({name: spec.kind for name, spec in specs.items()})
    cameras, skipped = _cameras(recipe, specs, kinds)
    entries = _entries(recipe, specs)
    named = {topic for pairs in entries.values() for topic, _ in pairs}
    # States are read even if no feature takes them, to see whether the joints move.
    numeric = [
        name
        for name, spec in specs.items()
        if spec.decoding in (Decoding.TABLE, Decoding.JSON)
        and (name in kinds or name in named or spec.role is Role.STATE)
    ]
    wanted = [*numeric, *dict.fromkeys(camera.topic for camera in cameras.values())]
    topics = dict(loaded or {})
    topics |= reader.load([name for name in wanted if name not in topics and name in reader.specs])
    topics |= {name: _without_messages(specs[name]) for name in wanted if name not in topics}
    chosen = Chosen(topics, _fields(topics, numeric, recipe), cameras, skipped=skipped)

    taken = {topic for key, pairs in entries.items() if is_action(key) for topic, _ in pairs}
    listed = recipe.choice.listed
    if STATE not in entries:
        sensors = [name for name, kind in kinds.items() if kind == "sensors" and name not in taken]
        leaders = [name for name in sorted(taken) if specs[name].role is Role.STATE and "sensors" not in listed]
        chosen.skipped |= dict.fromkeys(leaders, f"it is in the action, so the state lacks it; list {STATE} to choose")
        entries = {
            STATE: [(name, "") for name in (sensors if "sensors" in listed else _states(chosen, sensors))],
            **entries,
        }
    if ACTION not in entries and recipe.action == "command":
        actions = [name for name, kind in kinds.items() if kind == "actions"]
        entries[ACTION] = [(name, "") for name in actions if "actions" in listed or _has_numbers(chosen, name)]
        if not entries[ACTION] and "actions" not in listed:
            raise DataError(
                "it has no recorded commands; `action='next-state'` takes the next frame's state as the action, "
                "and `actions` names a topic that holds them"
            )
    for key, pairs in entries.items():
        vectors = [v for topic, text in pairs for v in _vectors(reader, recipe, chosen, key, topic, text, window_ns)]
        if twice := repeated([name for vector in vectors for name in vector.names]):
            raise DataError(f"{key} would hold {twice} twice")
        if vectors:
            chosen.features[key] = vectors
    note_skipped(reader, recipe, chosen, specs, kinds)
    refuse_if_lacking(reader, recipe, chosen)
    return chosen


def _specs(reader: Reader, recipe: Recipe) -> dict[str, TopicSpec]:
    """With the topics that never spoke, if the recipe gives their value."""
    specs = dict(reader.specs)
    for name, topic in recipe.topics.items():
        if topic.initial and not {name, f"/{name}"} & specs.keys():
            specs[name] = TopicSpec(name, role_of(name, ""), Decoding.JSON, on_change=True)
    return dict(sorted(specs.items()))


def _without_messages(spec: TopicSpec) -> LoadedTopic:
    return LoadedTopic(spec, {"ts_ns": np.empty(0, np.int64), "arrival_ns": np.empty(0, np.int64)})


def _fields(topics: Mapping[str, LoadedTopic], names: list[str], recipe: Recipe) -> dict[str, Fields]:
    fields = {name: Fields(topics[name], recipe.topic(name)) for name in names}
    for name, command in fields.items():  # left_arm_ctrl has the joints of left_arm_state
        if name.endswith("ctrl") and not command.joint_names:
            command.joint_names = recipe.topic(state_named_for(name)).names
    return fields


def _cameras(
    recipe: Recipe, specs: Mapping[str, TopicSpec], kinds: Mapping[str, str]
) -> tuple[dict[str, CameraRecipe], dict[str, str]]:
    """The cameras by their keys, and why others are left out."""
    names = [name for name, kind in kinds.items() if kind == "video"]
    if recipe.cameras is not None and "video" not in recipe.choice.listed:
        known = [name for name, spec in specs.items() if spec.is_image]
        others = {stem_of(name) for name in specs if name not in known}
        for key, camera in recipe.cameras.items():
            if stem_of(camera.topic) in others:
                raise DataError(f"the recipe's {key} names {camera.topic}, which is no camera; list it under features")
        return {
            k: replace(c, topic=find_topic(f"the recipe's {k}", c.topic, known)) for k, c in recipe.cameras.items()
        }, {}
    depths = [name for name in names if specs[name].role is Role.DEPTH]
    if recipe.depth and not depths:
        raise DataError("`depth` is given, but no chosen camera has depth")
    skipped = [] if recipe.depth or "video" in recipe.choice.listed else depths
    cameras = []
    for name in names:
        if name in skipped:
            continue
        given = [(key, c) for key, c in (recipe.cameras or {}).items() if stem_of(c.topic) == stem_of(name)]
        cameras += [(key, replace(c, topic=name)) for key, c in given] or [(IMAGES + key_of(name), CameraRecipe(name))]
    if twice := repeated([key for key, _ in cameras]):
        raise DataError(f"two topics would both be called {twice}; choose one with `video`, or name them in a recipe")
    return dict(cameras), dict.fromkeys(skipped, "depth is exported with `depth`")


def _entries(recipe: Recipe, specs: Mapping[str, TopicSpec]) -> dict[str, list[tuple[str, str]]]:
    """The features of the file that no argument overrules, each entry as its topic and what follows that."""
    listed = recipe.choice.listed
    overruled = {STATE: "sensors" in listed, ACTION: "actions" in listed or recipe.action == "next-state"}
    entries = {}
    for key, texts in recipe.features.items():
        if not overruled.get(key):
            entries[key] = [_split_entry(key, text, specs) for text in texts]
    if recipe.action_field and ACTION in entries:
        pairs = [
            (topic, "" if commands.asked_fields(topic, recipe.action_field) else rest)
            for topic, rest in entries[ACTION]
        ]
        entries[ACTION] = list(dict.fromkeys(pairs))
    return entries


def _split_entry(key: str, text: str, specs: Mapping[str, TopicSpec]) -> tuple[str, str]:
    entry = stem_of(text)
    if topics := [name for name in specs if f"{entry}.".startswith(f"{stem_of(name)}.")]:
        topic = max(topics, key=len)
        return topic, entry[len(stem_of(topic)) + 1 :]
    wrong = text.partition(".")[0]
    raise DataError(f"the recipe's {key} names {wrong!r}, which is not a topic here; {suggest(wrong, specs)}")


def _has_numbers(chosen: Chosen, name: str) -> bool:
    return name in chosen.fields and (any(chosen.fields[name]) or bool(chosen.topics[name].shape_change))


def _states(chosen: Chosen, sensors: list[str]) -> list[str]:
    """Every sensor with joints; for a robot without any, such as a mobile base, the poses."""
    usable = {name: chosen.fields[name] for name in sensors if name in chosen.fields and len(chosen.topics[name])}
    usable = {name: fields for name, fields in usable.items() if fields.topic.spec.details.get("context") != "true"}

    def has_joints(fields: Fields) -> bool:
        change = fields.topic.shape_change
        return "jnt_pos" in fields or bool(change and change.change.startswith("the length of jnt_"))

    jointed = [name for name, fields in usable.items() if has_joints(fields)]
    return jointed or [name for name, f in usable.items() if "pose_pos" in f or {"position", "orientation"} <= set(f)]


def _vectors(
    reader: Reader, recipe: Recipe, chosen: Chosen, key: str, topic: str, text: str, window_ns: tuple[int, int]
) -> list[Vector]:
    """`text` is what follows the topic in an entry; with none, the topic's default fields are taken."""
    if topic in chosen.topics and (change := chosen.topics[topic].shape_change):
        raise DataError(f"{topic}: {change.change}; discard the episode")
    if not _has_numbers(chosen, topic):
        raise DataError(f"{topic} holds no numbers; leave it out of {key}")
    fields = chosen.fields[topic]
    if not is_action(key):
        default = fields.topic.spec.default_fields or (["jnt_pos"] if "jnt_pos" in fields else fields)
        return [vector for name in ([text] if text else default) for vector in fields.named(name)]
    mode = commands.control_mode(fields, in_force_within(fields.topic, window_ns), reader.start_ns)
    asked = commands.asked_fields(topic, recipe.action_field)
    vectors = fields.named(text) if text else commands.action_vectors(fields, mode, asked)
    commands.refuse_if_ignored(fields, vectors, mode)
    if mode:
        chosen.modes[topic] = mode
    return vectors


def in_force_within(topic: LoadedTopic, window_ns: tuple[int, int]) -> NDArray[np.bool_]:
    """The messages that arrived in the window, and the last one before it; at least one."""
    first, end = np.searchsorted(topic.arrays["arrival_ns"], window_ns, "right")
    numbers = np.arange(len(topic))
    return np.asarray((numbers >= first - 1) & (numbers < max(end, 1)))
