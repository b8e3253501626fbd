"""One take's file, from claiming its number to its final name. All of its I/O runs on its own threads."""

import errno
import math
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..episodes.folder import PARTIAL, claim_next, sync_folder
from ..episodes.labels import discard, merge_labels
from ..episodes.manifest import Manifest
from ..episodes.writer import EpisodeWriter, Output
from ..errors import DataError, explain
from ..settings.nodes import RecordSettings
from ..terminal import log
from .commands import Command
from .history import TakeResult
from .loss import loss_warning
from .machine import Event
from .pipeline import Pipeline
from .summary import log_summary
from .take_labels import TakeLabels

_POLL_S = 0.1
# Intake gets little of the interpreter while states are written, so a fast stream is written in smaller, more
# frequent batches: what arrives meanwhile has to fit the socket's buffer.
_MIN_POLL_S = 0.004
_STATES_A_POLL = 400
_FLUSH_S = 0.14  # with one poll on top, under 250 ms
_DRAIN_POLL_S = 0.002  # while the last frames are encoded
_ESTIMATE_S = 1.0  # between two looks at the gaps in the stamps
_DISK_CHECK_S = 0.25
_SYNC_S = 0.49  # every second check of the disk
_RETRY_S = 0.5
# After a signal: when to stop compressing, and when to give up what still waits.
_HURRY_S = 0.7
_GIVE_UP_S = 1.9

Counts = Mapping[str, Mapping[str, int]]  # of each topic, as in the manifest
SourceMetadata = Callable[[Counts], dict[str, Any]]


class Hooks(NamedTuple):
    """What a take needs of its recorder."""

    end: Callable[["Take", Command], object]  # asks it to close this take
    report: Callable[[str], None]  # makes an error known
    source_metadata: SourceMetadata


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 2**20


