"""Files and folders that may be local paths or fsspec URLs."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ..errors import DataError, RetryError, explain, require


class FolderNames(NamedTuple):
    """The names in a folder."""

    files: list[str]
    subfolders: list[str]


class FileEntry(TypedDict):
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Place:
    url: str  # a local one is an absolute path

    @classmethod
    def of(cls, text: str | os.PathLike[str]) -> "Place":
        text = os.fspath(text).removeprefix("file://")
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Place":
        return Place(f"{self.url.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def parent(self) -> "Place":
        return Place(posixpath.dirname(self.url))

    @property
    def is_remote(self) -> bool:
        return "://" in self.url

    @cached_property
    def local(self) -> Path | None:
        return None if self.is_remote else Path(self.url)

    def resolved(self) -> str:
        """The same text for all paths that lead to one file."""
        return os.path.realpath(self.url) if self.local else self.url

    def is_within(self, folder: "Place") -> bool:
        return f"{self.resolved()}/".startswith(f"{folder.resolved().rstrip('/')}/")

    @contextmanager
    def system(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Whatever goes wrong there becomes one line."""
        if not self.local:
            require("cluster", "fsspec", *(["s3fs"] if self.url.startswith("s3:") else []))
        import fsspec

        try:
            system, path = fsspec.core.url_to_fs(self.url)
            system.invalidate_cache()
            yield system, path
        except (DataError, FileNotFoundError):
            raise
        except Exception as error:  # each storage library has errors of its own
            raise RetryError(f"{self}: {explain(error)}") from None

    def exists(self) -> bool:
        if self.local:
            return os.path.exists(self.url)
        with self.system() as (system, path):
            return bool(system.exists(path))

    def is_folder(self) -> bool:
        if self.local:
            return self.local.is_dir()
        with self.system() as (system, path):
            return bool(system.isdir(path))

    def listing(self) -> FolderNames:
        if self.local:
            entries = {entry.name: entry.is_dir() for entry in os.scandir(self.url)}
        else:
            entries = {}
            # Some stores name a folder whose files are gone among the subfolders, and then do not find it.
            with suppress(FileNotFoundError), self.system() as (system, path):
                found = {entry["name"].rstrip("/"): entry["type"] for entry in system.ls(path, detail=True)}
                entries = {posixpath.basename(n): kind == "directory" for n, kind in found.items() if n != path}
        return FolderNames([name for name in entries if not entries[name]], [name for name in entries if entries[name]])

    def read(self) -> bytes | None:
        try:
            if self.local:
                return self.local.read_bytes()
            with self.system() as (system, path):
                return bytes(system.cat_file(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, data: bytes) -> None:
        with self.system() as (system, path):
            _make_parent(system, path)
            system.pipe_file(path, data)

    def sizes(self) -> dict[str, int]:
        """Every file below a folder, by its relative name. The name "" means that this is a file."""
        if self.local:
            files = [os.path.join(folder, name) for folder, _, names in os.walk(self.url) for name in names]
            sizes = {}
            for file in [self.url] if self.local.is_file() else files:
                with suppress(FileNotFoundError):  # another program has moved it meanwhile
                    sizes[file[len(self.url) + 1 :]] = os.stat(file).st_size
            return sizes
        with self.system() as (system, path):
            found = system.find(path, detail=True)
            return {name[len(path) + 1 :]: entry["size"] for name, entry in found.items() if not name.endswith("/")}

    def remove(self) -> None:
        if self.local:
            self.local.unlink(missing_ok=True)
            return
        with suppress(FileNotFoundError), self.system() as (system, path):
            system.rm_file(path)

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with ExitStack() as stack:
            if self.local:
                stream = stack.enter_context(self.local.open("rb"))
            else:
                system, path = stack.enter_context(self.system())
                stream = stack.enter_context(system.open(path, "rb"))
            while piece := stream.read(2**22):
                digest.update(piece)
        return digest.hexdigest()

    def receive(self, file: Path) -> FileEntry:
        """Makes the file appear here whole or not at all, and reads an upload back. A local `file` is moved."""
        entry = FileEntry(bytes=file.stat().st_size, sha256=Place(str(file)).sha256())
        if self.local:
            with file.open("rb") as stream:
                os.fsync(stream.fileno())
            Place(str(file)).move_to(self)
            return entry
        with self.system() as (system, path):
            _make_parent(system, path)
            system.put_file(str(file), path)
        if self.sha256() != entry["sha256"]:
            self.remove()
            raise RetryError(f"{self} does not read back as it was written; run this again")
        return entry

    def move_to(self, target: "Place") -> None:
        """A file, within one disk or store."""
        if self.local and target.local:
            target.local.parent.mkdir(parents=True, exist_ok=True)
            self.local.replace(target.local)
            return
        with self.system() as (system, path), target.system() as (_, new_path):
            _make_parent(system, new_path)
            system.cp_file(path, new_path)  # `mv` would take the names for patterns
            system.rm_file(path)


def _make_parent(system: Any, path: str) -> None:
    if "s3" not in system.protocol:  # there it would try to create the bucket
        system.makedirs(posixpath.dirname(path), exist_ok=True)
