"""Settles an export before anything is written: its episodes, their rows, their splits and their places."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from ..episodes.finding import EpisodeFile
from ..episodes.folder import DISCARDED
from ..episodes.outline import Outline, choose_episodes, refuse_unknown_topics, without_copies
from ..episodes.safe_values import safe_text
from ..episodes.selection import LabelFilter
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..quality.checking import check_each
from ..samples.recipe import Recipe
from ..samples.sets import AlignedEpisode, align_episodes, make_set, warn_once
from ..samples.table import SampleTable
from ..settings.thresholds import Thresholds
from ..terminal import log
from .formats.base import AlignedFormat
from .plan import EpisodeRecord, Job, Layout, row_notes
from .request import Request


@dataclass(frozen=True)
class Plan:
    layout: Layout
    episodes: list[EpisodeRecord] = field(default_factory=list)  # those that the set has already
    splits: dict[str, list[str]] = field(default_factory=dict)  # see `Splitting.assign`
    jobs: list[Job] = field(default_factory=list)


def make_plan(files: Sequence[EpisodeFile], request: Request, runner: Runner, earlier: Plan | None) -> Plan:
    """`earlier` is the set that is appended to."""
    only_ok = request.episodes.only_ok
    outlines = without_copies(choose_episodes(files, LabelFilter(), lenient=only_ok))
    if earlier:
        _warn_of_changed_labels(earlier.episodes, outlines)
        present = {episode.fingerprint for episode in earlier.episodes}
        outlines = [outline for outline in outlines if outline.fingerprint not in present]
    accepted = [outline for outline in outlines if request.episodes.filter.accepts(outline.labels)]
    if outlines and not accepted and not earlier:
        raise DataError("no episode has that task, outcome and metadata; hex-flow-data info shows their labels")

    layout = earlier.layout if earlier else Layout(request.recipe, has_split=bool(request.splitting.val_fraction))
    tables: dict[str, SampleTable] = {}
    if accepted and request.is_aligned:
        layout, aligned = _align(accepted, request, runner, layout)
        accepted, tables = [episode.outline for episode in aligned], {e.outline.name: e.table for e in aligned}
        kinds = {name: dict(sorted(table.kinds.items())) for name, table in tables.items()}
    elif accepted:
        accepted, kinds = _choose_topics(accepted, request, runner)
    if not accepted:
        if earlier:
            return earlier
        raise DataError("no episode passes hex-flow-data check" if only_ok else "no episode is left to export")

    splits = request.splitting.assign(accepted, earlier.splits if earlier else {})
    parts = [(outline, splits[outline.identity][1]) for outline in accepted]
    parts = [(outline, split) for outline, split in parts if request.splitting.split in (None, split)]
    if isinstance(request.format, AlignedFormat):
        parts.sort(key=lambda part: part[1] != "train")  # trainers take a split as a range of episodes
        layout = _with_texts(layout, request.format, [(outline, tables[outline.name]) for outline, _ in parts])
    warn_once({outline.name: outline.warnings(kinds[outline.name]) for outline, _ in parts})
    plan = Plan(layout, earlier.episodes if earlier else [], splits)
    for outline, split in parts:
        plan.jobs.append(_job(plan, outline, split, kinds[outline.name], tables.get(outline.name), request))
    return plan


def _align(
    outlines: list[Outline], request: Request, runner: Runner, layout: Layout
) -> tuple[Layout, list[AlignedEpisode]]:
    only_ok = request.episodes.only_ok
    episodes = align_episodes(outlines, request.recipe, runner, request.events, lenient=only_ok)
    if only_ok:
        used = {episode.outline.name: episode.table.topics for episode in episodes}
        passing = _passing([episode.outline for episode in episodes], used, request, runner)
        episodes = [episode for episode in episodes if episode.outline in passing]
    if not episodes:
        return layout, []
    shape = layout.shape if layout.shape.cameras or layout.shape.dimensions else None
    whole = make_set(episodes, request.recipe, shape, lenient=only_ok)
    return replace(layout, recipe=whole.recipe, shape=whole.shape), whole.episodes


def _choose_topics(
    outlines: list[Outline], request: Request, runner: Runner
) -> tuple[list[Outline], dict[str, dict[str, str]]]:
    """For the formats that keep each topic at its own rate: the episodes that are left, and each one's topics."""
    choice = request.recipe.choice
    topics = dict(zip((outline.name for outline in outlines), request.format.topics_of(outlines), strict=True))
    specs = {name: spec for own in topics.values() for name, spec in own.items()}
    refuse_unknown_topics("`events`", request.events, specs)
    if not (chosen := choice.apply({name: spec.kind for name, spec in specs.items()})):
        raise DataError("nothing to export: no chosen topic has a message")
    if request.episodes.only_ok:  # a topic that never came counts, unless a list of its kind leaves it out
        missed = {o.name: [name for name, spec in o.silent.items() if spec.kind not in choice.listed] for o in outlines}
        outlines = _passing(outlines, {name: [*chosen, *silent] for name, silent in missed.items()}, request, runner)
    kinds = {o.name: {name: kind for name, kind in chosen.items() if name in topics[o.name]} for o in outlines}
    for name in (name for name, own in kinds.items() if not own):
        log.warning("left out %s: it has no message on a chosen topic", name)
    return [outline for outline in outlines if kinds[outline.name]], kinds


