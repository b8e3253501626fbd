"""What both versions share: a Parquet file and a video a camera for each episode, features and statistics."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....episodes.reader import Reader
from ....samples.recipe.definition import ENVIRONMENT
from ....samples.statistics import Stats, picture_stats, row_stats
from ....samples.table import SampleTable
from ...plan import EpisodeRecord, Job, Layout, WholeSet
from ...video import CRF, DEPTH_FORMAT, KEYFRAME_INTERVAL, PRESET, color_format
from ..base import AlignedFormat, Written, check_choice
from .cameras import CameraVideo

CHUNK_SIZE = 1000  # episodes in one folder
_CLIPPED_SHARE = 0.01  # more depth readings at the limit than this are not just stray ones

Numbers = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class LeRobot(AlignedFormat):
    video_codec: str = "h264"

    needs = ("av", "pyarrow")

    def __post_init__(self) -> None:
        check_choice("video_codec", self.video_codec, ("h264", "copy"))

    def review(self, tables: Sequence[SampleTable]) -> list[str]:
        if tables[0].cameras or ENVIRONMENT in tables[0].features:
            return []
        return [f"with no camera, ACT needs the feature {ENVIRONMENT}; a recipe can list an object's pose under it"]

    @abstractmethod
    def subtask_columns(self, subtask: list[str], layout: Layout) -> dict[str, Any]:
        """Arrow arrays for an episode whose rows have these texts."""

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table, record, layout = job.table, job.record, job.layout
        data, *videos = (folder / name for name in record.targets)
        rows = np.arange(len(table))
        numbers: Numbers = {
            **{key: feature.values.astype(np.float32) for key, feature in table.features.items()},
            **table.evidence(),
            "timestamp": (rows / layout.fps).astype(np.float32),
            "frame_index": rows,
            "episode_index": np.full_like(rows, record.episode_index),
            "index": record.first_row + rows,
            "task_index": np.full_like(rows, layout.tasks.index(record.task)),
        }
        columns = {name: _arrow(values) for name, values in numbers.items()}
        pq.write_table(pa.table(columns | self._segment_columns(table.intervention, table.subtask, layout)), data)
        histograms, notices = {}, []
        for key, path in zip(layout.shape.cameras, videos, strict=True):
            camera, depth_max_m = table.cameras[key], layout.recipe.depth_max_m
            video = CameraVideo(
                reader.images(camera.topic), camera, table.observed[camera.topic].pick.index, depth_max_m
            )
            video.write(path, layout.fps, copy=self.video_codec == "copy")
            histograms[key] = video.histograms.tolist()
            if camera.is_depth and video.histograms[0, -1] > video.histograms.sum() * _CLIPPED_SHARE:
                notices.append(f"{camera.topic} is clipped at {depth_max_m:g} m; `depth_max_m` raises that")
            if not video.copied_all:
                notices.append(f"{camera.topic} is not JPEG as it stands, so it was encoded as that and not copied")
        return Written({"notices": notices}, {"histograms": histograms})

    def _segment_columns(self, intervention: NDArray[np.bool_], subtask: list[str], layout: Layout) -> dict[str, Any]:
        columns = {"intervention": _arrow(intervention)} if layout.has_interventions else {}
        return columns | (self.subtask_columns(subtask, layout) if layout.has_subtasks else {})

    def read_back(self, whole: WholeSet, folder: Path) -> Iterator[tuple[EpisodeRecord, Numbers]]:
        """Each episode's numbers. An older data file that lacks a column of the new ones is written again with it."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        for episode in whole.episodes:
            table = pq.ParquetFile(pa.BufferReader(whole.read(episode.targets[0]))).read()
            blank = self._segment_columns(np.zeros(len(table), bool), [""] * len(table), whole.layout)
            if blank.keys() - set(table.column_names):
                kept = {name: table[name] for name in table.column_names}
                table = pa.table(
                    {name: kept[name] for name in kept if name not in blank}
                    | {n: kept.get(n, c) for n, c in blank.items()}
                )
                (folder / episode.targets[0]).parent.mkdir(parents=True, exist_ok=True)
                pq.write_table(table, folder / episode.targets[0])
            yield (
                episode,
                {name: _numpy(table[name]) for name in table.column_names if not name.startswith("language_")},
            )

    def features(self, numbers: Numbers, layout: Layout) -> dict[str, Any]:
        """`numbers` are those of any episode."""
        features: dict[str, Any] = {
            name: {"dtype": column.dtype.name, "shape": [column.shape[1]], "names": layout.shape.dimensions.get(name)}
            for name, column in numbers.items()
        }
        for key, (height, width, channels) in layout.shape.cameras.items():
            video: dict[str, Any] = {"height": height, "width": width, "channels": channels, "fps": layout.fps}
            if is_depth := channels == 1:
                video |= {"codec": "hevc", "pix_fmt": DEPTH_FORMAT, "g": KEYFRAME_INTERVAL}
                video |= {"depth_min": 0.0, "depth_max": layout.recipe.depth_max_m, "shift": 0.0, "use_log": False}
            elif self.video_codec == "copy":
                video |= {"codec": "mjpeg", "pix_fmt": "yuvj420p"}
            else:
                video |= {"codec": "h264", "pix_fmt": color_format(width, height)}
                video |= {"g": KEYFRAME_INTERVAL, "crf": CRF, "preset": PRESET}
            info = {f"video.{name}": value for name, value in video.items()} | {
                "has_audio": False,
                "is_depth_map": is_depth,
            }
            features[key] = {
                "dtype": "video",
                "shape": [height, width, channels],
                "names": ["height", "width", "channels"],
                "info": info | ({"depth_unit": "mm"} if is_depth else {}),
            }
        return features


