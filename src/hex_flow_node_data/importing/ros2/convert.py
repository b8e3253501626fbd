"""Writes a bag as an episode."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from ...episodes.folder.filters import Names, TopicChoice, words_of
from ...episodes.folder.names import ensure_writable
from ...episodes.folder.staging import publish, remove_leftovers, staged
from ...episodes.labels.values import check_labels
from ...episodes.manifest import new_manifest, topic_counts
from ...episodes.read.catalog import joint_orders_in
from ...episodes.writer import EpisodeWriter, raise_write_error
from ...errors import DataError, MalformedError, suggest
from ...messages.channels import RAW_SUFFIX
from ...messages.images.compression import Codecs, Compressor
from ...messages.stored import Stored, store_frame
from ...ros.joint_order import settle_joint_order
from ...ros.mapping import TopicMapping
from ...terminal import log
from ..base import check_color_codec
from .bag import Bag
from .locations import find_bags
from .plan import Routes, plan_import

_REPORTED = 10  # malformed messages of one topic, after which they are only counted


def open_bag(path: str | PathLike[str]) -> Bag:
    first, *others = find_bags(Path(path).expanduser())
    if others:
        raise DataError(f"{path} holds {len(others) + 1} bags; give one, such as {first.path}")
    return Bag(first)


def import_bag(
    bag: str | PathLike[str],
    dest: str | PathLike[str],
    *,
    task: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    joints: Names = None,
    video: Names = None,
    sensors: Names = None,
    actions: Names = None,
    color_codec: str = "jpeg",
) -> Path:
    """Writes the next numbered episode in the folder `dest`, and returns its path."""
    check_labels({"task": task, "metadata": metadata and dict(metadata)})
    check_color_codec(color_codec)
    folder = Path(dest).expanduser()
    with open_bag(bag) as source:
        if folder.resolve() == source.path.resolve():
            raise DataError(f"{folder} is the bag itself; give another folder for the episode")
        routes, skipped = plan_import(source, TopicChoice.of(video, sensors, actions), rename or {})
        _survey_names(source, routes, folder, words_of(joints or ()))
        ensure_writable(folder, "the folder")
        remove_leftovers(folder)
        with staged(folder) as output:
            head = new_manifest(task=task, clock_source="ros2 bag", clock_offset_ns=0)
            writer = EpisodeWriter(output, head, [route.spec.table for route in routes.values() if route.spec.table])
            tracks = {name: _Track(route, writer, Codecs(color_codec)) for name, route in routes.items()}
            start_ns = min(source.topics[name].first_ns for name in routes)
            for name, time_ns, data in source.records(routes):
                tracks[name].add(time_ns, data, (time_ns - start_ns) / 1e9)
                raise_write_error(output)
            if not any(track.written for track in tracks.values()):
                raise DataError(f"{source.path} has no message that can be read")
            ours = _account(source, tracks, skipped)
            counts = {t.route.spec.name: topic_counts(t.written, malformed=t.malformed) for t in tracks.values()}
            span = {"start_ns": start_ns, "end_ns": max(source.topics[name].last_ns for name in routes)}
            writer.finish(
                head
                | span
                | {
                    "ended": "imported",
                    "reason": "; ".join(source.damage) or None,
                    "topics": counts,
                    "metadata": ours | dict(metadata or {}),
                }
            )
            return publish(output)


def _survey_names(source: Bag, routes: Routes, folder: Path, asked: list[str]) -> None:
    """Gives each topic every joint and frame that it ever has, so that all of its rows are alike."""
    keyed = [name for name, route in routes.items() if route.is_keyed]
    for record in source.records(keyed):
        with suppress(MalformedError):  # reported when it is written
            routes[record.topic].values(record.data)
    known = dict.fromkeys(joint for route in routes.values() for joint in route.spec.joint_names)
    if unknown := [joint for joint in asked if joint not in known]:
        raise DataError(f"`joints` names {unknown[0]!r}, which the bag does not have; {suggest(unknown[0], known)}")
    settle_joint_order(routes.values(), joint_orders_in(folder) if known else {}, asked)


def _account(source: Bag, tracks: Mapping[str, "_Track"], skipped: dict[str, str]) -> dict[str, Any]:
    """Logs what the episode lacks, and returns it as metadata."""
    left_out = {
        name: list(track.route.flatten.left_out) for name, track in tracks.items() if track.route.flatten.left_out
    }
    for name, reason in skipped.items():
        log.warning("skipped %s: %s", name, reason)
    for name, fields in left_out.items():
        log.info("left out of %s: %s", name, ", ".join(fields))
    for name, track in tracks.items():
        if (spec := track.route.spec).table and spec.joint_names:
            log.info("the joints of %s are, in order: %s", spec.name, ", ".join(spec.joint_names))
        if track.malformed > _REPORTED:
            log.warning("%s: %d messages in all could not be read", name, track.malformed)
    notes = {"skipped_topics": skipped, "left_out_fields": left_out}
    return {"source_bag": str(source.path.absolute())} | {name: note for name, note in notes.items() if note}


class _Track:
    """Writes one topic."""

    def __init__(self, route: TopicMapping, writer: EpisodeWriter, codecs: Codecs) -> None:
        self.route = route
        self.written = self.malformed = 0
        self._writer = writer
        self._compress = Compressor(codecs)

    def add(self, time_ns: int, payload: bytes, at_s: float) -> None:
        name, sequence, size = self.route.spec.name, self.written + self.malformed + 1, (0, 0)
        try:
            if self.route.spec.is_image:
                frame, frame_id = self.route.frame(payload)
                encoding, data = store_frame(self._compress(frame, time_ns), frame_id)
                size = (frame.width, frame.height)
            else:
                encoding, data, *_ = self.route.values(payload, time_ns)
        except MalformedError as error:
            self._writer.write_beside(name, RAW_SUFFIX, time_ns, sequence, payload)
            self.malformed += 1
            if self.malformed <= _REPORTED:
                log.warning("%s at %.3f s: %s", self.route.topic, at_s, error)
            return
        self._writer.write(self.route.spec, Stored(name, encoding, time_ns, sequence, data), size)
        self.written += 1