def _passing(
    outlines: list[Outline], exported: Mapping[str, list[str]], request: Request, runner: Runner
) -> list[Outline]:
    """Those in which `check` finds no error, neither in the whole nor in a topic that is `exported` from it."""
    recipe: Recipe | None = request.recipe if request.is_aligned else None
    verdicts = check_each([outline.place for outline in outlines], runner, Thresholds(), request.events, recipe)
    passing = []
    for outline, verdict in zip(outlines, verdicts, strict=True):
        errors = [
            finding
            for finding in (verdict["findings"] if verdict else ())
            if finding["severity"] == "error"
            if not (topics := finding.get("topics") or list(filter(None, [finding["topic"]])))
            or set(topics) & set(exported[outline.name])
        ]
        if errors:
            first = errors[0]
            log.warning(
                "left out %s: %s in %s: %s", outline.name, first["kind"], first["topic"] or "it", first["detail"]
            )
        elif verdict:
            passing.append(outline)
    return passing


def _with_texts(layout: Layout, format: AlignedFormat, episodes: list[tuple[Outline, SampleTable]]) -> Layout:
    tables = [table for _, table in episodes]
    for warning in format.review(tables) if tables else ():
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


def _job(
    plan: Plan, outline: Outline, split: str, kinds: dict[str, str], table: SampleTable | None, request: Request
) -> Job:
    last = plan.jobs[-1].record if plan.jobs else plan.episodes[-1] if plan.episodes else None
    record = EpisodeRecord(
        source=outline.source,
        name=_free_name(outline, {episode.name for episode in plan.episodes}),
        fingerprint=outline.fingerprint,
        split=split,
        labels=outline.labels,
        topics=kinds,
        episode_index=last.episode_index + 1 if last else 0,
        first_row=last.first_row + last.frames if last else 0,
        notes=row_notes(table) if table else {},
    )
    job = Job(outline, record, plan.layout, request.events, table)
    record.targets = request.format.targets(job)
    return job


def _free_name(outline: Outline, taken: set[str]) -> str:
    """Tuesday's episode_000001 is appended beside Monday's as tuesday/episode_000001."""
    folders = PurePosixPath(outline.place.url.removesuffix(outline.name)).parts[1:]
    names = ["/".join([*folders[len(folders) - depth :], outline.stem]) for depth in range(min(len(folders), 2) + 1)]
    names.append(f"{outline.fingerprint[-8:]}/{outline.stem}")
    return next(name for name in map(safe_text, names) if name not in taken)


def _warn_of_changed_labels(episodes: list[EpisodeRecord], outlines: list[Outline]) -> None:
    current = {outline.fingerprint: outline for outline in outlines}
    remedy = "the set keeps what it has; export it anew to change that"
    for episode in episodes:
        source = Place.of(episode.source)
        if outline := current.get(episode.fingerprint):
            names = {**outline.labels, **episode.labels}
            if changed := [name for name in names if outline.labels.get(name) != episode.labels.get(name)]:
                log.warning("the labels of %s have changed (%s), but %s", outline.name, ", ".join(changed), remedy)
        elif source.local and not source.exists() and (source.parent / DISCARDED / source.name).exists():
            log.warning("%s has been discarded, but %s", source, remedy)
