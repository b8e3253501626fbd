"""The kinds of value that a setting can hold: how each is parsed, and what it allows."""

import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Kind:
    allowed: str
    parse: Callable[[str], Any]  # raises ValueError or KeyError


_HUGE = 1e12  # more would overflow once it is in nanoseconds or bytes
_BOOLEANS = dict.fromkeys(("true", "1", "yes", "y", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "n", "off"), False
)
_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "off": logging.CRITICAL,
}


def _checked(convert: Callable[[str], Any], accept: Callable[[Any], object]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = convert(text)
        if not accept(value):
            raise ValueError(text)
        return value

    return parse


def choice(*options: str) -> Kind:
    return Kind(f"one of {', '.join(options)}", _checked(str.lower, options.__contains__))


def integer(low: int, high: int) -> Kind:
    return Kind(f"a whole number from {low} to {high}", _checked(int, lambda value: low <= value <= high))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs) and any(entries[name] != value for name, value in pairs):
        raise ValueError("a name has two values")
    return entries


def _json_object(text: str) -> dict[str, Any]:
    value = json.loads(text, object_pairs_hook=_unique)
    if not isinstance(value, dict):
        raise ValueError(text)
    return value


def _names(text: str) -> tuple[str, ...]:
    items = json.loads(text) if text.startswith("[") else re.split(r"[,\s]+", text)
    return tuple(str(item) for item in items if item)


def _log_level(text: str) -> int:
    """The level of a RUST_LOG filter; `module=level` parts are for other programs."""
    levels = [_LEVELS[part.strip()] for part in text.lower().split(",") if part.strip() and "=" not in part]
    return levels[-1] if levels else logging.INFO


def _path(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError(text) from None


TEXT = Kind("text", str)
PATH = Kind("a path", _path)
BOOLEAN = Kind("true or false", lambda text: _BOOLEANS[text.lower()])
POSITIVE = Kind("a number above 0", _checked(float, lambda value: 0 < value < _HUGE))
NOT_NEGATIVE = Kind("a number, 0 or more", _checked(float, lambda value: 0 <= value < _HUGE))
LETTER = Kind("one letter other than s", _checked(str.lower, re.compile("[a-rt-z]").fullmatch))
NAMES = Kind("a comma-separated or JSON list", _names)
OBJECT = Kind("a JSON object, each name once", _json_object)
TEXT_MAP = Kind(
    "a JSON object of strings, each name once",
    _checked(_json_object, lambda value: all(isinstance(item, str) for item in value.values())),
)
LOG_LEVEL = Kind("one of trace, debug, info, warn, error, off", _log_level)
