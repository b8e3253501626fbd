"""Checks one episode."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..episodes.reader import Reader
from ..errors import DataError, MissingExtraError, explain
from ..samples.recipe import Recipe
from ..settings.thresholds import Thresholds
from ..terminal import with_flags
from ..timing.clocks import Events
from . import causality_checks, clock_checks, content_checks, timing_checks, training_checks
from .findings import Finding, the_worst
from .incidents import incidents_of
from .loaded import LoadedEpisode
from .measurements import measure
from .pictures import check_pictures, scan_pictures
from .rows import Rows, held_for_loss, make_rows, weigh
from .verdicts import RowSummary, Verdict, conclude

_EPISODE_CHECKS = (
    content_checks.check_ending,
    content_checks.check_counts,
    content_checks.check_shapes,
    content_checks.check_following,
)
_TOPIC_CHECKS = (clock_checks.check_clock, causality_checks.check_lineage)
_PUBLISHER_CHECKS = (
    timing_checks.check_gaps,
    timing_checks.check_ends,
    timing_checks.check_pairing,
    clock_checks.check_order,
    content_checks.check_values,
    content_checks.check_jumps,
)


def check_episode(
    reader: Reader, path: str, limits: Thresholds, events: Mapping[str, Events], recipe: Recipe | None = None
) -> Verdict:
    """Rows are judged by `recipe`, or else by the default one."""
    try:
        return _judge(LoadedEpisode(reader, limits, events, recipe or Recipe()), path)
    except DataError as error:
        return unreadable(path, error)


def unreadable(path: str, error: Exception) -> Verdict:
    if isinstance(error, MissingExtraError):
        raise error
    verdict = _listing(path, [Finding("malformed", "error", None, None, explain(error))])
    conclude(verdict, Thresholds())
    return verdict


def _judge(episode: LoadedEpisode, path: str) -> Verdict:
    findings = list(dict.fromkeys(_findings(episode)))
    topics = {name: measure(episode, whole) for name, whole in episode.topics.items()}
    cameras = [whole for whole in episode.topics.values() if whole.spec.is_image]
    for camera in cameras:
        pictures = scan_pictures(episode, camera)
        findings += check_pictures(episode, camera, pictures)
        topics[camera.name]["resolution"] = pictures.resolution
    rows = make_rows(episode)
    findings = weigh(episode, rows, findings)
    if rows.table:
        findings += training_checks.check_motion(episode, rows.table)
    verdict = _listing(path, findings)
    verdict["task"], verdict["rows"] = episode.reader.facts.get("task") or None, _summary(episode, rows)
    verdict["reference"], verdict["topics"] = episode.reference, topics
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
        actions=training_checks.action_columns(table),
        refusal=rows.refusal and with_flags(rows.refusal),
        needs=rows.needs and with_flags(rows.needs),
    )
