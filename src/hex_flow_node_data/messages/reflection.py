"""Binary FlatBuffers schemas (.bfbs) as plain data."""

import struct
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..errors import MalformedError

# Scalar type → struct code, in the order of reflection.fbs's BaseType from Bool (2) on.
SCALARS = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}
_BASE_TYPES = ("none", "union", *SCALARS, "string", "vector", "object", "union", "array")


@dataclass(frozen=True)
class Field:
    name: str
    slot: int
    type: str  # a key of SCALARS, "string", "union", or the full name of a table or struct
    vector: bool
    default: float
    deprecated: bool
    enum: dict[str, int]
    size: str  # see msgs/attributes.fbs
    offset: int  # within a struct
    length: int  # of a struct's array


@dataclass(frozen=True)
class Object:
    fields: tuple[Field, ...]
    is_struct: bool
    bytesize: int
    alignment: int


@dataclass(frozen=True)
class Table:
    """A schema's root table, with the tables and structs that it may hold."""

    full_name: str
    is_state: bool
    objects: dict[str, Object]
    bfbs: bytes = field(compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.full_name)

    @property
    def name(self) -> str:
        return self.full_name.rpartition(".")[2]

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(item for item in self.objects[self.full_name].fields if not item.deprecated)


class _Node:
    """One table of a binary schema, read by the slot numbers of reflection.fbs."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._at = self._follow(pointer)
        self._vtable = self._at - self._read("i", self._at)

    def _read(self, code: str, at: int) -> Any:
        return struct.unpack_from("<" + code, self._data, at)[0]

    def _follow(self, pointer: int) -> int:
        return pointer + int(self._read("I", pointer))

    def _find(self, slot: int) -> int:
        entry = 4 + 2 * slot
        offset = self._read("H", self._vtable + entry) if entry < self._read("H", self._vtable) else 0
        return offset and self._at + offset

    def number(self, slot: int, code: str, default: int = 0) -> Any:
        at = self._find(slot)
        return self._read(code, at) if at else default

    def text(self, slot: int) -> str:
        if not (at := self._find(slot)):
            return ""
        start = self._follow(at)
        return self._data[start + 4 : start + 4 + self._read("I", start)].decode()

    def child(self, slot: int) -> "_Node":
        if not (at := self._find(slot)):
            raise ValueError("a required part is missing")
        return _Node(self._data, at)

    def children(self, slot: int) -> list["_Node"]:
        if not (at := self._find(slot)):
            return []
        start = self._follow(at)
        return [_Node(self._data, start + 4 + 4 * index) for index in range(self._read("I", start))]

    def attributes(self, slot: int) -> dict[str, str]:
        return {pair.text(0): pair.text(1) for pair in self.children(slot)}


@lru_cache(maxsize=128)
def parse_schema(bfbs: bytes) -> Table:
    try:
        schema = _Node(bfbs, 0)
        nodes = schema.children(0)
        names = [node.text(0) for node in nodes]
        enums = [{v.text(0): v.number(1, "q") for v in node.children(1)} for node in schema.children(1)]
        objects = {
            name: Object(
                fields=tuple(sorted((_field(f, names, enums) for f in node.children(1)), key=lambda f: f.slot)),
                is_struct=node.number(2, "?"),
                bytesize=node.number(4, "i"),
                alignment=node.number(3, "i"),
            )
            for name, node in zip(names, nodes, strict=True)
        }
        root = schema.child(4)
        return Table(names[names.index(root.text(0))], "state" in root.attributes(5), objects, bfbs)
    except (struct.error, ValueError, IndexError):
        raise MalformedError("not a binary FlatBuffers schema with a root_type (flatc -b --schema)") from None


def _field(node: _Node, objects: list[str], enums: list[dict[str, int]]) -> Field:
    declared = node.child(1)
    base = _BASE_TYPES[declared.number(0, "B")]
    vector = base in ("vector", "array")
    element = _BASE_TYPES[declared.number(1, "B")] if vector else base
    index = declared.number(2, "i", -1)
    if element not in (*SCALARS, "string", "object", "union"):
        raise ValueError(element)
    return Field(
        name=node.text(0),
        slot=node.number(2, "H"),
        type=objects[index] if element == "object" else element,
        vector=vector,
        default=float(node.number(5, "d")) if element.startswith("float") else node.number(4, "q"),
        deprecated=bool(node.number(6, "?")),
        enum=enums[index] if index >= 0 and element in SCALARS else {},
        size=node.attributes(9).get("size", ""),
        offset=node.number(3, "H"),
        length=declared.number(3, "H"),
    )
