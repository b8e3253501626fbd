"""The changes that the page may make to an episode. Each answers with the change that would reverse it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ...episodes.folder.names import DISCARDED
from ...episodes.labels import edits
from ...episodes.labels.edits import ConflictError
from ...episodes.labels.file import Direction, new_change
from ...episodes.labels.places import is_discarded, labels_paths, read_labels
from ...episodes.labels.values import check_labels, check_segments, check_span
from ...episodes.read.reader import Reader
from ...errors import DataError, suggest
from ...robot.episode import RobotEpisode
from ...samples.stillness import auto_trim
from ..library.entries import Entry, is_inside
from ..library.library import Library
from ..library.robots import robot_of

Request = Mapping[str, Any]  # "op" and its arguments, as the page sent them

_OPPOSITE = {"undo": "redo", "redo": "undo"}


class Editor:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._lock = threading.Lock()  # moving one end of a trim reads the other first
        self._paths: dict[str, Path] = {}  # where each change left its episode, so that no request ever names a path

    def apply(self, id: str, request: Request) -> Request | None:
        """Returns None if it changed nothing that can be reversed."""
        op = str(request.get("op"))
        if op in _OPPOSITE:
            return self._step(id, Direction(op), request.get("change"))
        if op not in _EDITS and op != "discard":
            raise DataError(f"there is no change {op!r:.60}; {suggest(op, [*_EDITS, 'discard', *_OPPOSITE])}")
        entry, change = self._library.entry(id), new_change()
        with self._lock:
            self._refuse_links_out(*labels_paths(path := entry.path))
            if op == "discard":
                self._refuse_links_out(path.with_name(DISCARDED))
                path = edits.discard(path, change)
            else:
                _EDITS[op](entry, request, change)
        self._library.note_episode(entry.path)
        return self.undoing(path, change)

    def undoing(self, path: Path, change: str | None = None) -> Request | None:
        """The request that undoes the episode's last change, which the recorder may have made."""
        with suppress(DataError):  # a broken labels file keeps no history
            step = edits.next_step(path, Direction.UNDO)
            if step and change in (None, step.change) and is_inside(path, self._library.folder):
                self._paths[step.change] = path
                return {"op": "undo", "change": step.change}
        return None

    def _step(self, id: str, direction: Direction, change: object) -> Request:
        """Without a change, whichever is next in that episode."""
        if not isinstance(change, str | None):
            raise DataError(f"{change!r:.60} is not the id of a change")
        path = self._paths.get(change or "") or self._discarded_by(change) or self._library.entry(id).path
        if not path.exists():
            raise ConflictError(f"{path} has been moved since")
        with self._lock:
            self._refuse_links_out(*labels_paths(path))
            if (step := edits.next_step(path, direction)) and step.moved and not is_discarded(path):
                self._refuse_links_out(path.with_name(DISCARDED))
            moved, steps = edits.step(path, direction, change)
        self._paths |= {known: moved for known, place in self._paths.items() if place == path}
        self._paths[steps[0].change] = moved
        self._library.note_episode(path)
        return {"op": _OPPOSITE[direction.value], "change": steps[0].change}

    def _discarded_by(self, change: str | None) -> Path | None:
        """For a page that is older than this process."""
        for path in self._library.folder.rglob(f"{DISCARDED}/*.mcap") if change else ():
            if self.undoing(path, change):
                return path
        return None

    def _refuse_links_out(self, *paths: Path) -> None:
        if outside := [path for path in paths if not is_inside(path, self._library.folder)]:
            raise DataError(f"{outside[0]} is a link that leads out of the folder")


def _set(entry: Entry, request: Request, change: str) -> None:
    changes = request.get("labels")
    if not isinstance(changes, dict):
        raise DataError("labels must be an object")
    if trim := check_labels(changes).get("trim"):
        changes = changes | {"trim": check_span("the trim", trim[0], trim[1], entry.facts.duration_s)}
    edits.write_labels(entry.path, changes, change=change)


def _move_trim_end(entry: Entry, request: Request, change: str) -> None:
    start_s, end_s = read_labels(entry.path).get("trim") or (0, entry.facts.duration_s)
    _set(entry, {"labels": {"trim": [request.get("start_s", start_s), request.get("end_s", end_s)]}}, change)


def _trim_still_ends(entry: Entry, _: Request, change: str) -> None:
    with closing(Reader(entry.path, quiet=True)) as reader:
        trim = auto_trim(RobotEpisode(reader, robot_of(entry.path, entry.basis)))
    if trim is None:
        raise DataError("nothing moves in it, so there is no part to keep")
    edits.write_labels(entry.path, {"trim": trim}, change=change)


def _edit_segment(entry: Entry, request: Request, change: str) -> None:
    add, remove = ([request[name]] if name in request else [] for name in ("add", "remove"))
    kept = read_labels(entry.path).get("segments", [])
    if any(segment not in kept for segment in check_segments(remove)):
        raise ConflictError("someone has changed or removed that segment meanwhile")
    edits.write_labels(entry.path, {}, add=add, remove=remove, change=change)


_EDITS: dict[str, Callable[[Entry, Request, str], None]] = {
    "set": _set,
    "trim_end": _move_trim_end,
    "auto_trim": _trim_still_ends,
    "segment": _edit_segment,
}
