"""An export from its plan to its finished folder."""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import PurePosixPath

from ..episodes.finding import EpisodeFile
from ..episodes.manifest import package_version
from ..episodes.opening import opened
from ..episodes.safe_values import safe_text
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..samples.recipe_file import to_document, to_yaml
from ..samples.sets import Shape, naming, warn_once
from ..terminal import log
from .choosing import Plan, make_plan
from .destination import Destination, Receipt, Summary
from .formats.base import Format
from .plan import EpisodeRecord, Job, Layout, WholeSet, dump
from .request import Request

RECIPE_FILE = "recipe.yml"


def plan_and_write(
    sources: Sequence[Place],
    files: Sequence[EpisodeFile],
    target: Destination,
    request: Request,
    runner: Runner,
    append: bool,
    overwrite: bool,
    dry_run: bool,
) -> Summary:
    names = [safe_text(source.url) for source in sources]
    identity = {"source": names[0] if len(names) == 1 else names, "format": request.format_name}
    old = target.finished_set()
    target = replace(target, replaces=old is not None)
    may_replace = overwrite or (append and target.replaces)
    target.refuse_if_taken(identity, may_replace=may_replace)
    continued = old if append else None
    earlier = continued and _read_plan(target, continued, request)
    asked = continued["request"] if continued else request.to_json()
    request = request.continuing(continued) if continued else request
    plan = make_plan(files, request, runner, earlier or None)
    head = identity | {"package_version": package_version(), "request": asked}
    if continued and not plan.jobs:
        return continued | {"added": 0}
    if dry_run:
        warn_once({job.outline.name: _notices(job.record) for job in plan.jobs})
        return _summary(head, plan, request, continued)

    keys = [_key(job, request.format) for job in plan.jobs]
    with target.locked():
        if target.finished_set() != old or target.is_committing:
            raise DataError(f"another export has written to {target.place} meanwhile; look at it, and run this again")
        target.refuse_if_taken(identity, may_replace=may_replace)
        with target.begin(identity, keys) as receipts:
            done = [*_run_jobs(plan, keys, receipts, request.format, target, runner), _finish(plan, request, target)]
            new_files = {name: entry for receipt in done for name, entry in receipt["files"].items()}
            summary = _summary(head, plan, request, continued)
            summary["for_append"] = _for_append(plan)
            summary["files"] = (continued["files"] if continued else {}) | new_files
            # A loader may find an episode's rows by their file alone, so that moves in after its videos.
            order = sorted(new_files, key=lambda name: not name.startswith("videos/"))
            target.commit(summary, order, list(old["files"]) if old and not continued else [])
    warn_once({job.outline.name: _notices(job.record) for job in plan.jobs})
    return summary


def _read_plan(target: Destination, summary: Summary, request: Request) -> Plan:
    """The set that is there, as the start of a plan."""
    if summary["format"] != request.format_name:
        raise DataError(f"{target.place} holds a set in the format {summary['format']}, not {request.format_name}")
    if "request" not in summary:
        raise DataError(f"{target.place} was made before sets kept their recipe; export it once more, with `overwrite`")
    kept = json.loads(zlib.decompress(base64.b64decode(summary["for_append"])))
    for name in (name for name in summary["files"] if PurePosixPath(name).parent.name == "meta"):
        if hashlib.sha256(target.read(name)).hexdigest() != summary["files"][name]["sha256"]:
            raise DataError(
                f"another program has changed {target.place / name}, which `append` would undo; export anew"
            )
    layout = kept["layout"] | {"shape": Shape(**kept["layout"]["shape"]), "tasks": tuple(kept["layout"]["tasks"])}
    episodes = [EpisodeRecord.from_json(*pair) for pair in zip(summary["episodes"], kept["private"], strict=True)]
    recipe = request.continuing(summary).recipe
    return Plan(Layout(recipe, **layout), episodes, kept["splits"])


def _summary(head: Summary, plan: Plan, request: Request, continued: Summary | None) -> Summary:
    layout, episodes = plan.layout, [*plan.episodes, *(job.record for job in plan.jobs)]
    summary = dict(head)
    if request.is_aligned:
        summary |= {
            "fps": layout.fps,
            "frames": sum(episode.frames for episode in episodes),
            "cameras": [camera.topic for camera in (layout.recipe.cameras or {}).values()],
            "dimensions": layout.shape.dimensions,
            "recipe": to_document(layout.recipe),
        }
    if continued:
        summary["added"] = len(plan.jobs)
    return dict(json.loads(dump(summary | {"episodes": [episode.to_json() for episode in episodes]})))


def _key(job: Job, format: Format) -> str:
    """The same for two jobs only if they give the same files."""
    record = job.record.to_json() | {"source": job.outline.place.name}
    layout = asdict(job.layout)
    return hashlib.sha256(ascii((package_version(), format, layout, record, job.events)).encode()).hexdigest()[:24]


def _run_jobs(
    plan: Plan, keys: list[str], receipts: dict[str, Receipt], format: Format, target: Destination, runner: Runner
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


def _finish(plan: Plan, request: Request, target: Destination) -> Receipt:
    episodes = [*plan.episodes, *(job.record for job in plan.jobs)]
    with target.scratch() as folder:
        request.format.finish(WholeSet(plan.layout, episodes, plan.jobs, target.read), folder)
        if request.is_aligned:
            (folder / RECIPE_FILE).write_text(to_yaml(plan.layout.recipe), "utf-8")
        return target.deliver("set", folder, {}, {})


def _for_append(plan: Plan) -> str:
    """What only a later append needs. It is packed, since its histograms would bury all else in export.json."""
    kept = {
        "layout": {name: value for name, value in asdict(plan.layout).items() if name != "recipe"},
        "splits": plan.splits,
        "private": [episode.private for episode in (*plan.episodes, *(job.record for job in plan.jobs))],
    }
    return base64.b64encode(zlib.compress(dump(kept, indent=False))).decode()


def _notices(episode: EpisodeRecord) -> list[str]:
    skipped = [f"left out {name}: {reason}" for name, reason in episode.notes.get("skipped_topics", {}).items()]
    return [*skipped, *episode.notes.get("notices", ())]
