"""One episode's data file and videos."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ...episodes.reader import Reader
from ...messages.frames import Pixels
from ..options import Job, Notes, Options
from ..video import pictures, write_video
from .material import Material, key_of
from .planning import Layout
from .rows import rows_of

CHUNK_SIZE = 1000
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
DEPTH_LEVELS = 4096
_SAMPLED_FRAMES, _SAMPLED_SIDE = 100, 120  # for the statistics of pictures


def place_of(number: int) -> dict[str, int]:
    return {"chunk_index": number // CHUNK_SIZE, "file_index": number % CHUNK_SIZE}


def video_key(topic: str) -> str:
    return f"observation.images.{key_of(topic)}"


def targets(job: Job) -> list[str]:
    place = place_of(job.layout.number)
    videos = [VIDEO_PATH.format(video_key=video_key(topic), **place) for topic in job.layout.shape.cameras]
    return [DATA_PATH.format(**place), *videos]


def write(reader: Reader, job: Job, options: Options, folder: Path) -> Notes:
    layout: Layout = job.layout
    rows = rows_of(Material(reader, job, options), layout.fps, layout.shape)
    data, *videos = (folder / name for name in targets(job))
    numbers = np.arange(layout.length)
    columns: dict[str, Any] = rows.columns | {
        "timestamp": (numbers / layout.fps).astype(np.float32),
        "frame_index": numbers,
        "episode_index": np.full_like(numbers, layout.number),
        "index": layout.first_row + numbers,
        "task_index": np.full_like(numbers, layout.task_index),
    }
    data.parent.mkdir(parents=True)
    pq.write_table(pa.table({name: _column(values) for name, values in columns.items()}), data)
    histograms = {}
    for (topic, (_, _, depth)), path in zip(layout.shape.cameras.items(), videos, strict=True):
        frames = pictures(reader, topic, rows.frames[topic].index)
        counts = np.zeros((1, DEPTH_LEVELS) if depth else (3, 256), np.int64)
        frames = _quantized(frames, options.depth_max_m) if depth else frames
        write_video(path, _counted(frames, counts, -(-layout.length // _SAMPLED_FRAMES)), Fraction(layout.fps))
        histograms[topic] = counts.tolist()
        if depth and counts[0, -1] > counts.sum() / 100:
            rows.notes["notices"].append(f"{topic} is clipped at {options.depth_max_m:g} m; --depth-max-m raises that")
    return {"episode_index": layout.number, **rows.notes, "private": histograms}


def _column(values: NDArray[Any]) -> Any:
    """LeRobot takes a feature of one dimension for a scalar."""
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _quantized(frames: Iterator[Pixels], max_m: float) -> Iterator[Pixels]:
    levels = (
        np.rint(np.arange(2**16) * ((DEPTH_LEVELS - 1) / (max_m * 1000))).clip(0, DEPTH_LEVELS - 1).astype(np.uint16)
    )
    return (levels.take(millimetres) for millimetres in frames)


def _counted(frames: Iterator[Pixels], counts: NDArray[np.int64], every: int) -> Iterator[Pixels]:
    """Passes the frames on, and adds a sample of their values to a histogram a channel."""
    for number, pixels in enumerate(frames):
        if not number % every:
            step = max(max(pixels.shape) // _SAMPLED_SIDE, 1)
            for histogram, values in zip(counts, pixels[::step, ::step].reshape(-1, len(counts)).T, strict=True):
                histogram += np.bincount(values, minlength=len(histogram))
        yield pixels
