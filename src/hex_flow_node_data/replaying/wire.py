"""Turns stored messages back into what was on the wire."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..episodes.read.reader import Reader
from ..errors import DataError
from ..messages.flatbuffers.codec import codec_for
from ..messages.images.frames import as_jpeg, as_png, as_raw, to_wire
from ..messages.json import topics
from ..messages.spec import IMAGE_TABLE, Decoding, Origin
from ..messages.stored import Stored
from ..messages.topics import builtin_codec
from ..settings.nodes import ReplaySettings
from ..terminal import Throttle
from ..timing.causality import lineage, parse_lineage
from .commands import command_fault, is_command

_JPEG_QUALITY = 90
_REMEMBERED_STAMPS = 50_000  # over ten seconds of a full desk; no command lags its observation by more


@dataclass(frozen=True)
class Outgoing:
    payload: bytes
    attachment: bytes | None
    restamp: Callable[[bytes, int], bytes] | None  # gives the payload another ts_ns; None for opaque bytes
    ts_ns: int | None = None  # as recorded; known only when restamping


class WireMaker:
    def __init__(self, settings: ReplaySettings) -> None:
        self._settings = settings
        self._warnings = Throttle()
        self.left_out = 0

    def __call__(self, reader: Reader, stored: Stored) -> Outgoing | None:
        make = self._image if reader.topics[stored.topic].spec.is_image else self._state
        try:
            return make(reader, stored)
        except DataError as error:
            self.left_out += 1
            self._warnings.warn(stored.topic, f"not published: {error}")
            return None

    def _image(self, reader: Reader, stored: Stored) -> Outgoing:
        frame = reader.frame(stored)
        if frame.is_depth:
            frame = as_png(frame) if self._settings.depth_encoding == "png" else as_raw(frame)
        else:
            frame = as_jpeg(frame, _JPEG_QUALITY) if self._settings.color_encoding == "jpg" else as_raw(frame)
        return Outgoing(to_wire(frame), stored.attachment, builtin_codec(IMAGE_TABLE).restamp, frame.ts_ns)

    def _state(self, reader: Reader, stored: Stored) -> Outgoing:
        spec = reader.topics[stored.topic].spec
        if spec.decoding is Decoding.BYTES:
            return Outgoing(stored.data, stored.attachment, None)
        command = is_command(spec)
        values = reader.values(stored) if command or self._settings.restamp else None
        if command and values is not None and (fault := command_fault(spec, values)):
            raise reader.located(ValueError(fault), stored.topic, stored.arrival_ns)
        ts_ns = values.get("ts_ns") if values else None
        if spec.table is None:
            payload = topics.to_wire(stored.raw or stored.data)
            return Outgoing(payload, stored.attachment, topics.to_wire, ts_ns)
        codec = codec_for(spec.table)
        if stored.encoding.message_encoding == "flatbuffer":
            payload = stored.data
        elif spec.key and stored.raw is not None:  # JSON could not hold all of it
            payload = stored.raw
        else:
            values = values or reader.values(stored)
            if spec.origin is not Origin.ZENOH:  # an import keeps fields that the table has no place for
                values = {item.name: values[item.name] for item in spec.table.fields if item.name in values}
            payload = codec.encode(values)
        return Outgoing(payload, stored.attachment, codec.restamp, ts_ns)


class Restamper:
    """Stamps messages with the time of publishing, and keeps lineage pointing at the same observations."""

    def __init__(self, now_ns: Callable[[], int]) -> None:
        self._now_ns = now_ns
        self._new_stamps: dict[tuple[str | None, int | None], int] = {}

    def __call__(self, reader: Reader, topic: str, message: Outgoing) -> Outgoing:
        if message.restamp is None:
            return message
        self._new_stamps[topic, message.ts_ns] = now_ns = self._now_ns()
        if len(self._new_stamps) > _REMEMBERED_STAMPS:
            self._new_stamps = dict(list(self._new_stamps.items())[_REMEMBERED_STAMPS // 2 :])
        attachment = message.attachment
        link = parse_lineage(attachment) if attachment else None
        if link and (new_ns := self._new_stamps.get((reader.topic_named(link.source), link.source_ts_ns))):
            attachment = lineage(link.source, new_ns, link.command_id)
        return replace(message, payload=message.restamp(message.payload, now_ns), attachment=attachment)
