"""A recipe as YAML, or as the plain data that export.json keeps."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...contract.file import read_contract
from ...errors import DataError
from ...robot.description import ACTION, FEATURE_KEY, IMAGES, STATE
from ...robot.file import read_features, read_robot, read_topics, robot_document
from ...settings.document import read_document
from ...settings.entries import flag, items, mapping, number, plain, text
from .definition import CameraRecipe, Recipe, check_entry

RecipeSource = str | PathLike[str] | Mapping[str, Any] | None

MAX_SIDE = 8192  # of a resized camera
_NUMBERS = ("fps", "depth_max_m", "tolerance_ms", "max_hold_s")
_WORDS = ("robot_type", "action", "rule")
_KEYS = ("cameras", "features", "topics", "robot", "contract", "depth", *_NUMBERS, *_WORDS)


def load_recipe(source: RecipeSource, title: str = "the recipe") -> Recipe:
    """From a file, or from what one would hold. None gives the default."""
    if source is None or isinstance(source, Mapping):
        document: Any = source
    else:
        title, path = str(source), Path(source).expanduser()
        if not path.is_file():
            raise DataError(f"the recipe {path} is not a file")
        if (document := read_document(path)) is None:  # as `recipe takes > cups.yml` leaves it when that fails
            raise DataError(f"the recipe {path} is empty; hex-flow-data recipe prints one to begin with")
    try:
        return _recipe(mapping(document, "the file", _KEYS))
    except DataError as error:
        raise DataError(f"{title}: {error}") from None


def _recipe(document: Mapping[str, Any]) -> Recipe:
    entries: dict[str, Any] = {name: number(document[name], name) for name in _NUMBERS if name in document}
    entries |= {name: text(document[name], name) for name in _WORDS if name in document}
    for name, value in entries.items():
        check_entry(name, value, name)
    if "depth" in document:
        entries["depth"] = flag(document["depth"], "depth")
    if "cameras" in document:
        entries["cameras"] = _cameras(mapping(document["cameras"] or None, "cameras"))
    features = read_features(document.get("features"))
    if entries.get("action") == "next-state" and features.get(ACTION):
        raise DataError("features lists an action, so action cannot be next-state; remove one of the two")
    if "robot" in document:
        entries["robot"] = read_robot(document["robot"], "robot")
    for key in features:
        if "robot" not in entries or key not in entries["robot"].features:
            _refuse_misspelt(key)
    if "contract" in document:
        entries["contract"] = read_contract(document["contract"], "contract")
    return Recipe(features=features, topics=read_topics(document.get("topics")), **entries)


def _refuse_misspelt(key: str) -> None:
    # `actions` or `observation.states` would be exported beside the default, and no trainer would read it.
    misspelt = {"state": STATE, "actions": ACTION}.get(key.lower()) or _one_letter_from(key, (STATE, ACTION))
    if misspelt:
        raise DataError(f"features has the key {key!r}; did you mean {misspelt!r}?")


def _one_letter_from(key: str, known: Collection[str]) -> str | None:
    """The known key that this one equals but for its case, or for one letter that is missing, added or swapped."""

    def shortened(word: str) -> set[str]:
        return {word, *(word[:index] + word[index + 1 :] for index in range(len(word)))}

    return next((name for name in known if key != name and shortened(key.lower()) & shortened(name)), None)


def _cameras(document: Mapping[str, Any]) -> dict[str, CameraRecipe]:
    cameras = {}
    for key, value in document.items():
        where = f"cameras: {key}"
        if not FEATURE_KEY.fullmatch(key):
            raise DataError(f"cameras: {key!r} cannot name a feature; use letters, digits, _ and dots")
        if "." in key and not key.startswith(IMAGES):
            raise DataError(f"cameras has the key {key!r}; did you mean {IMAGES + key.rpartition('.')[2]!r}?")
        entry = mapping({"topic": value} if isinstance(value, str) else value, where, ("topic", "size", "crop"))
        size: Any = _pixels(entry.get("size"), f"{where}: size", ("width", "height"))
        crop: Any = _pixels(entry.get("crop"), f"{where}: crop", ("x", "y", "width", "height"))
        topic = text(entry.get("topic", key.removeprefix(IMAGES)), f"{where}: topic")
        if (key := IMAGES + key.removeprefix(IMAGES)) in cameras:
            raise DataError(f"cameras has {key} twice")
        cameras[key] = CameraRecipe(topic, size, crop)
    return cameras


def _pixels(value: Any, where: str, parts: tuple[str, ...]) -> tuple[int, ...] | None:
    if value is None:
        return None
    numbers = [number(part, where) for part in (re.split("[x×,]", value) if isinstance(value, str) else items(value))]
    if len(numbers) != len(parts) or any(n != int(n) or not 0 <= n <= MAX_SIDE for n in numbers) or 0 in numbers[-2:]:
        raise DataError(f"{where} must be [{', '.join(parts)}] in whole pixels up to {MAX_SIDE}, not {value!r:.60}")
    return tuple(map(int, numbers))


def to_document(recipe: Recipe) -> dict[str, Any]:
    """What `load_recipe` reads. Entries at their default are left out."""
    document: dict[str, Any] = plain(replace(recipe, reference=None, at_rest=()))
    return document | ({"robot": robot_document(recipe.robot)} if recipe.robot else {})
