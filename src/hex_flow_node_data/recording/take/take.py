"""One take, as its recorder sees it. `take_file` puts it on the disk."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...episodes.folder.names import PARTIAL
from ...episodes.manifest import Manifest
from ...episodes.writer import Output
from ...errors import DataError, explain
from ..commands import Command
from ..pipeline.pace import Deadline
from ..pipeline.pipeline import Pipeline
from ..status.loss import loss_warning
from .history import TakeResult
from .labels import TakeLabels

Counts = Mapping[str, Mapping[str, int]]  # of each topic, as in the manifest
SourceMetadata = Callable[[Counts], dict[str, Any]]


class Hooks(NamedTuple):
    """What a take needs of its recorder."""

    end: Callable[["Take", Command], object]  # asks it to close this take
    report: Callable[[str], None]  # makes an error known
    source_metadata: SourceMetadata


class Take:
    def __init__(self, manifest: Manifest, pipeline: Pipeline, pressed_ns: int, hooks: Hooks) -> None:
        self.pipeline = pipeline
        self.manifest = manifest
        self.pressed_ns = pressed_ns  # on the recorder's clock; a pre-roll begins earlier
        self.labels = TakeLabels()
        self.result = TakeResult()
        self.waits_for_disk = True  # for as long as a full disk refuses the end of the file
        self.output: Output | None = None
        self.fault: Command | None = None
        self.risks: list[str] = []  # why loss is likely
        self.hooks = hooks
        self.closed = threading.Event()
        self.deadline = Deadline()
        pipeline.frames.hurrying = self.deadline.is_near

    @property
    def name(self) -> str | None:
        return self.result.path.name if self.result.path else None

    @property
    def task(self) -> str | None:
        task: str | None = self.labels.given.get("task", self.manifest["task"])
        return task

    @property
    def loss_warning(self) -> str | None:
        return loss_warning(lane.loss for lane in self.pipeline.lanes.values())

    @property
    def is_safe(self) -> bool:
        """Whether nothing is left under a `.partial` name."""
        return self.output is None or self.result.path is None or not self.output.path.name.endswith(PARTIAL)

    def close(self, command: Command, end_ns: int, *, discarded: bool) -> None:
        self.labels.segments.end_all(end_ns)
        self.result.outcome, self.result.discarded = self.labels.given.get("outcome"), discarded
        self.result.reason = command.reason
        end_ns += self.manifest["clock_offset_ns"]
        self.manifest.update(ended=command.ended, reason=command.reason, end_ns=end_ns)
        self.closed.set()

    def save_labels(self) -> Path:
        """Waits for the disk. Returns the episode's path to come."""
        path = self.result.opened.result()
        assert self.output
        try:
            with self.labels.saving:
                if not self.labels.is_final:
                    first_ns = self.pipeline.first_ns or self.pressed_ns
                    self.labels.save(self.output.locate(), first_ns, discarded=self.result.discarded)
        except OSError as error:
            problem = f"the labels of {path.name} are kept, but are not on the disk yet: {explain(error)}"
            self.hooks.report(problem)
            raise DataError(problem) from None
        return path
