"""Topics that a script hands over as Python values."""

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import DataError
from ...messages.channels import ChannelEncoding
from ...messages.flatbuffers.codec import Values
from ...messages.flatbuffers.reflection import Table
from ...messages.images.frames import Frame, from_pixels
from ...messages.json.documents import has_infinity, parse_json, plain, to_json, with_timestamp
from ...messages.json.topics import describe, whole_stamp
from ...messages.spec import IMAGE_TABLE, Decoding, Origin, TopicSpec, role_of, spec_of_table
from ...messages.stored import Encoded, table_encoding
from ...messages.topics import builtin_codec, builtin_table, table_name_for
from ...messages.wire import with_enum_numbers
from ..pipeline.streams import Stream
from ..recorder import Recorder

_RESERVED = ("timestamp", "arrival_ns", "absent")
_SPELLED_OUT = b'{"timestamp": '  # the json module, which writes Infinity, puts a blank here; orjson does not


def _encode(encoding: ChannelEncoding, payload: bytes) -> Encoded:
    """JSON has no infinity. A message with one is stored with null, and copied as it was spelled."""
    if payload.startswith(_SPELLED_OUT):
        return Encoded(encoding, to_json(parse_json(payload)), raw=payload)
    return Encoded(encoding, payload)


def _same_frame(frame: Frame) -> Frame:
    return frame


def _fitting_table(name: str, values: Values) -> Table | None:
    """The table that the name stands for, if the values would make a valid message of it."""
    if (table := table_name_for(name)) in (None, IMAGE_TABLE):
        return None
    codec = builtin_codec(table)
    try:
        codec.verify(codec.encode(values))
    except (DataError, TypeError):
        return None
    return codec.table


def _new_stream(name: str, values: Values | None, stamped: bool) -> Stream:
    """`values` is the first message, or None for an image."""
    if values is None:
        spec = spec_of_table(name, builtin_table(IMAGE_TABLE))
        return Stream(replace(spec, origin=Origin.LOG, stamped=stamped), to_frame=_same_frame)
    if table := _fitting_table(name, values):
        spec, encoding = spec_of_table(name, table), table_encoding(table, "json")
    else:
        spec, encoding = describe(TopicSpec(name, role_of(name, ""), Decoding.JSON), values)
    return Stream(replace(spec, origin=Origin.LOG, stamped=stamped), partial(_encode, encoding))


def _values_of(name: str, data: Any) -> Values:
    """A `ctrl_mode` is stored only if it is given: its default, mit, is a guess that could move an arm."""
    values: Values = plain(data if isinstance(data, Mapping) else {"data": data})
    if reserved := values.keys() & _RESERVED:
        raise DataError(f"{min(reserved)!r} is a reserved name; give the stamp as ts_ns")
    if isinstance(values.get("ctrl_mode"), str) and (table := table_name_for(name)):
        return with_enum_numbers(builtin_table(table), values)
    if values.get("ctrl_mode", "") is None:
        del values["ctrl_mode"]
    return values


class LoggedTopics:
    def __init__(self, recorder: Recorder, offset_ns: int) -> None:
        self._recorder = recorder
        self._offset_ns = offset_ns
        self._lock = threading.Lock()
        self._failures: dict[str, int] = {}

    def log(self, name: str, data: Any, ts_ns: int | None, attachment: bytes | None) -> None:
        try:
            if isinstance(data, np.ndarray) and (data.ndim == 3 or (data.ndim == 2 and data.dtype.kind == "u")):
                frame = from_pixels(self._stamp(ts_ns), data)
                self._recorder.put(self._stream(name, None, ts_ns is not None), frame, attachment, size=data.nbytes)
            else:
                self._log_values(name, _values_of(name, data), ts_ns, attachment)
        except (DataError, TypeError) as error:
            raise DataError(f"cannot log {name}: {error}") from None

    def fail(self, name: str) -> None:
        """Counts a reading that raised. Before the first good one, the topic's schema is not known yet."""
        if stream := self._recorder.streams.get(name):
            self._recorder.put(stream, None)
        else:
            self._failures[name] = self._failures.get(name, 0) + 1

    def count_failures(self) -> None:
        """At the end: topics that never gave a good reading still appear in the manifest."""
        for name in list(self._failures):
            with suppress(DataError):  # a topic that was logged since has reserved the name
                self._stream(name, {}, False)

    def _log_values(self, name: str, values: Values, ts_ns: int | None, attachment: bytes | None) -> None:
        own_ns = values.pop("ts_ns", None)
        ts_ns = own_ns if ts_ns is None else ts_ns
        values["ts_ns"] = self._stamp(ts_ns)
        payload = to_json(dict(values))
        if has_infinity(values, payload):
            payload = json.dumps(with_timestamp(dict(values))).encode()
        self._recorder.put(self._stream(name, values, ts_ns is not None), payload, attachment)

    def _stamp(self, ts_ns: object) -> int:
        if ts_ns is None:
            return self._recorder.clock.now_ns() + self._offset_ns
        return whole_stamp(ts_ns.item() if isinstance(ts_ns, np.generic) else ts_ns)

    def _stream(self, name: str, values: Values | None, stamped: bool) -> Stream:
        with self._lock:
            if (stream := self._recorder.streams.get(name)) is None:
                self._recorder.add_stream(stream := _new_stream(name, values, stamped))
                for _ in range(self._failures.pop(name, 0)):
                    self._recorder.put(stream, None)
        if stream.spec.origin is not Origin.LOG:
            raise DataError("it is subscribed to; use another name")
        if stream.spec.is_image != (values is None):
            raise DataError("a topic holds either images or values, not both")
        if stream.spec.stamped != stamped:
            raise DataError("give ts_ns with every message of a topic, or with none")
        return stream
