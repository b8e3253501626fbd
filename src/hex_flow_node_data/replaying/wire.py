"""Turns stored messages back into what was on the wire."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..episodes.reader import Reader
from ..errors import DataError
from ..messages.codec import Codec, codec_for
from ..messages.frames import as_jpeg, as_png, as_raw, to_wire
from ..messages.json_form import floats_in
from ..messages.spec import IMAGE_TABLE
from ..messages.stored import Stored
from ..messages.topics import builtin_codec
from ..settings.nodes import ReplaySettings
from ..terminal import Throttle
from ..timing.causality import lineage, parse_lineage
from .plan import is_command

_JPEG_QUALITY = 90
_REMEMBERED_STAMPS = 50_000


@dataclass(frozen=True)
class Outgoing:
    payload: bytes
    attachment: bytes | None
    codec: Codec | None  # None: opaque bytes
    ts_ns: int | None = None  # as recorded; known only when restamping


class WireMaker:
    def __init__(self, settings: ReplaySettings) -> None:
        self._settings = settings
        self._warnings = Throttle()
        self.left_out = 0

    def __call__(self, reader: Reader, stored: Stored) -> Outgoing | None:
        try:
            return (
                self._image(reader, stored)
                if reader.topics[stored.topic].kind == "video"
                else self._state(reader, stored)
            )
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
        return Outgoing(to_wire(frame), stored.attachment, builtin_codec(IMAGE_TABLE), frame.ts_ns)

    def _state(self, reader: Reader, stored: Stored) -> Outgoing:
        topic, table = reader.topics[stored.topic], reader.tables[stored.topic]
        if table is None or topic.opaque:
            return Outgoing(stored.data, stored.attachment, None)
        codec, command = codec_for(table), is_command(topic)
        wire = stored.data if stored.form.message_encoding == "flatbuffer" else stored.raw if topic.key else None
        if wire is not None and not (command or self._settings.restamp):
            return Outgoing(wire, stored.attachment, codec)
        values = reader.values(stored)
        if command and not all(map(math.isfinite, floats_in(values))):
            raise reader.located(ValueError("the command is not finite"), stored.topic, stored.arrival_ns)
        if wire is None:
            if topic.metadata.get("origin"):  # an import keeps fields that the table has no place for
                values = {item.name: values[item.name] for item in table.fields if item.name in values}
            wire = codec.encode(values)
        return Outgoing(wire, stored.attachment, codec, values.get("ts_ns"))


class Restamper:
    """Stamps messages with the time of publishing, and keeps lineage pointing at the same observations."""

    def __init__(self, now_ns: Callable[[], int]) -> None:
        self._now_ns = now_ns
        self._new_stamps: dict[tuple[str | None, int | None], int] = {}

    def __call__(self, reader: Reader, topic: str, message: Outgoing) -> Outgoing:
        if message.codec is None:
            return message
        self._new_stamps[topic, message.ts_ns] = now_ns = self._now_ns()
        if len(self._new_stamps) > _REMEMBERED_STAMPS:
            self._new_stamps = dict(list(self._new_stamps.items())[_REMEMBERED_STAMPS // 2 :])
        attachment = message.attachment
        link = parse_lineage(attachment) if attachment else None
        if link and (new_ns := self._new_stamps.get((reader.topic_named(link.source), link.source_ts_ns))):
            attachment = lineage(link.source, new_ns, link.command_id)
        return replace(message, payload=message.codec.restamp(message.payload, now_ns), attachment=attachment)
