"""A recipe as YAML, or as the plain data that export.json keeps."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from ..errors import DataError, suggest
from ..settings.document import read_document
from ..settings.kinds import BOOLEAN
from .recipe import ACTION, IMAGES, STATE, CameraRecipe, Recipe, TopicRecipe, check_entry

RecipeSource = str | PathLike[str] | Mapping[str, Any] | None

MAX_SIDE = 8192  # of a resized camera
_NUMBERS = ("fps", "depth_max_m", "tolerance_ms", "max_hold_s")
_WORDS = ("robot_type", "action", "rule")
_KEYS = ("cameras", "features", "topics", "depth", *_NUMBERS, *_WORDS)
# A key names a column, and for a camera a folder too.
_FEATURE_KEY = re.compile(r"\w[\w-]*(\.[\w-]+)*")
_OWN_COLUMNS = (
    *("timestamp", "frame_index", "episode_index", "index", "task_index", "task", "action_is_pad"),
    *("intervention", "subtask", "subtask_index", "language_persistent", "language_events"),
)


def load_recipe(source: RecipeSource) -> Recipe:
    """From a file, or from what one would hold. None gives the default."""
    if source is None or isinstance(source, Mapping):
        title, document = "the recipe", source
    else:
        title, path = str(source), Path(source).expanduser()
        if not path.is_file():
            raise DataError(f"the recipe {path} is not a file")
        if (document := read_document(path)) is None:  # as `recipe takes > cups.yml` leaves it when that fails
            raise DataError(f"the recipe {path} is empty; hex-flow-data recipe prints one to begin with")
    try:
        return _recipe(_mapping(document, "the file", _KEYS))
    except DataError as error:
        raise DataError(f"{title}: {error}") from None


def _recipe(document: Mapping[str, Any]) -> Recipe:
    entries: dict[str, Any] = {name: _number(document[name], name) for name in _NUMBERS if name in document}
    entries |= {name: _text(document[name], name) for name in _WORDS if name in document}
    for name, value in entries.items():
        check_entry(name, value, name)
    if "depth" in document:
        entries["depth"] = _flag(document["depth"], "depth")
    if "cameras" in document:
        entries["cameras"] = _cameras(_mapping(document["cameras"] or None, "cameras"))
    features = {
        _feature_key(key): _entries(value, f"features: {key}")
        for key, value in _mapping(document.get("features"), "features").items()
    }
    if entries.get("action") == "next-state" and features.get(ACTION):
        raise DataError("features lists an action, so action cannot be next-state; remove one of the two")
    topics = {
        name: _topic(value, f"topics: {name}") for name, value in _mapping(document.get("topics"), "topics").items()
    }
    return Recipe(features=features, topics=topics, **entries)


def _feature_key(key: str) -> str:
    if not _FEATURE_KEY.fullmatch(key):
        raise DataError(f"features: {key!r} cannot name a feature; use letters, digits, _ and dots")
    if key in _OWN_COLUMNS or f"{key}.".startswith((IMAGES, "source.")):
        raise DataError(f"features: {key} is a reserved name; choose another, such as observation.force")
    # `actions` or `observation.states` would be exported beside the default, and no trainer would read it.
    misspelt = {"state": STATE, "actions": ACTION}.get(key.lower()) or _one_letter_from(key, (STATE, ACTION))
    if misspelt:
        raise DataError(f"features has the key {key!r}; did you mean {misspelt!r}?")
    return key


def _entries(value: Any, where: str) -> tuple[str, ...]:
    if value is None:
        raise DataError(f"{where} has no entries; list some, or write [] to leave it out")
    return tuple(_text(entry, where) for entry in _list(value))


def _one_letter_from(key: str, known: Collection[str]) -> str | None:
    """The known key that this one equals but for its case, or for one letter that is missing, added or swapped."""

    def shortened(word: str) -> set[str]:
        return {word, *(word[:index] + word[index + 1 :] for index in range(len(word)))}

    return next((name for name in known if key != name and shortened(key.lower()) & shortened(name)), None)


def _cameras(document: Mapping[str, Any]) -> dict[str, CameraRecipe]:
    cameras = {}
    for key, value in document.items():
        where = f"cameras: {key}"
        if not _FEATURE_KEY.fullmatch(key):
            raise DataError(f"cameras: {key!r} cannot name a feature; use letters, digits, _ and dots")
        if "." in key and not key.startswith(IMAGES):
            raise DataError(f"cameras has the key {key!r}; did you mean {IMAGES + key.rpartition('.')[2]!r}?")
        entry = _mapping({"topic": value} if isinstance(value, str) else value, where, ("topic", "size", "crop"))
        size: Any = _pixels(entry.get("size"), f"{where}: size", ("width", "height"))
        crop: Any = _pixels(entry.get("crop"), f"{where}: crop", ("x", "y", "width", "height"))
        topic = _text(entry.get("topic", key.removeprefix(IMAGES)), f"{where}: topic")
        if (key := IMAGES + key.removeprefix(IMAGES)) in cameras:
            raise DataError(f"cameras has {key} twice")
        cameras[key] = CameraRecipe(topic, size, crop)
    return cameras


def _pixels(value: Any, where: str, parts: tuple[str, ...]) -> tuple[int, ...] | None:
    if value is None:
        return None
    numbers = [_number(part, where) for part in (re.split("[x×,]", value) if isinstance(value, str) else _list(value))]
    if len(numbers) != len(parts) or any(n != int(n) or not 0 <= n <= MAX_SIDE for n in numbers) or 0 in numbers[-2:]:
        raise DataError(f"{where} must be [{', '.join(parts)}] in whole pixels up to {MAX_SIDE}, not {value!r:.60}")
    return tuple(map(int, numbers))


def _topic(value: Any, where: str) -> TopicRecipe:
    entry = _mapping(value, where, ("names", "on_change", "initial", "near", "quaternions", "timeout_s"))
    names = tuple(_text(name, f"{where}: names") for name in _list(entry.get("names")))
    if len(set(names)) < len(names):
        raise DataError(f"{where}: names has a name twice")
    initial, near = (
        {
            field: tuple(_field_value(number, f"{where}: {key}: {field}") for number in _list(numbers))
            for field, numbers in _mapping(entry.get(key), f"{where}: {key}").items()
        }
        for key in ("initial", "near")
    )
    if any(len(quaternion) != 4 for quaternion in near.values()):
        raise DataError(f"{where}: near must give four numbers for each quaternion")
    on_change, quaternions = (
        _flag(entry[key], f"{where}: {key}") if key in entry else None for key in ("on_change", "quaternions")
    )
    timeout_s = _number(entry["timeout_s"], f"{where}: timeout_s") if "timeout_s" in entry else None
    if timeout_s is not None and timeout_s <= 0:
        raise DataError(f"{where}: timeout_s must be above 0")
    return TopicRecipe(names, on_change, initial, near, quaternions, timeout_s)


def _mapping(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A known key with no value counts as not given."""
    if not isinstance(value, Mapping | None):
        raise DataError(f"{where} must be a mapping of `key: value` lines, not {value!r:.60}")
    entries = {str(key).strip(): item for key, item in (value or {}).items()}
    if keys is None:
        return entries
    if unknown := [key for key in entries if key not in keys]:
        raise DataError(f"{where} has the unknown key {unknown[0]!r}; {suggest(unknown[0], keys)}")
    return {key: item for key, item in entries.items() if item is not None and item != "~"}


