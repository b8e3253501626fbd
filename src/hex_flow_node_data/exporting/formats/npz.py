"""A folder an episode: sensors.npz, actions.npz, metadata.json, and one video of all cameras."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Pixels
from ...episodes.read.reader import Reader
from ...messages.images.preview import Previewer
from ...robot.description import ACTION, IMAGES, STATE
from ...samples.alignment import sample_table
from ...samples.pictures import ResolutionChangedError
from ...samples.recipe.definition import MAX_FPS, CameraRecipe
from ...samples.table import SampleTable
from ...timing.rhythm import period_ns
from ..plan import Job, dump, row_notes
from ..video import picture_of, write_video
from .base import Written, camera_pictures
from .native import NativeFormat, Topics, moments_of, read_topics, refuse_if_blind

_FALLBACK_FPS = 10  # a video needs some rate, even if its frames' times tell none
_SLOWEST_FPS = 0.01  # the video's rate is given in hundredths
_KEYS = {"ts_ns": "_t_ns", "arrival_ns": "_arrival_ns", "aligned_ns": "_aligned_ns"}


@dataclass(frozen=True)
class Npz(NativeFormat):
    needs = ("av",)
    takes = ("events", "tolerance_ms", "rule", "max_hold_s")

    def targets(self, job: Job) -> list[str]:
        return [f"{job.record.name}/"]

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        record, topics = job.record, read_topics(reader, job)
        (folder := folder / record.name).mkdir()
        opaque = [name for name in topics.arrays if reader.topics[name].opaque]
        skipped = topics.skipped | dict.fromkeys(opaque, "its bytes cannot be decoded; only its stamps are kept")
        for kind in ("sensors", "actions"):
            arrays: dict[str, Any] = {
                f"{topic}/{_KEYS.get(field, field)}": column
                for topic, columns in topics.arrays.items()
                if record.topics[topic] == kind
                for field, column in columns.items()
            }
            np.savez(folder / f"{kind}.npz", **arrays)
        cameras = sorted(topic for topic in topics.arrays if record.topics[topic] == "video")
        if "video" not in job.choice.listed and not all(map(reader.is_depth, cameras)):
            skipped |= dict.fromkeys(filter(reader.is_depth, cameras), "depth is shown only if `video` names it")
        notes: dict[str, Any] = {}
        while shown := [name for name in cameras if name not in skipped]:
            try:
                notes = _write_video(reader, job, topics, shown, folder / "video.mp4")
                break
            except ResolutionChangedError as error:
                skipped[error.topic] = error.change
        refuse_if_blind(cameras, skipped)
        described = {
            name: {"type": info.type, "kind": record.topics[name], "count": info.count}
            | ({"joint_names": info.spec.joint_names} if info.spec.joint_names else {})
            for name in topics.arrays
            if name not in skipped and (info := reader.topics[name])
        }
        facts = {"source": f"{record.name}.mcap", "split": record.split, **record.labels, "topics": described}
        video = {name: value for name, value in notes.items() if name != "notices"} or None
        metadata = facts | {"skipped_topics": skipped, "video": video, "manifest": reader.manifest}
        (folder / "metadata.json").write_bytes(dump(metadata))
        notes.pop("frame_aligned_ns", None)
        return Written(notes | {"skipped_topics": skipped}, moments_of(topics))


def _write_video(reader: Reader, job: Job, topics: Topics, cameras: list[str], path: Path) -> dict[str, Any]:
    """Its frames are the rows of a table of the cameras alone, at the rate of the one with the most frames."""
    reference = max(cameras, key=lambda name: reader.topics[name].count)
    period = period_ns(topics.timeline.times_ns[reference])
    fps = 1e9 / period if period else _FALLBACK_FPS
    recipe = replace(
        job.layout.recipe,
        fps=fps,
        reference=reference,
        cameras={f"{IMAGES}{number}": CameraRecipe(name) for number, name in enumerate(cameras)},
        features={STATE: (), ACTION: ()},
    )
    table = sample_table(topics.episode, {}, recipe)
    # Nothing is trained on this video, and each frame's stamps are kept beside it.
    replace(table, faults=[fault for fault in table.faults if fault.kind != "unsure_clock"]).refuse_if_wrong()
    notes = row_notes(table, {})
    if not (period and _SLOWEST_FPS <= fps <= MAX_FPS):
        fps = _FALLBACK_FPS
        notes["notices"] = [*table.notices, f"the frame rate of {reference} cannot be known; the video has {fps} fps"]
    rate = Fraction(round(fps * 100), 100)
    write_video(path, map(picture_of, _side_by_side(reader, table)), rate, keyframe_interval=max(round(fps), 1))
    return {"fps": float(rate), "cameras": cameras, "reference": reference, **notes, "frame_aligned_ns": table.time_ns}


def _side_by_side(reader: Reader, table: SampleTable) -> Iterator[Pixels]:
    widths, heights = np.array([camera.size for camera in table.cameras.values()]).T
    lefts, painters = np.cumsum(widths) - widths, [Previewer(0) for _ in table.cameras]
    for row in zip(*(camera_pictures(reader, table, key) for key in table.cameras), strict=True):
        # Even sides, because most players show 4:2:0 only.
        canvas = np.zeros((heights.max() + heights.max() % 2, widths.sum() + widths.sum() % 2, 3), np.uint8)
        for pixels, left, painter in zip(row, lefts, painters, strict=True):
            height, width = pixels.shape[:2]
            canvas[:height, left : left + width] = painter.paint(pixels) if pixels.ndim == 2 else pixels
        yield canvas
