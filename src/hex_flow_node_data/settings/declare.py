"""One declaration gives a setting its parsing, its environment variable and its line in the manual."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from ..errors import DataError, suggest
from .kinds import Kind

S = TypeVar("S")


@dataclass(frozen=True)
class Setting:
    kind: Kind
    default: str | None  # as a user would type it
    meaning: str

    def parse(self, variable: str, text: str) -> Any:
        try:
            return self.kind.parse(text)
        except (ValueError, KeyError, RecursionError) as error:
            where = f" ({error.msg} at character {error.pos})" if isinstance(error, json.JSONDecodeError) else ""
            shown = text if len(text) <= 120 else text[:120] + "…"
            raise DataError(f"{variable}={shown!r} is not valid{where}: expected {self.kind.allowed}") from None


def setting(kind: Kind, default: str | None, meaning: str) -> Any:
    """A dataclass field that is read from the environment variable of its name in upper case."""
    return field(
        default_factory=lambda: None if default is None else kind.parse(default),
        metadata={"setting": Setting(kind, default, meaning)},
    )


def declared(group: type[Any]) -> dict[str, Setting]:
    return {item.name: item.metadata["setting"] for item in fields(group)}


def load(group: type[S], environ: Mapping[str, str] = os.environ) -> S:
    values = {}
    for name, declaration in declared(group).items():
        if text := environ.get(name.upper(), "").strip():
            values[name] = declaration.parse(name.upper(), text)
    return group(**values)


def to_environment(group: type[Any], arguments: Mapping[str, object]) -> dict[str, str]:
    """Python arguments as checked environment variables. None leaves a variable unset."""
    known = declared(group)
    if unknown := sorted(arguments.keys() - known.keys()):
        raise DataError(f"{unknown[0]!r} is not a setting; {suggest(unknown[0], known)}")
    environment = {name.upper(): _as_text(value) for name, value in arguments.items() if value is not None}
    load(group, environment)
    return environment


def _as_text(value: object) -> str:
    if isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
