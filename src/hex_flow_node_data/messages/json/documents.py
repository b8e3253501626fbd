"""Messages as JSON documents."""

import json
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import orjson

from ...errors import DataError, MalformedError
from ..flatbuffers.codec import Values
from ..flatbuffers.reflection import SCALARS, Table

MAX_DEPTH = 64  # of lists and objects; a JSON Schema is twice as deep, and orjson gives up at 255
_MAX_COMMAND_BYTES = 2**20
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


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
        except RecursionError:
            raise MalformedError(f"it {_TOO_DEEP}") from None
        except ValueError:
            raise MalformedError("not JSON") from None


def is_too_deep(value: Any, depth: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not depth or any(is_too_deep(item, depth - 1) for item in items)


def check_depth(value: Any, title: str) -> None:
    if is_too_deep(value):
        raise DataError(f"{title} {_TOO_DEEP}")


def stamp_in(document: Values) -> int | None:
    """Its `timestamp` in nanoseconds, if it has one of the kind that `to_json` writes."""
    stamp = document.get("timestamp")
    if type(stamp) is dict and type(stamp.get("sec")) is int and type(stamp.get("nsec", 0)) is int:
        return int(stamp["sec"] * 1_000_000_000 + stamp.get("nsec", 0))
    return None


def from_json(data: bytes) -> Values:
    """The reverse of `to_json` and `fill_absent`."""
    values = parse_json(data)
    if not isinstance(values, dict):
        return {"data": values}
    if (ts_ns := stamp_in(values)) is not None:
        values.setdefault("ts_ns", ts_ns)
        del values["timestamp"]
    if type(absent := values.get("absent")) is list and all(type(name) is str for name in absent):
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


def has_infinity(values: Values, data: bytes) -> bool:
    """`data` is their JSON, in which infinity has become null."""
    return b"null" in data and any(map(math.isinf, floats_in(values)))


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A copy made of Python's own numbers, lists and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not depth and isinstance(value, Mapping | list | tuple):
        raise DataError(f"it {_TOO_DEEP}")
    if isinstance(value, Mapping):
        return {str(name): plain(item, depth - 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is float else plain(item, depth - 1) for item in value]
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
        example = f'{{"op": "{next(iter(arguments))}"}}'
        raise DataError(f"a command is a JSON object of at most 1 MB and {MAX_DEPTH} levels, such as {example}")
    for name, value in command.items():
        check_depth(value, f"{name:.60}")
    op = command.pop("op", None)
    if not isinstance(op, str) or op not in arguments:
        raise DataError(f"op must be one of {', '.join(arguments)}, not {op!r:.60}")
    if unknown := command.keys() - arguments[op]:
        raise DataError(f"{op} takes {', '.join(arguments[op]) or 'no argument'}, not {min(unknown)!r:.60}")
    return op, command
