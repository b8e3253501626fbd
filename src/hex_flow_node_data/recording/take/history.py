"""The takes that a recorder has made, and labelling or discarding an episode once it is closed."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from ...episodes.folder.names import DISCARDED
from ...episodes.labels.edits import discard, write_labels
from ...errors import DataError
from ...terminal import log
from ..commands import Command
from ..machine import Event

TALLIES = ("success", "failure", "unlabelled", "discarded")


@dataclass(eq=False)
class TakeResult:
    """What becomes of a take. It is all that is kept of it afterwards."""

    opened: "Future[Path]" = field(default_factory=Future)  # fails if the start is refused
    done: "Future[Path | None]" = field(default_factory=Future)
    path: Path | None = None  # None: not opened yet, or empty
    file: os.stat_result | None = None  # tells its file from another that has come to have its name
    outcome: str | None = None
    discarded: bool = False
    reason: str | None = None  # why it ended by itself

    def refuse(self, refusal: DataError) -> None:
        self.opened.set_exception(refusal)
        self.done.set_exception(refusal)

    def is_at(self, path: Path) -> bool:
        return self.file is not None and path.exists() and os.path.samestat(self.file, path.stat())


def tally(takes: Sequence[TakeResult]) -> dict[str, int]:
    counts = Counter("discarded" if take.discarded else take.outcome or "unlabelled" for take in takes if take.path)
    return {name: counts[name] for name in TALLIES}


def amend(command: Command, folder: Path, takes: Sequence[TakeResult]) -> Path:
    """Labels or discards the command's episode, else the last of `takes`. Waits until that is closed."""
    take: TakeResult | None
    if command.episode:
        path, take = _named(folder / command.episode, takes)
    else:
        path, take = _last(takes)
    if command.labels:
        write_labels(path, command.labels)
        log.info("labelled %s: %s", path.name, ", ".join(f"{name} {value}" for name, value in command.labels.items()))
    if command.event is Event.DISCARD:
        path = discard(path)
        log.info("discarded %s", path)
    if take:
        take.path, take.discarded = path, command.event is Event.DISCARD
        take.outcome = command.labels.get("outcome", take.outcome)
    return path


def _named(path: Path, takes: Sequence[TakeResult]) -> tuple[Path, TakeResult | None]:
    namesakes = [take for take in takes if take.path and take.path.name == path.name]
    wait([take.done for take in namesakes])
    if not path.is_file():
        is_discarded = (path.parent / DISCARDED / path.name).exists()
        raise DataError(f"{path.name} is {'already discarded' if is_discarded else f'not in {path.parent}'}")
    return path, next((take for take in namesakes if take.is_at(path)), None)


def _last(takes: Sequence[TakeResult]) -> tuple[Path, TakeResult]:
    take = next((take for take in reversed(takes) if not take.opened.exception()), None)  # a refused start is no take
    if take is None:
        raise DataError("this recorder has made no take yet")
    if take.done.exception() or (path := take.path) is None:
        raise DataError("the last take left no episode")
    if take.discarded:
        if path.exists():
            raise DataError(f"the last take, {path.name}, is already discarded")
        path = path.parent.parent / path.name  # it has been restored
    if not take.is_at(path):
        raise DataError(f"the last take is no longer at {path}")
    return path, take
