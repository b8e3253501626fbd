"""A folder of episodes."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, overload

from .catalog import Catalog
from .episode import Episode
from .folder import episode_paths
from .selection import LabelFilter


class Dataset(Sequence[Episode]):
    """The finished episodes of a folder in order, without discarded ones. Each is opened on access."""

    def __init__(
        self,
        path: str | PathLike[str],
        task: str | None = None,
        outcome: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> None:
        """`outcome="none"` picks episodes without one; `where` compares quality, note and metadata."""
        wanted = LabelFilter(task, outcome, where or {})
        files = episode_paths(Path(path).expanduser().absolute(), allow_empty=True)
        self.paths = [file for file in files if not wanted or wanted.accepts(Catalog(file).facts)]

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
