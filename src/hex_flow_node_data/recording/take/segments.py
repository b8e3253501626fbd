"""The subtasks and interventions that are marked while a take runs."""

from dataclasses import dataclass
from typing import TypedDict

SUBTASK = "subtask"
INTERVENTION = "intervention"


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
        self.marks = 0

    @property
    def subtask(self) -> str | None:
        return segment.text if (segment := self._open.get(SUBTASK)) else None

    @property
    def intervening(self) -> bool:
        return INTERVENTION in self._open

    def mark(self, text: str | None, now_ns: int) -> None:
        self.marks += 1
        self._end(SUBTASK, now_ns)
        self._begin(SUBTASK, text or f"subtask {self.marks}", now_ns)

    def intervene(self, on: bool, now_ns: int) -> bool:
        """Returns whether that is a change, since a pedal's state may be sent again and again."""
        if on == self.intervening:
            return False
        if on:
            self._begin(INTERVENTION, "", now_ns)
        else:
            self._end(INTERVENTION, now_ns)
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
