"""A take's file, from claiming its number to its final name. All of that I/O runs on its own threads."""

import errno
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from ...episodes.folder.names import PARTIAL, claim_next, sync_folder
from ...episodes.labels.edits import discard
from ...episodes.labels.values import merge_labels
from ...episodes.manifest import Manifest
from ...episodes.writer import EpisodeWriter, Output
from ...errors import DataError, explain
from ...settings.nodes import RecordSettings
from ...terminal import log, table
from ..commands import Command
from ..machine import Event
from ..pipeline.lane import Lane
from ..pipeline.pace import drain
from ..status.loss import loss_warning
from .take import Counts, Take

_DISK_CHECK_S = 0.25  # little of MIN_FREE_MB can be filled in this time
_SYNC_S = 0.49  # every second check of the disk
_RETRY_S = 0.5  # while a full disk refuses the end of the file

_COUNTS = ("received", "written", "dropped", "malformed")


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 2**20


def is_full(free: float, settings: RecordSettings) -> bool:
    return free < settings.min_free_mb


class TakeFile:
    def __init__(self, take: Take, settings: RecordSettings) -> None:
        self._take = take
        self._settings = settings
        self._synced = threading.Event()

    def begin(self, after: "Future[Path] | None") -> None:
        """`after` is the opening of the previous take, which must get the lower number."""
        threading.Thread(target=self._run, args=(after,), name="take", daemon=True).start()

    def _run(self, after: "Future[Path] | None") -> None:
        take = self._take
        try:
            wait([after] if after else [])
            writer = self._open()
        except Exception as error:
            refusal = DataError(f"cannot start a take: {explain(error)}")
            take.hooks.end(take, Command(Event.FAULT))
            take.pipeline.abandon()
            take.result.refuse(refusal)
            take.hooks.report(str(refusal))
            return
        try:
            self._record(writer)
            take.result.done.set_result(take.result.path)
        except Exception as error:
            problem = f"{writer.output.path.name} could not be finished ({explain(error)})"
            remedy = "; what was written is recovered at the next start" if writer.output.path.exists() else ""
            take.hooks.report(problem + remedy)
            take.result.done.set_exception(DataError(problem))

    def _open(self) -> EpisodeWriter:
        take = self._take
        folder = self._settings.record_path
        folder.mkdir(parents=True, exist_ok=True)
        if shortage := self._shortage(folder):
            raise DataError(shortage)
        take.output = output = Output(*claim_next(folder, self._settings.start_cnt))
        tables = {table for lane in take.pipeline.lanes.values() if (table := lane.stream.spec.table)}
        writer = EpisodeWriter(
            output, self._with_metadata(take.manifest, {}), sorted(tables, key=lambda table: table.name)
        )
        if output.error:
            output.close()
            output.path.unlink()
            raise output.error
        take.result.file = output.stat()
        take.result.path = path = output.path.with_name(output.path.name.removesuffix(PARTIAL))
        log.info("recording %s", path)
        take.result.opened.set_result(path)
        return writer

    def _shortage(self, folder: Path) -> str | None:
        if not is_full(free := free_mb(folder), self._settings):
            return None
        return f"only {free:.0f} MB of disk is free, below MIN_FREE_MB={self._settings.min_free_mb:g}"

    def _record(self, writer: EpisodeWriter) -> None:
        take = self._take
        output = writer.output
        watcher = threading.Thread(target=self._watch_disk, args=(output,), name="sync", daemon=True)
        watcher.start()
        try:
            try:
                drain(take.pipeline, writer, take.closed, take.deadline)
            except Exception as error:
                self._fail("exception", explain(error))
            if output.error:
                full = output.error.errno in (errno.ENOSPC, errno.EDQUOT)
                self._fail("disk_full" if full else "io_error", f"writing failed: {output.error.strerror}")
            take.pipeline.abandon()
            self._finish(writer)
        finally:
            self._synced.set()
            watcher.join()
            output.close()

    def _watch_disk(self, output: Output) -> None:
        """Syncs and watches the free space, so that neither can hold up the writer."""
        sync_folder(output.path.parent)
        sync_s = 0.0
        while not self._synced.wait(_DISK_CHECK_S):
            with suppress(OSError, DataError):  # a disk that is gone shows in the writes
                if not self._take.closed.is_set():
                    self._check_on(output)
            if time.monotonic() >= sync_s:
                sync_s = time.monotonic() + _SYNC_S
                output.sync()

    def _check_on(self, output: Output) -> None:
        take = self._take
        if output.is_deleted:
            self._fail("io_error", "its file was deleted")
        elif shortage := self._shortage(output.locate().parent):
            self._fail("disk_full", shortage)
        elif take.labels.saved_first_ns not in (None, take.pipeline.first_ns or take.pressed_ns):
            take.save_labels()  # a mark came before the first message, from which its time counts

    def _fail(self, ended: str, reason: str) -> None:
        take = self._take
        take.fault = Command(Event.FAULT, ended=ended, reason=reason)
        take.hooks.end(take, take.fault)
        take.result.reason = reason  # it may have been stopped already
        take.hooks.report(f"{take.name or 'the take'} has ended: {reason}")

    def _finish(self, writer: EpisodeWriter) -> None:
        take = self._take
        output, result = writer.output, take.result
        if take.pipeline.is_empty:
            with take.labels.saving:
                take.labels.save_final(output.locate(), None, discarded=False)
            output.path.unlink()
            result.path = None
            log.warning("the take was empty: no message arrived, so no file was kept")
            return
        manifest = self._closing_manifest()
        writer.finish(manifest)
        self._write_rest(output)
        if not take.deadline.is_set:
            output.sync()  # after a signal the name comes first, since a kill may follow
        result.path = path = self._give_final_name(output)
        log_summary(path, manifest, take.pipeline.lanes, take.risks, discarded=result.discarded)
        failed_before = output.error
        output.sync()
        sync_folder(path.parent)
        if output.error and not (failed_before and take.fault):
            take.hooks.report(f"{path.name} may not be safely on the disk: {output.error.strerror}")

    def _closing_manifest(self) -> Manifest:
        take = self._take
        counts = {name: lane.counts for name, lane in take.pipeline.lanes.items()}
        manifest = merge_labels(take.manifest, take.labels.for_manifest) | {"topics": counts}
        if take.fault:  # it may have struck after the take was stopped
            manifest |= {"ended": take.fault.ended, "reason": take.fault.reason}
        return self._with_metadata(manifest, counts)

    def _with_metadata(self, manifest: Manifest, counts: Counts) -> Manifest:
        """The user's entries win over those of the sources."""
        return manifest | {"metadata": self._take.hooks.source_metadata(counts) | manifest["metadata"]}

    def _give_final_name(self, output: Output) -> Path:
        take = self._take
        with take.labels.saving:
            partial = output.locate()
            try:
                take.labels.save_final(partial, take.pipeline.first_ns, discarded=take.result.discarded)
            except OSError as error:
                take.hooks.report(f"the last labels of {take.name} could not be written: {explain(error)}")
            if not take.result.discarded:
                return output.drop_suffix()
            output.path = discard(partial)
            return output.path

    def _write_rest(self, output: Output) -> None:
        take = self._take
        if output.retry():
            return
        take.hooks.report(
            f"{output.path.name} is finished as soon as the disk takes its end: {explain(output.error or OSError())}"
        )
        while not output.retry():
            if take.deadline.is_set or not take.waits_for_disk:
                raise output.error or OSError()
            time.sleep(_RETRY_S)


def log_summary(
    path: Path, manifest: Manifest, lanes: Mapping[str, Lane], risks: Sequence[str], *, discarded: bool
) -> None:
    seconds = max(manifest["end_ns"] - manifest["start_ns"], 1) / 1e9
    facts = [f"{seconds:.1f} s", manifest["ended"], manifest["outcome"], manifest["reason"]]
    log.info("%s %s (%s)", "discarded" if discarded else "saved", path, ", ".join(filter(None, facts)))
    rows = [
        (name, *(lane.counts[count] for count in _COUNTS), lane.received / seconds, lane.estimated_lost)
        for name, lane in lanes.items()
    ]
    for line in table(("topic", *_COUNTS, "Hz", "lost (est.)"), rows):
        log.info("  %s", line)
    if dropped := sum(lane.dropped for lane in lanes.values()):
        log.warning("%s lacks %d dropped messages", path.name, dropped)
    if warning := loss_warning(lane.loss for lane in lanes.values()):
        log.warning("%s: %s", path.name, warning)
    for risk in risks:
        log.info("  note: %s", risk)
