"""Binary FlatBuffers schemas (.bfbs) as plain data. The `flatbuffers` package has no reader for them."""

import struct
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ...errors import MalformedError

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
# The fields of reflection.fbs's tables, in the order of their slots.
_SLOTS = {
    "Schema": ["objects", "enums", "file_ident", "file_ext", "root_table"],
    "Object": ["name", "fields", "is_struct", "minalign", "bytesize", "attributes"],
    "Field": [
        "name",
        "type",
        "id",
        "offset",
        "default_integer",
        "default_real",
        "deprecated",
        "required",
        "key",
        "attributes",
    ],
    "Type": ["base_type", "element", "index", "fixed_length"],
    "Enum": ["name", "values"],
    "EnumVal": ["name", "value"],
    "KeyValue": ["key", "value"],
}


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
    """One table of a binary schema, whose `kind` is one of reflection.fbs."""

    def __init__(self, data: bytes, pointer: int, kind: str) -> None:
        self._data = data
        self._slots = _SLOTS[kind]
        self._at = self._follow(pointer)
        self._vtable = self._at - self._read("i", self._at)

    def _read(self, code: str, at: int) -> Any:
        return struct.unpack_from("<" + code, self._data, at)[0]

    def _follow(self, pointer: int) -> int:
        return pointer + int(self._read("I", pointer))

    def _find(self, name: str) -> int:
        entry = 4 + 2 * self._slots.index(name)  # a vtable is two sizes and then the offsets, 2 bytes each
        offset = self._read("H", self._vtable + entry) if entry < self._read("H", self._vtable) else 0
        return offset and self._at + offset

    def number(self, name: str, code: str, default: int = 0) -> Any:
        at = self._find(name)
        return self._read(code, at) if at else default

    def text(self, name: str) -> str:
        if not (at := self._find(name)):
            return ""
        start = self._follow(at)
        return self._data[start + 4 : start + 4 + self._read("I", start)].decode()

    def child(self, name: str, kind: str) -> "_Node":
        if not (at := self._find(name)):
            raise ValueError("a required part is missing")
        return _Node(self._data, at, kind)

    def children(self, name: str, kind: str) -> list["_Node"]:
        if not (at := self._find(name)):
            return []
        start = self._follow(at)
        return [_Node(self._data, start + 4 + 4 * index, kind) for index in range(self._read("I", start))]

    def attributes(self) -> dict[str, str]:
        return {pair.text("key"): pair.text("value") for pair in self.children("attributes", "KeyValue")}


@lru_cache(maxsize=128)
def parse_schema(bfbs: bytes) -> Table:
    try:
        schema = _Node(bfbs, 0, "Schema")
        nodes = schema.children("objects", "Object")
        names = [node.text("name") for node in nodes]
        enums = [
            {v.text("name"): v.number("value", "q") for v in node.children("values", "EnumVal")}
            for node in schema.children("enums", "Enum")
        ]
        objects = {
            name: Object(
                fields=tuple(
                    sorted((_field(f, names, enums) for f in node.children("fields", "Field")), key=lambda f: f.slot)
                ),
                is_struct=node.number("is_struct", "?"),
                bytesize=node.number("bytesize", "i"),
                alignment=node.number("minalign", "i"),
            )
            for name, node in zip(names, nodes, strict=True)
        }
        root = schema.child("root_table", "Object")
        return Table(names[names.index(root.text("name"))], "state" in root.attributes(), objects, bfbs)
    except (struct.error, ValueError, IndexError):
        raise MalformedError("not a binary FlatBuffers schema with a root_type (flatc -b --schema)") from None


def _field(node: _Node, objects: list[str], enums: list[dict[str, int]]) -> Field:
    declared = node.child("type", "Type")
    base = _BASE_TYPES[declared.number("base_type", "B")]
    vector = base in ("vector", "array")
    element = _BASE_TYPES[declared.number("element", "B")] if vector else base
    index = declared.number("index", "i", -1)
    if element not in (*SCALARS, "string", "object", "union"):
        raise ValueError(element)
    return Field(
        name=node.text("name"),
        slot=node.number("id", "H"),
        type=objects[index] if element == "object" else element,
        vector=vector,
        default=float(node.number("default_real", "d"))
        if element.startswith("float")
        else node.number("default_integer", "q"),
        deprecated=bool(node.number("deprecated", "?")),
        enum=enums[index] if index >= 0 and element in SCALARS else {},
        size=node.attributes().get("size", ""),
        offset=node.number("offset", "H"),
        length=declared.number("fixed_length", "H"),
    )
