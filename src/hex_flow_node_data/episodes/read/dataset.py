"""The episodes of some folders."""

from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import overload

from ..folder.filters import LabelFilter, Where
from ..folder.locations import EpisodeFile, Paths, search
from .access import open_catalog
from .episode import Episode


class Dataset(Sequence[Episode]):
    """Finished episodes in order, without discarded ones. Each is opened on access."""

    def __init__(self, path: Paths, task: str | None = None, outcome: str | None = None, where: Where = None) -> None:
        """`path` is one or several episodes, folders or URLs. `outcome="none"` picks episodes without an outcome."""
        wanted = LabelFilter(task, outcome, where)
        files = [file for file in search(path).episodes if not wanted or _is_wanted(file, wanted)]
        # Text for an episode behind a URL.
        self.paths: list[Path | str] = [file.place.local or file.place.url for file in files]

    def __len__(self) -> int:
        return len(self.paths)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if not isinstance(index, slice):
            return Episode(self.paths[index])
        part = Dataset.__new__(Dataset)
        part.paths = self.paths[index]
        return part

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes>"


def _is_wanted(file: EpisodeFile, wanted: LabelFilter) -> bool:
    with closing(open_catalog(file.place)) as catalog:
        return wanted.accepts(catalog.facts)


Episodes = Paths | Episode | Dataset | Sequence[Episode | Dataset]


def paths_of(episodes: Episodes) -> list[str | PathLike[str]]:
    """Of whatever a function that takes episodes may be given."""
    if isinstance(episodes, str | PathLike):
        return [episodes]
    if isinstance(episodes, Episode):
        return [episodes._place.url]
    if isinstance(episodes, Dataset):
        return list(episodes.paths)
    return [path for item in episodes for path in paths_of(item)]
