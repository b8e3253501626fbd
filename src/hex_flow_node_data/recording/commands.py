"""What a recorder can be told: the `record` toggle and JSON commands."""

from dataclasses import dataclass, field
from typing import Any

from ..episodes.labels import check_labels
from ..errors import DataError, MalformedError
from ..messages.json_form import parse_command
from ..messages.topics import builtin_codec
from .machine import Event

_LABELS = ("outcome", "task", "metadata", "quality", "note")
_ARGUMENTS = {"start": ("task", "metadata"), "stop": _LABELS, "label": _LABELS, "discard": ("note",)}


@dataclass(frozen=True)
class Command:
    event: Event
    labels: dict[str, Any] = field(default_factory=dict)
    ended: str = "stopped"
    reason: str | None = None


def from_json(payload: bytes) -> Command:
    op, arguments = parse_command(payload, _ARGUMENTS)
    labels = check_labels(arguments)
    if op == "label" and not labels:
        raise DataError(f"label needs one of {', '.join(_LABELS)}")
    return Command(Event[op.upper()], labels)


def from_toggle(payload: bytes) -> Command:
    if len(payload) == 1:
        wanted = payload != b"\0"
    else:
        values, whole = builtin_codec("HexBool").read(payload)
        if not whole:
            raise MalformedError("not a HexBool: it has more fields")
        wanted = values["data"]
    return Command(Event.TOGGLE_ON if wanted else Event.TOGGLE_OFF)
