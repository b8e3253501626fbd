"""Encodes many wire messages of one layout at once, a column at a time.

A steady topic's messages differ only in their numbers. The result is byte for byte that of `StateEncoder.encode`, at
half its cost. Anything unusual is left to that.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ...errors import MalformedError
from ..channels import ChannelEncoding
from ..json.documents import fill_absent
from ..stored import table_encoding
from .codec import BufferPlan, codec_for
from .layout import FieldPlace
from .reflection import Table

MIN_MESSAGES = 32  # for fewer, NumPy's fixed costs outweigh the gain
_MAX_MESSAGE_BYTES = 2**12  # larger ones spend their time on their numbers either way


class Batch(NamedTuple):
    encoding: ChannelEncoding
    data: Sequence[bytes]
    stamps_ns: list[int]


class _Columns(NamedTuple):
    """Where the messages of one layout may differ."""

    fixed: NDArray[np.intp]  # the bytes that may not: the structure, and whatever needs a check of its range
    stamp: FieldPlace
    numbers: list[FieldPlace]


@lru_cache(maxsize=256)
def _columns_of(plan: BufferPlan) -> _Columns | None:
    checked = {name for name, *_ in plan.ranges}
    places = {place.field.name: place for place in plan.layout.places}
    if plan.nested or plan.blobs or not plan.whole or "ts_ns" not in places:
        return None
    spans = [*plan.layout.structure, *((at, at + packer.size) for _, packer, at, _ in plan.ranges)]
    fixed = np.concatenate([np.arange(start, end) for start, end in spans])
    return _Columns(fixed, places.pop("ts_ns"), [place for name, place in places.items() if name not in checked])


def _column(rows: NDArray[np.uint8], place: FieldPlace) -> NDArray[Any]:
    """A row for each message."""
    dtype = np.dtype(place.field.type)
    values = np.ascontiguousarray(rows[:, place.at : place.at + place.count * dtype.itemsize]).view(dtype)
    return values.astype(np.float64, copy=False) if dtype.kind == "f" else values


class BatchEncoder:
    def __init__(self, table: Table, state_format: str) -> None:
        self._table = table
        self._codec = codec_for(table)
        self._encoding = table_encoding(table, state_format)
        self._as_json = state_format == "json"

    def encode(self, payloads: Sequence[bytes]) -> Batch | None:
        """None unless they are all alike, and the stored form holds all of each."""
        first = payloads[0]
        if len(payloads) < MIN_MESSAGES or len(first) > _MAX_MESSAGE_BYTES or len(set(map(len, payloads))) > 1:
            return None
        try:
            columns = _columns_of(self._codec.plan(first))
        except MalformedError:
            return None
        rows = np.frombuffer(b"".join(payloads), np.uint8).reshape(len(payloads), -1)
        if columns is None or not ((fixed := rows[:, columns.fixed]) == fixed[0]).all():
            return None
        stamps_ns = _column(rows, columns.stamp)[:, 0]
        data = self._to_json(first, rows, stamps_ns, columns.numbers) if self._as_json else payloads
        return None if data is None else Batch(self._encoding, data, stamps_ns.tolist())

    def _to_json(
        self, first: bytes, rows: NDArray[np.uint8], stamps_ns: NDArray[Any], numbers: list[FieldPlace]
    ) -> list[bytes] | None:
        """Fills a template, which is the first message with a hole for each of `numbers`."""
        values = self._codec.decode(first)
        del values["ts_ns"]
        if "timestamp" in values or stamps_ns.itemsize < np.dtype(np.int64).itemsize:
            return None
        if self._table.is_state:
            fill_absent(self._table, values)
        varying = {place.field.name: place for place in numbers}
        entries = [b'"timestamp":{"sec":%d,"nsec":%d}']
        fillings = [part.tolist() for part in np.divmod(stamps_ns, 1_000_000_000)]
        for name, value in values.items():
            if place := varying.get(name):
                text = orjson.dumps(_column(rows, place), option=orjson.OPT_SERIALIZE_NUMPY)
                if b"n" in text:  # null, for NaN or infinity
                    return None
                fillings.append(text[2:-2].split(b"],["))
                entries.append(orjson.dumps(name) + (b":[%b]" if place.field.vector else b":%b"))
            else:
                entries.append(orjson.dumps(name) + b":" + orjson.dumps(value))
        template = b"{" + b",".join(entries) + b"}"
        return [template % filling for filling in zip(*fillings, strict=True)]
