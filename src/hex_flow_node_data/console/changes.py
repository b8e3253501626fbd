"""The changes that the page may make to an episode. Each answers with the change that would undo it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ..episodes import labels
from ..episodes.folder import DISCARDED
from ..episodes.reader import Reader
from ..errors import DataError, suggest
from ..robot.episode import RobotEpisode
from ..samples.stillness import auto_trim
from .entries import Entry, is_inside
from .library import Library
from .robots import settled_for

Request = Mapping[str, Any]  # "op" and its arguments, as the page sent them


class Editor:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._lock = threading.Lock()  # moving one end of a trim reads the other first
        self._discarded: dict[str, Path] = {}  # by change, so that no request ever names a path

    def apply(self, id: str, request: Request) -> Request | None:
        """Returns None if it changed nothing that can be undone."""
        op = str(request.get("op"))
        if op == "restore":
            self._restore(str(request.get("change")))
            return None
        entry, change = self._library.entry(id), labels.new_change()
        if op == "discard":
            return self._discard(entry, change)
        if op not in _EDITS:
            raise DataError(f"there is no change {op!r:.60}; {suggest(op, _EDITS)}")
        with self._lock:
            self._refuse_links_out(*labels.labels_paths(entry.path))
            _EDITS[op](entry, request, change)
        self._library.note_labels(entry)
        if op == "undo":
            self._library.note_files()  # undoing a restore discards
            return None
        return {"op": "undo", "change": change} if labels.last_change(entry.path) == change else None

    def _discard(self, entry: Entry, change: str) -> Request:
        self._refuse_links_out(entry.path.with_name(DISCARDED), *labels.labels_paths(entry.path))
        self._discarded[change] = labels.discard(entry.path, change)
        self._library.note_files()
        return {"op": "restore", "change": change}

    def _restore(self, change: str) -> None:
        if change not in self._discarded:
            raise DataError("this console did not discard it; hex-flow-data label --undo brings it back")
        labels.undo(self._discarded[change], change)
        self._library.note_files()

    def _refuse_links_out(self, *paths: Path) -> None:
        if outside := [path for path in paths if not is_inside(path, self._library.folder)]:
            raise DataError(f"{outside[0]} is a link that leads out of the folder")


def _set(entry: Entry, request: Request, change: str) -> None:
    changes = request.get("labels")
    if not isinstance(changes, dict):
        raise DataError("labels must be an object")
    if trim := labels.check_labels(changes).get("trim"):
        changes = changes | {"trim": labels.check_span("the trim", trim[0], trim[1], entry.facts.duration_s)}
    labels.write_labels(entry.path, changes, change=change)


def _move_trim_end(entry: Entry, request: Request, change: str) -> None:
    start_s, end_s = labels.read_labels(entry.path).get("trim") or (0, entry.facts.duration_s)
    _set(entry, {"labels": {"trim": [request.get("start_s", start_s), request.get("end_s", end_s)]}}, change)


def _trim_still_ends(entry: Entry, _: Request, change: str) -> None:
    with closing(Reader(entry.path, quiet=True)) as reader:
        trim = auto_trim(RobotEpisode(reader, settled_for(entry.path, entry.basis).recipe.whole_robot))
    if trim is None:
        raise DataError("nothing moves in it, so there is no part to keep")
    labels.write_labels(entry.path, {"trim": trim}, change=change)


def _edit_segment(entry: Entry, request: Request, change: str) -> None:
    add, remove = ([request[name]] if name in request else [] for name in ("add", "remove"))
    labels.write_labels(entry.path, {}, add=add, remove=remove, change=change)


def _undo(entry: Entry, request: Request, _: str) -> None:
    labels.undo(entry.path, request.get("change"))


_EDITS: dict[str, Callable[[Entry, Request, str], None]] = {
    "set": _set,
    "trim_end": _move_trim_end,
    "auto_trim": _trim_still_ends,
    "segment": _edit_segment,
    "undo": _undo,
}
