"""The list of episodes as the page gets it, from the server or in a report."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from ...episodes.labels.tally import tally
from ...episodes.labels.values import Labels, Segment
from ...episodes.manifest import OUTCOMES
from ...episodes.read.reader import Reader
from ...episodes.safe_values import safe_text
from ...exporting.formats import FORMATS
from ...exporting.formats.base import AlignedFormat
from ...quality.comparison import check_set
from ...quality.verdicts import Verdict
from ..review.pictures import camera_names
from .outlook import Outlook


@dataclass(frozen=True)
class Facts:
    """What an episode's summary tells, with no message read."""

    duration_s: float | None
    cameras: list[str]
    labels: Labels
    is_recovered: bool = False
    error: str | None = None  # why it cannot be read


@dataclass(frozen=True)
class Row:
    id: str  # another file under the same name has another
    name: str
    path: str
    duration_s: float | None
    cameras: list[str]
    is_recovered: bool
    error: str | None
    task: str | None
    outcome: str | None
    result: str  # the column of `info --by` in which it counts
    quality: float | str | None
    note: str | None
    conditions: dict[str, str]  # quality and metadata, as `export --where` spells them
    trim: list[float] | None
    segments: list[Segment]
    verdict: str | None  # None: not checked yet
    reason: str
    robot: str | None  # these four are the `Outlook`'s, once it is checked
    stop: str | None
    shape: str | None
    modes: dict[str, str]


@dataclass(frozen=True)
class Listing:
    title: str
    episodes: list[Row]
    sources: list[str]  # the paths that were given
    sources_are_exact: bool  # exporting them takes these episodes and no others
    only_ok_agrees: bool  # `export --only-ok` would come to the same verdicts, whatever other filters leave
    warnings: list[str]  # about all episodes together
    questions: list[str]  # that its folders leave open
    robot_file: str | None  # if one was given
    robot_problem: str | None
    read_only: bool
    version: str = ""
    problem: str | None = None
    formats: tuple[str, ...] = tuple(FORMATS)
    row_formats: tuple[str, ...] = tuple(name for name, kind in FORMATS.items() if issubclass(kind, AlignedFormat))


def facts_of(reader: Reader) -> Facts:
    return Facts(reader.duration_s, camera_names(reader), reader.facts, reader.ended == "recovered")


def row_of(id: str, name: str, path: str, facts: Facts, verdict: Verdict | None, outlook: Outlook | None) -> Row:
    labels = facts.labels
    conditions = {"quality": labels.get("quality"), **labels.get("metadata", {})}
    return Row(
        id=id,
        name=safe_text(name),
        path=safe_text(path),
        duration_s=facts.duration_s,
        cameras=facts.cameras,
        is_recovered=facts.is_recovered,
        error=facts.error and safe_text(facts.error),
        task=labels.get("task") or None,
        outcome=labels.get("outcome"),
        result=_result_of(labels),
        quality=labels.get("quality"),
        note=labels.get("note"),
        conditions={key: _spelled(value) for key, value in conditions.items() if value is not None},
        trim=labels.get("trim"),
        segments=labels.get("segments", []),
        verdict=verdict["verdict"] if verdict else None,
        reason=safe_text(verdict["reason"]) if verdict else "",
        robot=outlook.robot if outlook else None,
        stop=outlook.stop if outlook else None,
        shape=outlook.shape if outlook else None,
        modes=outlook.modes if outlook else {},
    )


def _result_of(labels: Labels) -> str:
    """An outcome that was typed by hand may be any word."""
    counts = vars(tally([labels])) if labels.get("outcome") in OUTCOMES else {}
    return next((name for name, count in counts.items() if count), "unlabelled")


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def are_independent(verdicts: Iterable[Verdict | None]) -> bool:
    """Whether all are known, and none rests on how its episode differs from the others, which a filter changes."""
    return all(
        verdict
        and not any(item["kind"] == "inconsistent" and item["severity"] != "note" for item in verdict["findings"])
        for verdict in verdicts
    )


def about_the_set(verdicts: Iterable[Verdict]) -> tuple[list[str], list[str]]:
    """The warnings, and the open questions."""
    warnings, questions = list[str](), list[str]()
    for finding in check_set(list(verdicts)):
        (questions if finding.kind == "question" else warnings).append(safe_text(finding.detail))
    return warnings, questions
