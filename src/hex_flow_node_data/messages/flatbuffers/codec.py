"""One FlatBuffers codec for every table, driven by its binary schema.

A topic's messages nearly always share a layout. Each layout is verified once and compiled to a few
struct calls; later messages need only prove that their structural bytes are the same.

The `flatbuffers` package cannot do this: it reads only through generated classes, and verifies nothing.
"""

import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ...errors import DataError, MalformedError
from .builder import build
from .layout import FieldPlace, Layout, element_size, follow, is_struct, locate, read_number
from .reflection import SCALARS, Field, Object, Table

MAX_MESSAGE_BYTES = 64 * 2**20
_MAX_DEPTH = 32  # of inner tables; FlatBuffers' own verifier has a limit too
# A topic has a few layouts. These bound the memory that one with ever new ones can take.
_MAX_PLANS = 64
_MAX_PLANS_A_LENGTH = 8

Values = dict[str, Any]  # a message's fields, whose names its schema gives


class BufferPlan:
    """How to read or fill the buffers of one layout."""

    def __init__(self, buffer: bytes, layout: Layout, table: Object) -> None:
        self.layout = layout
        pattern, position = "<", 0
        for start, end in layout.structure:
            pattern += f"{start - position}x{end - start}s"
            position = end
        self.read_structure = struct.Struct(pattern).unpack_from
        self.structure = self.read_structure(buffer)
        self.whole = not layout.unknown
        self.defaults = {
            item.name: bool(item.default) if item.type == "bool" else item.default
            for item in table.fields
            if item.type in SCALARS and not (item.vector or item.deprecated)
        }
        # Each entry is a field's name, then its packer and offset, or the span of its bytes.
        self.scalars: list[tuple[str, struct.Struct, int]] = []
        self.vectors: list[tuple[str, struct.Struct, int]] = []
        self.blobs: list[tuple[str, int, int]] = []
        self.nested: list[FieldPlace] = []
        self.ranges: list[tuple[str, struct.Struct, int, frozenset[int]]] = []  # last: the values it may have
        for place in layout.places:
            self._add(place)

    def _add(self, place: FieldPlace) -> None:
        item = place.field
        if item.type not in SCALARS:
            self.nested.append(place)
        elif item.vector and item.type == "uint8":
            self.blobs.append((item.name, place.at, place.at + place.count))
        else:
            packer = struct.Struct(f"<{place.count}{SCALARS[item.type]}")
            (self.vectors if item.vector else self.scalars).append((item.name, packer, place.at))
            if item.type == "bool" and not item.vector:
                self.ranges.append((item.name, struct.Struct("B"), place.at, frozenset((0, 1))))
            elif item.name == "ctrl_mode" and item.enum:  # an unknown mode must not pass for a command
                self.ranges.append((item.name, packer, place.at, frozenset(item.enum.values())))

    def check(self, buffer: bytes) -> None:
        for name, packer, at, allowed in self.ranges:
            if (value := packer.unpack_from(buffer, at)[0]) not in allowed:
                raise MalformedError(f"{name} cannot be {value}")

    def read(self, buffer: bytes) -> Values:
        values: Values = self.defaults.copy()
        for name, packer, at in self.scalars:
            values[name] = packer.unpack_from(buffer, at)[0]
        for name, packer, at in self.vectors:
            values[name] = packer.unpack_from(buffer, at)
        for name, start, end in self.blobs:
            values[name] = memoryview(buffer)[start:end]
        return values


