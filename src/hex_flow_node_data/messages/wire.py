"""Wire messages from plain values."""

from typing import Any

import numpy as np

from ..errors import DataError, MalformedError, suggest
from .flatbuffers.codec import Values
from .flatbuffers.reflection import SCALARS, Field, Table
from .spec import IMAGE_TABLE
from .topics import builtin_codec, builtin_names


def encode(table: str, /, **values: Any) -> bytes:
    """The FlatBuffers message of a hex-flow table, such as `encode("HexArmState", ts_ns=now, jnt_pos=q)`.

    Vectors may be lists or arrays, and an enum may be given by its name. A field that is left out or None is absent.
    Raises DataError for anything that a recorder would not take as that table.
    """
    if table not in builtin_names():
        raise DataError(f"{table!r} is not a table; {suggest(str(table), sorted(builtin_names()))}")
    codec = builtin_codec(table)
    fields = {item.name: item for item in codec.table.fields}
    if unknown := values.keys() - fields.keys():
        raise DataError(f"{table} has no field {min(unknown)!r}; {suggest(min(unknown), fields)}")
    given = with_enum_numbers(codec.table, {name: value for name, value in values.items() if value is not None})
    if "ctrl_mode" in fields and "ctrl_mode" not in given:  # on the wire, no mode means mit
        raise DataError(f"{table} needs a ctrl_mode: one of {', '.join(fields['ctrl_mode'].enum)}")
    payload = codec.encode({name: _checked(table, fields[name], value) for name, value in given.items()})
    try:
        codec.verify(payload)
        if table == IMAGE_TABLE:
            from .images.frames import from_wire

            from_wire(payload)
    except MalformedError as error:
        raise DataError(f"the values do not fit {table}: {str(error).removeprefix(f'not a {table}: ')}") from None
    return payload


def with_enum_numbers(table: Table, values: Values) -> Values:
    """A copy in which names such as ctrl_mode="pos" have become their numbers."""
    numbered = dict(values)
    for item in table.fields:
        # False would pass for the number 0, which as a ctrl_mode is mit.
        if item.enum and isinstance(name := values.get(item.name), str | bool | np.bool_):
            if not isinstance(name, str) or name not in item.enum:
                raise DataError(f"{table.name}.{item.name} must be one of {', '.join(item.enum)}, not {name!r:.60}")
            numbered[item.name] = item.enum[name]
    return numbered


def _checked(table: str, item: Field, value: Any) -> Any:
    """The value as the codec takes it."""
    if item.type == "string":
        fits, expected = isinstance(value, str), "text"
    elif item.vector and item.type == "uint8":
        fits, expected = isinstance(value, bytes | bytearray | memoryview | np.ndarray), "bytes or an array of pixels"
        if fits:
            value = value.tobytes() if isinstance(value, np.ndarray) else bytes(value)
    else:
        expected = "a list of numbers" if item.vector else _expected_scalar(item)
        try:
            array = np.asarray(value)
        except ValueError:  # its rows differ in length
            array = np.asarray(None)
        fits = array.ndim == int(item.vector) and array.dtype.kind in "biuf" and _holds(item, array)
        if fits:
            value = array.astype(item.type).tolist()
    if not fits:
        raise DataError(f"{table}.{item.name} must be {expected}, not {' '.join(repr(value).split()):.60}")
    return value


def _expected_scalar(item: Field) -> str:
    if item.type == "bool":
        return "true or false"
    return "a number" if item.type.startswith("float") else f"a whole number that fits {item.type}"


def _holds(item: Field, array: Any) -> bool:
    """Whether the field's type takes these numbers without changing them."""
    assert item.type in SCALARS  # no built-in table has an inner one
    with np.errstate(invalid="ignore"):
        return item.type.startswith("float") or bool(np.all(array.astype(item.type) == array))
