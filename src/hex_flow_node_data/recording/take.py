"""One take's file, from claiming its number to its final name. All of its I/O runs on its own threads."""

import errno
import math
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from ..episodes.folder import PARTIAL, claim_next, sync_folder
from ..episodes.labels import Labels, discard, merge_labels, write_labels
from ..episodes.manifest import Manifest, topic_counts
from ..episodes.writer import EpisodeWriter, Output
from ..errors import DataError, explain
from ..settings.nodes import RecordSettings
from ..terminal import log, table
from .commands import Command
from .machine import Event
from .pipeline import Pipeline

_POLL_S = 0.05
_FLUSH_S = 0.18  # with one poll on top, under 250 ms
_DISK_CHECK_S = 0.25
_SYNC_S = 0.5
_RETRY_S = 0.5
# After a signal: when to stop compressing, and when to give up what still waits.
_HURRY_S = 0.7
_GIVE_UP_S = 1.9

_IN_MANIFEST = ("task", "outcome", "metadata")


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 2**20


class Take:
    def __init__(
        self,
        settings: RecordSettings,
        manifest: Manifest,
        pipeline: Pipeline,
        pressed_ns: int,
        end: Callable[["Take", Command], None],
        report: Callable[[str], None],
    ) -> None:
        """`end` asks the recorder to close this take; `report` makes an error known."""
        self.pipeline = pipeline
        self.manifest = manifest
        self.pressed_ns = pressed_ns  # on the recorder's clock; a pre-roll begins earlier
        self.labels: Labels = {}
        self.opened: Future[Path] = Future()
        self.done: Future[Path | None] = Future()  # None: the take was empty
        self.path: Path | None = None
        self.discarded = False
        self.waits_for_disk = True  # for as long as a full disk refuses the end of the file
        self.output: Output | None = None
        self._settings = settings
        self._end = end
        self._report = report
        self._closed = threading.Event()
        self._synced = threading.Event()
        self._signalled_s = math.inf
        self.fault: Command | None = None
        pipeline.hurrying = lambda: time.monotonic() > self._signalled_s + _HURRY_S

    def begin(self, after: "Future[Path] | None") -> None:
        """`after` is the opening of the previous take, which must get the lower number."""
        threading.Thread(target=self._run, args=(after,), name="take", daemon=True).start()

    def close(self, command: Command, end_ns: int) -> None:
        self.manifest.update(ended=command.ended, reason=command.reason, end_ns=end_ns)
        self._closed.set()

    @property
    def is_safe(self) -> bool:
        """Whether nothing is left under a `.partial` name."""
        return self.output is None or self.path is None or not self.output.path.name.endswith(PARTIAL)

    def hurry(self) -> None:
        self._signalled_s = min(self._signalled_s, time.monotonic())

    def _run(self, after: "Future[Path] | None") -> None:
        try:
            wait([after] if after else [])
            writer = self._open()
        except Exception as error:
            refusal = DataError(f"cannot start a take: {explain(error)}")
            self._end(self, Command(Event.FAULT))
            self.pipeline.abandon()
            self._report(str(refusal))
            self.opened.set_exception(refusal)
            self.done.set_exception(refusal)
            return
        try:
            self._record(writer)
            self.done.set_result(self.path)
        except Exception as error:
            problem = f"{writer.output.path.name} could not be finished ({explain(error)})"
            remedy = "; what was written is recovered at the next start" if writer.output.path.exists() else ""
            self._report(problem + remedy)
            self.done.set_exception(DataError(problem))

    def _open(self) -> EpisodeWriter:
        folder = self._settings.record_path
        folder.mkdir(parents=True, exist_ok=True)
        if shortage := self._shortage():
            raise DataError(shortage)
        self.output = output = Output(*claim_next(folder, self._settings.start_cnt))
        tables = {lane.stream.table for lane in self.pipeline.lanes.values() if lane.stream.table}
        writer = EpisodeWriter(output, dict(self.manifest), sorted(tables, key=lambda table: table.name))
        if output.error:
            output.close()
            output.path.unlink()
            raise output.error
        self.path = output.path.with_name(output.path.name.removesuffix(PARTIAL))
        log.info("recording %s", self.path)
        self.opened.set_result(self.path)
        return writer

    def _shortage(self) -> str | None:
        free, least = free_mb(self._settings.record_path), self._settings.min_free_mb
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
        pipeline, flush_s = self.pipeline, time.monotonic() + _FLUSH_S
        while not writer.output.error and time.monotonic() < self._signalled_s + _GIVE_UP_S:
            closed = self._closed.is_set()
            behind = pipeline.write_states(writer) or pipeline.write_frames(writer)
            if time.monotonic() >= flush_s:
                flush_s = time.monotonic() + _FLUSH_S
                writer.flush()
            if closed and pipeline.is_drained:
                return
            if behind:
                continue
            if closed:
                time.sleep(0.002)
            else:
                self._closed.wait(_POLL_S)

    def _guard(self, output: Output) -> None:
        """Syncs and watches the free space, so that neither can hold up the writer."""
        sync_folder(output.path.parent)
        sync_s = 0.0
        while not self._synced.wait(_DISK_CHECK_S):
            with suppress(OSError):  # a disk that is gone shows in the writes
                if not self._closed.is_set() and output.is_deleted:
                    self._fail("io_error", "its file was deleted")
                if not self._closed.is_set() and (shortage := self._shortage()):
                    self._fail("disk_full", shortage)
            if time.monotonic() >= sync_s:
                sync_s = time.monotonic() + _SYNC_S - 0.01
                output.sync()

    def _fail(self, ended: str, reason: str) -> None:
        self.fault = Command(Event.FAULT, ended=ended, reason=reason)
        self._end(self, self.fault)
        self._report(f"{self.path.name if self.path else 'the take'} has ended: {reason}")

    def _finish(self, writer: EpisodeWriter) -> None:
        output, lanes = writer.output, self.pipeline.lanes
        if not any(lane.received for lane in lanes.values()):
            output.path.unlink()
            self.path = None
            log.warning("the take was empty: no message arrived, so no file was kept")
            return
        manifest = merge_labels(self.manifest, {k: v for k, v in self.labels.items() if k in _IN_MANIFEST})
        if self.fault:  # it may have struck after the take was stopped
            manifest |= {"ended": self.fault.ended, "reason": self.fault.reason}
        manifest["topics"] = {n: topic_counts(k.written, k.dropped, k.malformed) for n, k in lanes.items()}
        writer.finish(manifest)
        self._write_rest(output)
        if self._signalled_s == math.inf:
            output.sync()  # after a signal the name comes first, since a kill may follow
        self.path = output.drop_suffix()
        if later := {name: value for name, value in self.labels.items() if name not in _IN_MANIFEST}:
            write_labels(self.path, later)
        if self.discarded:
            self.path = discard(self.path)
        _log_summary(self.path, manifest, self.discarded)
        failed_before = output.error
        output.sync()
        sync_folder(self.path.parent)
        if output.error and not (failed_before and self.fault):
            self._report(f"{self.path.name} may not be safely on the disk: {output.error.strerror}")

    def _write_rest(self, output: Output) -> None:
        if output.retry():
            return
        self._report(
            f"{output.path.name} is finished as soon as the disk takes its end: {explain(output.error or OSError())}"
        )
        while not output.retry():
            if self._signalled_s < math.inf or not self.waits_for_disk:
                raise output.error or OSError()
            time.sleep(_RETRY_S)


def _log_summary(path: Path, manifest: Manifest, discarded: bool) -> None:
    seconds = max(manifest["end_ns"] - manifest["start_ns"], 1) / 1e9
    facts = [f"{seconds:.1f} s", manifest["ended"], manifest["outcome"], manifest["reason"]]
    log.info("%s %s (%s)", "discarded" if discarded else "saved", path, ", ".join(filter(None, facts)))
    rows = [(name, *c.values(), c["received"] / seconds) for name, c in manifest["topics"].items()]
    for line in table(("topic", "received", "written", "dropped", "malformed", "Hz"), rows):
        log.info("  %s", line)
    if dropped := sum(counts["dropped"] for counts in manifest["topics"].values()):
        log.warning("%s lacks %d dropped messages", path.name, dropped)
