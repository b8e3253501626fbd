"""Checks one episode."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..episodes.read.reader import Reader
from ..errors import MissingExtraError, explain
from ..samples.recipe.definition import Settled, is_action
from ..settings.thresholds import Thresholds
from ..terminal import with_flags
from ..timing.clocks import Events
from .checks import clocks, content, lineage, timing, training
from .checks.pictures import check_pictures, scan_pictures
from .episode import LoadedEpisode
from .findings import Finding, the_worst
from .incidents import incidents_of
from .measurements import measure
from .row_costs import Rows, held_for_loss, make_rows, weigh
from .verdicts import RowSummary, Verdict, conclude

_EPISODE_CHECKS = (
    content.check_ending,
    content.check_counts,
    content.check_shapes,
    content.check_jumps,
    content.check_frozen_joints,
)
_TOPIC_CHECKS = (clocks.check_clock, lineage.check_lineage)
_PUBLISHER_CHECKS = (
    timing.check_gaps,
    timing.check_ends,
    timing.check_pairing,
    clocks.check_order,
    content.check_values,
)


class Judged(NamedTuple):
    """A verdict, with what it rests on if the episode could be read."""

    verdict: Verdict
    episode: LoadedEpisode | None = None
    rows: Rows | None = None

    @property
    def mismatch(self) -> str | None:
        """What the robot names and this episode lacks, if that leaves it no rows."""
        return self.rows.refusal if self.rows and self.rows.is_mismatch else None


def judge(reader: Reader, path: str, limits: Thresholds, events: Mapping[str, Events], settled: Settled) -> Judged:
    try:
        episode = LoadedEpisode(reader, limits, events, settled.recipe)
        rows = make_rows(episode, settled.needs)
        return Judged(_verdict(episode, rows, path, settled), episode, rows)
    except Exception as error:  # whatever one episode does, the others must still be checked
        return Judged(unreadable(path, error))


def unreadable(path: str, error: Exception) -> Verdict:
    if isinstance(error, MissingExtraError):
        raise error
    verdict = _listing(path, [Finding("malformed", "error", None, None, explain(error))])
    conclude(verdict, Thresholds())
    return verdict


def _verdict(episode: LoadedEpisode, rows: Rows, path: str, settled: Settled) -> Verdict:
    findings = list(dict.fromkeys(_findings(episode)))
    topics = {name: measure(episode, whole) for name, whole in episode.topics.items()}
    cameras = [whole for whole in episode.topics.values() if whole.spec.is_image]
    for camera in cameras:
        pictures = scan_pictures(episode, camera)
        findings += check_pictures(episode, camera, pictures)
        topics[camera.name]["resolution"] = pictures.resolution
    findings = weigh(episode, rows, findings)
    if rows.table:
        findings += training.check_motion(episode, rows.table)
    verdict = _listing(path, findings)
    verdict["task"], verdict["rows"] = episode.reader.facts.get("task") or None, _summary(episode, rows)
    verdict["reference"], verdict["topics"] = episode.reference, topics
    verdict["questions"] = [with_flags(f"{question} {settled.advice}") for question in settled.questions]
    conclude(verdict, episode.limits)
    return verdict


def _findings(episode: LoadedEpisode) -> Iterator[Finding]:
    yield from (finding for check in _EPISODE_CHECKS for finding in check(episode))
    for name, whole in episode.topics.items():
        yield from (finding for check in _TOPIC_CHECKS for finding in check(episode, whole))
        for series in episode.publishers[name]:
            yield from (finding for check in _PUBLISHER_CHECKS for finding in check(episode, series))


def _listing(path: str, findings: list[Finding]) -> Verdict:
    """A verdict that is yet to be concluded."""
    return Verdict(
        path=path,
        ok=False,
        verdict="unfit",
        reason="",
        task=None,
        rows=None,
        incidents=[incident.to_json() for incident in the_worst(incidents_of(findings))],
        findings=[finding.to_json() for finding in the_worst(findings)],
        questions=[],
        reference=None,
        topics={},
    )


def _summary(episode: LoadedEpisode, rows: Rows) -> RowSummary | None:
    if (table := rows.table) is None:
        return None
    return RowSummary(
        count=len(table),
        fps=table.fps,
        held=int(np.any([held_for_loss(episode, table, topic) for topic in table.observed], axis=0).sum()),
        observed=[*table.cameras, *(n for key, f in table.features.items() if not is_action(key) for n in f.names)],
        actions=training.action_columns(table),
        refusal=rows.refusal and with_flags(rows.refusal),
        needs=rows.needs and with_flags(rows.needs),
    )
