"""What an importer is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ..errors import DataError
from ..settings.nodes import COLOR_CODECS


@dataclass(frozen=True)
class Scan:
    """What an import would do."""

    summary: dict[str, Any]  # as `info --json` shows an episode; each topic says what it becomes
    refusal: DataError | None = None


@dataclass(frozen=True)
class Imported:
    episodes: list[Path]  # in the order of the source, with those that an earlier import made
    earlier: int = 0  # how many of them that was
    faults: list[str] = field(default_factory=list)  # why each other episode of the source was left out

    def refuse_if_incomplete(self) -> None:
        if self.faults:
            more = f" ({len(self.faults) - 1} more episodes have a fault)" * (len(self.faults) > 1)
            done = f"; {len(self.episodes)} others are imported, and running this again adds only what is missing"
            raise DataError(self.faults[0] + more + done * bool(self.episodes))


class Importer(ABC):
    """Every command calls `refuse`, so an importer loads its libraries only in `scan` and `run`."""

    title: ClassVar[str]  # such as "a ROS 2 bag"
    takes: ClassVar[tuple[str, ...]]  # its options, besides `task`, `metadata`, `video` and `color_codec`

    @abstractmethod
    def holds(self, path: Path) -> bool:
        """Whether the path is a source of this kind, be it whole or not."""

    def refuse(self, path: Path) -> None:
        """Raises if it is such a source, and holds no episodes."""
        if self.holds(path) and not any(path.glob("*.mcap")):
            raise DataError(f"{path} is {self.title}; turn it into episodes first, with hex-flow-data import")

    @abstractmethod
    def scan(self, source: Path, **options: Any) -> Scan: ...

    @abstractmethod
    def run(self, source: Path, folder: Path, **options: Any) -> Imported: ...


def check_color_codec(codec: str) -> None:
    if codec not in COLOR_CODECS:
        raise DataError(f"`color_codec` {codec!r} is not valid: expected {', '.join(COLOR_CODECS)}")
