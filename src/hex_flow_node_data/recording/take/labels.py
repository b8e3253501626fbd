"""What a take is told about itself while it runs. It is put on the disk at once, so that a kill does not lose it."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from ...episodes.labels.edits import save_take
from ...episodes.labels.values import Labels, merge_labels
from ..commands import Command
from ..machine import Event

SUBTASK = "subtask"
INTERVENTION = "intervention"

# These go into the episode's manifest at its end. The others stay in the labels file.
_IN_MANIFEST = ("task", "outcome", "metadata")


class SegmentLabel(TypedDict):
    """A segment as the labels file holds it."""

    start_s: float
    end_s: float | None
    kind: str
    text: str


@dataclass
class _Segment:
    kind: str
    text: str
    start_ns: int
    end_ns: int | None = None


class Segments:
    """Times are on the recorder's clock."""

    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._open: dict[str, _Segment] = {}
        self._is_by_node = False  # whether the last intervention is one that nobody asked for
        self.marks = 0

    @property
    def subtask(self) -> str | None:
        return segment.text if (segment := self._open.get(SUBTASK)) else None

    @property
    def intervening(self) -> bool:
        return INTERVENTION in self._open

    @property
    def overruled(self) -> bool:
        """Whether a policy's node has begun the intervention. A key that toggles must then ask for it, not end it."""
        return self.intervening and self._is_by_node

    def mark(self, text: str | None, now_ns: int) -> None:
        self.marks += 1
        self._end(SUBTASK, now_ns)
        self._begin(SUBTASK, text or f"subtask {self.marks}", now_ns)

    def intervene(self, on: bool, now_ns: int, rival_s: float | None = None) -> bool:
        """Returns whether that is a change, since a pedal's state may be sent again and again.

        A policy's node ends the one that it has begun, unless a person asks for one meanwhile, and so makes it theirs.
        """
        by_node, at_ns = rival_s is not None, now_ns - round((rival_s or 0) * 1e9)
        if self.intervening and by_node != self._is_by_node:
            is_claimed = on and not by_node
            self._is_by_node &= not is_claimed
            return is_claimed
        if on == self.intervening:
            return False
        if on:
            self._begin(INTERVENTION, "", at_ns)
        else:
            self._end(INTERVENTION, max(at_ns, self._open[INTERVENTION].start_ns + 1))
        self._is_by_node = by_node
        return True

    def end_all(self, now_ns: int) -> None:
        for kind in list(self._open):
            self._end(kind, now_ns)

    def as_label(self, first_ns: int) -> list[SegmentLabel]:
        """In seconds from the episode's first arrival. A segment that is still open has no `end_s`."""
        return [
            {
                "start_s": max(segment.start_ns - first_ns, 0) / 1e9,
                "end_s": None if segment.end_ns is None else (segment.end_ns - first_ns) / 1e9,
                "kind": segment.kind,
                "text": segment.text,
            }
            for segment in list(self._segments)
            if segment.end_ns is None or segment.end_ns > first_ns
        ]

    def _begin(self, kind: str, text: str, now_ns: int) -> None:
        self._open[kind] = segment = _Segment(kind, text, now_ns)
        self._segments.append(segment)

    def _end(self, kind: str, now_ns: int) -> None:
        if segment := self._open.pop(kind, None):
            segment.end_ns = now_ns


class TakeLabels:
    def __init__(self) -> None:
        self.given: Labels = {}
        self.segments = Segments()
        # Held while the file is written, and by the take while it gets its final name.
        self.saving = threading.Lock()
        self.is_final = False
        self.saved_first_ns: int | None = None  # what the saved segments count from; None: nothing is saved

    def note(self, command: Command, now_ns: int) -> bool:
        """Returns whether that changed anything."""
        if command.event is Event.MARK:
            self.segments.mark(command.text, now_ns)
            return True
        if command.event in (Event.INTERVENTION_ON, Event.INTERVENTION_OFF):
            return self.segments.intervene(command.event is Event.INTERVENTION_ON, now_ns, command.rival_s)
        self.given = merge_labels(self.given, command.labels)
        return bool(command.labels)

    @property
    def for_manifest(self) -> Labels:
        return {name: value for name, value in self.given.items() if name in _IN_MANIFEST}

    def save(self, partial: Path, first_ns: int, *, discarded: bool) -> None:
        """Everything, for recovery to find. `first_ns` is the take's first arrival."""
        self.saved_first_ns = first_ns
        save_take(partial, self.given | {"segments": self.segments.as_label(first_ns)}, discarded=discarded)

    def save_final(self, partial: Path, first_ns: int | None, *, discarded: bool) -> None:
        """Only what the manifest does not hold. A take with no first arrival leaves nothing."""
        self.is_final = True
        labels: Labels = {}
        if first_ns is not None:
            others = {name: value for name, value in self.given.items() if name not in _IN_MANIFEST}
            labels = merge_labels(others, {"segments": self.segments.as_label(first_ns)})
        if labels or self.saved_first_ns is not None:
            save_take(partial, labels, discarded=discarded and first_ns is not None)
