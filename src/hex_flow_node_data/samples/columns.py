"""Which cameras and columns of an episode a recipe takes, and what they are called."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import DataError, suggest
from ..robot.description import ACTION, FEATURE_KEY, IMAGES, NEXT_STATE, STATE, Part
from ..robot.episode import MismatchError, RobotEpisode
from ..robot.fields import FIELDS_OF_MODE, Column, Fields, key_of, split_entry, stem_of
from ..robot.limb import Limb
from .recipe.definition import CameraRecipe, Recipe, is_action


@dataclass(eq=False)
class Choice:
    cameras: dict[str, CameraRecipe]
    features: dict[str, dict[str, Column]] = field(default_factory=dict)  # key → name → column
    entries: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of the listed ones, with their fields
    next_state: set[str] = field(default_factory=set)  # the names in the action that are the next row's state
    modes: dict[str, str] = field(default_factory=dict)  # of the commands
    units: dict[str, str] = field(default_factory=dict)  # of the parts that give columns
    needs: str | None = None  # why an export needs an option, which the columns were chosen with
    stems: dict[str, tuple[str, bool]] = field(default_factory=dict)  # of `source.*`: a topic, and if it commands

    def columns(self, *, commanded: bool) -> list[Column]:
        """Each once."""
        found = (
            column
            for key, columns in self.features.items()
            for name, column in columns.items()
            if commanded == (is_action(key) and not (key == ACTION and name in self.next_state))
        )
        return list(dict.fromkeys(found))

    def topics(self, *, commanded: bool) -> list[str]:
        cameras = [] if commanded else [camera.topic for camera in self.cameras.values()]
        return list(dict.fromkeys([*cameras, *(column.topic for column in self.columns(commanded=commanded))]))


def choose(episode: RobotEpisode, recipe: Recipe, window_ns: tuple[int, int]) -> Choice:
    """A feature that the recipe lists has columns named for their topics. The others are the robot's parts."""
    if not episode.reader.filled:
        raise DataError("it has no message; discard it")
    for fields in episode.fields.values():
        fields.refuse_wrong_facts()
    cameras = {key: _camera(episode, key, camera) for key, camera in recipe.shown.items()}
    choice = Choice({_key_of_camera(episode, key, camera.topic): camera for key, camera in cameras.items()})
    takes_next = recipe.action == NEXT_STATE
    listed = {key: entries for key, entries in recipe.features.items() if not (takes_next and key == ACTION)}
    by_parts = [key for key in (STATE, ACTION) if key not in listed and not (takes_next and key == ACTION)]
    if by_parts and episode.misfits:
        raise episode.misfits[0]
    for key in dict.fromkeys([*by_parts[:1], *listed, *by_parts]):
        columns = (
            _of_parts(episode, choice, key)
            if key in by_parts
            else _listed(episode, choice, key, listed[key], window_ns)
        )
        choice.features |= {key: columns} if columns else {}
    if takes_next:
        if STATE not in choice.features:
            raise DataError("`action='next-state'` needs a state, and it has none; name one with `sensors`")
        choice.features[ACTION], choice.next_state = choice.features[STATE], set(choice.features[STATE])
    if not choice.topics(commanded=False):
        raise DataError("it has no camera and no joints to observe; name topics with `video` or `sensors`")
    commanded = choice.columns(commanded=True)
    for fields in dict.fromkeys(column.fields for column in commanded):
        if mode := _control_mode(episode, fields, window_ns):
            parts = (stem for stem, source in choice.stems.items() if source == (fields.name, True))
            choice.modes[next(parts, fields.name)] = mode
        if mode in FIELDS_OF_MODE and Column(fields, "jnt_pos", 0) in commanded:
            raise DataError(_commands_no(fields, "jnt_pos", mode))
    _name_sources(choice, recipe, list(listed))
    return choice


def _camera(episode: RobotEpisode, key: str, camera: CameraRecipe) -> CameraRecipe:
    specs = {stem_of(name): spec for name, spec in episode.reader.specs.items()}
    if (spec := specs.get(stem_of(camera.topic))) and spec.is_image:
        return replace(camera, topic=spec.name)
    if spec:
        raise MismatchError(f"{key} names {camera.topic}, which is no camera; list it under features")
    if split_entry(camera.topic, episode.reader.silent):
        raise DataError(f"{key} names {camera.topic}, of which no message arrived")
    hint = suggest(camera.topic, [spec.name for spec in specs.values() if spec.is_image])
    raise MismatchError(f"{key} names {camera.topic!r}, which is not a topic here; {hint}")


def _key_of_camera(episode: RobotEpisode, key: str, topic: str) -> str:
    """An imported one that nobody has renamed has the key of its set, such as `observation.image`."""
    own = episode.reader.spec(topic).feature
    return own if own and key == IMAGES + topic and FEATURE_KEY.fullmatch(own) else key


