"""How today's episodes in a folder turned out, whoever recorded or labelled them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

from ...episodes.folder.names import DISCARDED, episode_paths
from ...episodes.labels.places import read_labels
from ...episodes.read.catalog import Catalog
from ...errors import DataError
from ...recording.take.history import TALLIES


class DayTally:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._recorded: dict[tuple[Path, int], str | None] = {}  # the outcome in each file's manifest
        self._counted: tuple[date, int] | None = None
        self._line = ""

    def line(self) -> str:
        """Counts again only when the folder has changed, which a new labels file does too."""
        with suppress(OSError):
            if (state := (date.today(), self._folder.stat().st_mtime_ns)) != self._counted:
                self._counted = state
                counts = Counter(map(self._outcome, _of_today(self._folder)))
                counts["discarded"] = sum(1 for _ in _of_today(self._folder / DISCARDED))
                self._line = "today: " + ", ".join(f"{counts[name]} {name}" for name in TALLIES)
        return self._line

    def _outcome(self, path: Path) -> str:
        with suppress(DataError, OSError):
            if (file := (path, path.stat().st_mtime_ns)) not in self._recorded:
                with closing(Catalog(path, labels={})) as catalog:
                    self._recorded[file] = catalog.manifest.get("outcome")
            return read_labels(path).get("outcome", self._recorded[file]) or "unlabelled"
        return "unlabelled"


def _of_today(folder: Path) -> Iterator[Path]:
    if not folder.is_dir():
        return
    for path in episode_paths(folder, allow_empty=True):
        with suppress(OSError):  # it has been moved meanwhile
            if date.fromtimestamp(path.stat().st_mtime) == date.today():
                yield path
