"""The folder of an export. It holds INCOMPLETE/ until export.json is written, and a receipt for each job done."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import orjson

from ..episodes.folder import ensure_writable, hold
from ..episodes.labels import labels_path
from ..errors import DataError
from ..jobs.places import Place, sha256

MARKER = "export.json"
WORK = "INCOMPLETE"
_STARTED = f"{WORK}/started.json"
# Loaders take this file for the sign of a dataset, so it comes last and goes first.
_LOADER_MARKER = "meta/info.json"

Files = dict[str, dict[str, Any]]  # relative name → bytes and sha256
Receipt = dict[str, Any]  # files, notes, and whether all files have arrived


def dump(value: object) -> bytes:
    return orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY) + b"\n"


@dataclass(frozen=True)
class Destination:
    place: Place

    def _load(self, name: str) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(value := json.loads((self.place / name).read() or b""), dict):
                return value
        return {}

    def _store(self, name: str, value: object) -> None:
        with self.scratch() as folder:
            (folder / "file").write_bytes(dump(value))
            (self.place / name).receive(folder / "file")

    def _remove(self, names: list[str]) -> None:
        for name in sorted(names, key=lambda name: name != _LOADER_MARKER):
            if ".." in (relative := PurePosixPath(name)).parts or relative.is_absolute():
                continue
            (self.place / name).remove()
            for folder in relative.parents[:-1] if self.place.local else ():
                with suppress(OSError):
                    Path(self.place.url, folder).rmdir()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """On the destination's own disk if that is local, so that files arrive by a rename."""
        with tempfile.TemporaryDirectory(dir=(self.place / WORK).local, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def refuse_if_taken(self, identity: dict[str, str], overwrite: bool) -> None:
        names = [name for name in self.place.sizes() if not name.startswith(".")]
        if "" in names:
            raise DataError(f"{self.place} is a file; give a folder")
        if "files" in self._load(MARKER):
            taken = "holds an export already"
        elif started := self._load(_STARTED):
            taken = "" if started.get("identity") == identity else "holds an unfinished export of something else"
        elif any(not name.startswith(f"{WORK}/") for name in names):
            raise DataError(f"{self.place} holds files that no export wrote; give a new or empty folder")
        else:
            taken = ""
        if taken and not overwrite:
            raise DataError(f"{self.place} {taken}; give another folder, or --overwrite to replace it")

    @contextmanager
    def begin(self, identity: dict[str, str], keys: list[str]) -> Iterator[dict[str, Receipt]]:
        """Clears away what is not wanted any more, and gives the receipts of the jobs that need not run again."""
        descriptor = None
        try:
            if folder := self.place.local:
                ensure_writable(folder / WORK, "the folder")
                if not hold(descriptor := os.open(folder, os.O_RDONLY)):
                    raise DataError(f"another export is writing to {folder}")
            obsolete = [*self._load(_STARTED).get("obsolete", ()), *self._load(MARKER).get("files", ())]
            # Labels that were added since must not pass to another episode of the same name.
            obsolete += [labels_path(Path(name)).name for name in obsolete if name.endswith(".mcap")]
            self._store(_STARTED, {"identity": identity, "obsolete": obsolete})
            self._remove([MARKER, *obsolete])
            self._store(_STARTED, {"identity": identity})
            yield self._receipts(keys)
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _receipts(self, keys: list[str]) -> dict[str, Receipt]:
        sizes, valid = self.place.sizes(), {}
        for name in (name for name in sizes if name.startswith(f"{WORK}/") and name.endswith(".receipt")):
            receipt, key = self._load(name), PurePosixPath(name).stem
            files = receipt.get("files", {})
            if key in keys and receipt.get("arrived") and all(self._intact(n, e, sizes) for n, e in files.items()):
                valid[key] = receipt
            else:
                self._remove([*files, name])
        return valid

    def _intact(self, name: str, entry: dict[str, Any], sizes: dict[str, int]) -> bool:
        if sizes.get(name) != entry["bytes"]:
            return False
        if not (path := (self.place / name).local):
            return True  # it was read back when it was uploaded
        with path.open("rb") as stream:
            return bool(sha256(stream) == entry["sha256"])

    def deliver(self, key: str, folder: Path, notes: dict[str, Any]) -> Receipt:
        """Moves a folder's files here. They are announced first, so that a later run can clear them away."""
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        names.sort(key=lambda name: name == _LOADER_MARKER)
        self._store(f"{WORK}/{key}.receipt", {"files": dict.fromkeys(names), "arrived": False})
        files = {name: (self.place / name).receive(folder / name) for name in names}
        receipt = {"files": files, "notes": notes, "arrived": True}
        self._store(f"{WORK}/{key}.receipt", receipt)
        return dict(orjson.loads(dump(receipt)))  # as a later run would read it

    def verify(self, receipts: Iterable[Receipt]) -> None:
        sizes = self.place.sizes()
        for name, entry in (item for receipt in receipts for item in receipt["files"].items()):
            if sizes.get(name) != entry["bytes"]:
                raise DataError(f"{self.place / name} was written, but is not there; do all workers see the same DEST?")

    def complete(self, summary: dict[str, Any]) -> None:
        self._store(MARKER, summary)
        if folder := (self.place / WORK).local:
            shutil.rmtree(folder, ignore_errors=True)
            return
        with (self.place / WORK).system() as (system, path):
            system.rm(path, recursive=True)
