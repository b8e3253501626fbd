"""Settles an export before anything is written: its episodes, their rows, their splits and their places."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from ..episodes.folder.filters import NONE_MATCHES, LabelFilter
from ..episodes.folder.locations import EpisodeFile
from ..episodes.folder.names import DISCARDED
from ..episodes.folder.outline import (
    Outline,
    choose_episodes,
    not_among,
    outline_of,
    refuse_unknown_topics,
    with_interventions,
    without_copies,
)
from ..episodes.safe_values import safe_text
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.progress import with_progress_if_many
from ..jobs.runner import Runner
from ..messages.spec import Role
from ..quality.batch import check_each
from ..robot.description import STATE, Robot
from ..samples.recipe.definition import Asked, Settled
from ..samples.recipe.settler import Settler
from ..samples.sets import align_episodes, make_set, warn_once
from ..samples.table import SampleTable
from ..settings.thresholds import Thresholds
from ..terminal import log
from .formats.base import AlignedFormat
from .plan import EpisodeRecord, ExportPlan, Job, SetLayout, row_notes
from .request import Request
from .splits import SPLITS

_SET_STAYS = "the set keeps what it has; export it anew to change that"


class _Chosen(NamedTuple):
    outline: Outline
    kinds: dict[str, str]  # the topics to export, with their kinds
    robot: Robot
    table: SampleTable | None = None  # if the format is aligned
    skipped: Mapping[str, str] = {}


def make_plan(files: Sequence[EpisodeFile], request: Request, runner: Runner, earlier: ExportPlan | None) -> ExportPlan:
    """`earlier` is the set that is appended to."""
    only_ok = request.episodes.only_ok
    start = earlier or ExportPlan(SetLayout(request.asked.recipe, has_split=bool(request.splitting.val_fraction)))
    outlines = without_copies(choose_episodes(files, LabelFilter(), lenient=only_ok))
    outlines = with_interventions(outlines, request.episodes.interventions)
    _warn_of_changed_labels(start.episodes, outlines)
    unknown = not_among(outlines, known := {episode.fingerprint for episode in start.assignments})
    known |= {outline.fingerprint for outline in unknown}
    for outline in (outline for outline in outlines if outline.fingerprint not in known):
        log.warning("%s has another start or end now, but %s", outline.name, _SET_STAYS)
    accepted = [outline for outline in unknown if request.episodes.filter.accepts(outline.labels)]
    if outlines and not accepted and not earlier:
        raise DataError(NONE_MATCHES)

    layout, chosen = start.layout, list[_Chosen]()
    if accepted and request.is_aligned:
        layout, chosen = _align(accepted, request, runner, layout, sum(episode.frames for episode in start.episodes))
    elif accepted:
        chosen = _choose_topics(accepted, request, runner)
    if not chosen:
        if earlier:
            return earlier
        raise DataError("no episode passes hex-flow-data check" if only_ok else "no episode is left to export")

    assignments = request.splitting.assign([episode.outline for episode in chosen], start.assignments)
    written = [
        (episode, assignment.split)
        for episode, assignment in zip(chosen, assignments, strict=True)
        if request.splitting.split in (None, assignment.split)
    ]
    if isinstance(request.format, AlignedFormat):
        # Trainers take a split as a range of episodes.
        written = [(episode, split) for part in SPLITS for episode, split in written if split == part]
        layout = _with_texts(layout, request.format, [(e.outline, e.table) for e, _ in written if e.table is not None])
        for caveat in request.format.caveats(layout, is_new=not earlier):
            log.warning("%s", caveat)
    warn_once({episode.outline.name: episode.outline.warnings(episode.kinds) for episode, _ in written})
    plan = ExportPlan(layout, start.episodes, [*start.assignments, *assignments], carried=start.carried)
    records = {record.name: record for record in start.episodes}
    for episode, split in written:
        plan.jobs.append(job := _job(layout, records, episode, split, request))
        records[job.record.name] = job.record
    return plan


def _align(
    outlines: list[Outline], request: Request, runner: Runner, layout: SetLayout, earlier_rows: int
) -> tuple[SetLayout, list[_Chosen]]:
    only_ok = request.episodes.only_ok
    shape = layout.shape if layout.shape.cameras or layout.shape.dimensions else None  # of a set that is appended to
    episodes = align_episodes(
        outlines, Settler(request.asked, request.events), runner, lenient=only_ok, is_stored=bool(shape)
    )
    if only_ok:
        used = {episode.outline.name: episode.table.topics for episode in episodes}
        passing = _passing({episode.outline: episode.settled for episode in episodes}, used, request, runner)
        episodes = [episode for episode in episodes if episode.outline in passing]
    if not episodes:
        return layout, []
    whole = make_set(episodes, shape, lenient=only_ok)
    chosen = [
        _Chosen(
            e.outline, dict(sorted(e.table.kinds.items())), e.settled.recipe.whole_robot, e.table, e.settled.skipped
        )
        for e in whole.episodes
    ]
    if layout.known_topics:
        warn_once({episode.outline.name: _new_topics(episode, layout) for episode in chosen})
    known = {*layout.known_topics, *(name for episode in chosen for name in episode.outline.specs)}
    recipe = layout.recipe if shape else whole.recipe
    if shape and recipe.contract and whole.recipe.contract:
        rows = sum(len(episode.table) for episode in whole.episodes)
        recipe = replace(recipe, contract=recipe.contract.widened(whole.recipe.contract, rows / (rows + earlier_rows)))
    return replace(layout, recipe=recipe, shape=whole.shape, known_topics=tuple(sorted(known))), chosen


def _new_topics(episode: _Chosen, layout: SetLayout) -> list[str]:
    """The set's recipe passes them over, but nobody has decided that."""
    return [
        f"left out {name}, which no earlier episode of the set had; export the set anew to take it in"
        for name, spec in episode.outline.specs.items()
        if spec.role is not Role.OTHER and name not in (*layout.known_topics, *episode.kinds)
        if STATE in layout.recipe.features  # else the robot's parts have decided it
    ]