class Codec:
    """Scalars always decode, to their default if absent; an absent or empty vector has no key.

    Vectors are tuples, and byte vectors are views of the payload.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self._root = table.objects[table.full_name]
        self._fields = {item.name: item for item in table.fields}
        self._vectors = [item.name for item in table.fields if item.vector]
        self._flat = all(item.type in SCALARS for item in table.fields) and not any(
            item.vector and item.type == "uint8" for item in table.fields
        )
        self._plans: dict[int, list[BufferPlan]] = {}
        self._templates: dict[tuple[int, ...], tuple[bytes, BufferPlan]] = {}

    def decode(self, payload: bytes) -> Values:
        values, _ = self.read(payload)
        return values

    def read(self, payload: bytes) -> tuple[Values, bool]:
        """The values, and whether they are all that the payload holds. Raises MalformedError."""
        plan = self.plan(payload)
        if plan.nested:
            walk = _Walk(payload, self.table.objects)
            return walk.values(plan, 0), walk.whole
        return plan.read(payload), plan.whole

    def verify(self, payload: bytes) -> None:
        if self.plan(payload).nested:
            self.read(payload)

    def encode(self, values: Mapping[str, Any]) -> bytes:
        try:
            if unknown := values.keys() - self._fields.keys():
                raise ValueError(f"it has no field {min(unknown)}")
            return self._fill(values) if self._flat else build(self.table, values)
        except (struct.error, TypeError, ValueError, KeyError, OverflowError) as error:
            raise DataError(f"the values do not fit {self.table.name}: {error}") from None

    def restamp(self, payload: bytes, ts_ns: int) -> bytes:
        """The message with another `ts_ns`, and otherwise the same bytes where it has room for one."""
        for name, packer, at in self.plan(payload).scalars:
            if name == "ts_ns":
                return b"".join((payload[:at], packer.pack(ts_ns), memoryview(payload)[at + packer.size :]))
        return self.encode(self.decode(payload) | {"ts_ns": ts_ns}) if "ts_ns" in self._fields else payload

    def _fill(self, values: Mapping[str, Any]) -> bytes:
        shape = tuple([len(values.get(name, ())) for name in self._vectors])
        if (known := self._templates.get(shape)) is None:
            template = build(self.table, values)
            if len(self._templates) >= _MAX_PLANS:
                self._templates.clear()
            layout = locate(template, 0, self._root, self.table.objects)
            known = self._templates[shape] = (template, BufferPlan(template, layout, self._root))
        template, plan = known
        buffer = bytearray(template)
        for name, packer, at in plan.scalars:
            packer.pack_into(buffer, at, values.get(name, plan.defaults[name]))
        for name, packer, at in plan.vectors:
            packer.pack_into(buffer, at, *values[name])
        return bytes(buffer)

    def plan(self, payload: bytes) -> BufferPlan:
        """Raises MalformedError."""
        try:
            for plan in self._plans.get(len(payload), ()):
                if plan.read_structure(payload) == plan.structure:
                    break
            else:
                plan = self._compile(payload)
            if plan.ranges:
                plan.check(payload)
        except MalformedError as error:
            raise MalformedError(f"not a {self.table.name}: {error}") from None
        return plan

    def _compile(self, payload: bytes) -> BufferPlan:
        if len(payload) > MAX_MESSAGE_BYTES:
            raise MalformedError("it is over the limit of 64 MB")
        layout = locate(payload, 0, self._root, self.table.objects)
        if self.table.is_state and self._vectors:
            # A state without values is a HexBool or the like. One that lacks its first vector but has
            # later slots is a mit command, whose mode is 0 and therefore absent.
            present = [place.field.name for place in layout.places if place.field.vector]
            if not present or (layout.unknown and self._vectors[0] not in present):
                raise MalformedError(f"it has no {self._vectors[0]}")
        plan = BufferPlan(payload, layout, self._root)
        if len(self._plans) >= _MAX_PLANS:
            self._plans = {}
        self._plans[len(payload)] = [plan, *self._plans.get(len(payload), ())][:_MAX_PLANS_A_LENGTH]
        return plan


class _Walk:
    """Reads strings, structs and inner tables, which no plan covers."""

    def __init__(self, buffer: bytes, objects: dict[str, Object]) -> None:
        self._buffer = buffer
        self._objects = objects
        self._budget = 16 * len(buffer)  # shared offsets could make a small buffer expand without end
        self.whole = True

    def values(self, plan: BufferPlan, depth: int) -> Values:
        self._spend(8 + sum(packer.size for _, packer, _ in plan.vectors) + sum(end - at for _, at, end in plan.blobs))
        self.whole &= plan.whole
        values = plan.read(self._buffer)
        for place in plan.nested:
            item = place.field
            if item.vector:
                step = element_size(item, self._objects)
                values[item.name] = [self._element(item, place.at + i * step, depth) for i in range(place.count)]
            elif item.type == "string":
                values[item.name] = self._text(place.at - 4)
            else:
                values[item.name] = self._element(item, place.at, depth)
        return values

    def _spend(self, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise MalformedError("it refers to the same bytes too many times")

    def _element(self, item: Field, at: int, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise MalformedError("it is nested too deeply")
        self._spend(1)
        if item.type in SCALARS:
            if at + element_size(item, self._objects) > len(self._buffer):
                raise MalformedError(f"{item.name} lies outside the buffer")
            return struct.unpack_from("<" + SCALARS[item.type], self._buffer, at)[0]
        if item.type == "string":
            return self._text(follow(self._buffer, at))
        inner = self._objects[item.type]
        if is_struct(item, self._objects):
            return {member.name: self._member(member, at + member.offset, depth + 1) for member in inner.fields}
        plan = BufferPlan(self._buffer, locate(self._buffer, at, inner, self._objects), inner)
        plan.check(self._buffer)
        return self.values(plan, depth + 1)

    def _member(self, item: Field, at: int, depth: int) -> Any:
        if not item.vector:
            return self._element(item, at, depth)
        step = element_size(item, self._objects)
        return [self._element(item, at + index * step, depth) for index in range(item.length)]

    def _text(self, head: int) -> str:
        end = head + 4 + read_number("I", self._buffer, head)
        self._spend(end - head)
        if self._buffer[end : end + 1] != b"\0":
            raise MalformedError("a string has no end")
        try:
            return self._buffer[head + 4 : end].decode()
        except UnicodeDecodeError:
            raise MalformedError("a string is not UTF-8") from None


@lru_cache(maxsize=128)
def codec_for(table: Table) -> Codec:
    return Codec(table)
