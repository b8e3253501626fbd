"""A file an episode and a group a topic, each at its own rate."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from ..episodes.manifest import to_record
from ..episodes.reader import Reader
from .native import finish, moments, plan, read_topics
from .options import Job, Notes, Options
from .video import ResolutionChangedError, pictures

__all__ = ["finish", "plan", "targets", "write"]


def targets(job: Job) -> list[str]:
    return [f"{job.stem}.hdf5"]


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


def write(reader: Reader, job: Job, options: Options, folder: Path) -> Notes:
    topics, skipped, timeline = read_topics(reader, job, options)
    with h5py.File(folder / targets(job)[0], "w") as file:
        for topic, name in _group_names(topics).items():
            info, group = reader.topics[topic], file.create_group(name)
            group.attrs.update(
                {"topic": topic, "type": info.type, "kind": job.kinds[topic], "clock": timeline.conversions[topic]}
            )
            if joints := info.metadata.get("joint_names"):
                group.attrs["joint_names"] = json.loads(joints)
            for field, column in topics[topic].items():
                text = column.dtype.kind == "U"
                group[field.replace("/", "%2F")] = column.astype(h5py.string_dtype()) if text else column
            if info.opaque:
                data = group.create_dataset("data", (info.count,), h5py.vlen_dtype(np.uint8))
                for row, stored in enumerate(reader.stored([topic])):
                    data[row] = np.frombuffer(stored.data, np.uint8)
            elif info.kind == "video":
                try:
                    _write_images(reader, topic, group)
                except ResolutionChangedError as error:
                    skipped[topic] = error.change
                    del file[name]
        facts = {"source": job.source.name, "split": job.split, "skipped_topics": json.dumps(skipped)}
        entries = reader.manifest | job.labels
        numbers = {name: value for name, value in entries.items() if type(value) in (int, float)}
        texts = {name: text.replace("\0", "") for name, text in to_record(entries | facts).items()}
        file.attrs.update(texts | numbers)
    return {"skipped_topics": skipped, "private": moments(reader, topics)}


def _write_images(reader: Reader, topic: str, group: Any) -> None:
    """A gzip chunk a frame. ISA-L makes them many times faster than HDF5's own filter, which reads them."""
    count = reader.topics[topic].count
    for row, pixels in enumerate(pictures(reader, topic, range(count))):
        if not row:
            shape = pixels.shape
            images = group.create_dataset(
                "images", (count, *shape), pixels.dtype, chunks=(1, *shape), compression="gzip"
            )
        images.id.write_direct_chunk((row, *[0] * pixels.ndim), isal_zlib.compress(pixels.tobytes(), 1))
