"""LeRobot's format v3.0."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....errors import DataError
from ....samples.table import SampleTable
from ...plan import EpisodeRecord, Job, SetLayout, WholeSet, dump
from .common import CHUNK_SIZE, LeRobot, general_info, labels_of
from .stats import SetStats

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_EPISODES = "meta/episodes/chunk-000/file-000.parquet"
_LANGUAGE = "language_persistent"
_LEAST_DEPTH_SIDE = 16  # of HEVC


def _place_of(episode: EpisodeRecord) -> dict[str, int]:
    return {"chunk_index": episode.episode_index // CHUNK_SIZE, "file_index": episode.episode_index % CHUNK_SIZE}


@dataclass(frozen=True)
class LeRobotV3(LeRobot):
    takes = (*LeRobot.takes, "depth_max_m")

    def targets(self, job: Job) -> list[str]:
        place = _place_of(job.record)
        videos = [VIDEO_PATH.format(video_key=key, **place) for key in job.layout.shape.cameras]
        return [DATA_PATH.format(**place), *videos]

    def review(self, tables: Sequence[SampleTable]) -> list[str]:
        depths = {key: camera for key, camera in tables[0].cameras.items() if camera.is_depth}
        if small := [camera.topic for camera in depths.values() if min(camera.size) < _LEAST_DEPTH_SIDE]:
            raise DataError(
                f"{small[0]} is too small for HEVC, which needs {_LEAST_DEPTH_SIDE} pixels a side; leave it out"
            )
        advice = "leave it out of the policy's input_features, or export without depth"
        return super().review(tables) + [
            f"LeRobot gives every video to its policy, and its default ACT stops on {key}; {advice}" for key in depths
        ]

    def subtask_columns(self, subtask: list[str], layout: SetLayout) -> dict[str, Any]:
        """Every row lists all subtasks of its episode, each of which lasts until the next."""
        import pyarrow as pa

        text = pa.string()
        entry = pa.struct(
            [
                pa.field("role", text, nullable=False),
                *(pa.field(name, text) for name in ("content", "style")),
                pa.field("timestamp", pa.float32(), nullable=False),
                pa.field("camera", text),
                pa.field("tool_calls", pa.list_(text)),
            ]
        )
        changes = [
            {"role": "assistant", "content": content, "style": "subtask", "timestamp": row / layout.fps}
            for row, content in enumerate(subtask)
            if content != (subtask[row - 1] if row else "")
        ]
        return {_LANGUAGE: pa.array([changes] * len(subtask), pa.list_(entry))}

    def finish(self, whole: WholeSet, folder: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        layout, rows, stats = whole.layout, [], SetStats(whole)
        for episode, numbers in self.read_back(stats, whole, folder):
            # With statistics of every feature, as LeRobot writes them when it resumes a set.
            rows.append(_episode_row(episode, layout, stats.add(episode, numbers)))
        table = pa.Table.from_pylist(rows)
        if stats.goes_on:
            earlier = pq.ParquetFile(pa.BufferReader(whole.read(_EPISODES))).read().select(table.column_names)
            table = pa.concat_tables([earlier, table.cast(earlier.schema)])
        columns = dict(zip(table.column_names, table.columns, strict=True)) | _label_columns(whole.episodes)
        (folder / _EPISODES).parent.mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / _EPISODES)
        pq.write_table(_tasks_table(layout.tasks), folder / "meta/tasks.parquet")
        (folder / "meta/stats.json").write_bytes(dump(stats.of_training()))
        language = {_LANGUAGE: {"dtype": "language", "shape": [1], "names": None}} if layout.has_subtasks else {}
        info = {
            "codebase_version": "v3.0",
            **general_info(whole),
            "total_tasks": len(layout.tasks),
            "data_files_size_in_mb": 100,  # LeRobot's defaults, which apply when it adds to the set
            "video_files_size_in_mb": 200,
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if layout.shape.cameras else None,
            "features": self.features(numbers, layout) | language,
        }
        (folder / "meta/info.json").write_bytes(dump(info))


def _episode_row(episode: EpisodeRecord, layout: SetLayout, stats: dict[str, dict[str, Any]]) -> dict[str, Any]:
    place = _place_of(episode)
    video = place | {"from_timestamp": 0.0, "to_timestamp": episode.frames / layout.fps}
    return {
        "episode_index": episode.episode_index,
        "tasks": [episode.task],
        "length": episode.frames,
        **{f"data/{name}": value for name, value in place.items()},
        "dataset_from_index": episode.first_row,
        "dataset_to_index": episode.first_row + episode.frames,
        **{f"videos/{key}/{name}": value for key in layout.shape.cameras for name, value in video.items()},
        **{f"stats/{feature}/{name}": value for feature, entries in stats.items() for name, value in entries.items()},
        "meta/episodes/chunk_index": 0,
        "meta/episodes/file_index": 0,
    }


def _label_columns(episodes: list[EpisodeRecord]) -> dict[str, list[Any]]:
    """The metadata is there whole, as JSON, and with a column for each key. A column of mixed types holds text."""
    rows = [{**labels_of(e), **{f"metadata/{k}": v for k, v in e.labels["metadata"].items()}} for e in episodes]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        types = {type(value) for value in values if value is not None}
        if types == {int, float}:
            values = [value if value is None else float(value) for value in values]
        elif len(types) > 1 or types & {dict, list}:
            values = [v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values]
        if types:
            columns[name] = values
    return columns


def _tasks_table(tasks: Sequence[str]) -> Any:
    """LeRobot looks tasks up in the pandas index, which this metadata declares."""
    import pyarrow as pa

    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": ours, "numpy_type": numpy, "metadata": None}
        for name, (ours, numpy) in types.items()
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns, "pandas_version": "2.2.0"}
    return pa.table({"task_index": list(range(len(tasks))), "task": tasks}, metadata={"pandas": json.dumps(pandas)})
