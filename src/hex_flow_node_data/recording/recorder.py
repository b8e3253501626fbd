"""Opens and closes takes.

Arrivals and commands pass one lock in the order that they came, which is what makes an episode's edges exact. Nothing
under that lock touches the disk.
"""

import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from ..episodes.folder.names import ensure_writable
from ..episodes.labels.values import merge_labels
from ..episodes.manifest import new_manifest, package_version, topic_counts
from ..errors import DataError, explain, require
from ..messages.images.compression import Codecs
from ..messages.json.documents import check_depth
from ..settings.nodes import RecordSettings
from ..terminal import Throttle, log
from ..timing.now import open_clock
from .commands import Command
from .machine import Action, Event, State, step
from .pipeline.encoders import EncoderPool
from .pipeline.intake import Intake
from .pipeline.pipeline import Pipeline
from .take.file import TakeFile
from .take.history import TakeResult, amend
from .take.take import Hooks, SourceMetadata, Take

Reply = Future[Path | None] | Future[Path]  # the episode's path, once a command has taken effect on the disk


class Recorder(Intake):
    def __init__(self, settings: RecordSettings, declared_hz: Mapping[str, float] | None = None) -> None:
        check_depth(settings.metadata, "METADATA")
        if settings.color_codec == "h264":
            require("video", "av")
            import av  # noqa: F401 - loading it during the first take would stall intake
        package_version()  # read from disk now rather than under the lock
        super().__init__(settings, declared_hz)
        ensure_writable(settings.record_path, "RECORD_PATH")
        self.id = uuid.uuid4().hex
        self.risks: Callable[[], list[str]] = list
        self.source_metadata: SourceMetadata = lambda _: {}
        self.next_task = settings.task
        self.starts = 0  # refused ones too
        self.take: Take | None = None
        self.last: Take | None = None
        self.history: list[TakeResult] = []  # of the takes that have been stopped
        self.error: str | None = None
        self.error_count = 0
        self.changed = threading.Event()
        self.warnings = Throttle()
        self._state = State.IDLE
        self._latest: TakeResult | None = None  # of the latest start
        self._unfinished: list[Take] = []
        self._codecs = Codecs(settings.color_codec, settings.depth_codec, settings.jpeg_quality)
        self._encoders = EncoderPool(self.budget.gather_s)
        # Two threads, since amending an episode waits for its closing, and the running take's labels must not.
        self._amender = ThreadPoolExecutor(1, "amend")
        self._label_saver = ThreadPoolExecutor(1, "label")

    def obey(self, command: Command, only: Take | None = None) -> Reply | None:
        """Acts at once. Raises DataError for a refusal.

        With `only`, nothing happens unless that take is the running one.
        """
        with self._lock:
            if only and only is not self.take:
                return None
            is_about_another = command.episode and not (self.take and self.take.name == command.episode)
            state, action = step(self._state, Event.LABEL if is_about_another else command.event)
            if is_about_another:
                action = Action.LABEL_LAST
            reply = self._act(action, command)
            self._state = state
        if action is not Action.NOTHING:
            self.changed.set()
        return reply

    @property
    def start_was_refused(self) -> bool:
        return bool(self._latest and self._latest.opened.done() and self._latest.opened.exception())

    @property
    def no_episode(self) -> str | None:
        """Why the latest start has left none."""
        if not ((latest := self._latest) and latest.done.done()):
            return None
        if error := latest.done.exception():
            return str(error)
        return None if latest.path else "no message arrived, so the take left no episode"

    def _act(self, action: Action, command: Command) -> Reply | None:
        if action is Action.SET_TASK:
            self.next_task = command.labels.get("task", "").strip() or None
            return None
        if action is Action.OPEN:
            return self._open(command).result.opened
        if action in (Action.LABEL_LAST, Action.DISCARD_LAST):
            return self._amender.submit(self._amend, command, list(self.history))
        take = self.take
        if take is None or action is Action.NOTHING:
            return None
        labels_changed = take.labels.note(command, self._tick())
        if action is Action.LABEL_RUNNING:
            return self._label_saver.submit(take.save_labels if labels_changed else take.result.opened.result)
        take.close(command, self._tick(), discarded=action is Action.CLOSE_AND_DISCARD)
        if labels_changed or take.result.discarded:  # closing may take long
            self._label_saver.submit(take.save_labels)
        self.take, self._pipeline, self.last = None, None, take
        self.history.append(take.result)
        return take.result.done

    def _open(self, command: Command) -> Take:
        self.starts += 1
        if silent := self.silent(self.settings.required_topics):
            refusal = DataError(f"cannot start a take: REQUIRED_TOPICS are silent: {', '.join(silent)}")
            self._latest = TakeResult()
            self._latest.refuse(refusal)
            raise refusal
        now_ns, offset_ns = self._tick(), self.clock.unix_offset_ns()
        pipeline = Pipeline(self.budget, self._encoders, self._codecs, offset_ns, self.warnings)
        if self._begin_feeding(pipeline, now_ns).shortened:
            log.warning("the pre-roll holds only %.1f s; raise QUEUE_MB", (now_ns - self._opened_ns) / 1e9)
        manifest = new_manifest(
            start_ns=self._opened_ns + offset_ns,
            clock_source=self.clock.source,
            clock_offset_ns=offset_ns,
            task=self.next_task,
            metadata=self.settings.metadata,
            topics={name: topic_counts(0) for name in self.streams},
        )
        if self.settings.hex_ptp_clock:  # some nodes stamp with the monotonic clock all the same
            manifest["monotonic_offset_ns"] = open_clock(None).unix_offset_ns()
        hooks = Hooks(lambda take, fault: self.obey(fault, only=take), self.report, self.source_metadata)
        self.take = take = Take(merge_labels(manifest, command.labels), pipeline, now_ns, hooks)
        self._latest = take.result
        take.result.opened.add_done_callback(lambda _: self.changed.set())
        take.result.done.add_done_callback(lambda _: self.changed.set())
        TakeFile(take, self.settings).begin(self.last.result.opened if self.last else None)
        self._unfinished = [*(other for other in self._unfinished if not other.result.done.done()), take]
        return take

    def _amend(self, command: Command, takes: list[TakeResult]) -> Path:
        try:
            path = amend(command, self.settings.record_path, takes)
        except (DataError, OSError) as error:
            self.report(f"cannot {command.event.name.lower()}: {explain(error)}")
            raise DataError(explain(error)) from None
        self.changed.set()
        return path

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
        self.obey(Command(Event.SHUTDOWN, command.labels, ended=command.ended, reason=command.reason))
        takes = [take for take in self._unfinished if not take.result.done.done()]
        if timeout_s is not None:
            for take in takes:
                take.deadline.set()
        futures: list[Future[Any]] = [take.result.done for take in takes]
        wait([*futures, self._amender.submit(lambda: None)], timeout_s)
        self._encoders.shut_down()
        for executor in (self._amender, self._label_saver):
            executor.shutdown(wait=False)
        return all(take.is_safe for take in takes)
