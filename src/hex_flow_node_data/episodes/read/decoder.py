"""From stored messages to values, under the schemas that the file was written with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import DataError
from ...messages.flatbuffers.codec import Values, codec_for
from ...messages.flatbuffers.evolution import grade
from ...messages.flatbuffers.reflection import SCALARS, Table, parse_schema
from ...messages.json.documents import from_json
from ...messages.spec import TopicSpec
from ...messages.stored import Stored
from ...messages.topics import builtin_names, builtin_table
from ...terminal import log
from ...timing.causality import Lineage
from ..manifest import FORMAT_VERSION
from .catalog import Catalog

_noticed: set[str] = set()


@dataclass(frozen=True, eq=False)
class Message:
    topic: str
    ts_ns: int  # acquisition; arrival for a message with no stamp
    arrival_ns: int
    data: Any  # a dict of numbers and arrays, an image, or opaque bytes
    lineage: Lineage | None = None


def refuse_if_misread(catalog: Catalog) -> list[str]:
    """Grades the file's format version and embedded schemas against this build's. Returns the notices."""
    path, version = catalog.path, catalog.manifest.get("format_version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise DataError(f"{path} has format version {version}, and this build reads up to {FORMAT_VERSION}; upgrade it")
    if catalog.unreadable_schemas:
        name, error = next(iter(catalog.unreadable_schemas.items()))
        raise DataError(f"{path}: the schema {name} is {error}")
    notices: list[str] = []
    for name in sorted(catalog.embedded.keys() & builtin_names()):
        result = grade(catalog.embedded[name], builtin_table(name))
        if result.breaks:
            raise DataError(f"{path} would be misread: {result.breaks[0]}; use the build that recorded it")
        notices += result.notices
    return notices


def give_notices(file_name: str, notices: list[str]) -> None:
    """Each once, however many episodes share it."""
    for notice in notices:
        if notice not in _noticed:
            _noticed.add(notice)
            log.warning("%s: %s", file_name, notice)


def values_of(stored: Stored, spec: TopicSpec) -> Values:
    if stored.raw is not None:
        # From `take.log` it is JSON that spells out infinity; no FlatBuffer can start with these bytes.
        if stored.raw.startswith(b'{"') and stored.raw.endswith(b"}"):
            return from_json(stored.raw)
        if spec.table:
            return codec_for(spec.table).decode(stored.raw)
    if stored.encoding.message_encoding == "json":
        values = from_json(stored.data)
        return pad_joints(spec, values) if spec.ros.joint_fields else values
    return codec_for(parse_schema(stored.encoding.schema)).decode(stored.data)


def dtypes_of(table: Table | None) -> dict[str, str]:
    return {item.name: item.type for item in table.fields if item.type in SCALARS} if table else {}


def with_arrays(values: Values, dtypes: dict[str, str]) -> Values:
    """Lists of numbers become arrays."""
    for name, value in values.items():
        if isinstance(value, dict):
            with_arrays(value, {})
        elif isinstance(value, list | tuple | memoryview):
            try:
                array = np.array(value, dtypes.get(name))
            except (ValueError, TypeError, OverflowError):
                continue
            if array.dtype.kind in "biuf":
                values[name] = array
    return values


def pad_joints(spec: TopicSpec, values: Values) -> Values:
    """Gives a message the columns of joints that first appeared after it, as happens in a live take."""
    fill = math.nan if spec.ros.joint_fill is None else spec.ros.joint_fill
    for path in spec.ros.joint_fields:
        *outer, field = path.split(".")
        holder = values
        for name in outer:
            holder = dict(enumerate(holder)).get(int(name), {}) if isinstance(holder, list) else holder.get(name, {})
        if isinstance(row := holder.get(field), list):
            row += [fill] * (len(spec.joint_names) - len(row))
    return values
