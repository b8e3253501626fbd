"""From stored messages to values, under the schemas that the file was written with."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, MalformedError
from ..messages.codec import Values, codec_for
from ..messages.evolution import grade
from ..messages.json_form import from_json
from ..messages.reflection import SCALARS, Table, parse_schema
from ..messages.stored import Form
from ..messages.topics import builtin_names, builtin_table
from ..terminal import log
from ..timing.causality import Lineage
from .catalog import Catalog, TopicInfo
from .manifest import FORMAT_VERSION

_noticed: set[str] = set()


class Stored(NamedTuple):
    topic: str
    form: Form
    arrival_ns: int
    sequence: int
    data: bytes
    raw: bytes | None  # what arrived, if `data` could not hold all of it
    attachment: bytes | None


@dataclass(frozen=True, eq=False)
class Message:
    topic: str
    ts_ns: int  # acquisition; arrival for a message with no stamp
    arrival_ns: int
    data: Any  # a dict of numbers and arrays, an image, or opaque bytes
    lineage: Lineage | None = None


def graded_tables(catalog: Catalog) -> dict[str, Table]:
    """The embedded schemas by table name. Raises if this build would misread the file."""
    path, version = catalog.path, catalog.manifest.get("format_version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise DataError(f"{path} has format version {version}, and this build reads up to {FORMAT_VERSION}; upgrade it")
    tables = {}
    for schema in catalog.index.contents.schemas.values():
        if schema.encoding != "flatbuffer":
            continue
        try:
            table = parse_schema(schema.data)
        except MalformedError as error:
            raise DataError(f"{path}: the schema {schema.name} is {error}") from None
        tables[table.name] = table
        if table.name in builtin_names():
            result = grade(table, builtin_table(table.name))
            if result.breaks:
                raise DataError(f"{path} would be misread: {result.breaks[0]}; use the build that recorded it")
            for notice in result.notices:
                if notice not in _noticed:  # once, however many episodes share it
                    _noticed.add(notice)
                    log.warning("%s: %s", path.name, notice)
    return tables


def table_of(topic: TopicInfo, embedded: dict[str, Table]) -> Table | None:
    return embedded.get(topic.type) or (builtin_table(topic.type) if topic.type in builtin_names() else None)


def values_of(stored: Stored, table: Table | None) -> Values:
    if stored.raw is not None:
        # From `take.log` it is JSON that spells out infinity; no FlatBuffer can start with these bytes.
        if stored.raw.startswith(b'{"') and stored.raw.endswith(b"}"):
            return from_json(stored.raw)
        if table:
            return codec_for(table).decode(stored.raw)
    if stored.form.message_encoding == "json":
        return from_json(stored.data)
    return codec_for(parse_schema(stored.form.schema)).decode(stored.data)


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
