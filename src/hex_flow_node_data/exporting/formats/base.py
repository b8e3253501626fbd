"""What a format is given, and what it must do. Its own options are its dataclass fields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ...arrays import Pixels
from ...episodes.folder.outline import Outline
from ...episodes.read.reader import Reader
from ...errors import DataError
from ...messages.spec import TopicSpec
from ...samples.pictures import pictures_at
from ...samples.statistics import Moments
from ...samples.table import SampleTable
from ..plan import Job, SetLayout, WholeSet, dump


@dataclass(frozen=True)
class Written:
    """What a format has to say about one episode. Both parts are JSON."""

    notes: dict[str, Any] = field(default_factory=dict)  # for export.json; `notices` and `skipped_topics` are logged
    private: dict[str, Any] = field(default_factory=dict)  # for `finish`, also that of a later append


@dataclass(frozen=True)
class Format(ABC):
    needs: ClassVar[tuple[str, ...]] = ()  # modules of the `export` extra; import them where they are used
    takes: ClassVar[tuple[str, ...]] = ()  # the arguments of `export` for aligning that apply to it
    bag_codec: ClassVar[str] = "jpeg"  # for the colour of a bag that is exported directly
    trainers_files: ClassVar[tuple[str, ...]] = ()  # that a trainer derives and trusts, so they go when the set changes

    def topics_of(self, outlines: Sequence[Outline]) -> list[dict[str, TopicSpec]]:
        """What each episode has to offer a format that is not aligned."""
        return [{name: outline.specs[name] for name in outline.filled} for outline in outlines]

    @abstractmethod
    def targets(self, job: Job) -> list[str]:
        """Where the episode goes, within the set."""

    @abstractmethod
    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        """Writes one episode's targets into `folder`. This runs in a worker."""

    @abstractmethod
    def finish(self, whole: WholeSet, folder: Path) -> None:
        """Writes the files that belong to the whole set."""


@dataclass(frozen=True)
class AlignedFormat(Format):
    """One that writes the rows of `job.table`."""

    takes: ClassVar[tuple[str, ...]] = (
        "recipe",
        "fps",
        "action",
        "action_field",
        "depth",
        "tolerance_ms",
        "rule",
        "max_hold_s",
        "events",
    )

    def numbered_texts(self, task: str, table: SampleTable) -> list[str]:
        """The texts of an episode that get a number in `layout.tasks`."""
        return [task]

    def review(self, tables: Sequence[SampleTable]) -> list[str]:
        """Warnings about the set, before anything is written. It may also raise DataError."""
        return []

    def caveats(self, layout: SetLayout, *, is_new: bool) -> list[str]:
        """What its trainer cannot do with a set of this layout. Most is said once, when the set `is_new`."""
        return []

    def finish(self, whole: WholeSet, folder: Path) -> None:
        """stats.json, from what `moments_of` has put into each episode's private notes."""
        parts = [episode.private["moments"] for episode in whole.training if "moments" in episode.private]
        if parts:
            stats = {key: Moments.merged(part[key] for part in parts).stats() for key in parts[0]}
            (folder / "stats.json").write_bytes(dump(stats))


def moments_of(table: SampleTable) -> dict[str, Any]:
    return {"moments": {key: Moments.of(feature.values).to_lists() for key, feature in table.features.items()}}


def camera_pictures(reader: Reader, table: SampleTable, key: str) -> Iterator[Pixels]:
    """One for each row."""
    camera = table.cameras[key]
    return pictures_at(reader.images(camera.topic), table.observed[camera.topic].pick.index, camera.recipe)


def check_choice(name: str, value: object, allowed: Sequence[str]) -> None:
    if value is not None and value not in allowed:
        raise DataError(f"`{name}` {value!r} is not valid: expected {', '.join(allowed)}")
