"""Users' values in a form that JSON, Parquet, HDF5 and a web page can all hold."""

import json
from typing import Any

from ..messages.json.documents import MAX_DEPTH

_INT64_END = 2**63
_INT64_CHARACTERS = len(str(-_INT64_END))


def safe_text(text: str) -> str:
    """Each lone surrogate, which stands for a byte that was not UTF-8, becomes a question mark."""
    return text.encode(errors="replace").decode()


def safe_value(value: Any, depth: int = MAX_DEPTH) -> Any:
    """An integer beyond 64 bits becomes its digits, and whatever lies deeper than `depth` becomes JSON text."""
    if isinstance(value, str):
        return safe_text(value)
    if isinstance(value, int) and not -_INT64_END <= value < _INT64_END:
        return str(value)
    if isinstance(value, dict | list | tuple) and not depth:
        return json.dumps(value, default=str)
    if isinstance(value, dict):
        return {safe_value(key): safe_value(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [safe_value(item, depth - 1) for item in value]
    return value


def load_json(text: str | bytes) -> Any:
    """As `json.loads`, which would refuse an integer of thousands of digits."""
    return json.loads(text, parse_int=lambda digits: int(digits) if len(digits) <= _INT64_CHARACTERS else digits)
