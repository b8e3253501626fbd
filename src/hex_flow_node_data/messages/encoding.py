"""Wire messages from plain values."""

from typing import Any

from .topics import builtin_codec


def encode(table: str, /, **values: Any) -> bytes:
    return builtin_codec(table).encode(values)