def _list(value: Any) -> list[Any]:
    if isinstance(value, str):  # typed without its brackets
        return [part for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise DataError(f"{where} must be text, not {value!r:.60}")
    if str(value).strip()[0] in "“”‘’":
        raise DataError(f"{where} is in typographic quotes; use straight ones")
    return str(value).strip()


def _number(value: Any, where: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise DataError(f"{where} must be a number, not {value!r:.60}")
    return int(number) if number.is_integer() else number


def _field_value(value: Any, where: str) -> float:
    """A field may be a button."""
    return _number({"true": 1, "false": 0}.get(str(value).lower(), value), where)


def _flag(value: Any, where: str) -> bool:
    try:
        return bool(BOOLEAN.parse(str(value).strip()))
    except KeyError:
        raise DataError(f"{where} must be {BOOLEAN.allowed}, not {value!r:.60}") from None


def to_document(recipe: Recipe) -> dict[str, Any]:
    """What `load_recipe` reads. Entries at their default are left out."""

    def given(entries: Mapping[str, Any]) -> dict[str, Any]:
        return {name: plain(value) for name, value in entries.items() if value or value is False}

    def plain(value: Any) -> Any:
        return given(value) if isinstance(value, Mapping) else list(value) if isinstance(value, tuple) else value

    default = Recipe()
    document = {
        n: getattr(recipe, n) for n in (*_NUMBERS, *_WORDS, "depth") if getattr(recipe, n) != getattr(default, n)
    }
    if recipe.cameras is not None:
        document["cameras"] = {key: given(asdict(camera)) for key, camera in recipe.cameras.items()}
    document["features"] = {key: list(entries) for key, entries in recipe.features.items()}
    return document | given({"topics": given({name: asdict(topic) for name, topic in recipe.topics.items()})})


class _Dumper(yaml.SafeDumper):
    """Lists of numbers and of joint names stay on one line; a feature has a line for each entry."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_short = not any("." in item for item in data if isinstance(item, str))
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_short)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(list, _Dumper.represent_list)


def to_yaml(recipe: Recipe) -> str:
    return yaml.dump(to_document(recipe), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
