"""Routes arrivals and commands to takes.

Both pass one lock in the order that they came, which is what makes an episode's edges exact. Nothing
under that lock touches the disk.
"""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from ..episodes.folder import ensure_writable
from ..episodes.labels import discard, merge_labels, write_labels
from ..episodes.manifest import new_manifest, package_version, topic_counts
from ..errors import DataError, explain, require, suggest
from ..messages.codec import MAX_MESSAGE_BYTES
from ..messages.compression import Codecs
from ..messages.frames import Frame
from ..settings.nodes import RecordSettings
from ..terminal import Throttle, log
from ..timing.now import open_clock
from .commands import Command
from .intake import OVERHEAD_BYTES, Budget, PreRoll, Stream
from .machine import Action, Event, State, step
from .pipeline import Pipeline
from .take import Take

SILENT_NS = 1_200_000_000


class Recorder:
    def __init__(self, settings: RecordSettings, streams: Iterable[Stream]) -> None:
        self.settings = settings
        self.streams = {stream.name: stream for stream in streams}
        for name in set(settings.required_topics) - self.streams.keys():
            raise DataError(f"REQUIRED_TOPICS names {name!r}, which is not recorded; {suggest(name, self.streams)}")
        if settings.color_codec == "h264":
            require("video", "av")
            import av  # noqa: F401 - loading it during the first take would stall intake
        package_version()  # read from disk now rather than under the lock
        self.clock = open_clock(settings.hex_ptp_clock)
        ensure_writable(settings.record_path, "RECORD_PATH")
        self.take: Take | None = None
        self.last: Take | None = None
        self.error: str | None = None
        self.error_count = 0
        self.changed = threading.Event()
        self.warnings = Throttle()
        self.budget = Budget(settings.queue_mb * 2**20)
        self._state = State.IDLE
        self._lock = threading.Lock()
        self._now_ns = 0
        self._unfinished: list[Take] = []
        self._before_last: Take | None = None
        self._pre_roll = PreRoll(settings.pre_roll_s, self.budget) if settings.pre_roll_s else None
        self._codecs = Codecs(settings.color_codec, settings.depth_codec, settings.jpeg_quality)
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16), "encode")
        self._clerk = ThreadPoolExecutor(1, "label")

    def add_stream(self, stream: Stream) -> None:
        with self._lock:
            self.streams = {**self.streams, stream.name: stream}
            if self.take:
                self.take.pipeline.add_lane(stream)

    @property
    def wants_payloads(self) -> bool:
        return self.take is not None or self._pre_roll is not None

    def hear(self, stream: Stream) -> None:
        """Notes an arrival that nobody wants the bytes of."""
        stream.heard_ns = self.clock.now_ns()
        stream.count += 1

    def put(self, stream: Stream, payload: bytes | Frame | None, attachment: bytes | None = None) -> None:
        """Never blocks. A payload of None stands for one over the size limit."""
        size = len(payload.data) if isinstance(payload, Frame) else len(payload or b"")
        if attachment:
            size += len(attachment)
        if size > MAX_MESSAGE_BYTES:
            payload, attachment, size = None, None, 0
        with self._lock:
            stream.heard_ns = arrival_ns = self._tick()
            stream.count += 1
            item = (stream, arrival_ns, payload, attachment, size + OVERHEAD_BYTES)
            if self.take:
                self.take.pipeline.put(item)
            elif self._pre_roll:
                self._pre_roll.put(item)

    def _tick(self) -> int:
        """Strictly increasing even if a PTP clock is stepped back, so that time order is arrival order."""
        now_ns = self.clock.now_ns()
        self._now_ns = now_ns if now_ns > self._now_ns else self._now_ns + 1
        return self._now_ns

    def obey(self, command: Command, only: Take | None = None) -> "Future[Path | None] | Future[Path] | None":
        """Acts at once, and returns the episode's path to come. Raises DataError for a refusal.

        With `only`, nothing happens unless that take is the running one.
        """
        with self._lock:
            if only and only is not self.take:
                return None
            state, action = step(self._state, command.event)
            result = self._act(action, command)
            self._state = state
        if action is not Action.NOTHING:
            self.changed.set()
        return result

    def _act(self, action: Action, command: Command) -> "Future[Path | None] | Future[Path] | None":
        if action is Action.OPEN:
            return self._open(command).opened
        if action in (Action.LABEL_LAST, Action.DISCARD_LAST):
            takes = [take for take in (self.last, self._before_last) if take]
            return self._clerk.submit(self._amend, takes, command, action is Action.DISCARD_LAST)
        take = self.take
        if take is None or action is Action.NOTHING:
            return None
        take.labels = merge_labels(take.labels, command.labels)
        if action is Action.LABEL_RUNNING:
            return take.opened
        take.discarded = action is Action.CLOSE_AND_DISCARD
        take.close(command, self._tick() + take.manifest["clock_offset_ns"])
        if not (self.last and self.last.opened.done() and self.last.opened.exception()):
            self._before_last = self.last
        self.take, self.last = None, take
        return take.done

    def silent(self, names: Iterable[str]) -> list[str]:
        since_ns = self.clock.now_ns() - SILENT_NS
        return [name for name in names if (heard := self.streams[name].heard_ns) is None or heard < since_ns]

    def _open(self, command: Command) -> Take:
        if silent := self.silent(self.settings.required_topics):
            raise DataError(f"cannot start a take: REQUIRED_TOPICS are silent: {', '.join(silent)}")
        now_ns, offset_ns = self._tick(), self.clock.unix_offset_ns()
        earlier, shortened = self._pre_roll.drain(now_ns) if self._pre_roll else ([], False)
        start_ns = earlier[0][1] if earlier else now_ns
        if shortened:
            log.warning("the pre-roll holds only %.1f s; raise QUEUE_MB", (now_ns - start_ns) / 1e9)
        manifest = new_manifest(
            start_ns=start_ns + offset_ns,
            clock_source=self.clock.source,
            clock_offset_ns=offset_ns,
            task=self.settings.task,
            metadata=self.settings.metadata,
            topics={name: topic_counts(0) for name in self.streams},
        )
        pipeline = Pipeline(self.budget, self._pool, self._codecs, offset_ns, self.warnings)
        for stream in self.streams.values():
            pipeline.add_lane(stream)
        for item in earlier:
            pipeline.put(item)
        take = Take(self.settings, merge_labels(manifest, command.labels), pipeline, now_ns, self._end, self.report)
        take.opened.add_done_callback(lambda _: self.changed.set())
        take.done.add_done_callback(lambda _: self.changed.set())
        take.begin(self.last.opened if self.last else None)
        self.take = take
        self._unfinished = [*(other for other in self._unfinished if not other.done.done()), take]
        return take

    def _end(self, take: Take, command: Command) -> None:
        self.obey(command, only=take)

    def _amend(self, takes: list[Take], command: Command, discarding: bool) -> Path:
        """Labels or discards the last take once it is closed. A start that was refused is no take."""
        try:
            take = next((take for take in takes if not take.opened.exception()), None)
            if take is None:
                raise DataError("this recorder has made no take yet")
            if take.done.exception() or take.path is None:
                raise DataError("the last take left no episode")
            if take.discarded and not take.path.exists():  # it has been restored
                take.path, take.discarded = take.path.parent.parent / take.path.name, False
            if take.discarded:
                raise DataError(f"the last take, {take.path.name}, is already discarded")
            if command.labels:
                write_labels(take.path, command.labels)
                log.info("labelled %s: %s", take.path.name, ", ".join(f"{k} {v}" for k, v in command.labels.items()))
            if discarding:
                take.path, take.discarded = discard(take.path), True
                log.info("discarded %s", take.path)
        except (DataError, OSError) as error:
            self.report(f"cannot {'discard' if discarding else 'label'}: {explain(error)}")
            raise DataError(explain(error)) from None
        self.changed.set()
        return take.path

    def report(self, error: str, *, repeats: bool = False) -> None:
        """Puts an error in the log and the status."""
        if error == self.error or repeats:
            self.warnings.warn(("error", repeats), error)
        else:
            log.error("%s", error)
        self.error = error
        self.error_count += 1
        self.changed.set()

    def shut_down(self, command: Command, timeout_s: float | None) -> bool:
        """Ends any take. With a timeout, takes hurry. Returns whether every file was finished."""
        self.obey(Command(Event.SHUTDOWN, command.labels, command.ended, command.reason))
        takes = [take for take in self._unfinished if not take.done.done()]
        for take in takes if timeout_s is not None else ():
            take.hurry()
        futures: list[Future[Any]] = [take.done for take in takes]
        wait([*futures, self._clerk.submit(lambda: None)], timeout_s)
        self._pool.shutdown(wait=False)
        self._clerk.shutdown(wait=False)
        return all(take.is_safe for take in takes)
