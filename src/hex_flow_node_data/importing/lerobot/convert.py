"""Writes each episode of a set as one of ours. A row becomes one message of each topic, all with one stamp."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ...episodes.folder.filters import Names
from ...episodes.folder.names import DISCARDED, ensure_writable, episode_paths, highest_number, number_of
from ...episodes.folder.staging import publish, remove_leftovers, staged
from ...episodes.labels.values import Labels, check_labels
from ...episodes.manifest import SOURCE_DIGEST, new_manifest, topic_counts
from ...episodes.read.catalog import Catalog
from ...episodes.writer import EpisodeWriter, raise_write_error
from ...errors import DataError
from ...jobs.runner import Runner
from ...messages.images.compression import Codecs, Compressor
from ...messages.images.frames import Frame
from ...messages.json.documents import to_json
from ...messages.json.schema import inferred_schema
from ...messages.spec import SET_FIELD, TopicSpec
from ...messages.stored import Stored, json_encoding, store_frame
from ...terminal import log
from ...timing.causality import lineage
from ..base import Imported, check_color_codec
from .features import SetFeature
from .meta import SetEpisode, SetMeta, read_set
from .pictures import frames_of
from .rows import SetRows


class _Known(NamedTuple):
    """An episode that an earlier import made."""

    path: Path
    source_set: Any
    source_episode: Any
    length: int
    digest: str


@dataclass(frozen=True)
class _Job:
    """What is the same for all episodes."""

    layout: SetMeta
    tasks: Mapping[int, str]
    subtasks: Mapping[int, str]
    folder: Path
    last_number: int  # that the set needs
    labels: Labels  # the user's
    codecs: Codecs


class _Done(NamedTuple):
    path: Path
    is_new: bool
    changes_task: bool = False


def import_episodes(
    source: Path,
    folder: Path,
    *,
    task: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    video: Names = None,
    color_codec: str = "jpeg",
    jobs: int | None = None,
) -> Imported:
    """Those that the folder does not have yet. One with a fault is left out, and does not stop the others."""
    labels = check_labels({"task": task, "metadata": metadata and dict(metadata)})
    check_color_codec(color_codec)
    whole = read_set(source, video)
    layout = replace(whole.layout, root=whole.layout.root.resolve())
    if folder.resolve() == layout.root:
        raise DataError(f"{folder} is the set itself; give another folder for the episodes")
    runner = Runner(jobs)
    ensure_writable(folder, "the folder")
    known = list(_imported_before(folder, layout))
    for key, reason in whole.skipped.items():
        log.warning("skipped %s: %s", key, reason)
    first = _first_number(folder, layout.root, whole.episodes, known)
    last = first + len(whole.episodes) - 1
    job = _Job(layout, whole.tasks, whole.subtasks, folder, last, labels, Codecs(color_codec))
    twins: dict[str, dict[str, Path]] = {}
    for one in known:
        twins.setdefault(one.digest.partition(":")[0], {})[one.digest] = one.path
    calls = [(job, e, number, twins.get(str(e.index), {})) for number, e in enumerate(whole.episodes, first)]
    remove_leftovers(folder)
    try:
        with runner:
            results = runner.map("importing", _import_one, calls)
    finally:
        remove_leftovers(folder)  # Ctrl-C and a full disk kill the workers
    done = [result for result in results if isinstance(result, _Done)]
    if changing := [one.path.name for one in done if one.changes_task]:
        log.warning(
            "the task changes within %d episodes, first in %s. Each has its first task, also after a trim, until "
            "label --task sets another; the metadata source_tasks lists all",
            len(changing),
            changing[0],
        )
    faults = [result for result in results if isinstance(result, str)]
    return Imported([one.path for one in done], sum(not one.is_new for one in done), faults)


def _imported_before(folder: Path, layout: SetMeta) -> Iterator[_Known]:
    """With those that were discarded since, which must not come back. Refuses a folder of another robot."""
    aside = episode_paths(folder / DISCARDED, allow_empty=True) if (folder / DISCARDED).is_dir() else []
    ours = {_traits(feature.spec) for feature in layout.features}
    for path in episode_paths(folder, allow_empty=True) + aside:
        if (catalog := _opened(path)) is None:
            continue
        if path.parent == folder and (odd := ours ^ set(map(_traits, catalog.specs.values()))):
            raise DataError(
                f"{path} differs from the set in {min(name for name, *_ in odd)} or its rate, and a folder has one "
                "robot file; give another folder"
            )
        if digest := catalog.manifest.get(SOURCE_DIGEST):
            metadata = catalog.manifest["metadata"]
            length = max((topic.count for topic in catalog.topics.values()), default=0)
            yield _Known(path, metadata.get("source_set"), metadata.get("source_episode"), length, digest)


def _traits(spec: TopicSpec) -> tuple[Any, ...]:
    return spec.name, spec.feature, spec.joint_names, spec.set_fps


def _opened(path: Path) -> Catalog | None:
    with suppress(DataError, OSError), closing(Catalog(path, labels={})) as catalog:
        return catalog
    return None


def _first_number(folder: Path, root: Path, episodes: list[SetEpisode], known: list[_Known]) -> int:
    """Episodes keep the set's order, in whatever order they are written, and in however many attempts."""
    places = {episode.index: place for place, episode in enumerate(episodes)}
    for one in known:
        if isinstance(one.source_episode, int) and (place := places.get(one.source_episode)) is not None:
            has_moved = one.length == episodes[place].length and not os.path.exists(str(one.source_set))
            if one.source_set == str(root) or has_moved:
                return max((number_of(one.path.name) or 0) - place, 1)
    return highest_number(folder) + 1


