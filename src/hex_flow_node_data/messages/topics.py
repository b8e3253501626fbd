"""Which table a Zenoh topic has, told by its name or by the settings."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ..errors import DataError, MalformedError, explain, suggest
from .channels import SUFFIXES
from .flatbuffers.codec import Codec, codec_for
from .flatbuffers.reflection import Table, parse_schema
from .spec import IMAGE_TABLE, PROPOSED_SUFFIX, Decoding, TopicSpec, role_of, spec_of_table

JSON_TYPE = "json"  # in TOPIC_TYPES, in place of a table

_SCHEMAS = Path(__file__).with_name("schemas")
# The first pattern that matches the whole name wins.
TABLE_BY_NAME = {
    r"record": "HexBool",
    r".*(color|depth)": IMAGE_TABLE,
    r"(?=.*arm_state).*state": "HexArmState",
    r"(?=.*grip_state).*state": "HexGripState",
    r"(?=.*jnt_state).*state": "HexJntState",
    r".*(state|pose)": "HexPoseState",
    r".*arm_ctrl": "HexArmCtrl",
    r".*grip_ctrl": "HexGripCtrl",
    r"keys|.*keyboard": "HexTeleopKeyboard",
    r".*grip_joy": "HexTeleopHello",
    r".*joy": "HexTeleopJoy",
}
# What the name of a topic above ends in. No ending is the end of another.
IMAGE_ENDINGS = ("color", "depth")
VALUE_ENDINGS = ("state", "pose", "ctrl", "keys", "keyboard", "joy")


@cache
def builtin_names() -> frozenset[str]:
    return frozenset(path.stem for path in _SCHEMAS.glob("*.bfbs"))


@cache
def builtin_table(name: str) -> Table:
    return parse_schema((_SCHEMAS / f"{name}.bfbs").read_bytes())


@cache
def builtin_codec(name: str) -> Codec:
    return codec_for(builtin_table(name))


def table_name_for(topic: str) -> str | None:
    return next((table for pattern, table in TABLE_BY_NAME.items() if re.fullmatch(pattern, topic)), None)


def resolve_topics(
    remap: Mapping[str, str], types: Mapping[str, str] | None = None, schema_path: Path | None = None
) -> list[TopicSpec]:
    """The topics of a remap, each with its table. `types` and `schema_path` are the settings."""
    types = types or {}
    own = _load_tables(schema_path) if schema_path else {}
    if unknown := types.keys() - remap.keys():
        raise DataError(
            f"TOPIC_TYPES names {min(unknown)!r}, which is not in the remap; {suggest(min(unknown), remap)}"
        )
    for name in remap:
        check_topic_name(name, remap)
    types = {name: JSON_TYPE for name in remap if name.endswith(PROPOSED_SUFFIX)} | dict(types)
    return [_spec_of(name, key, types.get(name) or table_name_for(name), own) for name, key in remap.items()]


def _spec_of(name: str, key: str, wanted: str | None, own: Mapping[str, Table]) -> TopicSpec:
    if wanted is None:
        return spec_of_table(name, None, key)
    if wanted in own or wanted in builtin_names():
        return spec_of_table(name, own.get(wanted) or builtin_table(wanted), key)
    if wanted.strip().lower() == JSON_TYPE:
        return TopicSpec(name, role_of(name, ""), Decoding.JSON, key=key)
    known = ", ".join([*sorted(builtin_names() | own.keys()), JSON_TYPE])
    raise DataError(f"TOPIC_TYPES gives {name!r} the unknown table {wanted!r}; known: {known}")


def check_topic_name(name: str, others: Mapping[str, object]) -> None:
    if not name.strip() or not name.isprintable():
        raise DataError(f"{name!r} cannot be the name of a topic")
    for suffix in SUFFIXES:
        if name + suffix in others or (name.endswith(suffix) and name.removesuffix(suffix) in others):
            parent = name.removesuffix(suffix)
            raise DataError(f"{parent + suffix!r} is reserved for a side channel of {parent!r}; rename it")


def _load_tables(path: Path) -> dict[str, Table]:
    files = sorted(path.rglob("*.bfbs")) if path.is_dir() else [path]
    if not files:
        raise DataError(f"SCHEMA_PATH={path} holds no .bfbs file; make one with flatc -b --schema")
    tables = {}
    for file in files:
        try:
            table = parse_schema(file.read_bytes())
        except OSError as error:
            raise DataError(f"SCHEMA_PATH: {explain(error)}") from None
        except MalformedError as error:
            raise DataError(f"SCHEMA_PATH: {file} is {error}") from None
        for item in table.fields:
            if item.name == "absent" or (item.name == "ts_ns" and (item.vector or "int" not in item.type)):
                raise DataError(f"SCHEMA_PATH: {table.name}.{item.name} is a reserved name; rename the field")
        tables[table.name] = tables[table.full_name] = table
    return tables
