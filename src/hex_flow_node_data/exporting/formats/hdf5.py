"""A file an episode and a group a topic, each at its own rate."""

import io
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from ...arrays import Pixels
from ...episodes.read.reader import Reader
from ...samples.pictures import ResolutionChangedError, pictures_at
from ...samples.recipe.definition import CameraRecipe
from ..plan import Job
from .base import Written
from .native import NativeFormat, moments_of, read_topics, refuse_if_blind


@dataclass(frozen=True)
class Hdf5(NativeFormat):
    needs = ("h5py",)
    takes = ("events",)
    bag_codec = "png"

    def targets(self, job: Job) -> list[str]:
        return [f"{job.record.name}.hdf5"]

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        import h5py

        record, topics = job.record, read_topics(reader, job)
        skipped = topics.skipped
        with new_file(folder / record.targets[0]) as file:
            for topic, name in _group_names(topics.arrays).items():
                info, group, clock = reader.topics[topic], file.create_group(name), topics.timeline.conversions[topic]
                group.attrs.update({"topic": topic, "type": info.type, "kind": record.topics[topic], "clock": clock})
                if info.spec.joint_names:
                    group.attrs["joint_names"] = info.spec.joint_names
                for field, column in topics.arrays[topic].items():
                    is_text = column.dtype.kind == "U"
                    group[field.replace("/", "%2F")] = column.astype(h5py.string_dtype()) if is_text else column
                if info.opaque:
                    data = group.create_dataset("data", (info.count,), h5py.vlen_dtype(np.uint8))
                    for row, stored in enumerate(reader.stored([topic])):
                        data[row] = np.frombuffer(stored.data, np.uint8)
                elif info.spec.is_image:
                    pictures = pictures_at(reader.images(topic), range(info.count), CameraRecipe(topic))
                    try:
                        write_images(group, "images", info.count, pictures)
                    except ResolutionChangedError as error:
                        skipped[topic] = error.change
                        del file[name]
            refuse_if_blind([name for name, kind in record.topics.items() if kind == "video"], skipped)
            facts = {"source": f"{record.name}.mcap", "split": record.split, "skipped_topics": skipped}
            write_attributes(file, reader.manifest | record.labels | facts)
        return Written({"skipped_topics": skipped}, moments_of(topics))


class _PatientFile(io.FileIO):
    """Keeps a failed write from HDF5, which could then not close the file, and would complain of each object in it."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)


@contextmanager
def new_file(path: Path) -> Iterator[Any]:
    import h5py

    with _PatientFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        finally:
            if stream.error:
                raise stream.error


def _group_names(topics: Collection[str]) -> dict[str, str]:
    """A topic's own name, unless HDF5 would put that inside another topic's group or misread it."""
    paths = {topic: topic.strip("/") for topic in topics}
    names: dict[str, str] = {}
    for topic, path in paths.items():
        nested = any(path.startswith(f"{other}/") for other in paths.values())
        name = topic.replace("/", "_").replace(".", "_") if nested or {"", "."} & set(path.split("/")) else path
        while name in names.values():
            name += "_"
        names[topic] = name
    return names


def write_attributes(file: Any, entries: Mapping[str, Any]) -> None:
    """Numbers and text as they are, and all else as JSON."""
    for name, value in entries.items():
        if isinstance(value, int | float):
            file.attrs[name] = value
        elif value is not None:
            file.attrs[name] = (
                value.replace("\0", "") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )


def write_images(group: Any, name: str, count: int, pictures: Iterator[Pixels]) -> None:
    """A gzip chunk a frame. ISA-L makes them many times faster than HDF5's own filter, which reads them."""
    for row, pixels in enumerate(pictures):
        if not row:
            shape = pixels.shape
            images = group.create_dataset(name, (count, *shape), pixels.dtype, chunks=(1, *shape), compression="gzip")
        images.id.write_direct_chunk((row, *[0] * pixels.ndim), isal_zlib.compress(pixels.tobytes(), 1))
