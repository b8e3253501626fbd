"""Topics that a script hands over as Python values."""

import json
import math
import threading
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import DataError
from ..messages.codec import Values
from ..messages.frames import from_pixels
from ..messages.json_form import floats_in, parse_json, plain, to_json, with_timestamp
from ..messages.json_schema import inferred_schema
from ..messages.reflection import Table
from ..messages.spec import IMAGE_TABLE
from ..messages.stored import json_form, table_form
from ..messages.topics import builtin_codec, check_topic_name, table_name_for
from .intake import Stream
from .recorder import Recorder

_RESERVED = ("timestamp", "arrival_ns", "absent")
_SPELLED_OUT = b'{"timestamp": '  # the json module, which writes Infinity, puts a blank here; orjson does not


def _storable(payload: bytes) -> tuple[bytes, bool]:
    """JSON has no infinity. A message with one is stored with null, and copied as it was spelled."""
    return (to_json(parse_json(payload)), False) if payload.startswith(_SPELLED_OUT) else (payload, True)


def _fitting_table(name: str, values: Values) -> Table | None:
    """The table that the name stands for, if the values would make a valid message of it."""
    if (table := table_name_for(name)) is None:
        return None
    codec = builtin_codec(table)
    try:
        codec.verify(codec.encode(values))
    except (DataError, TypeError):
        return None
    return codec.table


class LoggedTopics:
    def __init__(self, recorder: Recorder, offset_ns: int) -> None:
        self._recorder = recorder
        self._offset_ns = offset_ns
        self._lock = threading.Lock()
        self._failures: dict[str, int] = {}

    def log(self, name: str, data: Any, ts_ns: int | None, attachment: bytes | None) -> None:
        if isinstance(data, np.ndarray) and (data.ndim == 3 or (data.ndim == 2 and data.dtype.kind == "u")):
            stamp_ns = self._stamp(name, ts_ns)
            frame = from_pixels(stamp_ns, data)
            self._recorder.put(self._stream(name, None, ts_ns is not None), frame, attachment)
            return
        try:
            values = plain(data if isinstance(data, Mapping) else {"data": data})
            for word in values.keys() & _RESERVED:
                raise TypeError(f"{word!r} is a reserved name; give the stamp as ts_ns")
            own_ns = values.pop("ts_ns", None)
            ts_ns = own_ns if ts_ns is None else ts_ns
            values["ts_ns"] = self._stamp(name, ts_ns)
            payload = to_json(dict(values))
        except TypeError as error:
            raise DataError(f"cannot log {name}: {error}") from None
        if b"null" in payload and any(map(math.isinf, floats_in(values))):
            payload = json.dumps(with_timestamp(dict(values))).encode()
        self._recorder.put(self._stream(name, values, ts_ns is not None), payload, attachment)

    def fail(self, name: str) -> None:
        """Counts a reading that raised. Before the first good one, the topic's form is not known yet."""
        if stream := self._recorder.streams.get(name):
            self._recorder.put(stream, None)
        else:
            self._failures[name] = self._failures.get(name, 0) + 1

    def count_failures(self) -> None:
        """At the end: topics that never gave a good reading still appear in the manifest."""
        for name in list(self._failures):
            with suppress(DataError):  # a topic that was logged since has reserved the name
                self._stream(name, {}, False)

    def _stamp(self, name: str, ts_ns: object) -> int:
        if ts_ns is None:
            return self._recorder.clock.now_ns() + self._offset_ns
        if isinstance(ts_ns, float) and ts_ns.is_integer():
            ts_ns = int(ts_ns)
        if not isinstance(ts_ns, Integral) or not -(2**63) <= int(ts_ns) < 2**63:
            raise DataError(f"cannot log {name}: ts_ns must be a whole number of nanoseconds, not {ts_ns!r:.60}")
        return int(ts_ns)

    def _stream(self, name: str, values: Values | None, stamped: bool) -> Stream:
        """`values` is None for an image."""
        with self._lock:
            stream = self._recorder.streams.get(name) or self._add(name, values, stamped)
        if "key" in stream.metadata:
            raise DataError(f"cannot log {name}: it is subscribed to; use another name")
        if (stream.form is None) != (values is None):
            raise DataError(f"cannot log {name}: a topic holds either images or values, not both")
        if ("stamp" not in stream.metadata) != stamped:
            raise DataError(f"cannot log {name}: give ts_ns with every message of a topic, or with none")
        return stream

    def _add(self, name: str, values: Values | None, stamped: bool) -> Stream:
        check_topic_name(name, self._recorder.streams)
        metadata = {"origin": "log"} | ({} if stamped else {"stamp": "arrival"})
        if values is None:
            stream = Stream(name, metadata | {"table": IMAGE_TABLE})
        elif table := _fitting_table(name, values):
            stream = Stream(name, metadata | {"table": table.name}, table, table_form(table, "json"), _storable)
        else:
            stream = Stream(name, metadata, None, json_form(name, inferred_schema(values)), _storable)
        self._recorder.add_stream(stream)
        for _ in range(self._failures.pop(name, 0)):
            self._recorder.put(stream, None)
        return stream
