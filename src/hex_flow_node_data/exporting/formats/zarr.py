"""Diffusion Policy's replay buffer, in Zarr format 2: data/<key> with time first, and meta/episode_ends.

Each picture is a chunk of its own, so every job can write its episode's without knowing the others'. The zarr package
is not used, since its version 3 needs Python 3.11 and its version 2 cannot be installed beside that.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from ...episodes.read.reader import Reader
from ..plan import Job, WholeSet, dump
from .base import AlignedFormat, Written, camera_pictures, moments_of


@dataclass(frozen=True)
class Zarr(AlignedFormat):
    bag_codec = "png"

    def targets(self, job: Job) -> list[str]:
        return [f"data/{key}/" for key in job.layout.shape.cameras] or ["data/"]

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        for key in job.table.cameras:
            (array := folder / "data" / key).mkdir(exist_ok=True)
            for row, pixels in enumerate(camera_pictures(reader, job.table, key), job.record.first_row):
                (array / f"{row}.0.0.0").write_bytes(isal_zlib.compress(pixels.tobytes(), 1))
        subtasks = job.table.subtask
        changes = [[row, text] for row, text in enumerate(subtasks) if text != (subtasks[row - 1] if row else "")]
        rows = np.flatnonzero(job.table.intervention).tolist()
        return Written(private=moments_of(job.table) | {"subtasks": changes, "interventions": rows})

    def finish(self, whole: WholeSet, folder: Path) -> None:
        super().finish(whole, folder)
        layout, episodes = whole.layout, whole.episodes
        ends = np.cumsum([episode.frames for episode in episodes], dtype=np.int64)
        for group in ("", "data", "meta"):
            (folder / group).mkdir(exist_ok=True)
            (folder / group / ".zgroup").write_bytes(dump({"zarr_format": 2}))
        for key, (height, width, channels) in layout.shape.cameras.items():
            dtype = np.dtype(np.uint16 if channels == 1 else np.uint8)
            _describe(folder / "data" / key, (int(ends[-1]), height, width, channels), 1, dtype)
        for key, names in layout.shape.dimensions.items():
            parts = [job.table.features[key].values.astype(np.float32) for job in whole.jobs]
            if len(parts) < len(episodes):  # the set is appended to
                earlier = isal_zlib.decompress(whole.read(f"data/{key}/0.0"))
                parts.insert(0, np.frombuffer(earlier, np.float32).reshape(-1, len(names)))
            _write_array(folder / "data" / key, np.concatenate(parts))
        subtasks = list(dict.fromkeys(["", *(text for e in episodes for _, text in e.private["subtasks"])]))
        subtask_index, intervention = np.zeros(ends[-1], np.int64), np.zeros(ends[-1], bool)
        for episode, end in zip(episodes, ends, strict=True):
            intervention[episode.first_row : end][episode.private["interventions"]] = True
            for row, text in episode.private["subtasks"]:
                subtask_index[episode.first_row + row : end] = subtasks.index(text)
        if layout.has_interventions:
            _write_array(folder / "data/intervention", intervention)
        if layout.has_subtasks:
            _write_array(folder / "data/subtask_index", subtask_index)
        _write_array(folder / "meta/episode_ends", ends)
        described = [{"source": f"{e.name}.mcap", "split": e.split, **e.labels} for e in episodes]
        attributes = {"fps": layout.fps, "robot_type": layout.recipe.robot_type, "names": layout.shape.dimensions}
        (folder / ".zattrs").write_bytes(dump(attributes | {"subtasks": subtasks, "episodes": described}))


def _describe(array: Path, shape: tuple[int, ...], chunk_rows: int, dtype: np.dtype[Any]) -> None:
    array.mkdir(exist_ok=True)
    layout = {"shape": shape, "chunks": (chunk_rows, *shape[1:]), "dtype": dtype.str, "order": "C"}
    coding = {"compressor": {"id": "zlib", "level": 1}, "filters": None, "fill_value": None}
    (array / ".zarray").write_bytes(dump({"zarr_format": 2, **layout, **coding}))


def _write_array(array: Path, values: NDArray[Any]) -> None:
    """As one chunk: a trainer loads its numbers whole."""
    _describe(array, values.shape, len(values), values.dtype)
    (array / ".".join("0" * values.ndim)).write_bytes(isal_zlib.compress(values.tobytes(), 1))
