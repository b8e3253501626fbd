"""What an export's jobs are given, and what it keeps about each episode."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from ..episodes.folder.filters import TopicChoice
from ..episodes.folder.outline import Outline
from ..episodes.safe_values import safe_value
from ..robot.description import Robot
from ..samples.recipe.definition import Recipe
from ..samples.sets import Shape
from ..samples.table import SampleTable
from ..timing.clocks import Events
from .splits import Assignment


def dump(value: object, *, indent: bool = True) -> bytes:
    return dump_safe(safe_value(value), indent=indent)


def dump_safe(value: object, *, indent: bool = True) -> bytes:
    """For what is large, and whose users' values have been through `safe_value` or JSON already."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if indent else 0)
    return orjson.dumps(value, default=lambda other: getattr(other, "tolist", other.__str__)(), option=options)


@dataclass(frozen=True)
class SetLayout:
    """What all episodes of a set have in common."""

    recipe: Recipe
    shape: Shape = field(default_factory=lambda: Shape({}, {}, {}))  # empty unless the format is aligned
    tasks: tuple[str, ...] = ()
    has_interventions: bool = False
    has_subtasks: bool = False
    has_split: bool = False
    known_topics: tuple[str, ...] = ()  # of its episodes, whether they were exported or not; older sets have none
    # A set of revision 1 has "image" in the names of LeRobot's `source.*` columns, and ACT's `sim` false.
    revision: int = 2

    @property
    def fps(self) -> int:
        return int(self.recipe.fps or 0)


@dataclass
class EpisodeRecord:
    """An episode of a set, as export.json lists it."""

    source: str
    name: str  # which no other episode of the set has, without ".mcap"
    fingerprint: str
    split: str
    labels: dict[str, Any]
    topics: dict[str, str]  # those that were exported, with their kinds
    episode_index: int
    first_row: int = 0
    targets: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # see `Written`
    private: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> str:
        return str(self.labels["task"] or "")

    @property
    def frames(self) -> int:
        return int(self.notes.get("frames", 0))

    def to_json(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _LISTED}
        return own | {"task": self.labels["task"], "outcome": self.labels["outcome"], **self.notes}

    @classmethod
    def from_json(cls, row: Mapping[str, Any], private: dict[str, Any]) -> "EpisodeRecord":
        notes = {name: value for name, value in row.items() if name not in (*_LISTED, "task", "outcome")}
        return cls(**{name: row[name] for name in _LISTED}, notes=notes, private=private)


_LISTED = ("source", "name", "fingerprint", "split", "episode_index", "first_row", "targets", "labels", "topics")


@dataclass(frozen=True, eq=False)
class Job:
    outline: Outline
    record: EpisodeRecord
    layout: SetLayout
    events: Mapping[str, Events]
    choice: TopicChoice
    robot: Robot  # of its episode; for a format that is not aligned, only what the user has said
    aligned: SampleTable | None = None

    @property
    def table(self) -> SampleTable:
        assert self.aligned is not None, "only an aligned format has rows"
        return self.aligned


@dataclass(frozen=True)
class ExportPlan:
    layout: SetLayout
    episodes: list[EpisodeRecord] = field(default_factory=list)  # those that the set has already
    assignments: list[Assignment] = field(default_factory=list)  # of old and new episodes
    jobs: list[Job] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)  # see `WholeSet`

    @property
    def records(self) -> list[EpisodeRecord]:
        """The set's episodes once the jobs are done."""
        return [*self.episodes, *(job.record for job in self.jobs)]


@dataclass(frozen=True, eq=False)
class WholeSet:
    layout: SetLayout
    episodes: list[EpisodeRecord]  # with those that it had before an append
    jobs: list[Job]  # of the new ones
    read: Callable[[str], bytes]  # a file of the set by its name, whether it is old or new
    carried: dict[str, Any]  # JSON that a format's `finish` leaves here for that of the next append

    @property
    def training(self) -> list[EpisodeRecord]:
        """The episodes that statistics come from. A set of the validation part alone has only its own."""
        return [episode for episode in self.episodes if episode.split == "train"] or self.episodes


def row_notes(table: SampleTable, skipped: Mapping[str, str]) -> dict[str, Any]:
    """What export.json says about an episode's rows."""
    tolerances = {name: source.pick.tolerance_ms for name, source in table.observed.items()}
    return {
        "frames": len(table),
        "trimmed": dict(zip(("start", "end"), table.left_out, strict=True)),
        "held": table.held,
        "tolerance_ms": {name: float(tolerance) for name, tolerance in tolerances.items() if tolerance is not None},
        "action_rule": table.action_rule,
        "skipped_topics": dict(skipped),
        "notices": table.notices,
    }
