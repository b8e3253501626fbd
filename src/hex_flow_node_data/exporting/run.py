"""An export from start to finish."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, cast

from ..episodes.finding import find_episodes
from ..episodes.manifest import package_version
from ..episodes.opening import opened
from ..episodes.reader import Reader
from ..episodes.selection import LabelFilter, Names, TopicChoice, words_of
from ..errors import DataError, require, suggest
from ..importing.convert import import_bag
from ..importing.finding import is_bag, refuse_bag
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..terminal import log
from ..timing.clocks import Events, checked_events
from .choosing import choose, split
from .destination import Destination, Receipt, dump
from .options import Job, Notes, Options

# Format → what it needs of the `export` extra
FORMATS = {"lerobot": ("av", "pyarrow"), "hdf5": ("h5py",), "npz": ("av",), "mcap": ()}


class Format(Protocol):
    """A module of this package that is named like the format."""

    def plan(self, jobs: list[Job], options: Options, runner: Runner) -> tuple[list[Job], Notes]:
        """Settles each job's layout, and refuses what it can before anything is written."""

    def targets(self, job: Job) -> list[str]:
        """Where the episode will go."""

    def write(self, reader: Reader, job: Job, options: Options, folder: Path) -> Notes:
        """Writes one episode's files. Notes under `private` are for `finish` alone."""

    def finish(self, jobs: list[Job], notes: list[Notes], options: Options, dest: Place, folder: Path) -> None:
        """Writes the files that belong to the whole set."""


def _format(name: str) -> Format:
    return cast(Format, import_module(f".{name}", __package__))


def export(
    path: str | PathLike[str],
    dest: str | PathLike[str],
    format: str,
    *,
    video: Names = None,
    sensors: Names = None,
    actions: Names = None,
    camera: str | None = None,
    task: str | None = None,
    outcome: str | None = None,
    where: Mapping[str, Any] | None = None,
    only_ok: bool = False,
    val_fraction: float = 0.0,
    val_by: str | None = None,
    fps: int | None = None,
    action: str = Options.action,
    action_field: Names = None,
    depth: bool = False,
    depth_max_m: float = Options.depth_max_m,
    tolerance_ms: float | None = None,
    rule: str = Options.rule,
    max_hold_s: float | None = None,
    events: Mapping[str, Events] | None = None,
    color_codec: str | None = None,
    state_format: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """As `hex-flow-data export`, whose options these are. Returns what export.json holds."""
    if format not in FORMATS:
        raise DataError(f"the format {format!r} is not valid; {suggest(format, FORMATS)}")
    if camera is not None and video is not None:
        raise DataError("--camera and --video exclude each other")
    options = Options(
        format=format,
        topics=TopicChoice.of(video if camera is None else camera, sensors, actions),
        val_fraction=val_fraction,
        fps=fps,
        action=action,
        action_field=tuple(words_of(action_field or ())),
        depth=depth,
        depth_max_m=depth_max_m,
        tolerance_ms=tolerance_ms,
        rule=rule,
        max_hold_s=max_hold_s,
        events={name: checked_events(moments) for name, moments in (events or {}).items()} or None,
        color_codec=color_codec,
        state_format=state_format,
    )
    require("export", *FORMATS[format])
    wanted, writer = LabelFilter(task, outcome, where or {}), _format(format)
    source, target = Place.of(path), Destination(Place.of(dest))
    if source.is_within(target.place):
        raise DataError(f"{target.place} holds the source; give another folder")
    identity = {"source": str(source), "format": format}
    target.refuse_if_taken(identity, overwrite)
    if any(place.url.startswith("memory:") for place in (source, target.place)):
        jobs = 1  # no other process sees it
    # An imported bag is on this machine alone.
    with (
        _episodes(source, options, task) as (episodes, imported),
        Runner(jobs, None if imported else scheduler) as runner,
    ):
        chosen = split(choose(episodes, runner, wanted, options, only_ok), val_fraction, val_by)
        planned, facts = writer.plan(chosen, options, runner)
        rows = [
            {"source": str(source if imported else job.source), "split": job.split, "targets": writer.targets(job)}
            | {"task": job.labels["task"], "outcome": job.labels["outcome"], "topics": job.kinds}
            for job in planned
        ]
        summary = identity | {"package_version": package_version(), **facts, "episodes": rows}
        if dry_run:
            return summary
        keys = [_key(job, options) for job in planned]
        with target.begin(identity, keys) as receipts:
            if receipts:
                log.info("%d of %d episodes are there from an earlier run", len(receipts), len(keys))
            missing = [
                (job, options, target, key) for job, key in zip(planned, keys, strict=True) if key not in receipts
            ]
            receipts |= zip([call[-1] for call in missing], runner.map("exporting", _run, missing), strict=True)
            target.verify(receipts.values())
            notes = [receipts[key]["notes"] for key in keys]
            with target.scratch() as folder:
                writer.finish(planned, notes, options, target.place, folder)
                receipts["set"] = target.deliver("set", folder, {})
            for row, note in zip(rows, notes, strict=True):
                row |= {name: value for name, value in note.items() if name != "private"}
            summary["files"] = {name: entry for key in (*keys, "set") for name, entry in receipts[key]["files"].items()}
            target.complete(summary)
    _tell(rows)
    return summary


@contextmanager
def _episodes(source: Place, options: Options, task: str | None) -> Iterator[tuple[list[Place], bool]]:
    if not (source.local and is_bag(source.local)):
        yield [file.place for file in find_episodes(refuse_bag(source.local) if source.local else source.url)], False
        return
    listed = options.topics.listed
    kinds: dict[str, Any] = {kind: listed.get(kind) for kind in ("video", "sensors", "actions")}
    codec = options.color_codec or ("png" if options.format == "hdf5" else "jpeg")
    with tempfile.TemporaryDirectory() as folder:
        yield [Place.of(import_bag(source.local, folder, task=task, color_codec=codec, **kinds))], True


def _key(job: Job, options: Options) -> str:
    """The same for two jobs only if they give the same files."""
    described = (package_version(), asdict(options), asdict(replace(job, source=Place(job.source.name))))
    return hashlib.sha256(dump(described)).hexdigest()[:24]


def _run(job: Job, options: Options, target: Destination, key: str) -> Receipt:
    with opened(job.source) as reader, target.scratch() as folder:
        return target.deliver(key, folder, _format(options.format).write(reader, job, options, folder))


def _tell(rows: list[Notes]) -> None:
    """Each notice once, however many episodes share it."""
    sources: dict[str, list[str]] = {}
    for row in rows:
        skipped = [f"left out {name}: {reason}" for name, reason in row.get("skipped_topics", {}).items()]
        for notice in (*skipped, *row.get("notices", ())):
            sources.setdefault(notice, []).append(Place(row["source"]).name)
    for notice, (first, *others) in sources.items():
        log.warning("%s%s: %s", first, f" and {len(others)} more" if others else "", notice)
