"""Builds any table from its values with the FlatBuffers library."""

import struct
from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np

from .layout import element_size, is_struct
from .reflection import SCALARS, Field, Object, Table


def build(table: Table, values: Mapping[str, Any]) -> bytes:
    """Scalars are written even at their default, so that the result can serve as a template."""
    blobs = sum(len(value) for value in values.values() if isinstance(value, bytes | memoryview))
    builder = flatbuffers.Builder(blobs + 512)
    builder.ForceDefaults(True)
    builder.Finish(_table(builder, table.objects[table.full_name], values, table.objects))
    return bytes(builder.Output())


def _table(builder: Any, table: Object, values: Mapping[str, Any], objects: dict[str, Object]) -> int:
    fields = [item for item in table.fields if not item.deprecated]
    pointers = {}
    for item in fields:
        value = values.get(item.name)
        if item.vector and value is not None and len(value):
            pointers[item.name] = _vector(builder, item, value, objects)
        elif not (item.vector or value is None or item.type in SCALARS or is_struct(item, objects)):
            pointers[item.name] = _pointee(builder, item, value, objects)
    builder.StartObject(len(table.fields))
    for item in fields:
        if item.name in pointers:
            builder.PrependUOffsetTRelativeSlot(item.slot, pointers[item.name], 0)
        elif item.vector:
            continue
        elif item.type in SCALARS:
            prepend = getattr(builder, f"Prepend{item.type.capitalize()}Slot")
            prepend(item.slot, values.get(item.name, item.default), item.default)
        elif item.name in values and is_struct(item, objects):
            _prepend_struct(builder, objects[item.type], values[item.name], objects)
            builder.Slot(item.slot)
    return int(builder.EndObject())


def _pointee(builder: Any, item: Field, value: Any, objects: dict[str, Object]) -> int:
    if item.type == "string":
        return int(builder.CreateString(value))
    return _table(builder, objects[item.type], value, objects)


def _vector(builder: Any, item: Field, value: Any, objects: dict[str, Object]) -> int:
    if isinstance(value, bytes | memoryview):
        return int(builder.CreateByteVector(bytes(value)))
    if item.type in SCALARS:
        return int(builder.CreateNumpyVector(np.asarray(value, dtype=item.type)))
    if is_struct(item, objects):
        inner = objects[item.type]
        builder.StartVector(inner.bytesize, len(value), inner.alignment)
        for element in reversed(value):
            _prepend_struct(builder, inner, element, objects)
    else:
        pointers = [_pointee(builder, item, element, objects) for element in value]
        builder.StartVector(4, len(value), 4)
        for pointer in reversed(pointers):
            builder.PrependUOffsetTRelative(pointer)
    return int(builder.EndVector())


def _prepend_struct(builder: Any, layout: Object, values: Mapping[str, Any], objects: dict[str, Object]) -> None:
    builder.Prep(layout.alignment, layout.bytesize)
    builder.Pad(layout.bytesize)
    _pack_struct(builder.Bytes, builder.Head(), layout, values, objects)


def _pack_struct(
    buffer: bytearray, start: int, layout: Object, values: Mapping[str, Any], objects: dict[str, Object]
) -> None:
    for item in layout.fields:
        elements = values[item.name][: item.length] if item.vector else [values[item.name]]
        for index, element in enumerate(elements):
            at = start + item.offset + index * element_size(item, objects)
            if item.type in SCALARS:
                struct.pack_into("<" + SCALARS[item.type], buffer, at, element)
            else:
                _pack_struct(buffer, at, objects[item.type], element, objects)
