"""Keeps the list of a folder's episodes up to date. A list is given at once, and verdicts join it as they come."""

import os
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ...episodes.folder.cache import stamp_of
from ...episodes.folder.locations import search
from ...episodes.labels.edits import ConflictError
from ...episodes.safe_values import safe_text
from ...errors import DataError, explain
from ...quality.check import Judged, unreadable
from ...quality.comparison import compare
from ...settings.thresholds import Thresholds
from ..assets import to_json
from .checker import Checker
from .entries import Entry, is_inside, read_summary
from .listing import Listing, about_the_set, are_independent, row_of
from .outlook import outlook_of, robot_problem
from .robots import basis_of

_MAX_CHECKERS = 4
_REST_FACTOR = 10  # a look at the folder is followed by a rest this many times as long, however many pages ask
_FIRST_SCREEN = 30  # so many new episodes are opened before a list is given


class Library:
    def __init__(self, folder: Path, robot: Path | None = None) -> None:
        self.folder, self._robot = folder.resolve(), robot
        self._lock = threading.Condition()
        self._entries: dict[str, Entry] = {}  # by id, in the order of the list
        self._to_open: OrderedDict[Entry, None] = OrderedDict()
        self._to_check: OrderedDict[Entry, None] = OrderedDict()
        self._in_work: set[Entry] = set()
        self._outside = 0
        self._problem: str | None = None
        self._next_scan_s = 0.0
        self._must_compare = False
        self._warnings: list[str] = []
        self._questions: list[str] = []
        self._version, self._json = "", b""  # of the last listing; both empty once it is out of date
        for _ in range(min(max((os.cpu_count() or 1) - 1, 1), _MAX_CHECKERS)):
            threading.Thread(target=self._work, args=(Checker(),), name="check", daemon=True).start()

    def listing(self, known_version: str | None = None) -> bytes | None:
        """A `Listing` as JSON; None if it is still that version."""
        with self._lock:
            if time.monotonic() >= self._next_scan_s:
                began_s = time.thread_time()
                self._scan()
                self._next_scan_s = time.monotonic() + _REST_FACTOR * (time.thread_time() - began_s)
            if not self._version:
                self._version = uuid.uuid4().hex
                self._json = to_json(self._listing())
            return None if known_version == self._version else self._json

    def entry(self, id: str) -> Entry:
        """The only way from a request to a file."""
        if not self._entries:
            self.listing()  # the page is older than this process
        if (entry := self._entries.get(id)) is None or not is_inside(entry.path, self.folder):
            raise ConflictError("this episode is no longer in the folder")
        return entry

    def motions(self, ids: Iterable[str]) -> dict[str, str]:
        """Each as JSON, for those of these episodes that have been checked."""
        entries = self._entries
        return {id: outlook.motion for id in ids if id in entries and (outlook := entries[id].outlook)}

    def hurry(self, entry: Entry) -> None:
        """Someone is looking at it, so its check comes next."""
        with self._lock:
            for queue in (self._to_open, self._to_check):
                if entry in queue:
                    queue.move_to_end(entry, last=False)

    def note_episode(self, path: Path) -> None:
        """It has been labelled or moved, and the next listing must show that."""
        with self._lock:
            entry = next((entry for entry in self._entries.values() if entry.path == path), None)
            if entry is None or not path.exists():
                return self.note_files()
            entry.reload_labels(self.folder, force=True)
            self._note_change(entry)
            self.hurry(entry)

    def note_files(self) -> None:
        """An episode has come or gone, so the next listing looks at the folder."""
        self._next_scan_s = 0.0

    def _scan(self) -> None:
        try:
            files, problem = [Path(file.place.url) for file in search(self.folder).episodes], None
        except (DataError, OSError) as error:
            files, problem = [], explain(error)
        folders = {parent: is_inside(parent, self.folder) for parent in {path.parent for path in files}}
        inside = [
            path for path in files if (is_inside(path, self.folder) if path.is_symlink() else folders[path.parent])
        ]
        if outside := len(files) - len(inside):
            problem = f"{outside} of the episodes are links that lead out of the folder, and are left out."
        unchanged = {(entry.path, entry.stamp): entry for entry in self._entries.values()}
        found = (
            unchanged.get((path, stamp)) or Entry(str(path)[len(str(self.folder)) :].lstrip("/"), path, stamp)
            for path, stamp in zip(inside, map(stamp_of, inside), strict=True)
        )
        entries = {entry.id: entry for entry in found}
        if (list(entries), problem) != (list(self._entries), self._problem):
            self._version, self._must_compare = "", True
        is_first_look = not self._entries
        self._entries, self._outside, self._problem = entries, outside, problem
        changed = []
        for _, group in groupby(entries.values(), lambda entry: entry.path.parent):
            own = list(group)
            basis = basis_of([entry.path for entry in own], self._robot)
            changed += [entry for entry in own if entry.reload_labels(self.folder) or entry.basis != basis]
            for entry in own:
                entry.basis = basis
        for entry in changed:
            entry.known = entry.known or entry.cached.load()
        for entry in [entry for entry in changed if not entry.known][:_FIRST_SCREEN]:
            self._open(entry)
        for entry in changed:
            self._note_change(entry)
            if not is_first_look:
                self.hurry(entry)  # a new take need not wait for a backlog

    def _note_change(self, entry: Entry) -> None:
        self._version = ""
        if entry.error or not entry.own_verdict:
            entry.compared = None
        self._must_compare |= entry.compared is None
        if not (entry.error or entry.own_verdict or entry in self._in_work):
            (self._to_check if entry.known else self._to_open)[entry] = None
            self._lock.notify()

    def _listing(self) -> Listing:
        entries = self._entries
        if self._must_compare:
            self._compare()
        rows = [
            row_of(id, item.name, str(item.path), item.facts, item.compared, item.outlook)
            for id, item in entries.items()
        ]
        return Listing(
            title=safe_text(self.folder.name),
            episodes=rows,
            sources=[safe_text(str(self.folder))],
            sources_are_exact=not self._outside and not any(row.error or row.duration_s is None for row in rows),
            only_ok_agrees=are_independent(entry.compared for entry in entries.values()),
            warnings=self._warnings,
            questions=self._questions,
            robot_file=safe_text(str(self._robot)) if self._robot else None,
            robot_problem=robot_problem(entry.outlook for entry in entries.values()),
            read_only=self.folder.exists() and not os.access(self.folder, os.W_OK),
            version=self._version,
            problem=self._problem and safe_text(self._problem),
        )

    def _compare(self) -> None:
        verdicts = {}
        for entry in self._entries.values():
            if entry.error:
                verdicts[entry] = unreadable(str(entry.path), DataError(safe_text(entry.error)))
            elif verdict := entry.own_verdict:
                verdicts[entry] = copy = verdict.copy()  # `compare` adds to it
                copy["findings"], copy["incidents"] = list(verdict["findings"]), list(verdict["incidents"])
        compare(list(verdicts.values()), Thresholds())
        for entry, verdict in verdicts.items():
            entry.compared = verdict
        self._warnings, self._questions = about_the_set(verdicts.values())
        self._must_compare = False

    def _work(self, checker: Checker) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._to_open or self._to_check)
                # Opening is quick and fills in the list, so all are opened before any is checked.
                entry, _ = (self._to_open or self._to_check).popitem(last=False)
                self._in_work.add(entry)
            if entry.known:
                self._check(entry, checker)
            else:
                self._open(entry)
            with self._lock:
                self._in_work.remove(entry)
                self._note_change(entry)

    def _open(self, entry: Entry) -> None:
        try:
            entry.known = read_summary(entry)
        except Exception as error:  # whatever one file does, the others must still be listed
            entry.file_error = explain(error)
        else:
            entry.cached.store(entry.known)

    def _check(self, entry: Entry, checker: Checker) -> None:
        assert entry.known
        with self._lock:
            labels, basis, checked_with = entry.labels, entry.basis, entry.checked_labels
        try:
            verdict, outlook = checker.check(entry.path, labels, basis)
            entry.known = replace(entry.known, verdict=verdict, outlook=outlook, checked_with=checked_with)
        except Exception as error:  # as above; and this verdict is not stored, so a restart tries again
            verdict = unreadable(str(entry.path), DataError(safe_text(explain(error))))
            outlook = outlook_of(Judged(verdict))
            entry.known = replace(entry.known, verdict=verdict, outlook=outlook, checked_with=checked_with)
        else:
            entry.cached.store(entry.known)
