"""What the formats that keep each topic at its own rate share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...episodes.read.columns import STAMPS, Arrays
from ...episodes.read.loader import LoadedTopic
from ...episodes.read.reader import Reader
from ...errors import DataError
from ...robot.description import Robot
from ...robot.episode import RobotEpisode
from ...samples.statistics import Moments
from ...terminal import log
from ...timing.timeline import Timeline
from ..plan import Job, WholeSet, dump
from .base import Format


@dataclass(frozen=True, eq=False)
class Topics:
    loaded: dict[str, LoadedTopic]
    arrays: dict[str, Arrays]  # with aligned_ns: acquisition on the common clock
    skipped: dict[str, str]  # topic → why
    timeline: Timeline
    episode: RobotEpisode


def read_topics(reader: Reader, job: Job) -> Topics:
    episode = RobotEpisode(reader, Robot(topics=job.robot.topics), job.events)
    loaded = {name: episode.loaded[name] for name in job.record.topics if name in reader.filled}
    skipped = {name: topic.shape_change.change for name, topic in loaded.items() if topic.shape_change}
    timeline = episode.timeline.of(name for name in loaded if name not in skipped)
    arrays = {name: loaded[name].arrays | {"aligned_ns": times} for name, times in timeline.times_ns.items()}
    return Topics(loaded, arrays, skipped, timeline, episode)


def refuse_if_blind(cameras: list[str], skipped: Mapping[str, str]) -> None:
    if cameras and all(name in skipped for name in cameras):
        raise DataError(
            f"it would lose its only camera, {cameras[0]}: {skipped[cameras[0]]}; discard it, or give `video=''`"
        )


def moments_of(topics: Topics) -> dict[str, Any]:
    """For each field: what its columns are, and their moments."""
    return {
        f"{topic}/{name}": [topics.loaded[topic].spec.joint_names, Moments.of(column).to_lists()]
        for topic, arrays in topics.arrays.items()
        for name, column in arrays.items()
        if name not in (*STAMPS, "aligned_ns") and column.dtype.kind in "fiu" and column.size
    }


@dataclass(frozen=True)
class NativeFormat(Format):
    def finish(self, whole: WholeSet, folder: Path) -> None:
        """stats.json. A field whose columns differ between episodes has none."""
        training, stats = [episode.private for episode in whole.training], {}
        for key in dict.fromkeys(key for episode in training for key in episode):
            parts = [episode[key] for episode in training if key in episode]
            if len({(tuple(joints), len(moments[0])) for joints, moments in parts}) > 1:
                log.warning("%s has no statistics: its length or its order of joints differs between episodes", key)
            else:
                stats[key] = Moments.merged(moments for _, moments in parts).stats()
        if stats:
            (folder / "stats.json").write_bytes(dump(stats))
