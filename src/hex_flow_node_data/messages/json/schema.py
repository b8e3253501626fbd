"""The JSON Schemas by which viewers know what a JSON channel holds."""

from typing import Any

import orjson

from ..flatbuffers.codec import Values
from ..flatbuffers.reflection import Field, Object, Table

_TIMESTAMP = {"type": "object", "properties": {"sec": {"type": "integer"}, "nsec": {"type": "integer"}}}
_MAX_NESTING = 4  # a table may contain itself
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def table_schema(table: Table) -> bytes:
    """Floats are declared as plain numbers although they may be null: Foxglove plots nothing else."""
    properties = _properties(table.objects[table.full_name], table.objects, 0)
    if "ts_ns" in properties and "timestamp" not in properties:
        del properties["ts_ns"]
        properties = {"timestamp": _TIMESTAMP, **properties}
    if table.is_state:
        properties["absent"] = {"type": "array", "items": {"type": "string"}}
    return orjson.dumps({"title": table.name, "type": "object", "properties": properties})


def _properties(table: Object, objects: dict[str, Object], depth: int) -> dict[str, Any]:
    fields = [item for item in table.fields if not item.deprecated and item.type != "union"]
    return {item.name: _property(item, objects, depth) for item in fields}


def _property(item: Field, objects: dict[str, Object], depth: int) -> dict[str, Any]:
    schema: dict[str, Any]
    if item.type in objects:
        inner = _properties(objects[item.type], objects, depth + 1) if depth < _MAX_NESTING else {}
        schema = {"type": "object", "properties": inner}
    elif item.type.startswith("float"):
        schema = {"type": "number"}
    else:
        schema = {"type": {"bool": "boolean", "string": "string"}.get(item.type, "integer")}
    if item.enum:
        schema["description"] = ", ".join(f"{value}: {name}" for name, value in item.enum.items())
    return {"type": "array", "items": schema} if item.vector else schema


def inferred_schema(example: Values) -> bytes:
    """A JSON Schema for messages that have no table."""
    schema = _infer({name: value for name, value in example.items() if name != "ts_ns"})
    schema["properties"] = {"timestamp": _TIMESTAMP, **schema["properties"]}
    return orjson.dumps(schema)


def _is_matrix(schema: dict[str, Any]) -> bool:
    """Viewers hide a whole topic whose schema has an array of arrays. Left undeclared, it is still in the messages."""
    return bool(schema["type"] == "array" and schema["items"]["type"] == "array")


def _infer(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        properties = {name: _infer(item) for name, item in value.items()}
        return {"type": "object", "properties": {name: p for name, p in properties.items() if not _is_matrix(p)}}
    if isinstance(value, list | tuple):
        return {"type": "array", "items": _infer(value[0] if value else 0.0)}
    # A whole number in the first message says little about the next.
    return {"type": "number" if type(value) is int else _TYPES.get(type(value), "number")}
