"""Messages as JSON documents."""

import json
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import orjson

from ..errors import DataError, MalformedError
from .codec import Values
from .reflection import SCALARS, Table

_MAX_COMMAND_BYTES = 2**20


def with_timestamp(values: Values) -> Values:
    """Takes over `values`."""
    if "ts_ns" not in values or "timestamp" in values:
        return values
    sec, nsec = divmod(values.pop("ts_ns"), 1_000_000_000)
    return {"timestamp": {"sec": sec, "nsec": nsec}, **values}


def to_json(values: Values) -> bytes:
    """Takes over `values`. NaN and infinity become null."""
    return orjson.dumps(with_timestamp(values), default=list)


def fill_absent(table: Table, values: Values) -> None:
    """Give a state zeros for its absent vectors, which programs that read it expect, and name them."""
    vectors = [item for item in table.fields if item.vector and item.type in SCALARS]
    lengths = {item.size: len(values[item.name]) for item in vectors if item.size and item.name in values}
    if absent := [item for item in vectors if item.name not in values]:
        for item in absent:
            values[item.name] = [0.0] * (int(item.size) if item.size.isdecimal() else lengths.get(item.size, 0))
        values["absent"] = [item.name for item in absent]


def parse_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data)  # accepts the bare NaN of older files
        except (ValueError, RecursionError):
            raise MalformedError("not JSON") from None


def from_json(data: bytes) -> Values:
    """The reverse of `to_json` and `fill_absent`."""
    values = parse_json(data)
    if not isinstance(values, dict):
        return {"data": values}
    stamp = values.get("timestamp")
    if type(stamp) is dict and "sec" in stamp:
        values["ts_ns"] = stamp["sec"] * 1_000_000_000 + stamp.get("nsec", 0)
        del values["timestamp"]
    if "absent" in values:
        for name in values.pop("absent"):
            values.pop(name, None)
    return _nan_for_null(values) if b"null" in data else values


def _nan_for_null(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _nan_for_null(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_nan_for_null(item) for item in value]
    return math.nan if value is None else value


def floats_in(value: Any) -> list[float]:
    """Every float in a message, however deep."""
    if isinstance(value, float):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [x for item in value for x in floats_in(item)] if isinstance(value, list | tuple) else []


def plain(value: Any) -> Any:
    """A copy made of Python's own numbers, lists and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is float else plain(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{type(value).__name__} is not a number, text, array or dict")


def parse_command(payload: bytes, arguments: Mapping[str, Collection[str]]) -> tuple[str, dict[str, Any]]:
    """The op and the arguments of a JSON command, given the arguments that each op may have."""
    try:
        command = orjson.loads(payload) if len(payload) <= _MAX_COMMAND_BYTES else None
    except orjson.JSONDecodeError:
        command = None
    if not isinstance(command, dict):
        raise DataError(f'a command is a JSON object of at most 1 MB, such as {{"op": "{next(iter(arguments))}"}}')
    op = command.pop("op", None)
    if not isinstance(op, str) or op not in arguments:
        raise DataError(f"op must be one of {', '.join(arguments)}, not {op!r:.60}")
    for name in command.keys() - arguments[op]:
        raise DataError(f"{op} takes {', '.join(arguments[op]) or 'no argument'}, not {name!r:.60}")
    return op, command
