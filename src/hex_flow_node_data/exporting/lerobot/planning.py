"""Aligns every episode before anything is written: a row's index depends on all episodes before it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ...episodes.opening import opened
from ...episodes.selection import find_topic
from ...errors import DataError, MalformedError
from ...jobs.runner import Runner
from ...terminal import log
from ..options import Job, Notes, Options
from .material import Material, Shape
from .rows import rows_of

_PROBED_EPISODES = 7


@dataclass(frozen=True)
class Layout:
    fps: int
    shape: Shape
    number: int
    first_row: int
    length: int
    task_index: int


@contextmanager
def _material(job: Job, options: Options) -> Iterator[Material]:
    with opened(job.source) as reader:
        try:
            yield Material(reader, job, options)
        except MalformedError:
            raise  # it names the file
        except DataError as error:
            raise DataError(f"{job.source.name}: {error}") from None


def _rate_hz(job: Job, options: Options) -> float:
    with _material(job, options) as material:
        return material.rate_hz


def _measure(job: Job, options: Options, fps: int) -> tuple[Shape, int]:
    with _material(job, options) as material:
        return material.shape, rows_of(material, fps, material.shape).notes["frames"]


def task_of(job: Job) -> str:
    return str(job.labels["task"] or "")


def plan(jobs: list[Job], options: Options, runner: Runner) -> tuple[list[Job], Notes]:
    commands = {name for job in jobs for name, kind in job.kinds.items() if kind == "actions"}
    for text in (text for text in options.action_field if "=" in text):
        find_topic("--action-field", text.rpartition("=")[0].strip(), commands)
    if not (fps := int(options.fps or 0)):
        probes = [(job, options) for job in jobs[:: -(-len(jobs) // _PROBED_EPISODES)]]
        if not (rates := [rate for rate in runner.map("measuring", _rate_hz, probes) if rate]):
            raise DataError("the frame rate cannot be known from so few frames; give --fps")
        fps = int(np.clip(round(np.median(rates)), 1, 1000))
    jobs = sorted(jobs, key=lambda job: job.split != "train")  # a split is a range of episodes
    measured = runner.map("aligning", _measure, [(job, options, fps) for job in jobs])
    shape = _common_shape(jobs, [shape for shape, _ in measured])
    tasks = list(dict.fromkeys(map(task_of, jobs)))
    if untold := sum(not task_of(job) for job in jobs):
        log.warning("%d of %d episodes have no task; hex-flow-data label --task sets it", untold, len(jobs))
    planned, row = [], 0
    for number, (job, (_, length)) in enumerate(zip(jobs, measured, strict=True)):
        planned.append(replace(job, layout=Layout(fps, shape, number, row, length, tasks.index(task_of(job)))))
        row += length
    return planned, {"fps": fps, "frames": row, "cameras": list(shape.cameras), "dimensions": shape.names}


def _common_shape(jobs: list[Job], shapes: list[Shape]) -> Shape:
    traits = [frozenset(shape.traits()) for shape in shapes]
    usual = Counter(traits).most_common(1)[0][0]
    for job, own in zip(jobs, traits, strict=True):
        if own != usual:
            parts = [f"{verb} {min(odd)}" for verb, odd in (("has", own - usual), ("lacks", usual - own)) if odd]
            raise DataError(
                f"{job.source.name} {' and '.join(parts)}, unlike {jobs[traits.index(usual)].source.name}; "
                "discard it, or choose topics with --video, --sensors and --actions"
            )
    return shapes[0]
