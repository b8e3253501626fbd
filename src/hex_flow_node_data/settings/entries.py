"""The entries of a YAML file that a person typed, as the values that they mean. `where` names one in an error."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

import yaml

from ..errors import DataError, suggest
from .document import Scalar
from .kinds import BOOLEAN


def mapping(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A known key with no value counts as not given."""
    if not isinstance(value, Mapping | None):
        raise DataError(f"{where} must be a mapping of `key: value` lines, not {value!r:.60}")
    entries = {str(key).strip(): item for key, item in (value or {}).items()}
    if keys is None:
        return entries
    if unknown := [key for key in entries if key not in keys]:
        raise DataError(f"{where} has the unknown key {unknown[0]!r}; {suggest(unknown[0], keys)}")
    return {key: item for key, item in entries.items() if item is not None and item != "~"}


def items(value: Any) -> list[Any]:
    if isinstance(value, str):  # typed without its brackets
        return [part for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def text(value: Any, where: str) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise DataError(f"{where} must be text, not {value!r:.60}")
    if str(value).strip()[0] in "“”‘’":
        raise DataError(f"{where} is in typographic quotes; use straight ones")
    return str(value).strip()


def texts(value: Any, where: str) -> tuple[str, ...]:
    return tuple(text(item, where) for item in items(value))


def names(value: Any, where: str) -> tuple[str, ...]:
    """Texts of which no two are alike."""
    if len(set(found := texts(value, where))) < len(found):
        raise DataError(f"{where} has a name twice")
    return found


def choice(value: Any, where: str, allowed: Collection[str]) -> str:
    if (word := text(value, where)) not in allowed:
        hint = suggest(word, allowed)
        raise DataError(f"{where} {word!r} is not valid: expected {', '.join(allowed)}{f'; {hint}' * ('?' in hint)}")
    return word


def number(value: Any, where: str) -> float:
    try:
        found = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        found = math.nan
    if not math.isfinite(found):
        raise DataError(f"{where} must be a number, not {value!r:.60}")
    return int(found) if found.is_integer() else found


def positive(value: Any, where: str) -> float:
    if (found := number(value, where)) <= 0:
        raise DataError(f"{where} must be above 0")
    return found


def numbers(value: Any, where: str) -> tuple[float, ...]:
    """True and false count as 1 and 0, since a field may be a button."""
    return tuple(number({"true": 1, "false": 0}.get(str(item).lower(), item), where) for item in items(value))


def flag(value: Any, where: str) -> bool:
    try:
        return bool(BOOLEAN.parse(str(value).strip()))
    except KeyError:
        raise DataError(f"{where} must be {BOOLEAN.allowed}, not {value!r:.60}") from None


def constants(value: Any, where: str) -> dict[str, Any]:
    """A message's fields, each as the number, flag, text or list of them that it spells. An empty one is None."""

    def spelled(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [spelled(inner) for inner in item]
        if isinstance(item, Scalar) and not item.quoted:
            with suppress(DataError):
                return item.lower() == "true" if item.lower() in ("true", "false") else number(item, where)
        return str(item) if isinstance(item, str) else item

    return {name: spelled(item) for name, item in mapping(value, where).items()}


def plain(value: Any) -> Any:
    """Dataclasses, mappings and tuples as what YAML and JSON hold. A field at its default is left out."""
    if is_dataclass(value):
        default = {f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields(value)}
        value = {name: getattr(value, name) for name in default if getattr(value, name) != default[name]}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


class _Dumper(yaml.SafeDumper):
    """Lists of numbers and of names stay on one line; a list of dotted entries has a line for each."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_short = not any("." in item for item in data if isinstance(item, str))
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_short)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(list, _Dumper.represent_list)


def to_yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