def _of_parts(episode: RobotEpisode, choice: Choice, key: str) -> dict[str, Column]:
    """Parts with both a state and a command come first, so that the two line up."""
    columns: dict[str, Column] = {}
    for limb in sorted(episode.limbs, key=lambda limb: not (limb.part.state and limb.part.command)):
        own = limb.state if key == STATE or limb.part.is_next_state else limb.command
        choice.next_state |= set(own) if key == ACTION and limb.part.is_next_state else set()
        for column in list(own.values())[:1]:
            is_command = own is limb.command
            choice.stems[limb.name + ".action" * is_command] = column.topic, is_command
        columns |= own
        choice.units |= {limb.name: limb.part.unit} if own else {}
    if key == ACTION and not columns:
        choice.needs = f"no part of its robot has a command; give one, or `command: {NEXT_STATE}`, or `actions=''`"
    return columns


def _listed(
    episode: RobotEpisode, choice: Choice, key: str, entries: tuple[str, ...], window_ns: tuple[int, int]
) -> dict[str, Column]:
    columns, spelled = list[Column](), list[str]()
    for entry in entries:
        try:
            fields, text = episode.split(entry)
        except DataError as error:
            raise DataError(f"{key}: {error}") from None
        texts = [text] if text else fields.usual(as_command=is_action(key))
        if is_action(key) and not text:
            if (mode := _control_mode(episode, fields, window_ns)) in FIELDS_OF_MODE:
                choice.needs, texts = _commands_no(fields, "jnt_pos", mode), list(FIELDS_OF_MODE[mode])
            if lacking := [name for name in texts if name not in fields]:
                raise DataError(_commands_no(fields, lacking[0], mode))
        columns += [column for name in texts for column in fields.named(name)]
        spelled += [f"{stem_of(fields.name)}.{name}" for name in texts]
    if twice := [name for name, count in Counter(column.entry for column in columns).items() if count > 1]:
        raise DataError(f"{key} would hold {twice[0]} twice")
    choice.entries[key] = tuple(spelled)
    as_in_set = {c.joint: c for c in columns if c.fields.spec.feature and c.joint}  # imported ones keep their names
    return as_in_set if len(as_in_set) == len(columns) else {column.entry: column for column in columns}


def _name_sources(choice: Choice, recipe: Recipe, listed: list[str]) -> None:
    """By the robot's names where it has some, so that days with other topics agree; else by the topics."""
    names = {stem_of(topic): name for name, topic in (recipe.whole_robot.cameras or {}).items()}
    asked = {camera.topic for camera in (recipe.cameras or {}).values()}
    sources = {(column.topic, is_action(key)) for key in listed for column in choice.features.get(key, {}).values()}
    for topic in (camera.topic for camera in choice.cameras.values()):
        if (name := names.get(stem_of(topic))) and (recipe.cameras is None or (name in asked and STATE not in listed)):
            choice.stems[name] = topic, False
        else:
            sources.add((topic, False))
    for topic, is_command in sorted(sources):
        stem = key_of(topic) + ".action" * (is_command and (topic, False) in sources)
        if choice.stems.setdefault(stem, (topic, is_command))[0] != topic:
            raise DataError(f"two topics would both be called {stem}; choose one with `video`, `sensors` or `actions`")


def _control_mode(episode: RobotEpisode, fields: Fields, window_ns: tuple[int, int]) -> str | None:
    """Of the messages in force within the window. If it changes, so would the action's meaning."""
    arrival_ns = fields.topic.arrays["arrival_ns"]
    first, end = np.searchsorted(arrival_ns, window_ns, "right").tolist()
    modes = fields.modes()[(first := max(first - 1, 0)) : max(end, 1)]
    if at := next((number for number, mode in enumerate(modes) if mode != modes[0]), None):
        raise DataError(
            f"{fields.name} changes its control mode from {modes[0]} to {modes[at]} at "
            f"{(arrival_ns[first + at] - episode.reader.start_ns) / 1e9:.3f} s; trim or discard the episode"
        )
    return modes[0] if modes else None


def _commands_no(fields: Fields, name: str, mode: str | None) -> str:
    offer = ",".join(f"{fields.name}={driven}" for driven in FIELDS_OF_MODE.get(mode or "", ["FIELD"]))
    return (
        f"{fields.name}{f' in the mode {mode}' if mode else ''} commands no {name}; pick another with "
        f"`action_field='{offer}'` (it has {', '.join(other for other in fields if other != 'ctrl_mode') or 'none'})"
    )


def commanded_limbs(episode: RobotEpisode, choice: Choice) -> list[Limb]:
    """The parts whose commands the rows take, and a nameless one with no state for each column that no part has."""
    columns = set(choice.columns(commanded=True))
    limbs = [limb for limb in episode.limbs if columns & set(limb.command.values())]
    # Another field of a part's command is lost whenever that is.
    topics = {column.topic for column in columns} - {c.topic for limb in limbs for c in limb.command.values()}
    limbs += [limb for limb in episode.limbs if topics & {column.topic for column in limb.command.values()}]
    rest = columns - {column for limb in limbs for column in limb.command.values()}
    return limbs + [Limb("", Part(), {}, {column.entry: column}) for column in rest]