def _arrow(values: NDArray[Any]) -> Any:
    """LeRobot takes a feature of one dimension for a scalar."""
    import pyarrow as pa

    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _numpy(column: Any) -> NDArray[Any]:
    import pyarrow as pa

    values = column.combine_chunks()
    flat = values.values if pa.types.is_fixed_size_list(values.type) else values
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(len(values), -1)


def stats_of(
    numbers: Sequence[Numbers], episodes: Sequence[EpisodeRecord], layout: Layout
) -> dict[str, dict[str, Any]]:
    """Of these episodes together, as lists. Colour is on a scale from 0 to 1, and depth in millimetres."""
    stats: dict[str, Stats] = {name: row_stats(np.concatenate([part[name] for part in numbers])) for name in numbers[0]}
    for key, (_, _, channels) in layout.shape.cameras.items():
        histograms = np.sum([episode.private["histograms"][key] for episode in episodes], axis=0)
        highest = 1 if channels == 3 else layout.recipe.depth_max_m * 1000
        stats[key] = picture_stats(histograms, highest, sum(episode.frames for episode in episodes))
    return {key: {name: values.tolist() for name, values in entries.items()} for key, entries in stats.items()}


def without_evidence(numbers: Numbers) -> Numbers:
    """Stamps are nothing to normalise."""
    return {name: column for name, column in numbers.items() if not name.startswith("source.")}


def split_ranges(episodes: Sequence[EpisodeRecord]) -> dict[str, str]:
    """Such as "0:4", and after an append "0:4,6:9"."""
    ranges: dict[str, list[str]] = {}
    for split, run in groupby(episodes, lambda episode: episode.split):
        numbers = [episode.episode_index for episode in run]
        ranges.setdefault(split, []).append(f"{numbers[0]}:{numbers[-1] + 1}")
    return {split: ",".join(parts) for split, parts in ranges.items()}


def general_info(whole: WholeSet) -> dict[str, Any]:
    return {
        "robot_type": whole.layout.recipe.robot_type,
        "total_episodes": len(whole.episodes),
        "total_frames": sum(episode.frames for episode in whole.episodes),
        "chunks_size": CHUNK_SIZE,
        "fps": whole.layout.fps,
        "splits": split_ranges(whole.episodes),
    }


def labels_of(episode: EpisodeRecord) -> Mapping[str, Any]:
    """What an episode's entry in meta/ says beyond LeRobot's own."""
    labels = episode.labels
    return {
        "source": f"{episode.name}.mcap",
        "split": episode.split,
        "outcome": labels["outcome"] or "",
        "action_rule": episode.notes["action_rule"] or "",
        **{name: labels.get(name) for name in ("quality", "note", "trim", "segments", "metadata")},
    }
