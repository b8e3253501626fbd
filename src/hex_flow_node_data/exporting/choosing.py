"""Which episodes and topics are exported, and into which split."""

import hashlib
import json
from dataclasses import replace

from ..episodes.opening import opened
from ..episodes.selection import LabelFilter
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..settings.thresholds import Thresholds
from ..terminal import log
from .checking import check_all, refuse_unknown_events
from .options import Job, Options

_TAIL_BYTES = 4096  # holds the checksum of the summary, which holds the size and place of every chunk


def _outline(episode: Place, quiet: bool = False) -> Job:
    with opened(episode, whole=False) as reader:
        if reader.ended == "cut" and not quiet:
            log.warning("%s is unfinished or damaged; exporting what is whole", episode)
        source = reader._index.source
        digest = hashlib.sha256(source.read(max(source.size - _TAIL_BYTES, 0), _TAIL_BYTES)).hexdigest()
        for name in sorted(reader.manifest.get("topics", {}).keys() - reader.filled.keys()) if not quiet else ():
            if reader.manifest["topics"][name].get("received"):
                log.warning("%s: left out %s, of which no message could be read", episode.name, name)
        kinds = {name: topic.kind for name, topic in reader.filled.items()}
        return Job(episode, f"{source.size}:{digest}", reader.facts, kinds)


def choose(episodes: list[Place], runner: Runner, wanted: LabelFilter, options: Options, only_ok: bool) -> list[Job]:
    jobs = [_outline(episode) for episode in episodes if not only_ok or _opens(episode)]
    if jobs and not (jobs := [job for job in jobs if wanted.accepts(job.labels)]):
        raise DataError("no episode has that task, outcome and metadata; hex-flow-data info shows their labels")
    events = options.events or {}
    refuse_unknown_events(events, (name for job in jobs for name in job.kinds))
    if only_ok:
        verdicts = check_all([job.source for job in jobs], runner, Thresholds(), events)
        for job, verdict in zip(jobs, verdicts, strict=True):
            if errors := [finding for finding in verdict["findings"] if finding["severity"] == "error"]:
                log.warning("left out %s: %s in %s", job.source.name, errors[0]["kind"], errors[0]["topic"] or "it")
        if not (jobs := [job for job, verdict in zip(jobs, verdicts, strict=True) if verdict["ok"]]):
            raise DataError("no episode passes hex-flow-data check")
    chosen = options.topics.apply({name: kind for job in jobs for name, kind in job.kinds.items()})
    jobs = [replace(job, kinds={name: kind for name, kind in chosen.items() if name in job.kinds}) for job in jobs]
    if not chosen:
        raise DataError("nothing to export: no chosen topic has a message")
    for job in (job for job in jobs if not job.kinds):
        log.warning("left out %s: it has no message on a chosen topic", job.source.name)
    return [job for job in jobs if job.kinds]


def _opens(episode: Place) -> bool:
    try:
        return bool(_outline(episode, quiet=True))
    except DataError as error:
        log.warning("left out %s: %s", episode.name, error)
        return False


def split(jobs: list[Job], fraction: float, key: str | None) -> list[Job]:
    """Whole groups go to `val`, in an order that depends on their names alone, until it is nearest to the fraction."""
    if not fraction:
        if key:
            raise DataError("--val-by needs --val-fraction")
        return jobs
    names = [job.stem if key is None else _group_of(job, key) for job in jobs]
    groups = sorted(set(names), key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    if len(groups) < 2:
        raise DataError(f"--val-fraction needs two or more {f'values of {key}' if key else 'episodes'}")
    held: set[str] = set()
    count = 0
    for group in groups:
        if len(held) < len(groups) - 1 and count + names.count(group) / 2 <= fraction * len(jobs):
            held.add(group)
            count += names.count(group)
    held = held or {min(groups, key=names.count)}
    return [replace(job, split="val" if name in held else "train") for job, name in zip(jobs, names, strict=True)]


def _group_of(job: Job, key: str) -> str:
    if (value := {**job.labels, **job.labels["metadata"]}.get(key)) is None:
        raise DataError(f"{job.source.name} has no {key!r} to split by; add it with hex-flow-data label --set")
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
