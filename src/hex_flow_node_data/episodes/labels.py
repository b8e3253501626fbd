"""Labels beside a finished episode, and discarding. The MCAP file itself is never changed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import DataError
from .folder import DISCARDED, free_name, locked, stem_of, sync_folder
from .manifest import OUTCOMES

Labels = dict[str, Any]

_EXPECTED: dict[str, tuple[Any, str]] = {
    "outcome": (str, " or ".join(OUTCOMES)),
    "task": (str, "text"),
    "note": (str, "text"),
    "metadata": (dict, "an object"),
    "quality": (int | float | str, "a number or a word"),
}


def check_labels(labels: dict[str, Any]) -> dict[str, Any]:
    """Those that are not None."""
    given = {name: value for name, value in labels.items() if value is not None}
    for name, value in given.items():
        kind, expected = _EXPECTED[name]
        if not isinstance(value, kind) or (name == "outcome" and value not in OUTCOMES):
            raise DataError(f"{name} must be {expected}, not {value!r:.60}")
    return given


def labels_path(episode: Path) -> Path:
    return episode.with_name(f"{stem_of(episode)}.labels.json")


def read_labels(episode: Path) -> Labels:
    path = labels_path(episode)
    try:
        return parse_labels(path.read_bytes(), str(path))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def parse_labels(data: bytes, path: str) -> Labels:
    try:
        labels = json.loads(data.strip() or b"{}")  # from bytes, json copes with a BOM and UTF-16
    except ValueError as error:
        raise DataError(f"{path} is not JSON ({error}); mend or remove it") from None
    texts = ("task", "outcome", "note")
    if not (
        isinstance(labels, dict)
        and isinstance(labels.get("metadata", {}), dict)
        and all(isinstance(labels.get(name), str | None) for name in texts)
    ):
        raise DataError(f"{path} must be a JSON object with text under task, outcome and note; mend or remove it")
    return labels


def merge_labels(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Labels:
    merged = {**base, **changes}
    if "metadata" in changes:
        merged["metadata"] = {**base.get("metadata", {}), **changes["metadata"]}
    return merged


def write_labels(episode: Path, changes: Mapping[str, Any]) -> Labels:
    path = labels_path(episode)
    scratch = path.with_name(f".{path.name}.new")
    with locked(episode.parent):
        if not episode.is_file():
            raise DataError(f"{episode} does not exist")
        labels = merge_labels(read_labels(episode), changes)
        with scratch.open("w", encoding="utf-8", errors="replace") as file:
            json.dump(labels, file, indent=2, ensure_ascii=False)
            file.write("\n")
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    sync_folder(path.parent)
    return labels


def discard(episode: Path) -> Path:
    if episode.resolve().parent.name == DISCARDED:
        raise DataError(f"{episode} is already discarded")
    (episode.parent / DISCARDED).mkdir(exist_ok=True)
    with locked(episode.parent):
        return _move(episode, free_name(episode.parent / DISCARDED / episode.name))


def restore(episode: Path) -> Path:
    """`episode` is the file in `discarded/`."""
    target = episode.resolve().parent.parent / episode.name
    with locked(target.parent):
        if os.path.lexists(target):
            raise DataError(f"{target} already exists; rename one of the two")
        return _move(episode, target)


def _move(episode: Path, target: Path) -> Path:
    episode.rename(target)
    if labels_path(episode).exists():
        if labels_path(target).exists():  # of an episode that is gone; keep it all the same
            labels_path(target).rename(free_name(labels_path(target)))
        labels_path(episode).rename(labels_path(target))
    sync_folder(target.parent)
    return target