class Take:
    def __init__(
        self, settings: RecordSettings, manifest: Manifest, pipeline: Pipeline, pressed_ns: int, hooks: Hooks
    ) -> None:
        self.pipeline = pipeline
        self.manifest = manifest
        self.pressed_ns = pressed_ns  # on the recorder's clock; a pre-roll begins earlier
        self.labels = TakeLabels()
        self.result = TakeResult()
        self.waits_for_disk = True  # for as long as a full disk refuses the end of the file
        self.output: Output | None = None
        self.fault: Command | None = None
        self.risks: list[str] = []  # why loss is likely
        self._settings = settings
        self._hooks = hooks
        self._closed = threading.Event()
        self._synced = threading.Event()
        self._signalled_s = math.inf
        pipeline.frames.hurrying = lambda: time.monotonic() > self._signalled_s + _HURRY_S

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

    def begin(self, after: "Future[Path] | None") -> None:
        """`after` is the opening of the previous take, which must get the lower number."""
        threading.Thread(target=self._run, args=(after,), name="take", daemon=True).start()

    def close(self, command: Command, end_ns: int, *, discarded: bool) -> None:
        self.labels.segments.end_all(end_ns)
        self.result.outcome, self.result.discarded = self.labels.given.get("outcome"), discarded
        end_ns += self.manifest["clock_offset_ns"]
        self.manifest.update(ended=command.ended, reason=command.reason, end_ns=end_ns)
        self._closed.set()

    def hurry(self) -> None:
        self._signalled_s = min(self._signalled_s, time.monotonic())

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
            self._hooks.report(problem)
            raise DataError(problem) from None
        return path

    def _run(self, after: "Future[Path] | None") -> None:
        try:
            wait([after] if after else [])
            writer = self._open()
        except Exception as error:
            refusal = DataError(f"cannot start a take: {explain(error)}")
            self._hooks.end(self, Command(Event.FAULT))
            self.pipeline.abandon()
            self._hooks.report(str(refusal))
            self.result.opened.set_exception(refusal)
            self.result.done.set_exception(refusal)
            return
        try:
            self._record(writer)
            self.result.done.set_result(self.result.path)
        except Exception as error:
            problem = f"{writer.output.path.name} could not be finished ({explain(error)})"
            remedy = "; what was written is recovered at the next start" if writer.output.path.exists() else ""
            self._hooks.report(problem + remedy)
            self.result.done.set_exception(DataError(problem))

    def _open(self) -> EpisodeWriter:
        folder = self._settings.record_path
        folder.mkdir(parents=True, exist_ok=True)
        if shortage := self._shortage(folder):
            raise DataError(shortage)
        self.output = output = Output(*claim_next(folder, self._settings.start_cnt))
        tables = {table for lane in self.pipeline.lanes.values() if (table := lane.stream.spec.table)}
        writer = EpisodeWriter(
            output, self._with_metadata(self.manifest, {}), sorted(tables, key=lambda table: table.name)
        )
        if output.error:
            output.close()
            output.path.unlink()
            raise output.error
        self.result.file = output.stat()
        self.result.path = path = output.path.with_name(output.path.name.removesuffix(PARTIAL))
        log.info("recording %s", path)
        self.result.opened.set_result(path)
        return writer

    def _shortage(self, folder: Path) -> str | None:
        free, least = free_mb(folder), self._settings.min_free_mb
        return f"only {free:.0f} MB of disk is free, below MIN_FREE_MB={least:g}" if free < least else None

    def _record(self, writer: EpisodeWriter) -> None:
        output = writer.output
        guard = threading.Thread(target=self._guard, args=(output,), name="sync", daemon=True)
        guard.start()
        try:
            try:
                self._write(writer)
            except Exception as error:
                self._fail("exception", explain(error))
            if output.error:
                full = output.error.errno in (errno.ENOSPC, errno.EDQUOT)
                self._fail("disk_full" if full else "io_error", f"writing failed: {output.error.strerror}")
            self.pipeline.abandon()
            self._finish(writer)
        finally:
            self._synced.set()
            guard.join()
            output.close()

    def _write(self, writer: EpisodeWriter) -> None:
        pipeline, began_s, poll_s = self.pipeline, time.monotonic(), _MIN_POLL_S
        flush_s, estimate_s = began_s + _FLUSH_S, began_s + _ESTIMATE_S
        while not writer.output.error and time.monotonic() < self._signalled_s + _GIVE_UP_S:
            closed = self._closed.is_set()
            behind = pipeline.write_states(writer) or pipeline.write_frames(writer)
            if time.monotonic() >= flush_s:
                flush_s = time.monotonic() + _FLUSH_S
                pipeline.write_earlier_messages(writer)
                writer.flush()
            if time.monotonic() >= estimate_s:
                estimate_s = time.monotonic() + _ESTIMATE_S
                pipeline.estimate_loss()
            if closed and pipeline.is_drained:
                break
            if behind:
                continue
            if closed:
                time.sleep(_DRAIN_POLL_S)
            else:
                self._closed.wait(poll_s)
                poll_s = min(max(poll_s * _STATES_A_POLL / (pipeline.waiting_states + 1), _MIN_POLL_S), _POLL_S)
        pipeline.write_earlier_messages(writer)
        pipeline.estimate_loss()

    def _guard(self, output: Output) -> None:
        """Syncs and watches the free space, so that neither can hold up the writer."""
        sync_folder(output.path.parent)
        sync_s = 0.0
        while not self._synced.wait(_DISK_CHECK_S):
            with suppress(OSError, DataError):  # a disk that is gone shows in the writes
                if not self._closed.is_set():
                    self._check_on(output)
            if time.monotonic() >= sync_s:
                sync_s = time.monotonic() + _SYNC_S
                output.sync()

    def _check_on(self, output: Output) -> None:
        if output.is_deleted:
            self._fail("io_error", "its file was deleted")
        elif shortage := self._shortage(output.locate().parent):
            self._fail("disk_full", shortage)
        elif self.labels.saved_first_ns not in (None, self.pipeline.first_ns or self.pressed_ns):
            self.save_labels()  # a mark came before the first message, from which its time counts

    def _fail(self, ended: str, reason: str) -> None:
        self.fault = Command(Event.FAULT, ended=ended, reason=reason)
        self._hooks.end(self, self.fault)
        self._hooks.report(f"{self.name or 'the take'} has ended: {reason}")

    def _finish(self, writer: EpisodeWriter) -> None:
        output, result = writer.output, self.result
        if self.pipeline.is_empty:
            with self.labels.saving:
                self.labels.save_final(output.locate(), None, discarded=False)
            output.path.unlink()
            result.path = None
            log.warning("the take was empty: no message arrived, so no file was kept")
            return
        manifest = self._closing_manifest()
        writer.finish(manifest)
        self._write_rest(output)
        if self._signalled_s == math.inf:
            output.sync()  # after a signal the name comes first, since a kill may follow
        result.path = path = self._give_final_name(output)
        log_summary(path, manifest, self.pipeline.lanes, self.risks, discarded=result.discarded)
        failed_before = output.error
        output.sync()
        sync_folder(path.parent)
        if output.error and not (failed_before and self.fault):
            self._hooks.report(f"{path.name} may not be safely on the disk: {output.error.strerror}")

    def _closing_manifest(self) -> Manifest:
        counts = {name: lane.counts for name, lane in self.pipeline.lanes.items()}
        manifest = merge_labels(self.manifest, self.labels.for_manifest) | {"topics": counts}
        if self.fault:  # it may have struck after the take was stopped
            manifest |= {"ended": self.fault.ended, "reason": self.fault.reason}
        return self._with_metadata(manifest, counts)

    def _with_metadata(self, manifest: Manifest, counts: Counts) -> Manifest:
        """The user's entries win over those of the sources."""
        return manifest | {"metadata": self._hooks.source_metadata(counts) | manifest["metadata"]}

    def _give_final_name(self, output: Output) -> Path:
        with self.labels.saving:
            partial = output.locate()
            try:
                self.labels.save_final(partial, self.pipeline.first_ns, discarded=self.result.discarded)
            except OSError as error:
                self._hooks.report(f"the last labels of {self.name} could not be written: {explain(error)}")
            if not self.result.discarded:
                return output.drop_suffix()
            output.path = discard(partial)
            return output.path

    def _write_rest(self, output: Output) -> None:
        if output.retry():
            return
        self._hooks.report(
            f"{output.path.name} is finished as soon as the disk takes its end: {explain(output.error or OSError())}"
        )
        while not output.retry():
            if self._signalled_s < math.inf or not self.waits_for_disk:
                raise output.error or OSError()
            time.sleep(_RETRY_S)
