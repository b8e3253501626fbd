"""The contents of a labels file: the labels, and the history that undoes and redoes their changes. No I/O."""

import json
import math
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from enum import Enum
from functools import cache
from typing import Any

from ...errors import DataError, suggest
from ...terminal import log
from ..manifest import OUTCOMES
from ..safe_values import load_json, safe_value
from .values import NAMES, NONE, Labels, check_labels, check_segments, check_trim, merge_labels, merge_segments, word_of

MAX_HISTORY = 100  # changes to one episode that can be undone


def new_change(time_ns: int | None = None) -> str:
    """The id of one command's edits, which are undone together. A later id sorts after an earlier one."""
    return f"{time_ns or time.time_ns():020d}-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True)
class Step:
    """What one change did to one episode."""

    change: str
    before: Labels = field(default_factory=dict)  # the values that it replaced
    added: list[str] = field(default_factory=list)  # the labels that had no value
    moved: str | None = None  # discarded or restored
    undone_at: str | None = None  # an id as of a change; then `before` and `added` tell what the undo did


class Direction(Enum):
    UNDO = "undo"
    REDO = "redo"


@dataclass(frozen=True)
class Unfinished:
    """What a recorder has yet to do at the end of its take, and recovery does in its place."""

    discard: bool = False
    open_segments: list[dict[str, Any]] = field(default_factory=list)  # they last until the end


@dataclass(frozen=True)
class LabelFile:
    labels: Labels = field(default_factory=dict)
    history: list[Step] = field(default_factory=list)
    unfinished: Unfinished | None = None
    undone: list[Step] = field(default_factory=list)  # the last is the first to redo

    def edited(
        self, changes: Mapping[str, Any], add: Iterable[Any], remove: Iterable[Any], change: str, below: Labels
    ) -> "LabelFile":
        """None clears a label. `below` are the labels that show where this file has none."""
        changes = dict.fromkeys(changes) | check_labels(changes)
        if (add := list(add)) + (remove := list(remove)):
            current = (below | self.labels | changes).get("segments") or []
            changes["segments"] = merge_segments(current, add, remove)
        before = {name: self.labels[name] for name in changes if name in self.labels}
        step = Step(change, before, [name for name in changes if name not in before])
        cleared = {name: value for name, value in changes.items() if name in below and name != "metadata"}
        return replace(self, labels=merge_labels(self.labels, changes) | cleared).after(step)

    def after(self, step: Step) -> "LabelFile":
        return replace(self, history=[*self.history, step][-MAX_HISTORY:], undone=[])

    def next_step(self, direction: Direction) -> Step | None:
        steps = self.history if direction is Direction.UNDO else self.undone
        return steps[-1] if steps else None

    def stepped(self, direction: Direction, change: str | None = None) -> tuple["LabelFile", list[Step]]:
        """With one change undone or redone, and that change's steps. It has none, if `change` is not the next."""
        is_undo = direction is Direction.UNDO
        labels, history, undone, steps = dict(self.labels), list(self.history), list(self.undone), []
        source, target = (history, undone) if is_undo else (undone, history)
        change = change or (source[-1].change if source else None)
        while source and source[-1].change == change:
            steps.append(step := source.pop())
            names = [*step.before, *step.added]
            before = {name: labels[name] for name in names if name in labels}
            added = [name for name in names if name not in labels]
            target.append(replace(step, before=before, added=added, undone_at=new_change() if is_undo else None))
            labels = {name: value for name, value in labels.items() if name not in step.added} | step.before
        return replace(self, labels=labels, history=history, undone=undone), steps

    def settled(self, duration_s: float, lost_lead_s: float) -> "LabelFile":
        """For an episode that has been recovered: it lasts `duration_s`, and has lost its first `lost_lead_s`."""

        def moved(start_s: float, end_s: float) -> list[float] | None:
            start_s, end_s = max(start_s - lost_lead_s, 0.0), min(end_s - lost_lead_s, duration_s)
            return [start_s, end_s] if start_s < end_s else None

        still_open = self.unfinished.open_segments if self.unfinished else []
        segments = [*(self.labels.get("segments") or []), *(item | {"end_s": math.inf} for item in still_open)]
        kept = [
            segment | dict(zip(("start_s", "end_s"), span, strict=True))
            for segment in segments
            if (span := moved(segment["start_s"], segment["end_s"]))
        ]
        trim = self.labels.get("trim")
        spans = {"segments": check_segments(kept), "trim": trim and (moved(*trim) or trim)}
        return replace(self, labels=merge_labels(self.labels, spans), unfinished=None)

    def to_bytes(self) -> bytes:
        """Empty if there is nothing to store."""
        entries = dict(self.labels)
        for entry, steps in (("history", self.history), ("undone", self.undone)):
            if steps:
                entries[entry] = [{name: value for name, value in asdict(step).items() if value} for step in steps]
        if self.unfinished:
            entries["unfinished"] = asdict(self.unfinished)
        text = json.dumps(entries, indent=2, ensure_ascii=False, default=str) + "\n" if entries else ""
        return text.encode(errors="replace")


