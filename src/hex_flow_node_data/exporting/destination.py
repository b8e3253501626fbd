"""The folder of an export.

It holds INCOMPLETE/ until export.json is written, with a receipt for each job that is done. A set that is already there
stays as it is meanwhile: new files wait in INCOMPLETE/new/, and move in once all of them are known to be good.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypedDict

import orjson

from ..episodes.folder.locations import EXPORT_MARKER as MARKER
from ..episodes.folder.locations import EXPORT_WORK as WORK
from ..episodes.folder.names import ensure_writable
from ..episodes.labels.places import labels_path
from ..errors import DataError, RetryError
from ..jobs.interruptions import uninterrupted
from ..jobs.locks import exclusive
from ..jobs.places import FileEntry, Place
from .plan import dump, dump_safe

_STARTED, _COMMIT, _LOCK, _WAITING = (f"{WORK}/{name}" for name in ("started.json", "commit.json", "lock", "new"))
# Loaders take these for the sign of a set and for its length, so they arrive last and go first.
_LOADER_MARKERS = ("meta/info.json", "meta/episode_ends/.zarray")

Summary = dict[str, Any]  # what export.json holds


class Receipt(TypedDict):
    files: dict[str, FileEntry]
    notes: dict[str, Any]
    private: dict[str, Any]
    arrived: bool  # until then, `files` only announces their names


def _load(place: Place) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := orjson.loads(place.read() or b""), dict):
            return value
    return {}


def _remove(folder: Place, names: Iterable[str]) -> None:
    for name in sorted(names, key=lambda name: name not in _LOADER_MARKERS):
        if ".." in (relative := PurePosixPath(name)).parts or relative.is_absolute():
            continue
        (folder / name).remove()
        if folder.local:
            for parent in relative.parents[:-1]:
                with suppress(OSError):
                    Path(folder.url, parent).rmdir()


@dataclass(frozen=True)
class Destination:
    place: Place
    replaces: bool = False  # whether a finished set is there, so that new files must wait

    @property
    def _arrivals(self) -> Place:
        return self.place / _WAITING if self.replaces else self.place

    def finished_set(self) -> Summary | None:
        return summary if "files" in (summary := _load(self.place / MARKER)) else None

    def read(self, name: str) -> bytes:
        """A new file, else the old one of that name."""
        if (data := (self._arrivals / name).read() or (self.place / name).read()) is None:
            raise DataError(f"{self.place / name} is missing from the set; export it anew")
        return data

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """On the destination's own disk if that is local, so that files arrive by a rename."""
        with tempfile.TemporaryDirectory(dir=(self.place / WORK).local, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def _store(self, name: str, value: object) -> None:
        """`value` is fit for `dump_safe`."""
        with self.scratch() as folder:
            (folder / "file").write_bytes(dump_safe(value))
            (self.place / name).receive(folder / "file")

    def refuse_if_taken(self, identity: Summary, *, may_replace: bool) -> None:
        if self.replaces:
            taken = "holds an export already; give another folder, `append` to add to it, or `overwrite` to replace it"
        elif started := _load(self.place / _STARTED):
            taken = "holds an unfinished export of something else; give another folder, or `overwrite` to replace it"
            taken = "" if started.get("identity") == identity else taken
        elif "" in (names := [name for name in self.place.sizes() if not name.startswith(".")]):
            raise DataError(f"{self.place} is a file; give a folder")
        elif any(not name.startswith(f"{WORK}/") for name in names):
            raise DataError(f"{self.place} holds files that no export wrote; give a new or empty folder")
        else:
            taken = ""
        if taken and not may_replace:
            raise DataError(f"{self.place} {taken}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self.place.local:
            ensure_writable(self.place.local, "the folder")
        with exclusive(self.place, _LOCK, f"another export is writing to {self.place}"):
            yield

    @contextmanager
    def begin(self, identity: Summary, keys: list[str]) -> Iterator[dict[str, Receipt]]:
        """Under the lock. Gives the receipts of the jobs that need not run again, and clears away those of others."""
        if folder := (self.place / WORK).local:
            ensure_writable(folder, "the folder")
        self._store(_STARTED, {"identity": identity})
        try:
            yield self._receipts(keys)
        except DataError as error:
            if self.replaces and not isinstance(error, RetryError):  # the old set is left as it was found
                self._clear_work()
            raise

    def _receipts(self, keys: list[str]) -> dict[str, Receipt]:
        sizes, valid = self._arrivals.sizes(), dict[str, Any]()
        for name in (self.place / WORK).listing().files:
            if not name.endswith(".receipt"):
                continue
            receipt, key = _load(self.place / WORK / name), name.removesuffix(".receipt")
            files = receipt.get("files", {})
            if key in keys and receipt.get("arrived") and all(self._intact(n, e, sizes) for n, e in files.items()):
                valid[key] = receipt
            else:
                _remove(self._arrivals, files)
                (self.place / WORK / name).remove()
        return valid

    def _intact(self, name: str, entry: FileEntry, sizes: dict[str, int]) -> bool:
        place = self._arrivals / name  # a remote file was read back when it was uploaded
        return sizes.get(name) == entry["bytes"] and (not place.local or place.sha256() == entry["sha256"])

    def deliver(self, key: str, folder: Path, notes: dict[str, Any], private: dict[str, Any]) -> Receipt:
        """Moves a folder's files here. They are announced first, so that a later run can clear them away."""
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        names.sort(key=lambda name: name in _LOADER_MARKERS)
        self._store(f"{WORK}/{key}.receipt", {"files": dict.fromkeys(names), "arrived": False})
        files = {name: (self._arrivals / name).receive(folder / name) for name in names}
        receipt: Receipt = orjson.loads(dump({"files": files, "notes": notes, "private": private, "arrived": True}))
        self._store(f"{WORK}/{key}.receipt", receipt)
        return receipt

    def verify(self, receipts: Iterable[Receipt]) -> None:
        sizes = self._arrivals.sizes()
        for name, entry in (item for receipt in receipts for item in receipt["files"].items()):
            if sizes.get(name) != entry["bytes"]:
                raise RetryError(
                    f"{self._arrivals / name} was written, but is not there; do all workers see the same `dest`?"
                )

    def commit(self, summary: Summary, new_files: list[str], obsolete: list[str]) -> None:
        """Once this has begun, the next export into the folder completes it if this one cannot."""
        if not self.replaces:
            self._store(MARKER, summary)
            self._clear_work()
            return
        # Labels that were added since must not pass to another episode of the same name.
        labels = [labels_path(Path(name)).as_posix() for name in obsolete if name.endswith(".mcap")]
        self._store(_COMMIT, {"summary": summary, "move": new_files, "remove": [*obsolete, *labels]})
        self.complete_commit()

    @property
    def is_committing(self) -> bool:
        return bool(_load(self.place / _COMMIT))

    @uninterrupted()
    def complete_commit(self) -> None:
        """A loader cannot read a set that is half old and half new."""
        if not (commit := _load(self.place / _COMMIT)):
            return
        if commit["remove"]:
            _remove(self.place, [MARKER, *commit["remove"]])
            self._store(_COMMIT, commit | {"remove": []})
        for name in commit["move"]:
            with suppress(FileNotFoundError):  # it has moved before an interruption
                (self.place / _WAITING / name).move_to(self.place / name)
        self._store(MARKER, commit["summary"])
        self._clear_work()

    def _clear_work(self) -> None:
        work = self.place / WORK
        (self.place / _COMMIT).remove()
        if work.local:
            shutil.rmtree(work.local, ignore_errors=True)
        else:  # file by file, since a store's own recursive removal takes the name for a pattern
            _remove(work, [name for name in work.sizes() if f"{WORK}/{name}" != _LOCK])
