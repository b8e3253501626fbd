"""A set's folder meta/, in the formats v2.0, v2.1 and v3.0: what the set holds, and where each episode lies."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...episodes.folder.filters import Names
from ...episodes.manifest import OUTCOMES
from ...errors import DataError, explain, require
from ...terminal import log
from . import INFO
from .features import SetFeature, read_features

VERSIONS = ("v2.0", "v2.1", "v3.0")
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")
_MAX_FPS = 1000

Row = Mapping[str, Any]


class Clip(NamedTuple):
    path: Path
    span_s: tuple[float, float] | None  # within a video that episodes share; None: all of it


@dataclass(frozen=True)
class SetEpisode:
    index: int
    length: int  # in rows
    task: str | None  # as its entry has it; its rows know better
    outcome: str | None  # which our own exports keep
    data: Path
    clips: dict[str, Clip]  # by feature key


@dataclass(frozen=True)
class SetMeta:
    """What all episodes of a set share."""

    root: Path
    fps: float
    robot_type: str | None
    shares_files: bool  # v3.0 has many episodes in a file
    features: list[SetFeature]

    def elapsed_ns(self, row: float) -> int:
        return round(row * 1e9 / self.fps)


@dataclass(frozen=True)
class LeRobotSet:
    layout: SetMeta
    skipped: dict[str, str]  # feature → why
    episodes: list[SetEpisode]
    tasks: dict[int, str]
    subtasks: dict[int, str]

    def summary(self) -> dict[str, Any]:
        """As `info --json` shows an episode."""
        count, fps = sum(episode.length for episode in self.episodes), self.layout.fps
        topics = {
            f.key: {"type": f.dtype, "count": count, "hz": fps, "kind": f.spec.kind, "becomes": f.spec.name}
            for f in self.layout.features
        }
        topics |= {key: dict.fromkeys(("type", "hz", "kind", "becomes")) | {"count": 0} for key in self.skipped}
        rows = {key: row | {"skipped": self.skipped.get(key)} for key, row in topics.items()}
        return {
            "path": str(self.layout.root),
            "duration_s": count / fps,
            "episodes": len(self.episodes),
            "topics": rows,
        }


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file, or with what is made of it, becomes one line that names it."""
    import pyarrow as pa

    if not path.is_file():
        raise DataError(f"{path} is missing")
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"{path} has no {error}") from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        OSError,
        pa.ArrowException,
    ) as error:
        raise DataError(f"{path} cannot be read ({explain(error)[:200]}); copy or download it again") from None


def within(root: Path, name: str, named_by: Path) -> Path:
    """Judged by its text, since Hugging Face's cache keeps a set as links to files outside it."""
    if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts or "\0" in name:
        raise DataError(f"{named_by} names the path {name!r:.100}, which leads outside the set")
    return root / path


def read_set(source: Path, video: Names = None) -> LeRobotSet:
    """`source` is its folder, or its info.json."""
    require("export", "pyarrow", "av")
    root = source.absolute().parents[1] if source.name == Path(INFO).name else source
    with reading(file := root / INFO):
        info = json.loads(file.read_bytes())
        if (version := info["codebase_version"]) not in VERSIONS:
            raise DataError(f"{file} has the version {version!r:.20}; only {', '.join(VERSIONS)} can be imported")
        if not 1 <= (fps := float(info["fps"])) <= _MAX_FPS:
            raise DataError(f"{file} has the fps {fps:g}, which must be from 1 to {_MAX_FPS}")
        features, skipped = read_features(info["features"], fps, video)
        if not features:
            raise DataError(f"{file} has no feature to import")
        layout = SetMeta(root, fps, info.get("robot_type") and str(info["robot_type"]), version == "v3.0", features)
        files = _Files(layout, info)
    episodes = {episode.index: episode for episode in _episodes(files)}
    if not episodes:
        raise DataError(f"{root} has no episode")
    if info.get("total_episodes", len(episodes)) != len(episodes):
        log.warning("%s counts %s episodes, but meta/ lists %d", file, info["total_episodes"], len(episodes))
    tasks = _texts(root / "meta", "task")
    in_order = [episodes[index] for index in sorted(episodes)]
    return LeRobotSet(layout, skipped, in_order, tasks, _texts(root / "meta", "subtask") or tasks)


class _Files:
    """Where an episode's files are, by the templates in info.json."""

    def __init__(self, layout: SetMeta, info: Row) -> None:
        self.layout, self._info, self._chunk_size = layout, info, max(int(info.get("chunks_size") or 1000), 1)

    def episode(self, row: Row) -> SetEpisode:
        clips = {f.key: self._clip(row, f.key) for f in self.layout.features if f.dtype == "video"}
        tasks = [row["tasks"]] if isinstance(row.get("tasks"), str) else row.get("tasks")
        outcome = row.get("outcome") if row.get("outcome") in OUTCOMES else None
        data = self._path("data_path", self._place(row, "data"))
        return SetEpisode(
            int(row["episode_index"]), int(row["length"]), str(tasks[0]) if tasks else None, outcome, data, clips
        )

    def _clip(self, row: Row, key: str) -> Clip:
        path = self._path("video_path", {"video_key": key, **self._place(row, f"videos/{key}")})
        if not self.layout.shares_files:
            return Clip(path, None)
        return Clip(path, (float(row[f"videos/{key}/from_timestamp"]), float(row[f"videos/{key}/to_timestamp"])))

    def _place(self, row: Row, prefix: str) -> dict[str, int]:
        if self.layout.shares_files:
            return {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        index = int(row["episode_index"])
        return {"episode_chunk": index // self._chunk_size, "episode_index": index}

    def _path(self, entry: str, values: Row) -> Path:
        """Not by str.format, with which a template could reach into objects or ask for any width."""
        file, template = self.layout.root / INFO, self._info.get(entry)
        used = dict(_PLACEHOLDER.findall(str(template)))
        needed = {name for name in values if "chunk" not in name}  # or episodes and cameras would share a file
        is_odd = set("{}") & set(_PLACEHOLDER.sub("", str(template))) or used.get("video_key")
        if is_odd or not (isinstance(template, str) and needed <= used.keys() <= values.keys()):
            expected = ", ".join(f"{{{name}}}" for name in values)
            raise DataError(f"{file} has the {entry} {template!r:.120}; expected a path with {expected}")
        name = _PLACEHOLDER.sub(lambda match: format(values[match[1]], match[2] or ""), template)
        return within(self.layout.root, name, file)


def _episodes(files: _Files) -> Iterator[SetEpisode]:
    meta = files.layout.root / "meta"
    lists = [meta / "episodes.jsonl"]
    if files.layout.shares_files:
        lists = sorted(meta.glob("episodes/*/[!.]*.parquet")) or [meta / "episodes/chunk-000/file-000.parquet"]
    for path in lists:
        with reading(path):
            yield from map(files.episode, _rows(path))


def _texts(meta: Path, word: str) -> dict[int, str]:
    """Tasks or subtasks by their numbers. In Parquet the text is pandas' index, which may have no name."""
    for path in filter(Path.exists, (meta / f"{word}s.parquet", meta / f"{word}s.jsonl")):
        with reading(path):
            rows = _rows(path)
            return {int(r[f"{word}_index"]): str(r[word if word in r else "__index_level_0__"] or "") for r in rows}
    return {}


def _rows(path: Path) -> list[Row]:
    import pyarrow.parquet as pq

    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    with pq.ParquetFile(path) as file:
        rows: list[Row] = file.read([n for n in file.schema_arrow.names if not n.startswith("stats/")]).to_pylist()
    return rows
