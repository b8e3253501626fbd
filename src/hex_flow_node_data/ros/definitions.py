"""The installed message classes of ROS, and their definitions in the form that bags embed."""

import re
from importlib import import_module
from typing import Any

from ..errors import DataError, explain
from .types import full_type

_SEPARATOR = "=" * 80
# A class gives the type of each field in IDL's words.
_MSG_WORDS = {"boolean": "bool", "octet": "byte", "float": "float32", "double": "float64"}
_SEQUENCE = re.compile(r"sequence<(?P<item>.+?)(, (?P<bound>\d+))?>")
_ITEM = re.compile(r"(?P<name>[^<\[]+)(<(?P<bound>\d+)>)?(?P<array>\[\d+\])?")


def message_class(type_name: str) -> Any:
    module, _, name = full_type(type_name).replace("/", ".").rpartition(".")
    try:
        if name.endswith("_FeedbackMessage"):
            return getattr(import_module(module), name.removesuffix("_FeedbackMessage")).Impl.FeedbackMessage
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise DataError(
            f"the type {type_name} cannot be loaded ({explain(error)}); source the workspace that builds it"
        ) from None


def definition_of(kind: Any) -> str:
    """The .msg text of a message class, followed by that of each type inside it."""
    inner: dict[str, str] = {}

    def text_of(message: Any) -> str:
        lines = []
        for field, idl in message.get_fields_and_field_types().items():
            item, written = _msg_type(idl)
            if "/" in item and item not in inner:
                inner[item] = ""  # keeps its place, ahead of the types inside it
                inner[item] = text_of(type(getattr(message(), field)) if item == idl else message_class(item))
            lines.append(f"{written} {field}\n")
        return "".join(lines)

    return text_of(kind) + "".join(f"{_SEPARATOR}\nMSG: {name}\n{text}" for name, text in inner.items())


def _msg_type(idl: str) -> tuple[str, str]:
    """The type of a field's items, and the field's type as a .msg file writes it."""
    sequence = _SEQUENCE.fullmatch(idl)
    item = _ITEM.fullmatch(sequence["item"] if sequence else idl)
    assert item, idl
    name = _MSG_WORDS.get(item["name"], item["name"])
    count = f"[{_bound(sequence)}]" if sequence else item["array"] or ""
    return name, f"{name}{_bound(item)}{count}"


def _bound(match: re.Match[str]) -> str:
    return f"<={match['bound']}" if match["bound"] else ""
