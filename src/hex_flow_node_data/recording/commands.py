"""What a recorder can be told. Zenoh, the terminal and `record()` all make their commands with these functions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..episodes.folder.names import episode_name
from ..episodes.labels.values import Labels, check_labels
from ..errors import DataError, MalformedError
from ..messages.json.documents import parse_command
from ..messages.topics import builtin_codec
from .machine import Event

_LABELS = ("outcome", "task", "metadata", "quality", "note")


@dataclass(frozen=True)
class Command:
    event: Event
    labels: Labels = field(default_factory=dict)
    episode: str | None = None  # the file name to stop, label or discard; None: the running take, else the last one
    text: str | None = None  # of a subtask
    rival_s: float | None = None  # of an intervention that a policy's node has noticed: how long ago it began or ended
    ended: str = "stopped"
    reason: str | None = None


def start(**labels: Any) -> Command:
    return Command(Event.START, check_labels(labels))


def stop(episode: int | str | None = None, **labels: Any) -> Command:
    """If `episode` has ended meanwhile, it gets the labels, and a later take goes on."""
    return Command(Event.STOP, check_labels(labels), _file_name(episode))


def set_task(task: str | None = None) -> Command:
    """For each later take whose start names no task."""
    return Command(Event.SET_TASK, check_labels({"task": task}))


def label(episode: int | str | None = None, **labels: Any) -> Command:
    if not (given := check_labels(labels)):
        raise DataError(f"label needs one of {', '.join(_LABELS)}")
    return Command(Event.LABEL, given, _file_name(episode))


def discard(episode: int | str | None = None, note: str | None = None) -> Command:
    return Command(Event.DISCARD, check_labels({"note": note}), _file_name(episode))


def mark(text: str | None = None) -> Command:
    """Begins a subtask, which lasts until the next mark or the take's end."""
    if not isinstance(text, str | None):
        raise DataError(f"text must be text, not {text!r:.60}")
    return Command(Event.MARK, text=text and text.strip())


def intervene(on: bool = True, rival_s: float | None = None) -> Command:
    if not isinstance(on, bool):
        raise DataError(f"on must be true or false, not {on!r:.60}")
    if not (rival_s is None or (isinstance(rival_s, int | float) and 0 <= rival_s < 1e6)):
        raise DataError(f"rival_s must be a number of seconds, not {rival_s!r:.60}")
    return Command(Event.INTERVENTION_ON if on else Event.INTERVENTION_OFF, rival_s=rival_s)


class _Op(NamedTuple):
    make: Callable[..., Command]
    arguments: tuple[str, ...]


_OPS = {
    "start": _Op(start, ("task", "metadata")),
    "stop": _Op(stop, (*_LABELS, "episode")),
    "label": _Op(label, (*_LABELS, "episode")),
    "discard": _Op(discard, ("note", "episode")),
    "mark": _Op(mark, ("text",)),
    "intervene": _Op(intervene, ("on", "rival_s")),
    "task": _Op(set_task, ("task",)),
}


def from_json(payload: bytes) -> Command:
    name, arguments = parse_command(payload, {name: op.arguments for name, op in _OPS.items()})
    return _OPS[name].make(**arguments)


def from_toggle(payload: bytes) -> Command:
    if len(payload) == 1:
        wanted = payload != b"\0"
    else:
        values, whole = builtin_codec("HexBool").read(payload)
        if not whole:
            raise MalformedError("not a HexBool: it has more fields")
        wanted = values["data"]
    return Command(Event.TOGGLE_ON if wanted else Event.TOGGLE_OFF)


def _file_name(episode: object) -> str | None:
    """A name, never a path: a command reaches only the recorder's own folder."""
    if episode is None:
        return None
    if isinstance(episode, str) and episode.isdecimal() and len(episode) < 20:
        episode = int(episode)
    if type(episode) is int and episode >= 0:
        return episode_name(episode)
    if isinstance(episode, str) and episode.isprintable() and episode and "/" not in episode:
        return episode.removesuffix(".mcap") + ".mcap"
    raise DataError(f"episode must be a number or a file name in the recorder's folder, not {episode!r:.60}")
