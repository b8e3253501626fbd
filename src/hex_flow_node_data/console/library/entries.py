"""The episodes inside the console's folder, and what has been learnt of each so far."""

import hashlib
import os
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...episodes.folder.cache import CacheEntry, Stamp, stamp_of
from ...episodes.labels.places import labels_paths, read_labels
from ...episodes.labels.values import Labels, merge_labels
from ...episodes.read.reader import Reader
from ...errors import DataError, explain
from ...jobs.places import Place
from ...quality.verdicts import Verdict
from .listing import Facts, facts_of
from .outlook import Outlook
from .robots import Basis

_CHECKED_LABELS = ("trim", "task")  # a verdict is of the rows that are kept, and compares takes of one task


@dataclass(frozen=True)
class Known:
    """What the cache keeps for the console, so that an episode is read and checked once."""

    duration_s: float
    cameras: list[str]
    is_recovered: bool
    recorded: Labels  # those of its manifest
    verdict: Any = None  # a `Verdict` of the episode alone, before it is compared with others
    outlook: Outlook = field(default_factory=Outlook)
    checked_with: Any = None  # the labels that the verdict depends on


def is_inside(path: Path, folder: Path) -> bool:
    """`folder` is resolved."""
    return Path(os.path.realpath(path)).is_relative_to(folder)


@dataclass(eq=False)
class Entry:
    name: str
    path: Path
    stamp: Stamp | None
    cached: CacheEntry[Known] = field(init=False)
    known: Known | None = None  # None until the file has been opened, or found in the cache
    file_error: str | None = None
    labels: Labels = field(default_factory=dict)  # those beside the file
    labels_stamp: list[Stamp | None] | None = None
    labels_error: str | None = None
    compared: Verdict | None = None  # its verdict among the others
    basis: Basis = field(default_factory=Basis)

    def __post_init__(self) -> None:
        self.cached = CacheEntry(Place(str(self.path)), "console", Known)

    @property
    def id(self) -> str:
        """It stays the same through a discard and its undo."""
        written = self.stamp and f"{self.stamp.size}:{self.stamp.written_ns}"
        return hashlib.sha256(os.fsencode(f"{self.name} {written}")).hexdigest()[:16]

    @property
    def error(self) -> str | None:
        return self.file_error or self.labels_error

    @property
    def facts(self) -> Facts:
        if not (known := self.known):
            return Facts(None, [], self.labels, error=self.error)
        labels = merge_labels(known.recorded, self.labels)
        return Facts(known.duration_s, known.cameras, labels, known.is_recovered, self.error)

    @property
    def checked_labels(self) -> Labels:
        labels = self.facts.labels
        return {name: labels.get(name) for name in _CHECKED_LABELS} | {"robot": self.basis.digest}

    @property
    def own_verdict(self) -> Verdict | None:
        """None if it has yet to be checked with the labels that it has now."""
        return self.known.verdict if self.known and self.known.checked_with == self.checked_labels else None

    @property
    def outlook(self) -> Outlook | None:
        return self.known.outlook if self.known and self.own_verdict else None

    def reload_labels(self, folder: Path, *, force: bool = False) -> bool:
        """Whether they may have changed."""
        paths = labels_paths(self.path)
        stamp = [stamp_of(path) for path in paths]
        if stamp == self.labels_stamp and not force:
            return False
        self.labels_stamp = stamp
        try:
            if outside := [path for path in paths if path.is_symlink() and not is_inside(path, folder)]:
                raise DataError(f"{outside[0]} is a link that leads out of the folder")
            self.labels, self.labels_error = read_labels(self.path) if any(stamp) else {}, None
        except DataError as error:
            self.labels, self.labels_error = {}, explain(error)
        return True


def read_summary(entry: Entry) -> Known:
    with closing(Reader(entry.path, labels={}, quiet=True)) as reader:
        facts = facts_of(reader)
        return Known(reader.duration_s, facts.cameras, facts.is_recovered, facts.labels)
