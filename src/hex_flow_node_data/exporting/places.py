"""Files and folders that may be local paths or fsspec URLs."""

import hashlib
import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ..episodes.folder import PARTIAL, episode_paths, is_episode_name, natural_order, unfinished_paths
from ..episodes.labels import labels_path, parse_labels
from ..episodes.reader import Reader
from ..episodes.records import Source
from ..errors import DataError, explain, require
from ..importing.finding import refuse_bag
from ..terminal import log


def sha256(stream: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while piece := stream.read(2**22):
        digest.update(piece)
    return digest.hexdigest()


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
        return Place(f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def local(self) -> Path | None:
        return None if "://" in self.url else Path(self.url)

    def is_within(self, folder: "Place") -> bool:
        inner, outer = (os.path.realpath(place.url) if place.local else place.url for place in (self, folder))
        return f"{inner}/".startswith(f"{outer.rstrip('/')}/")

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
            raise DataError(f"{self}: {explain(error)}") from None

    def read(self) -> bytes | None:
        try:
            if self.local:
                return self.local.read_bytes()
            with self.system() as (system, path):
                return bytes(system.cat_file(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def sizes(self) -> dict[str, int]:
        """Every file below a folder, by its relative name. The name "" means that this is a file."""
        if self.local:
            files = [self.local] if self.local.is_file() else filter(Path.is_file, self.local.rglob("*"))
            return {file.as_posix()[len(self.url) + 1 :]: file.stat().st_size for file in files}
        with self.system() as (system, path):
            found = system.find(path, detail=True)
            return {name[len(path) + 1 :]: entry["size"] for name, entry in found.items() if not name.endswith("/")}

    def remove(self) -> None:
        if self.local:
            self.local.unlink(missing_ok=True)
            return
        with self.system() as (system, path):
            if system.exists(path):
                system.rm_file(path)

    def receive(self, file: Path) -> dict[str, Any]:
        """Makes the file appear here whole or not at all, and reads it back. A local `file` is moved."""
        with file.open("rb") as stream:
            entry = {"bytes": file.stat().st_size, "sha256": sha256(stream)}
            if self.local:
                os.fsync(stream.fileno())
                self.local.parent.mkdir(parents=True, exist_ok=True)
                file.replace(self.local)
                return entry
        with self.system() as (system, path):
            if "s3" not in system.protocol:  # there it would try to create the bucket
                system.makedirs(posixpath.dirname(path), exist_ok=True)
            system.put_file(str(file), path)
            with system.open(path, "rb") as stream:
                if sha256(stream) != entry["sha256"]:
                    system.rm_file(path)
                    raise DataError(f"{self} does not read back as it was written; run this again")
        return entry


class _RemoteSource(Source):
    """Reads ranges, so that an episode's index costs a few small requests."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.path = self.absolute = Path(place.url)
        with place.system() as (system, path):
            self.size = system.size(path)

    def read(self, offset: int, length: int) -> bytes:
        if not 0 <= offset < self.size or length <= 0:
            return b""
        with self._place.system() as (system, path):
            return bytes(system.cat_file(path, start=offset, end=min(offset + length, self.size)))

    def close(self) -> None:
        """Nothing is held open."""


def episodes_at(place: Place) -> list[Place]:
    if place.local:
        episodes = [Place(str(path)) for path in episode_paths(refuse_bag(place.local))]
        unfinished = [path.name for path in unfinished_paths(place.local)]
    elif "" in (sizes := place.sizes()):
        return [place]
    else:
        names = sorted((name for name in sizes if "/" not in name), key=natural_order)
        if not (episodes := [place / name for name in names if is_episode_name(name)]):
            raise DataError(f"{place} holds no episode (*.mcap)")
        unfinished = [name for name in names if name.endswith(PARTIAL)]
    for name in unfinished:
        log.warning("left out %s: it is being recorded, or needs hex-flow-data recover", name)
    return episodes


def labels_place(episode: Place) -> Place:
    return Place(posixpath.dirname(episode.url)) / labels_path(Path(episode.name)).name


@contextmanager
def opened(episode: Place, *, whole: bool = True) -> Iterator[Reader]:
    """A remote episode is downloaded if `whole`, and otherwise read in place."""
    with tempfile.TemporaryDirectory() if whole and not episode.local else nullcontext("") as scratch:
        if episode.local:
            reader = Reader(episode.local, quiet=True)
        else:
            labels = parse_labels(labels_place(episode).read() or b"", str(labels_place(episode)))
            if scratch:
                with episode.system() as (system, path):
                    system.get_file(path, str(Path(scratch, episode.name)))
            reader = Reader(
                Path(scratch, episode.name), None if scratch else _RemoteSource(episode), labels, quiet=True
            )
        try:
            yield reader
        finally:
            reader.index.source.close()
