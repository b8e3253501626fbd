"""Where an episode's labels lie, and how they are read, replaced and moved with it: on a disk, or behind a URL."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from ...errors import DataError, writing_to
from ...jobs.places import Place
from ..folder.names import DISCARDED, PARTIAL, free_name, is_episode_name, locked, stem_of, sync_folder
from .file import LabelFile, parse_file
from .values import Labels, merge_labels


def labels_path(episode: Path) -> Path:
    """The name of the file beside the episode."""
    return episode.with_name(f"{stem_of(episode)}.labels.json")


def labels_place(episode: Place) -> Place:
    return episode.parent / labels_path(Path(episode.name)).name


def labels_paths(episode: Path) -> list[Path]:
    """The files that hold an episode's labels. The last wins, and takes the edits.

    A link shares the labels of the episode that it leads to. A file beside the link is used as well if there is one
    already, or if the other folder is read-only.
    """
    own = labels_path(episode)
    if not episode.is_symlink() or not is_episode_name((target := Path(os.path.realpath(episode))).name):
        return [own]
    shared = labels_path(target)
    return [shared, own] if own.exists() or not os.access(target.parent, os.W_OK) else [shared]


def read_labels(episode: Path) -> Labels:
    """Without the history."""
    return _merged(labels_paths(episode))


def parse_labels(data: bytes, path: str) -> Labels:
    return merge_labels({}, parse_file(data, path).labels)


def read_file(path: Path) -> LabelFile:
    try:
        return parse_file(path.read_bytes(), str(path))
    except FileNotFoundError:
        return LabelFile()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def store(path: Path, data: bytes) -> None:
    """Replaces a small file in one step, which survives a power loss. Without data it is removed."""
    if data:
        scratch = path.with_name(f".{path.name}.new")
        try:
            with writing_to(path), scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
    else:
        path.unlink(missing_ok=True)
    sync_folder(path.parent)


def is_discarded(episode: Path | Place) -> bool:
    return home_of(episode).is_discarded


class Home(ABC):
    """An episode where it lies now, with the file that takes the edits of its labels."""

    episode: Path | Place

    @property
    @abstractmethod
    def is_discarded(self) -> bool: ...

    @abstractmethod
    def read(self) -> LabelFile: ...

    @abstractmethod
    def write(self, file: LabelFile) -> None: ...

    @abstractmethod
    def moved(self) -> "Home":
        """Into `discarded/`, or back out of it."""

    def inherited(self) -> Labels:
        """The labels that lie under those of its file."""
        return {}

    def locked(self) -> AbstractContextManager[None]:
        """Behind a URL no lock exists: of two edits at one moment, the later wins."""
        return nullcontext()


def home_of(episode: Path | Place) -> Home:
    if isinstance(episode, Path):
        return _OnDisk(episode)
    return _OnDisk(episode.local) if episode.local else _InStore(episode)


@dataclass
class _OnDisk(Home):
    episode: Path

    @property
    def is_discarded(self) -> bool:
        return _is_aside(self.episode)

    def read(self) -> LabelFile:
        return read_file(labels_paths(self.episode)[-1])

    def write(self, file: LabelFile) -> None:
        store(labels_paths(self.episode)[-1], file.to_bytes())

    def inherited(self) -> Labels:
        return _merged(labels_paths(self.episode)[:-1])

    @contextmanager
    def locked(self) -> Iterator[None]:
        with _lock_for(labels_paths(self.episode)[-1]):
            if not self.episode.is_file():
                raise DataError(f"{self.episode} does not exist")
            yield

    def moved(self) -> Home:
        episode = self.episode
        if not self.is_discarded:
            (episode.parent / DISCARDED).mkdir(exist_ok=True)
        with _lock_for(episode):
            if not self.is_discarded:
                target = free_name(episode.parent / DISCARDED / episode.name.removesuffix(PARTIAL))
            elif os.path.lexists(target := episode.parent.resolve().parent / episode.name):
                raise _taken(target)
            return _OnDisk(_move(episode, target))


@dataclass
class _InStore(Home):
    episode: Place

    @property
    def is_discarded(self) -> bool:
        return self.episode.parent.name == DISCARDED

    def read(self) -> LabelFile:
        return parse_file(labels_place(self.episode).read() or b"", str(labels_place(self.episode)))

    def write(self, file: LabelFile) -> None:
        if data := file.to_bytes():
            labels_place(self.episode).write(data)
        else:
            labels_place(self.episode).remove()

    def moved(self) -> Home:
        """A store has no rename, so the old one goes only when the new one is whole."""
        folder, name = self.episode.parent, self.episode.name
        if not self.is_discarded:
            names = chain([name], (f"{stem_of(Path(name))}.{copy}.mcap" for copy in count(2)))
            target = next(place for option in names if not (place := folder / DISCARDED / option).exists())
        elif (target := folder.parent / name).exists():
            raise _taken(target)
        if data := labels_place(self.episode).read():
            labels_place(target).write(data)
        else:
            labels_place(target).remove()
        self.episode.move_to(target)
        labels_place(self.episode).remove()
        return _InStore(target)


def _taken(target: Path | Place) -> DataError:
    return DataError(f"{target} already exists; rename one of the two")


def _is_aside(file: Path) -> bool:
    return file.parent.resolve().name == DISCARDED


def _merged(paths: Iterable[Path]) -> Labels:
    labels: Labels = {}
    for path in paths:
        labels = merge_labels(labels, read_file(path).labels)
    return labels


def _lock_for(file: Path) -> AbstractContextManager[None]:
    """One lock serves a folder and its `discarded/`, since files move between them."""
    return locked(file.parent.resolve().parent if _is_aside(file) else file.parent)


def _move(episode: Path, target: Path) -> Path:
    """The labels are in both places while the episode moves, so that a kill cannot part them."""
    if not os.path.lexists(episode):
        raise DataError(f"{episode} does not exist")
    old, new = labels_path(episode), labels_path(target)
    if new.exists():  # of an episode that is gone; keep it all the same
        new.rename(free_name(new))
    if old.exists():
        try:
            os.link(old, new)  # needs no free space
        except OSError:  # FAT has no links
            store(new, old.read_bytes())
    if episode.is_symlink() and not episode.readlink().is_absolute():
        target.symlink_to(os.path.relpath(os.path.realpath(episode), target.parent.resolve()))
        episode.unlink()
    else:
        episode.rename(target)
    old.unlink(missing_ok=True)
    sync_folder(target.parent)
    return target
