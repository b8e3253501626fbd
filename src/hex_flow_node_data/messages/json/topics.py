"""Topics whose wire messages are JSON: `json` in TOPIC_TYPES."""

import json
from dataclasses import replace

import orjson

from ...errors import DataError, MalformedError
from ..channels import ChannelEncoding
from ..flatbuffers.codec import Values
from ..spec import TopicSpec, quaternions_in
from ..stored import Encoded, json_encoding
from .documents import MAX_DEPTH, check_depth, has_infinity, parse_json, stamp_in, to_json, with_timestamp
from .schema import inferred_schema


def describe(spec: TopicSpec, example: Values) -> tuple[TopicSpec, ChannelEncoding]:
    """What a first message tells about a topic that has no table."""
    schema = inferred_schema(example)
    return replace(spec, quaternions=quaternions_in(orjson.loads(schema))), json_encoding(spec.name, schema)


class JsonEncoder:
    """Turns one topic's payloads into their stored form. The first good one completes `spec`."""

    def __init__(self, spec: TopicSpec) -> None:
        self.spec = spec
        self._encoding: ChannelEncoding | None = None

    def encode(self, payload: bytes) -> Encoded:
        document = parse_json(payload)
        values = document if isinstance(document, dict) else {"data": document}
        try:
            if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH:
                check_depth(document, "it")
            if "ts_ns" in values:
                values["ts_ns"] = whole_stamp(values["ts_ns"])
            data = to_json(dict(values)) if values is document else orjson.dumps(document)
        except (DataError, orjson.JSONEncodeError) as error:
            raise MalformedError(str(error)) from None
        ts_ns = values.get("ts_ns", stamp_in(values))
        if self._encoding is None:
            self.spec, self._encoding = describe(replace(self.spec, stamped=ts_ns is not None), values)
        spelled_out = json.dumps(with_timestamp(values)).encode() if has_infinity(values, data) else None
        return Encoded(self._encoding, data, ts_ns, spelled_out)


def whole_stamp(ts_ns: object) -> int:
    if isinstance(ts_ns, float) and ts_ns.is_integer():
        ts_ns = int(ts_ns)
    if type(ts_ns) is not int or not -(2**63) <= ts_ns < 2**63:
        raise DataError(f"ts_ns must be a whole number of nanoseconds, not {ts_ns!r:.60}")
    return ts_ns


def to_wire(stored: bytes, ts_ns: int | None = None) -> bytes:
    """The document that was published, with the stamp `ts_ns` in place of its own if one is given."""
    document = parse_json(stored)
    if not isinstance(document, dict):
        return stored
    if "ts_ns" not in document and (own_ns := stamp_in(document)) is not None:
        del document["timestamp"]
        document = {"ts_ns": own_ns, **document}
    if ts_ns is not None and "ts_ns" in document:
        document["ts_ns"] = ts_ns
    return json.dumps(document).encode()
