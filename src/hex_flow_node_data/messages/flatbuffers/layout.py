"""Verifies a FlatBuffers table and finds where its values lie.

The wire format names no table, so verification is strict: a message of another table usually shows
as fields that overlap, point outside the buffer, or disagree in length.

The format's own sizes recur below: an offset or a length has 4 bytes, and an entry of a vtable has 2.
"""

import struct
from dataclasses import dataclass
from itertools import pairwise

from ...errors import MalformedError
from .reflection import SCALARS, Field, Object

Span = tuple[int, int]  # [start, end)


@dataclass(frozen=True)
class FieldPlace:
    field: Field
    at: int  # the value, or the first element
    count: int  # elements of a vector, bytes of a string, else 1


@dataclass(frozen=True)
class Layout:
    places: list[FieldPlace]
    structure: list[Span]  # buffers of one length that agree here have the same layout
    unknown: bool  # holds slots that the schema lacks


def read_number(code: str, buffer: bytes, at: int) -> int:
    size = struct.calcsize(code)
    if at < 0 or at + size > len(buffer) or at % size:
        raise MalformedError(f"an offset points to byte {at} of {len(buffer)}")
    return int(struct.unpack_from("<" + code, buffer, at)[0])


def follow(buffer: bytes, pointer: int) -> int:
    distance = read_number("I", buffer, pointer)
    if distance < 4:
        raise MalformedError("an offset points to itself")
    return pointer + distance


def element_size(item: Field, objects: dict[str, Object]) -> int:
    if item.type in SCALARS:
        return struct.calcsize(SCALARS[item.type])
    return objects[item.type].bytesize if is_struct(item, objects) else 4


def is_struct(item: Field, objects: dict[str, Object]) -> bool:
    return item.type in objects and objects[item.type].is_struct


def locate(buffer: bytes, pointer: int, table: Object, objects: dict[str, Object]) -> Layout:
    """The layout of the table that the offset at `pointer` leads to. Empty vectors count as absent."""
    start = follow(buffer, pointer)
    vtable = start - read_number("i", buffer, start)
    vtable_size, table_size = read_number("H", buffer, vtable), read_number("H", buffer, vtable + 2)
    if vtable_size < 4 or vtable_size % 2 or max(vtable + vtable_size, start + table_size) > len(buffer):
        raise MalformedError("its table does not fit the buffer")
    offsets = struct.unpack_from(f"<{vtable_size // 2 - 2}H", buffer, vtable + 4)
    if max(offsets, default=0) >= max(table_size, 1):
        raise MalformedError("a field lies outside its table")

    structure = [(pointer, pointer + 4), (start, start + 4), (vtable, vtable + vtable_size)]
    used = list(structure)
    shareable: set[Span] = set()  # two fields may point to one vector
    places = []
    for item, offset in zip(table.fields, offsets, strict=False):
        if not offset or item.deprecated or item.type == "union":
            continue
        at, count, width = start + offset, 1, element_size(item, objects)
        inline = 4 if item.vector else width
        if offset + inline > table_size or (item.type in SCALARS and at % min(inline, 4)):
            raise MalformedError(f"{item.name} does not fit its place")
        used.append((at, at + inline))
        if item.vector or item.type == "string":
            head = follow(buffer, at)
            count = read_number("I", buffer, head)
            end = head + 4 + count * (width if item.vector else 1)
            if end > len(buffer):
                raise MalformedError(f"{item.name} claims {count} elements, more than the buffer holds")
            structure += [(at, at + 4), (head, head + 4)]
            shareable.add((head, end))
            at = head + 4
        if count or not item.vector:
            places.append(FieldPlace(item, at, count))

    if any(end > next_start for (_, end), (next_start, _) in pairwise(sorted([*used, *shareable]))):
        raise MalformedError("its fields overlap")
    _check_sizes(places)
    unknown = any(offsets[len(table.fields) :]) or any(
        offset and (item.deprecated or item.type == "union")
        for item, offset in zip(table.fields, offsets, strict=False)
    )
    return Layout(places, sorted(set(structure)), bool(unknown))


def _check_sizes(places: list[FieldPlace]) -> None:
    shared: dict[str, int] = {}
    for place in places:
        if size := place.field.size:
            expected = int(size) if size.isdecimal() else shared.setdefault(size, place.count)
            if place.count != expected:
                raise MalformedError(f"{place.field.name} has {place.count} values, not {expected}")
