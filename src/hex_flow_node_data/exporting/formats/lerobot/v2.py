"""LeRobot's format v2.1, which openpi reads, with the modality.json that GR00T adds to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ....errors import DataError
from ....robot.description import ACTION, IMAGES, NEXT_STATE, STATE
from ....samples.table import SampleTable
from ...plan import Job, SetLayout, WholeSet, dump
from .common import CHUNK_SIZE, LeRobot, general_info, labels_of
from .stats import Listed, SetStats, without_evidence

DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
_SUBTASK = "subtask_index"


@dataclass(frozen=True)
class LeRobotV2(LeRobot):
    takes = tuple(name for name in LeRobot.takes if name != "depth")
    trainers_files = ("meta/relative_stats.json",)  # GR00T's

    def targets(self, job: Job) -> list[str]:
        place = {"episode_chunk": job.record.episode_index // CHUNK_SIZE, "episode_index": job.record.episode_index}
        videos = [VIDEO_PATH.format(video_key=key, **place) for key in job.layout.shape.cameras]
        return [DATA_PATH.format(**place), *videos]

    def review(self, tables: Sequence[SampleTable]) -> list[str]:
        if depths := [camera.topic for camera in tables[0].cameras.values() if camera.is_depth]:
            raise DataError(f"{depths[0]} holds depth, for which LeRobot v2.1 has no place; leave it out")
        return super().review(tables)

    def numbered_texts(self, task: str, table: SampleTable) -> list[str]:
        """GR00T looks subtasks up among the tasks. A row outside any has the empty text."""
        return [task, *dict.fromkeys([*table.subtask, ""])] if any(table.subtask) else [task]

    def subtask_columns(self, subtask: list[str], layout: SetLayout) -> dict[str, Any]:
        import pyarrow as pa

        return {_SUBTASK: pa.array([layout.tasks.index(text) for text in subtask], pa.int64())}

    def finish(self, whole: WholeSet, folder: Path) -> None:
        layout, episodes, stats = whole.layout, whole.episodes, SetStats(whole)
        lines: dict[str, list[Any]] = {"episodes.jsonl": [], "episodes_stats.jsonl": []}
        for episode, numbers in self.read_back(stats, whole, folder):
            number, own = {"episode_index": episode.episode_index}, stats.add(episode, without_evidence(numbers))
            described = {"tasks": [episode.task], "length": episode.frames, **labels_of(episode)}
            lines["episodes.jsonl"].append(number | described)
            lines["episodes_stats.jsonl"].append(number | {"stats": own})
        (meta := folder / "meta").mkdir()
        for name, rows in lines.items():
            _write_lines(meta / name, rows, whole.read(f"meta/{name}") if stats.goes_on else b"")
        _write_lines(meta / "tasks.jsonl", ({"task_index": n, "task": task} for n, task in enumerate(layout.tasks)))
        (meta / "stats.json").write_bytes(dump(_without_counts(stats.of_training())))
        (meta / "modality.json").write_bytes(dump(_modality(layout)))
        info = {
            "codebase_version": "v2.1",
            **general_info(whole),
            "total_tasks": len(layout.tasks),
            "total_videos": len(episodes) * len(layout.shape.cameras),
            "total_chunks": episodes[-1].episode_index // CHUNK_SIZE + 1,
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if layout.shape.cameras else None,
            "features": self.features(numbers, layout),
        }
        (meta / "info.json").write_bytes(dump(info))


def _write_lines(path: Path, rows: Iterable[Any], earlier: bytes = b"") -> None:
    path.write_bytes(earlier + b"".join(dump(row, indent=False) for row in rows))


def _without_counts(stats: Listed) -> Listed:
    """GR00T N1 and N1.5 take a part's columns from every statistic, and a count has one value for all."""
    return {key: {name: values for name, values in own.items() if name != "count"} for key, own in stats.items()}


def _modality(layout: SetLayout) -> dict[str, Any]:
    annotations = {"human.task_description": "task_index"} | (
        {"human.subtask": _SUBTASK} if layout.has_subtasks else {}
    )
    return {
        "state": _parts(layout, STATE),
        "action": _parts(layout, ACTION),
        "video": {key.removeprefix(IMAGES).replace(".", "_"): {"original_key": key} for key in layout.shape.cameras},
        "annotation": {name: {"original_key": column} for name, column in annotations.items()},
    }


def _parts(layout: SetLayout, key: str) -> dict[str, dict[str, int]]:
    """Each part of the robot, or each listed field, as `left_arm_state_jnt_pos`: to GR00T a dot ends the modality."""
    is_listed = (STATE if layout.recipe.action == NEXT_STATE else key) in layout.recipe.features
    parts: dict[str, dict[str, int]] = {}
    start = 0
    for words, run in groupby(layout.shape.dimensions.get(key, []), lambda name: name.split(".")[: 1 + is_listed]):
        name, end = "_".join(words).replace("/", "_"), start + len(list(run))
        parts[f"{name}_{start}" if name in parts else name] = {"start": start, "end": end}
        start = end
    return parts
