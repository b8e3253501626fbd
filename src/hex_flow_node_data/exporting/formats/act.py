"""The HDF5 files of ACT and ALOHA: episode_0.hdf5, episode_1.hdf5 and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...arrays import Floats
from ...episodes.read.reader import Reader
from ...errors import DataError
from ...robot.description import ACTION, IMAGES, STATE
from ...samples.table import SampleTable
from ..plan import Job, SetLayout
from .base import AlignedFormat, Written, camera_pictures, moments_of
from .hdf5 import new_file, write_attributes, write_images

_PATHS = {STATE: "observations/qpos", ACTION: "action"}
_ALOHA_COLUMNS = 14  # two arms of six joints and a gripper


@dataclass(frozen=True)
class Act(AlignedFormat):
    needs = ("h5py",)
    bag_codec = "png"

    def targets(self, job: Job) -> list[str]:
        return [f"episode_{job.record.episode_index}.hdf5"]

    def review(self, tables: Sequence[SampleTable]) -> list[str]:
        if lacking := [key for key in _PATHS if key not in tables[0].features]:
            raise DataError(f"ACT needs {lacking[0]}, which these rows lack")
        taken = {*_PATHS.values(), "observations"}
        if clashing := [key for key in tables[0].features if key not in _PATHS and _path_of(key) in taken]:
            raise DataError(f"ACT has its own use for /{_path_of(clashing[0])}; give {clashing[0]} another name")
        if len(lengths := sorted({len(table) for table in tables})) > 1:
            return [f"the episodes have {lengths[0]} to {lengths[-1]} rows; ACT's original loader wants equal lengths"]
        return []

    def caveats(self, layout: SetLayout, *, is_new: bool) -> list[str]:
        if layout.revision == 1:
            return [
                "this set's first episodes have the attribute sim false, so ACT's loader pairs their observations "
                "with the action before; export it anew, with `overwrite`, to mend that"
            ]
        state, action = (len(layout.shape.dimensions.get(key, ())) for key in _PATHS)
        if is_new and (state, action) != (_ALOHA_COLUMNS, _ALOHA_COLUMNS):
            return [
                f"ACT's original code expects {_ALOHA_COLUMNS} columns, and these rows have {state} in qpos and "
                f"{action} in action; change that number in its model"
            ]
        return []

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        import h5py

        table, record = job.table, job.record
        with new_file(folder / record.targets[0]) as file:
            for key, feature in table.features.items():
                path = _path_of(key)
                file[path] = feature.values.astype(np.float32)
                file[path].attrs["names"] = feature.names
            if "observations/qvel" not in file:
                file["observations/qvel"] = _velocity(table).astype(np.float32)
            images = file.create_group("observations/images")
            for key in table.cameras:
                write_images(images, key.removeprefix(IMAGES), len(table), camera_pictures(reader, table, key))
            if job.layout.has_interventions:
                file["intervention"] = table.intervention
            if job.layout.has_subtasks:
                file["subtask"] = np.array([text.replace("\0", "") for text in table.subtask], h5py.string_dtype())
            facts = {"source": f"{record.name}.mcap", "split": record.split, "robot_type": job.layout.recipe.robot_type}
            # Unless `sim` is true, ACT's loader pairs each observation with the action of the row before.
            write_attributes(file, record.labels | facts | {"fps": job.layout.fps, "sim": True})
        return Written(private=moments_of(table))


def _path_of(key: str) -> str:
    return _PATHS.get(key) or key.replace("observation.", "observations/", 1)


def _velocity(table: SampleTable) -> Floats:
    """As it was recorded; for a column without one, the change of its position between rows."""
    positions = table.features[STATE].values
    estimate = np.gradient(positions, axis=0) * table.fps if len(table) > 1 else np.zeros_like(positions)
    return estimate if table.velocity is None else np.where(np.isnan(table.velocity), estimate, table.velocity)
