"""The episodes inside the console's folder, and what has been learnt of each so far."""

import hashlib
import os
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..episodes.labels import Labels, labels_paths, merge_labels, read_labels
from ..episodes.reader import Reader
from ..errors import DataError, explain
from ..quality.verdicts import Verdict
from .cache import Known
from .outlook import Outlook
from .robots import Basis
from .rows import Facts, facts_of

_CHECKED_LABELS = ("trim", "task")  # a verdict is of the rows that are kept, and compares takes of one task


def stamp_of(path: Path) -> str:
    """Changes when the file does; empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"


def is_inside(path: Path, folder: Path) -> bool:
    """`folder` is resolved."""
    return Path(os.path.realpath(path)).is_relative_to(folder)


@dataclass(eq=False)
class Entry:
    name: str
    path: Path
    stamp: str
    known: Known | None = None  # None until the file has been opened, or found in the cache
    file_error: str | None = None
    labels: Labels = field(default_factory=dict)  # those beside the file
    labels_stamp: str | None = None
    labels_error: str | None = None
    compared: Verdict | None = None  # its verdict among the others
    basis: Basis = field(default_factory=Basis)

    @property
    def id(self) -> str:
        return hashlib.sha256(os.fsencode(f"{self.name} {self.stamp}")).hexdigest()[:16]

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
        stamp = "".join(map(stamp_of, paths))
        if stamp == self.labels_stamp and not force:
            return False
        self.labels_stamp = stamp
        try:
            if outside := [path for path in paths if path.is_symlink() and not is_inside(path, folder)]:
                raise DataError(f"{outside[0]} is a link that leads out of the folder")
            self.labels, self.labels_error = read_labels(self.path) if stamp else {}, None
        except DataError as error:
            self.labels, self.labels_error = {}, explain(error)
        return True


def read_summary(entry: Entry, earlier: Known | None) -> Known:
    """Keeps the earlier verdict if only the file's time has changed, as in a copy of the folder."""
    with closing(Reader(entry.path, labels={}, quiet=True)) as reader:
        if earlier and earlier.fingerprint == reader.fingerprint():
            return replace(earlier, stamp=entry.stamp)
        facts = facts_of(reader)
        return Known(
            entry.stamp, reader.fingerprint(), reader.duration_s, facts.cameras, facts.is_recovered, facts.labels
        )
