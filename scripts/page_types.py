"""Prints TypeScript types for what the console's server sends, and for the elements that index.html gives an id.

`.ci/page` checks the page's scripts against them, so a field that is renamed on one side fails there.
"""

import dataclasses
import json
import re
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np
from numpy.typing import NDArray

from hex_flow_node_data.console.assets import page_files
from hex_flow_node_data.console.library.listing import Listing
from hex_flow_node_data.console.library.outlook import Motion
from hex_flow_node_data.console.record.routes import Obeyed
from hex_flow_node_data.console.review.playback import Playback
from hex_flow_node_data.quality.findings import FindingJson

ANSWERS = (Listing, Playback, FindingJson, Motion, Obeyed)
PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null", Any: "unknown"}


def type_of(hint: Any, interfaces: dict[str, str]) -> str:
    """Adds each class that it meets to `interfaces`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in PLAIN:
        return PLAIN[hint]
    if hint == NDArray[np.float32]:
        return "(number | null)[]"  # a plot's values, in which NaN becomes null
    if origin in (np.ndarray, NDArray):
        return "number[]"
    if origin is Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin in (Union, types.UnionType):
        return " | ".join(type_of(argument, interfaces) for argument in arguments)
    if origin in (list, tuple):
        return f"Array<{type_of(arguments[0], interfaces)}>"
    if origin in (dict, Mapping):
        return f"Record<string, {type_of(arguments[1], interfaces)}>"
    if not (dataclasses.is_dataclass(hint) or is_typeddict(hint)):
        raise SystemExit(f"page_types.py knows no TypeScript for {hint}")
    fields = (f"  {name}: {type_of(field, interfaces)};\n" for name, field in get_type_hints(hint).items())
    interfaces[hint.__name__] = "".join(fields)
    return str(hint.__name__)


def main() -> None:
    elements = re.findall(r'<(\w+)[^>]* id="([^"]+)"', page_files()["index.html"].read_text())
    interfaces = {"ElementsById": "".join(f'  "{id}": HTMLElementTagNameMap["{tag}"];\n' for tag, id in elements)}
    for answer in ANSWERS:
        type_of(answer, interfaces)
    for name, fields in interfaces.items():
        print(f"interface {name} {{\n{fields}}}")


if __name__ == "__main__":
    main()