def ends_discarded(steps: Iterable[Step], direction: Direction) -> bool | None:
    """Whether the episode belongs in `discarded/` once these steps are undone or redone; None if they move nothing."""
    moves = [step.moved for step in steps if step.moved in ("discarded", "restored")]
    return (moves[-1] == "discarded") == (direction is Direction.REDO) if moves else None


def parse_file(data: bytes, path: str) -> LabelFile:
    """Reads a file as people type it: "Outcome": "Success " is the outcome success."""
    try:
        entries = load_json(data.strip() or b"{}")  # from bytes, json copes with a BOM and UTF-16
        if not isinstance(entries, dict):
            raise DataError("it must be a JSON object with text under task, outcome and note")
        history, undone = _take_steps(entries, "history"), _take_steps(entries, "undone")
        unfinished = _take_unfinished(entries)
        return LabelFile(_labels_of(entries, path), history, unfinished, undone)
    except DataError as error:
        raise DataError(f"{path}: {error}; mend or remove it") from None
    except RecursionError:
        raise DataError(f"{path} is nested too deeply to be read; mend or remove it") from None
    except ValueError as error:
        raise DataError(f"{path} is not JSON ({error}); mend or remove it") from None


def _take_steps(entries: dict[str, Any], entry: str) -> list[Step]:
    """An entry of that name that is not ours stays among the labels."""
    try:
        steps = [Step(**step) for step in entries.get(entry, [])]
    except TypeError:
        return []
    if not all(map(_is_sound, steps)):
        return []
    entries.pop(entry, None)
    return [replace(step, before={name: safe_value(value) for name, value in step.before.items()}) for step in steps]


def _is_sound(step: Step) -> bool:
    has_ids = isinstance(step.change, str) and isinstance(step.undone_at, str | None)
    has_names = isinstance(step.added, list) and all(isinstance(name, str) for name in step.added)
    return has_ids and has_names and isinstance(step.before, dict)


def _take_unfinished(entries: dict[str, Any]) -> Unfinished | None:
    try:
        unfinished = Unfinished(**entries["unfinished"])
        check_segments([segment | {"end_s": segment["start_s"] + 1} for segment in unfinished.open_segments])
    except (KeyError, TypeError, DataError):
        return None
    del entries["unfinished"]
    return unfinished


def _labels_of(entries: Mapping[str, Any], path: str) -> Labels:
    labels = {}
    for name, value in entries.items():
        if word_of(name) in NAMES:
            name = word_of(name)
        elif get_close_matches(word_of(name), NAMES, cutoff=0.8):
            _warn_once(f"{path}: {name!r:.60} is no label; {suggest(name, NAMES)}")
        labels[safe_value(name)] = safe_value(value)
    if labels.get("metadata", {}) is None:
        del labels["metadata"]
    texts = (labels.get(name) for name in ("task", "outcome", "note"))
    if not (isinstance(labels.get("metadata", {}), dict) and all(isinstance(text, str | None) for text in texts)):
        raise DataError("it must be a JSON object with text under task, outcome and note")
    if labels.get("outcome") is not None:
        labels["outcome"] = _outcome_of(labels["outcome"], path)
    for name, check in (("trim", check_trim), ("segments", check_segments)):
        if labels.get(name):
            labels[name] = check(labels[name])
    return labels


def _outcome_of(text: str, path: str) -> str | None:
    if (word := word_of(text)) in ("", NONE):
        return None
    if word in OUTCOMES:
        return word
    _warn_once(f"{path}: the outcome {text!r:.60} is neither {' nor '.join(OUTCOMES)}, so those filters leave it out")
    return text


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)
