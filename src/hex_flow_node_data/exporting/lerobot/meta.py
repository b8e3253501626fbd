"""The folder meta/: features, tasks, episodes and statistics."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ...jobs.places import Place
from ..destination import dump
from ..options import Job, Notes, Options
from ..video import CRF, KEYFRAME_INTERVAL, PRESET, pixel_format
from .episode import CHUNK_SIZE, DATA_PATH, VIDEO_PATH, place_of, targets, video_key
from .planning import Layout, task_of

Stats = dict[str, dict[str, Any]]
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def finish(jobs: list[Job], notes: list[Notes], options: Options, dest: Place, folder: Path) -> None:
    rows, training, histograms = [], [], dict[str, Any]()
    for job, note in zip(jobs, notes, strict=True):
        table = pq.read_table(pa.BufferReader((dest / targets(job)[0]).read()))
        # Stamps are evidence, and nothing to normalise.
        columns = {name: _numbers(table[name]) for name in table.column_names if not name.startswith("source.")}
        counts = {topic: np.array(values) for topic, values in note["private"].items()}
        rows.append(_episode_row(job, note, _stats(columns, counts, options)))
        if job.split == "train":
            training.append(columns)
            histograms = {topic: histograms.get(topic, 0) + values for topic, values in counts.items()}
    joined = {name: np.concatenate([columns[name] for columns in training]) for name in training[0]}
    (meta := folder / "meta/episodes/chunk-000").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows), meta / "file-000.parquet")
    tasks = list(dict.fromkeys(map(task_of, jobs)))
    pq.write_table(_tasks_table(tasks), folder / "meta/tasks.parquet")
    (folder / "meta/stats.json").write_bytes(dump(_stats(joined, histograms, options)))
    last: Layout = jobs[-1].layout
    info = {
        "codebase_version": "v3.0",
        "robot_type": jobs[0].labels["metadata"].get("robot_type"),
        "total_episodes": len(jobs),
        "total_frames": last.first_row + last.length,
        "total_tasks": len(tasks),
        "chunks_size": CHUNK_SIZE,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": last.fps,
        "splits": {"train": f"0:{len(training)}"}
        | ({"val": f"{len(training)}:{len(jobs)}"} if jobs[len(training) :] else {}),
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if last.shape.cameras else None,
        "features": _features(table.schema, last, options),
    }
    (folder / "meta/info.json").write_bytes(dump(info))


def _numbers(column: Any) -> NDArray[Any]:
    values = column.combine_chunks()
    flat = values.flatten() if pa.types.is_fixed_size_list(values.type) else values
    return np.asarray(flat.to_numpy()).reshape(len(values), -1)


def _stats(columns: Mapping[str, NDArray[Any]], histograms: Mapping[str, NDArray[Any]], options: Options) -> Stats:
    stats, count = {}, [len(columns["index"])]
    for name, values in columns.items():
        entries = {
            "min": values.min(0),
            "max": values.max(0),
            "mean": values.mean(0, float),
            "std": values.std(0, float),
        }
        entries |= zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values()), axis=0), strict=True)
        stats[name] = {key: entry.astype(float).tolist() for key, entry in entries.items()} | {"count": count}
    for topic, counts in histograms.items():  # colour from 0 to 1, and depth in millimetres
        levels = np.linspace(0, 1 if len(counts) == 3 else options.depth_max_m * 1000, counts.shape[1])
        shares = counts / counts.sum(1, keepdims=True)
        mean, seen = shares @ levels, np.ma.masked_where(counts == 0, np.broadcast_to(levels, counts.shape))
        entries = {"min": seen.min(1), "max": seen.max(1), "mean": mean}
        entries["std"] = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
        entries |= {key: levels[(shares.cumsum(1) >= share).argmax(1)] for key, share in _QUANTILES.items()}
        stats[video_key(topic)] = {key: e.reshape(-1, 1, 1).tolist() for key, e in entries.items()} | {"count": count}
    return stats


def _episode_row(job: Job, note: Notes, stats: Stats) -> dict[str, Any]:
    layout: Layout = job.layout
    place = place_of(layout.number)
    video = place | {"from_timestamp": 0.0, "to_timestamp": layout.length / layout.fps}
    return {
        "episode_index": layout.number,
        "tasks": [task_of(job)],
        "length": layout.length,
        **{f"data/{name}": value for name, value in place.items()},
        "dataset_from_index": layout.first_row,
        "dataset_to_index": layout.first_row + layout.length,
        **{
            f"videos/{video_key(topic)}/{name}": value
            for topic in layout.shape.cameras
            for name, value in video.items()
        },
        **{f"stats/{feature}/{name}": value for feature, entries in stats.items() for name, value in entries.items()},
        "meta/episodes/chunk_index": 0,
        "meta/episodes/file_index": 0,
        "source": job.source.name,
        "outcome": job.labels["outcome"] or "",
        "action_rule": note["action_rule"] or "",
    }


def _tasks_table(tasks: list[str]) -> Any:
    """LeRobot looks tasks up in the pandas index, which this metadata declares."""
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": ours, "numpy_type": numpy, "metadata": None}
        for name, (ours, numpy) in types.items()
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns, "pandas_version": "2.2.0"}
    return pa.table({"task_index": list(range(len(tasks))), "task": tasks}, metadata={"pandas": json.dumps(pandas)})


def _features(schema: Any, layout: Layout, options: Options) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for item in schema:
        names, kind = layout.shape.names.get(item.name), str(getattr(item.type, "value_type", item.type))
        features[item.name] = {"dtype": kind.replace("float", "float32"), "shape": [len(names or [0])], "names": names}
    for topic, (height, width, depth) in layout.shape.cameras.items():
        facts = {"height": height, "width": width, "channels": 1 if depth else 3, "fps": layout.fps}
        facts_of_codec = {"codec": "hevc" if depth else "h264", "pix_fmt": pixel_format(height, width, depth)}
        encoder = {"g": KEYFRAME_INTERVAL, "crf": CRF, "preset": PRESET}
        scale = {"depth_min": 0.0, "depth_max": options.depth_max_m, "shift": 0.0, "use_log": False} if depth else {}
        info = {
            f"video.{name}": value for part in (facts, facts_of_codec, encoder, scale) for name, value in part.items()
        }
        features[video_key(topic)] = {
            "dtype": "video",
            "shape": [height, width, facts["channels"]],
            "names": ["height", "width", "channels"],
            "info": info | {"has_audio": False, "is_depth_map": depth} | ({"depth_unit": "mm"} if depth else {}),
        }
    return features
