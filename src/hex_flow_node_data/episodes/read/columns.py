"""A topic's messages as one array a field."""

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ...arrays import Flags
from ...errors import DataError
from ...messages.flatbuffers.codec import Values

Arrays = dict[str, NDArray[Any]]
STAMPS = ("ts_ns", "arrival_ns")


class ShapeChangedError(DataError):
    """A field cannot be one array."""

    field = ""
    change = ""
    at_s: float | None = None


def _shape_changed(topic: str, field: str, change: str, at_s: float | None = None) -> ShapeChangedError:
    when = "" if at_s is None else f" at {at_s:.3f} s"
    error = ShapeChangedError(f"{topic}: {change}{when}; Episode.messages can read it")
    error.field, error.change, error.at_s = field, change, at_s
    return error


def parse_plain_json(payloads: list[bytes]) -> tuple[list[Values], NDArray[np.int64]] | None:
    """Messages and their stamps in one go, or None if any needs more care than that."""
    text = b"[" + b",".join(payloads) + b"]"
    if b"null" in text or b'"absent"' in text:
        return None
    try:
        rows = orjson.loads(text)
        stamps = [row.pop("timestamp") for row in rows]
        ts_ns = np.array([stamp["sec"] * 1_000_000_000 + stamp["nsec"] for stamp in stamps], np.int64)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        return None
    return (rows, ts_ns) if len(rows) == len(payloads) else None


def flatten(values: Values, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Inner fields are named "outer.inner"."""
    for name, value in values.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


class Columns:
    """Collects batches of messages. Where a message lacks a field that others have, the row is NaN."""

    def __init__(self, topic: str, dtypes: dict[str, str], start_ns: int) -> None:
        self._topic = topic
        self._dtypes = dtypes
        self._start_ns = start_ns
        self._count = 0
        self.shape_change: ShapeChangedError | None = None  # after one, only the stamps are kept
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._pieces: dict[str, list[tuple[slice | NDArray[np.intp], NDArray[Any]]]] = {}

    def add(self, rows: list[Values], ts_ns: NDArray[np.int64], arrival_ns: NDArray[np.int64]) -> None:
        """With no `rows`, the stamps alone."""
        everyone = slice(self._count, self._count + len(ts_ns))
        self._pieces.setdefault("ts_ns", []).append((everyone, ts_ns))
        self._pieces.setdefault("arrival_ns", []).append((everyone, arrival_ns))
        if rows and not self.shape_change and not self._add_uniform(rows, everyone):
            try:
                self._add_mixed([dict(flatten(row)) for row in rows], arrival_ns)
            except ShapeChangedError as error:
                self.shape_change = error
                self._pieces = {name: self._pieces[name] for name in STAMPS}
        self._count += len(ts_ns)

    def _add_mixed(self, rows: list[Values], arrival_ns: NDArray[np.int64]) -> None:
        for name in dict.fromkeys(chain.from_iterable(rows)):
            having = np.flatnonzero([name in row for row in rows])
            column = self._column(name, [rows[index][name] for index in having], arrival_ns[having])
            self._pieces.setdefault(name, []).append((having + self._count, column))

    def _add_uniform(self, rows: list[Values], everyone: slice) -> bool:
        """The usual batch: every message has the same numbers and flat vectors of a known table."""
        if not rows[0].keys() <= self._dtypes.keys() or set(map(len, rows)) != {len(rows[0])}:
            return False
        columns = {}
        try:
            for name, first in rows[0].items():
                values = list(map(itemgetter(name), rows))
                shape = (len(first),) if isinstance(first, list | tuple | memoryview) else ()
                if self._shapes.get(name, shape) != shape or (shape and set(map(len, values)) != set(shape)):
                    return False
                flat = chain.from_iterable(values) if shape else values
                count = len(rows) * (shape[0] if shape else 1)
                columns[name] = np.fromiter(flat, self._dtypes[name], count).reshape(len(rows), *shape)
        except (KeyError, TypeError, ValueError, OverflowError):
            return False
        for name, column in columns.items():
            self._shapes[name] = column.shape[1:]
            self._pieces.setdefault(name, []).append((everyone, column))
        return True

    def _column(self, name: str, values: list[Any], arrival_ns: NDArray[np.int64]) -> NDArray[Any]:
        try:
            column = np.array(values, self._dtypes.get(name))
            if column.dtype != object and self._shapes.setdefault(name, column.shape[1:]) == column.shape[1:]:
                return column
        except (ValueError, TypeError, OverflowError):
            pass
        for value, time_ns in zip(values, arrival_ns.tolist(), strict=True):
            shape = np.array(value, object).shape
            if (known := self._shapes.setdefault(name, shape)) != shape:
                before, after = ("×".join(map(str, sides)) or "a scalar" for sides in (known, shape))
                change = f"the length of {name} changes from {before} to {after}"
                raise _shape_changed(self._topic, name, change, (time_ns - self._start_ns) / 1e9)
        raise _shape_changed(self._topic, name, f"{name} does not fit an array")

    def absences(self) -> dict[str, Flags]:
        """For each field that some messages lack, which ones."""
        result = {}
        for name, pieces in self._pieces.items():
            absent = np.ones(self._count, bool)
            for rows, _ in pieces:
                absent[rows] = False
            if absent.any():
                result[name] = absent
        return result

    def arrays(self) -> Arrays:
        result: Arrays = {"ts_ns": np.empty(0, np.int64), "arrival_ns": np.empty(0, np.int64)}
        for name, pieces in self._pieces.items():
            column = np.concatenate([piece for _, piece in pieces])
            if len(column) < self._count:
                text = column.dtype.kind == "U"
                column = np.full(
                    (self._count, *column.shape[1:]), "" if text else np.nan, column.dtype if text else float
                )
                for rows, piece in pieces:
                    column[rows] = piece
            result[name] = column
        return result
