"""What a take is told about itself while it runs. It is put on the disk at once, so that a kill does not lose it."""

import threading
from pathlib import Path

from ...episodes.labels.edits import save_take
from ...episodes.labels.values import Labels, merge_labels
from ..commands import Command
from ..machine import Event
from .segments import Segments

# These go into the episode's manifest at its end. The others stay in the labels file.
_IN_MANIFEST = ("task", "outcome", "metadata")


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
            return self.segments.intervene(command.event is Event.INTERVENTION_ON, now_ns)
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