def _choose_topics(outlines: list[Outline], request: Request, runner: Runner) -> list[_Chosen]:
    """For the formats that keep each topic at its own rate."""
    choice, settle = request.asked.choice, Settler(Asked(robot=request.asked.robot), request.events)
    topics = dict(zip((outline.name for outline in outlines), request.format.topics_of(outlines), strict=True))
    specs = {name: spec for own in topics.values() for name, spec in own.items()}
    refuse_unknown_topics("`events`", request.events, specs)
    if not (chosen := choice.apply({name: spec.kind for name, spec in specs.items()})):
        raise DataError("nothing to export: no chosen topic has a message")
    if request.episodes.only_ok:  # a topic that never came counts, unless a list of its kind leaves it out
        missed = {o.name: [name for name, spec in o.silent.items() if spec.kind not in choice.listed] for o in outlines}
        exported = {name: [*chosen, *silent] for name, silent in missed.items()}
        outlines = _passing({outline: settle(outline) for outline in outlines}, exported, request, runner)
    episodes = []
    for outline in outlines:
        if kinds := {name: kind for name, kind in chosen.items() if name in topics[outline.name]}:
            episodes.append(_Chosen(outline, kinds, settle.robot_for(outline)))
        else:
            log.warning("left out %s: it has no message on a chosen topic", outline.name)
    return episodes


def _passing(
    outlines: Mapping[Outline, Settled], exported: Mapping[str, list[str]], request: Request, runner: Runner
) -> list[Outline]:
    """Those in which `check` finds no error, neither in the whole nor in a topic that is `exported` from it."""
    verdicts = check_each([(o.place, settled) for o, settled in outlines.items()], runner, Thresholds(), request.events)
    passing = []
    for outline, verdict in zip(outlines, verdicts, strict=True):
        errors = [
            finding
            for finding in (verdict["findings"] if verdict else ())
            if finding["severity"] == "error"
            if not finding["topics"] or set(finding["topics"]) & set(exported[outline.name])
        ]
        if errors:
            first = errors[0]
            log.warning(
                "left out %s: %s in %s: %s", outline.name, first["kind"], first["topic"] or "it", first["detail"]
            )
        elif verdict:
            passing.append(outline)
    return passing


def _with_texts(layout: SetLayout, format: AlignedFormat, episodes: list[tuple[Outline, SampleTable]]) -> SetLayout:
    if tables := [table for _, table in episodes]:
        for warning in format.review(tables):
            log.warning("%s", warning)
    if untold := sum(not outline.task for outline, _ in episodes):
        log.warning("%d of %d episodes have no task; hex-flow-data label sets it with `task`", untold, len(episodes))
    texts = [text for outline, table in episodes for text in format.numbered_texts(outline.task, table)]
    has_subtasks = layout.has_subtasks or any(any(table.subtask) for table in tables)
    return replace(
        layout,
        tasks=tuple(dict.fromkeys([*layout.tasks, *texts])),
        has_interventions=layout.has_interventions or any(table.intervention.any() for table in tables),
        has_subtasks=has_subtasks,
    )


def _job(layout: SetLayout, before: dict[str, EpisodeRecord], episode: _Chosen, split: str, request: Request) -> Job:
    """`before` are the set's episodes so far, in order and by name."""
    outline, kinds, robot, table, skipped = episode
    last = next(reversed(before.values()), None)
    record = EpisodeRecord(
        source=outline.source,
        name=_free_name(outline, before),
        fingerprint=outline.fingerprint,
        split=split,
        labels=outline.labels,
        topics=kinds,
        episode_index=last.episode_index + 1 if last else 0,
        first_row=last.first_row + last.frames if last else 0,
        notes=row_notes(table, skipped) if table else {},
    )
    job = Job(outline, record, layout, request.events, request.asked.choice, robot, table)
    record.targets = request.format.targets(job)
    return job


def _free_name(outline: Outline, taken: Container[str]) -> str:
    """Tuesday's episode_000001 is appended beside Monday's as tuesday/episode_000001."""
    folders = PurePosixPath(outline.place.url.removesuffix(outline.name)).parts[1:]
    names = ["/".join([*folders[len(folders) - depth :], outline.stem]) for depth in range(min(len(folders), 2) + 1)]
    names.append(f"{outline.fingerprint[-8:]}/{outline.stem}")
    return next(name for name in map(safe_text, names) if name not in taken)


def _warn_of_changed_labels(episodes: list[EpisodeRecord], outlines: list[Outline]) -> None:
    current = {outline.fingerprint: outline for outline in outlines}
    for episode in with_progress_if_many("comparing labels", episodes):
        source = Place.of(episode.source)
        if outline := current.get(episode.fingerprint) or _still_at(source, episode.fingerprint):
            names = {**outline.labels, **episode.labels}
            if changed := [name for name in names if outline.labels.get(name) != episode.labels.get(name)]:
                log.warning("the labels of %s have changed (%s), but %s", outline.name, ", ".join(changed), _SET_STAYS)
        elif source.local and not source.exists() and (source.parent / DISCARDED / source.name).exists():
            log.warning("%s has been discarded, but %s", source, _SET_STAYS)


def _still_at(source: Place, fingerprint: str) -> Outline | None:
    """An episode of the set that this append was not given. No store is asked that the user has not named."""
    if source.local and source.local.is_file():
        with suppress(DataError, OSError):
            outline = outline_of(EpisodeFile(source, source.url), keep=True)
            return outline if outline.fingerprint == fingerprint else None
    return None
