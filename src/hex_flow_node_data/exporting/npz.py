"""A folder an episode: sensors.npz, actions.npz, metadata.json, and one video of all cameras."""

import json
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from ..episodes.reader import Reader
from ..errors import DataError
from ..messages.frames import Pixels
from ..messages.preview import Previewer
from ..timing.pairing import Times
from .destination import dump
from .native import finish, moments, plan, read_topics
from .options import Job, Notes, Options
from .sampling import Choice, account, choose_samples, ticks_of, usable_rows
from .video import ResolutionChangedError, pictures, size_of, write_video

__all__ = ["finish", "plan", "targets", "write"]

_FALLBACK_FPS = 10
_KEYS = {"ts_ns": "_t_ns", "arrival_ns": "_arrival_ns", "aligned_ns": "_aligned_ns"}


def targets(job: Job) -> list[str]:
    return [f"{job.stem}/"]


def write(reader: Reader, job: Job, options: Options, folder: Path) -> Notes:
    (folder := folder / job.stem).mkdir()
    topics, skipped, _ = read_topics(reader, job, options)
    skipped |= {
        name: "its bytes cannot be decoded; only its stamps are kept" for name in topics if reader.topics[name].opaque
    }
    for kind in ("sensors", "actions"):
        arrays = {
            f"{topic}/{_KEYS.get(field, field)}": column
            for topic in topics
            if job.kinds[topic] == kind
            for field, column in topics[topic].items()
        }
        np.savez(folder / f"{kind}.npz", **arrays)  # type: ignore[arg-type]
    cameras = sorted(topic for topic in topics if job.kinds[topic] == "video")
    if "video" not in options.topics.listed and not all(map(reader.is_depth, cameras)):
        skipped |= dict.fromkeys(filter(reader.is_depth, cameras), "depth is shown only if --video names it")
    notes: Notes = {}
    while shown := {name: topics[name]["aligned_ns"] for name in cameras if name not in skipped}:
        try:
            notes = _write_video(reader, shown, options, folder / "video.mp4")
            break
        except ResolutionChangedError as error:
            skipped[error.topic] = error.change
            (folder / "video.mp4").unlink(missing_ok=True)
    described = {
        name: {"type": info.type, "kind": job.kinds[name], "count": info.count}
        | ({"joint_names": json.loads(info.metadata["joint_names"])} if "joint_names" in info.metadata else {})
        for name in topics
        if name not in skipped and (info := reader.topics[name])
    }
    facts = {"source": job.source.name, "split": job.split, **job.labels, "topics": described}
    video = {name: value for name, value in notes.items() if name != "notices"} or None
    (folder / "metadata.json").write_bytes(
        dump(facts | {"skipped_topics": skipped, "video": video, "manifest": reader.manifest})
    )
    notes.pop("frame_aligned_ns", None)
    return notes | {"skipped_topics": skipped, "private": moments(reader, topics)}


def _write_video(reader: Reader, times: dict[str, Times], options: Options, path: Path) -> Notes:
    reference = max(times, key=lambda name: len(times[name]))
    intervals = np.diff(np.unique(times[reference])).astype(float)
    fps = 1e9 / float(np.median(intervals)) if len(intervals) else 0.0
    if unknown := not 0.01 <= fps <= 1000:
        fps, ticks = _FALLBACK_FPS, times[reference]
    else:
        ticks = ticks_of(times[reference], fps)
    choices = {name: choose_samples(ticks, times[name], fps, options, is_reference=name == reference) for name in times}
    if unknown:
        choices[reference].index[:] = np.arange(len(ticks))
    try:
        rows = usable_rows(ticks, choices)
    except DataError as error:
        raise DataError(f"{reader.path.name}: {error}") from None
    choices = {name: choice[rows] for name, choice in choices.items()}
    rate = Fraction(round(fps * 100), 100)
    write_video(path, _side_by_side(reader, choices), rate, keyframe_interval=max(round(fps), 1))
    notes = {"fps": float(rate), "cameras": list(times), "reference": reference, **account(ticks, rows, choices)}
    if unknown:
        notes["notices"].append(f"the frame rate of {reference} cannot be known; the video has {_FALLBACK_FPS} fps")
    return notes | {"frame_aligned_ns": ticks[rows].tolist()}


def _side_by_side(reader: Reader, choices: dict[str, Choice]) -> Iterator[Pixels]:
    heights, widths = np.array([size_of(reader, name) for name in choices]).T
    lefts, painters = np.cumsum(widths) - widths, [Previewer(0) for _ in choices]
    for row in zip(*(pictures(reader, name, choice.index) for name, choice in choices.items()), strict=True):
        # Even sides, because most players show 4:2:0 only.
        canvas = np.zeros((heights.max() + heights.max() % 2, widths.sum() + widths.sum() % 2, 3), np.uint8)
        for pixels, left, painter in zip(row, lefts, painters, strict=True):
            height, width = pixels.shape[:2]
            canvas[:height, left : left + width] = painter.paint(pixels) if pixels.ndim == 2 else pixels
        yield canvas