def _import_one(job: _Job, episode: SetEpisode, number: int, twins: Mapping[str, Path]) -> _Done | str:
    """A fault is answered by its reason. `twins` are the folder's episodes with its index, by their digests."""
    try:
        with ExitStack() as stack:
            rows, cameras = SetRows(job.layout, episode), [f for f in job.layout.features if f.spec.is_image]
            videos = [stack.enter_context(closing(frames_of(job.layout, episode, rows, c))) for c in cameras]
            firsts = [next(video) for video in videos]
            if (digest := _digest(episode, rows, firsts)) in twins:
                return _Done(twins[digest], False)
            tasks, segments = rows.labels(job.tasks, job.subtasks)
            output = stack.enter_context(staged(job.folder))
            manifest = _manifest(job, episode, tasks) | {SOURCE_DIGEST: digest}
            frames = {c.key: chain([first], video) for c, first, video in zip(cameras, firsts, videos, strict=True)}
            _write(EpisodeWriter(output, manifest), manifest, job, episode, rows, frames)
            while True:
                try:
                    path = publish(output, number, {"segments": segments} if segments else None)
                    return _Done(path, True, len(tasks) > 1)
                except FileExistsError as error:  # this set is being imported twice at once, or another took the number
                    if (other := _opened(Path(error.filename))) and other.manifest.get(SOURCE_DIGEST) == digest:
                        return _Done(other.path, False)
                    number = max(highest_number(job.folder), job.last_number) + 1
    except DataError as error:
        return str(error)


def _digest(episode: SetEpisode, rows: SetRows, first_frames: list[Frame]) -> str:
    """The pictures count too, since a set may be another with its videos changed."""
    digest = hashlib.sha256()
    for part in (*(values.tobytes() for values in rows.numbers.values()), *(frame.data for frame in first_frames)):
        digest.update(part)
    return f"{episode.index}:{digest.hexdigest()}"


def _manifest(job: _Job, episode: SetEpisode, tasks: list[str]) -> dict[str, Any]:
    """A set does not say when it was recorded, so an episode starts when it is imported."""
    layout, start_ns = job.layout, time.time_ns()
    ours = {"robot_type": layout.robot_type} if layout.robot_type else {}
    ours |= {"source_set": str(layout.root)}
    ours |= {"source_tasks": " | ".join(tasks)} if len(tasks) > 1 else {}
    return new_manifest(
        task=job.labels.get("task", next(iter(tasks), None)),
        outcome=episode.outcome,
        metadata={**ours, "source_episode": episode.index, **job.labels.get("metadata", {})},
        clock_source="lerobot set",
        clock_offset_ns=0,
        start_ns=start_ns,
        end_ns=start_ns + layout.elapsed_ns(episode.length - 1),
    )


def _write(
    writer: EpisodeWriter,
    manifest: Mapping[str, Any],
    job: _Job,
    episode: SetEpisode,
    rows: SetRows,
    frames: Mapping[str, Iterator[Frame]],
) -> None:
    """Each action names its row's observation as its source, which keeps it in that row at any fps."""
    features = job.layout.features
    observed = _observation(features)
    compressors = {key: Compressor(job.codecs) for key in frames}
    encodings = {f.key: json_encoding(f.spec.name, inferred_schema({SET_FIELD: [0.0]})) for f in features if f.width}
    for row in range(episode.length):
        time_ns = manifest["start_ns"] + job.layout.elapsed_ns(row)
        for feature in features:
            key, spec, size, link = feature.key, feature.spec, (0, 0), None
            if spec.is_image:
                frame = replace(next(frames[key]), ts_ns=time_ns)
                encoding, data = store_frame(compressors[key](frame, time_ns), "")
                size = (frame.width, frame.height)
            else:
                encoding, data = encodings[key], to_json({"ts_ns": time_ns, SET_FIELD: rows.numbers[key][row].tolist()})
                link = lineage(observed, time_ns) if spec.is_command and observed else None
            writer.write(spec, Stored(spec.name, encoding, time_ns, row + 1, data, attachment=link), size)
        raise_write_error(writer.output)
    for video in frames.values():
        next(video, None)  # it raises if it has too many
    counts = {feature.spec.name: topic_counts(episode.length) for feature in features}
    writer.finish({**manifest, "ended": "imported", "topics": counts})


def _observation(features: list[SetFeature]) -> str | None:
    """Numbers before cameras, which an export may leave out."""
    observed = (feature for feature in features if not feature.spec.is_command)
    return next((feature.spec.name for feature in sorted(observed, key=lambda feature: feature.spec.is_image)), None)
