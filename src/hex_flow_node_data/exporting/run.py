"""An export from its plan to its finished folder."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import orjson

from ..episodes.folder.locations import EpisodeFile
from ..episodes.manifest import package_version
from ..episodes.read.access import opened
from ..errors import DataError, writing_to
from ..jobs.places import FileEntry
from ..jobs.runner import Runner
from ..samples.recipe.defaults import OPERATORS_KEYS
from ..samples.recipe.file import to_document
from ..samples.sets import naming, warn_once
from ..settings.entries import to_yaml
from ..terminal import ARGUMENT, log
from .append import (
    RECIPE_FILE,
    RecipeEdits,
    pack_plan,
    refuse_if_not_appendable,
    refuse_to_replace_foreign_files,
    unpack_plan,
    verifying,
    with_safeguards,
)
from .destination import Destination, Receipt, Summary
from .formats import FORMATS
from .formats.base import Format
from .plan import EpisodeRecord, ExportPlan, Job, WholeSet, dump
from .planner import make_plan
from .request import Request


def plan_and_write(request: Request, files: Sequence[EpisodeFile], target: Destination, runner: Runner) -> Summary:
    old = target.finished_set()
    target = replace(target, replaces=old is not None)
    target.refuse_if_taken(request.identity, may_replace=_may_replace(request, target))
    head = request.identity | {"package_version": package_version(), "request": request.to_json()}
    edits = None
    if old and request.append:
        refuse_if_not_appendable(target.place, old, request.format_name, sizes := target.place.sizes())
        request = request.continuing(old)
        earlier = unpack_plan(target.place, old, request.asked.recipe)
        edits = RecipeEdits.read(target.place, old["recipe"], request.asked.robot) if "recipe" in old else None
        try:
            plan = make_plan(files, request, runner, earlier)
        except DataError as error:
            if type(error) is DataError and {match[1] for match in ARGUMENT.finditer(str(error))} - {"events"}:
                raise DataError(f"{error}. `append` keeps to the set's options, so other ones need a new set") from None
            raise
        # Episodes that all go to the other part of a split add no job, but the set must remember them.
        if plan.assignments == earlier.assignments and not (edits and edits.has_news):
            return old | {"added": 0}
        refuse_to_replace_foreign_files(target.place, plan, sizes)
        if edits:
            plan = replace(
                plan, layout=replace(plan.layout, recipe=with_safeguards(plan.layout.recipe, request.asked.robot))
            )
        head |= {"request": old["request"], "added": len(plan.jobs)}
    else:
        plan = make_plan(files, request, runner, None)

    if request.dry_run:
        summary = _summary(head, plan, request)
    else:
        with target.locked(), writing_to(target.place):
            if target.finished_set() != old or target.is_committing:
                raise DataError(
                    f"another export has written to {target.place} meanwhile; look at it, and run this again"
                )
            target.refuse_if_taken(request.identity, may_replace=_may_replace(request, target))
            summary = _write_set(head, plan, request, target, runner, old or {}, edits)
    warn_once({job.outline.name: _notices(job.record) for job in plan.jobs})
    return summary


def _may_replace(request: Request, target: Destination) -> bool:
    return request.overwrite or (request.append and target.replaces)


def _write_set(
    head: Summary,
    plan: ExportPlan,
    request: Request,
    target: Destination,
    runner: Runner,
    old: Summary,
    edits: RecipeEdits | None,
) -> Summary:
    kept_files = old.get("files", {}) if request.append else {}
    keys = [_key(job, request.format) for job in plan.jobs]
    with target.begin(request.identity, keys) as receipts:
        done = _run_jobs(plan, keys, receipts, request.format, target, runner)
        done.append(_finish(plan, request, target, kept_files, edits))
        new_files = {name: entry for receipt in done for name, entry in receipt["files"].items()}
        summary = _summary(head, plan, request) | {"for_append": pack_plan(plan), "files": kept_files | new_files}
        # A loader may find an episode's rows by their file alone, so that moves in after its videos.
        order = sorted(new_files, key=lambda name: not name.startswith("videos/"))
        outdated = FORMATS.get(old.get("format", ""), Format).trainers_files if plan.jobs else ()
        obsolete = [name for name in old.get("files", {}) if name not in kept_files]
        target.commit(summary, order, [*obsolete, *(name for name in outdated if (target.place / name).exists())])
    return summary


def _summary(head: Summary, plan: ExportPlan, request: Request) -> Summary:
    layout, episodes = plan.layout, plan.records
    summary: Summary = dict(head)
    if request.is_aligned:
        summary |= {
            "fps": layout.fps,
            "frames": sum(episode.frames for episode in episodes),
            "cameras": [camera.topic for camera in layout.recipe.shown.values()],
            "dimensions": layout.shape.dimensions,
            "recipe": to_document(layout.recipe),
        }
    summary = dict(orjson.loads(dump(summary | {"episodes": [job.record.to_json() for job in plan.jobs]})))
    return summary | {"episodes": [*(episode.to_json() for episode in plan.episodes), *summary["episodes"]]}


def _key(job: Job, format: Format) -> str:
    """The same for two jobs only if they give the same files."""
    record = job.record.to_json() | {"source": job.outline.place.name}
    layout = asdict(job.layout)
    inputs = (package_version(), format, layout, record, job.events, job.choice, job.robot)
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]


def _run_jobs(
    plan: ExportPlan, keys: list[str], receipts: dict[str, Receipt], format: Format, target: Destination, runner: Runner
) -> list[Receipt]:
    if receipts:
        log.info("%d of %d episodes are there from an earlier run", len(receipts), len(keys))
    missing = {key: (format, job, target, key) for job, key in zip(plan.jobs, keys, strict=True) if key not in receipts}
    receipts = receipts | dict(zip(missing, runner.map("exporting", _write, list(missing.values())), strict=True))
    target.verify(receipts.values())
    for job, key in zip(plan.jobs, keys, strict=True):
        notes = receipts[key]["notes"]
        notices = [*job.record.notes.get("notices", ()), *notes.get("notices", ())]
        job.record.notes |= notes | ({"notices": notices} if notices else {})
        job.record.private = receipts[key]["private"]
    return [receipts[key] for key in keys]


def _write(format: Format, job: Job, target: Destination, key: str) -> Receipt:
    with opened(job.outline.place) as reader, target.scratch() as folder:
        with naming(job.outline):
            for name in job.record.targets:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            written = format.write(reader, job, folder)
        return target.deliver(key, folder, written.notes, written.private)


def _finish(
    plan: ExportPlan,
    request: Request,
    target: Destination,
    kept_files: Mapping[str, FileEntry],
    edits: RecipeEdits | None,
) -> Receipt:
    read = verifying(target.read, target.place, kept_files)
    with target.scratch() as folder:
        if plan.jobs or not kept_files:  # else all new episodes have gone to the other part of a split
            request.format.finish(WholeSet(plan.layout, plan.records, plan.jobs, read, plan.carried), folder)
        if request.is_aligned:
            recipe = to_document(plan.layout.recipe)
            (folder / RECIPE_FILE).write_text(to_yaml(edits.applied_to(recipe) if edits else recipe), "utf-8")
        return target.deliver("set", folder, {}, {})


def _notices(episode: EpisodeRecord) -> list[str]:
    reasons = episode.notes.get("skipped_topics", {})
    skipped = [f"left out {name}: {reason}" for name, reason in reasons.items() if reason != OPERATORS_KEYS]
    return [*skipped, *episode.notes.get("notices", ())]
