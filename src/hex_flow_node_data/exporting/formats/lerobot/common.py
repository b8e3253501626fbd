"""What both versions share: a Parquet file and a video a camera for each episode, and their features."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....arrays import Flags
from ....episodes.read.reader import Reader
from ....errors import DataError
from ....jobs.progress import with_progress_if_many
from ....samples.recipe.definition import ENVIRONMENT
from ....samples.table import SampleTable
from ...plan import EpisodeRecord, Job, SetLayout, WholeSet
from ...video import CRF, DEPTH_FORMAT, KEYFRAME_INTERVAL, PRESET, color_format
from ..base import AlignedFormat, Written, check_choice
from .cameras import CameraVideo
from .stats import Numbers, SetStats

CHUNK_SIZE = 1000  # episodes in one folder
_CLIPPED_SHARE = 0.01  # more depth readings at the limit than this are not just stray ones
_PICTURE_WORD = "image"  # LeRobot's tools take any feature that has this in its name for a picture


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

    def caveats(self, layout: SetLayout, *, is_new: bool) -> list[str]:
        misread = [key for key in layout.shape.dimensions if _PICTURE_WORD in key]
        found = [
            f"LeRobot's editing tools take {key} for a picture; name it without {_PICTURE_WORD!r}" for key in misread
        ]
        if self.video_codec == "copy" and layout.shape.cameras:
            found.append(
                "`video_codec='copy'` writes Motion JPEG, which LeRobot trains on but its delete and split refuse"
            )
        return found if is_new else []

    @abstractmethod
    def subtask_columns(self, subtask: list[str], layout: SetLayout) -> dict[str, Any]:
        """Arrow arrays for an episode whose rows have these texts."""

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table, record, layout = job.table, job.record, job.layout
        data, *videos = (folder / name for name in record.targets)
        rows = np.arange(len(table))
        numbers: Numbers = {
            **{key: feature.values.astype(np.float32) for key, feature in table.features.items()},
            **_evidence(table, layout),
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

    def _segment_columns(self, intervention: Flags, subtask: list[str], layout: SetLayout) -> dict[str, Any]:
        columns = {"intervention": _arrow(intervention)} if layout.has_interventions else {}
        return columns | (self.subtask_columns(subtask, layout) if layout.has_subtasks else {})

    def read_back(self, stats: SetStats, whole: WholeSet, folder: Path) -> Iterator[tuple[EpisodeRecord, Numbers]]:
        """The numbers that `stats` lacks. An older data file without a column of the new ones is written with it."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        for episode in with_progress_if_many("statistics", stats.lacking):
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

    def features(self, numbers: Numbers, layout: SetLayout) -> dict[str, Any]:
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


def _evidence(table: SampleTable, layout: SetLayout) -> Numbers:
    columns: Numbers = {}
    for name, column in table.evidence().items():
        name = name.replace(_PICTURE_WORD, "img") if layout.revision > 1 else name
        if columns.setdefault(name, column) is not column:
            raise DataError(f"two topics would both give the column {name}; name the cameras in a robot file")
    return columns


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
