"""What the formats that keep each topic at its own rate share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..episodes.columns import Arrays, ShapeChangedError
from ..episodes.reader import Reader
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..terminal import log
from ..timing.timeline import Timeline
from .destination import dump
from .options import Job, Notes, Options

STAMPS = ("ts_ns", "arrival_ns", "aligned_ns")


def plan(jobs: list[Job], options: Options, runner: Runner) -> tuple[list[Job], Notes]:
    return jobs, {}


def read_topics(reader: Reader, job: Job, options: Options) -> tuple[dict[str, Arrays], dict[str, str], Timeline]:
    """Each topic's arrays, with its stamps on the common clock added; why the others are left out; and that clock."""
    topics, skipped = {}, {}
    for name in job.kinds:
        try:
            topics[name] = reader.arrays(name)
            reader.stamps(name, topics[name])
        except ShapeChangedError as error:
            skipped[name] = error.change
    timeline = reader.timeline(topics, options.events)
    for name, times_ns in timeline.times_ns.items():
        topics[name]["aligned_ns"] = times_ns
    return topics, skipped, timeline


def moments(reader: Reader, topics: Mapping[str, Arrays]) -> dict[str, Any]:
    """For `finish`: each field's columns, and the count, mean, summed squares, min and max of its finite values."""
    result = {}
    for topic, arrays in topics.items():
        for name, column in arrays.items():
            if name not in STAMPS and column.dtype.kind in "fiu" and column.size:
                values = np.ma.masked_invalid(column.astype(float).reshape(len(column), -1))
                count = values.count(axis=0)
                parts = (values.mean(axis=0), values.var(axis=0) * count, values.min(axis=0), values.max(axis=0))
                columns = reader.topics[topic].metadata.get("joint_names", str(len(count)))
                result[f"{topic}/{name}"] = [columns, count.tolist(), *(part.filled(0).tolist() for part in parts)]
    return result


def finish(jobs: list[Job], notes: list[Notes], options: Options, dest: Place, folder: Path) -> None:
    """stats.json, from the training episodes. A field whose columns differ between them has none."""
    training = [note["private"] for job, note in zip(jobs, notes, strict=True) if job.split == "train"]
    stats = {}
    for key in dict.fromkeys(key for episode in training for key in episode):
        parts = [episode[key] for episode in training if key in episode]
        if len({(part[0], len(part[1])) for part in parts}) > 1:
            log.warning("%s has no statistics: its length or its order of joints differs between episodes", key)
        else:
            count, mean, squares, low, high = np.array([part[1:] for part in parts], float).transpose(1, 0, 2)
            with np.errstate(invalid="ignore"):
                overall = (count * mean).sum(0) / count.sum(0)
                std = np.sqrt((squares + count * (mean - overall) ** 2).sum(0) / count.sum(0))
            extremes = {"min": np.where(count, low, np.inf).min(0), "max": np.where(count, high, -np.inf).max(0)}
            stats[key] = {"count": count.sum(0).astype(int), "mean": overall, "std": std, **extremes}
    if stats:
        (folder / "stats.json").write_bytes(dump(stats))
