"""Writes a bag as an episode."""

import json
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..episodes.folder import claim_next, ensure_writable
from ..episodes.labels import check_labels
from ..episodes.manifest import new_manifest, topic_counts
from ..episodes.selection import Names, TopicChoice, words_of
from ..episodes.writer import EpisodeWriter, Output, all_or_nothing, raise_write_error
from ..errors import DataError, MalformedError
from ..messages.compression import Codecs, Compressor
from ..messages.form import OPAQUE, Form
from ..messages.json_form import fill_absent, floats_in, to_json, with_timestamp
from ..messages.json_schema import inferred_schema
from ..messages.sides import RAW_SUFFIX
from ..messages.stored import json_form, store_frame, table_form
from ..terminal import log
from .bag import Bag
from .decoding import stamp_ns
from .finding import find_bags
from .images import frame_of
from .joints import order_joints
from .plan import Route, plan_import
from .values import Flattener

COLOR_CODECS = ("jpeg", "png", "h264", "raw")
_POSITION_MODE = 2  # of both HexArmCtrlMode and HexGripCtrlMode
_REPORTED = 10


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
    if color_codec not in COLOR_CODECS:
        raise DataError(f"--color-codec {color_codec!r} is not valid: expected {', '.join(COLOR_CODECS)}")
    folder = Path(dest).expanduser()
    with open_bag(bag) as source:
        if folder.resolve() == source.path.resolve():
            raise DataError(f"{folder} is the bag itself; give another folder for the episode")
        routes, skipped = plan_import(source, TopicChoice.of(video, sensors, actions), rename or {})
        order_joints(source, routes, folder, words_of(joints or ()))
        ensure_writable(folder, "the folder")
        with all_or_nothing(Output(*claim_next(folder))) as output:
            head = new_manifest(task=task, clock_source="ros2 bag", clock_offset_ns=0)
            writer = EpisodeWriter(output, head, [route.table for route in routes.values() if route.table])
            tracks = {name: _Track(route, writer, Codecs(color_codec)) for name, route in routes.items()}
            start_ns = min(source.topics[name].first_ns for name in routes)
            for name, time_ns, data in source.records(routes):
                tracks[name].add(time_ns, data, (time_ns - start_ns) / 1e9)
                raise_write_error(output)
            if not any(track.written for track in tracks.values()):
                raise DataError(f"{source.path} has no message that can be read")
            ours = _account(source, tracks, skipped)
            counts = {t.route.name: topic_counts(t.written, malformed=t.malformed) for t in tracks.values()}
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
    return output.path


def _account(source: Bag, tracks: Mapping[str, "_Track"], skipped: dict[str, str]) -> dict[str, Any]:
    """Logs what the episode lacks, and returns it as metadata."""
    left_out = {name: list(track.flatten.left_out) for name, track in tracks.items() if track.flatten.left_out}
    for name, reason in skipped.items():
        log.warning("skipped %s: %s", name, reason)
    for name, fields in left_out.items():
        log.info("left out of %s: %s", name, ", ".join(fields))
    for name, track in tracks.items():
        if track.route.table and track.route.joints:
            log.info("the joints of %s are, in order: %s", track.route.name, ", ".join(track.route.joints))
        if track.malformed > _REPORTED:
            log.warning("%s: %d messages in all could not be read", name, track.malformed)
    notes = {"skipped_topics": skipped, "left_out_fields": left_out}
    return {"source_bag": str(source.path.absolute())} | {name: note for name, note in notes.items() if note}


class _Track:
    """Writes one topic."""

    def __init__(self, route: Route, writer: EpisodeWriter, codecs: Codecs) -> None:
        self.route = route
        self.flatten = Flattener(route.decode.type, route.joints)
        self.written = self.malformed = 0
        self._writer = writer
        self._compress = Compressor(codecs)
        self._form: Form | None = table_form(route.table, "json") if route.table else None
        self._metadata = {"origin": "ros2", "ros_topic": route.source, "kind": route.kind}
        if route.table:
            self._metadata["table"] = route.table.name
        if route.joints:
            self._metadata["joint_names"] = json.dumps(route.joints)

    def add(self, time_ns: int, data: bytes, at_s: float) -> None:
        place = (max(time_ns, 0), self.written + self.malformed + 1)
        try:
            message = self.route.decode(data)
            if (ts_ns := stamp_ns(message)) is None:
                ts_ns, self._metadata["stamp"] = time_ns, "arrival"
            (self._add_image if self.route.kind == "video" else self._add_values)(message, ts_ns, place)
            self.written += 1
        except MalformedError as error:
            self._add_raw(place, data)
            self.malformed += 1
            if self.malformed <= _REPORTED:
                log.warning("%s at %.3f s: %s", self.route.source, at_s, error)

    def _add_raw(self, place: tuple[int, int], data: bytes) -> None:
        name = self.route.name
        self._writer.add(self._writer.channel(name + RAW_SUFFIX, OPAQUE, {"of": name}), *place, data)

    def _add_image(self, message: Any, ts_ns: int, place: tuple[int, int]) -> None:
        frame, name = frame_of(message, ts_ns), self.route.name
        form, data = store_frame(self._compress(frame, place[0]), message.header.frame_id)
        self._writer.add_frame(self._writer.channel(name, form, self._metadata), *place, data)

    def _add_values(self, message: Any, ts_ns: int, place: tuple[int, int]) -> None:
        values, table = {"ts_ns": ts_ns, **self.flatten(message)}, self.route.table
        if table and table.is_state:
            fill_absent(table, values)
        elif table:
            if "jnt_pos" not in values or len(getattr(message, "points", ())) > 1:
                raise DataError(
                    f"--rename: {self.route.source} does not send one position a message, "
                    f"so it cannot become {self.route.name}"
                )
            values["ctrl_mode"] = _POSITION_MODE
        self._form = self._form or json_form(self.route.decode.type, inferred_schema(values))
        values = with_timestamp(values)
        data = to_json(values)
        if b"null" in data and any(map(math.isinf, floats_in(values))):
            self._add_raw(place, json.dumps(values).encode())
        self._writer.add(self._writer.channel(self.route.name, self._form, self._metadata), *place, data)
