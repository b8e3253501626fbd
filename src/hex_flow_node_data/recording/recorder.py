"""Routes arrivals and commands to takes.

Both pass one lock in the order that they came, which is what makes an episode's edges exact. Nothing
under that lock touches the disk.
"""

import os
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Protocol, SupportsBytes

from ..episodes.folder import ensure_writable
from ..episodes.labels import merge_labels
from ..episodes.manifest import new_manifest, package_version, topic_counts
from ..errors import DataError, explain, require, suggest
from ..messages.codec import MAX_MESSAGE_BYTES
from ..messages.compression import Codecs
from ..messages.json_form import check_depth
from ..messages.topics import check_topic_name
from ..settings.nodes import RecordSettings
from ..terminal import Throttle, log
from ..timing.now import open_clock
from .commands import Command
from .history import TakeResult, amend
from .intake import OVERHEAD_BYTES, Budget, Earlier, PreRoll
from .machine import Action, Event, State, step
from .pipeline import Pipeline
from .streams import Arrival, Stream, Uncopied
from .take import Hooks, SourceMetadata, Take

SILENT_NS = 1_200_000_000  # a little over the period of a 1 Hz topic
_MAX_ENCODERS = 16
_new_tuple = tuple.__new__  # makes a NamedTuple in half the time of its constructor

Reply = Future[Path | None] | Future[Path]  # the episode's path, once a command has taken effect on the disk


class Tap(Protocol):
    """The live view, as the recorder sees it."""

    @property
    def watched(self) -> frozenset[str]: ...

    def add(self, stream: Stream) -> None: ...

    def offer(self, name: str, payload: Any) -> None: ...


class Recorder:
    def __init__(self, settings: RecordSettings) -> None:
        check_depth(settings.metadata, "METADATA")
        if settings.color_codec == "h264":
            require("video", "av")
            import av  # noqa: F401 - loading it during the first take would stall intake
        package_version()  # read from disk now rather than under the lock
        self.settings = settings
        self.clock = open_clock(settings.hex_ptp_clock)
        ensure_writable(settings.record_path, "RECORD_PATH")
        self.streams: dict[str, Stream] = {}
        self.live: Tap | None = None
        self.risks: Callable[[], list[str]] = list
        self.source_metadata: SourceMetadata = lambda _: {}
        self.take: Take | None = None
        self.last: Take | None = None
        self.history: list[TakeResult] = []  # of the takes that have been stopped
        self.error: str | None = None
        self.error_count = 0
        self.changed = threading.Event()
        self.warnings = Throttle()
        self.budget = Budget(settings.queue_mb * 2**20)
        self._state = State.IDLE
        self._lock = threading.Lock()
        self._now_ns = 0
        self._opened_ns = 0  # of the running take
        self._unfinished: list[Take] = []
        self._pre_roll = PreRoll(settings.pre_roll_s, self.budget) if settings.pre_roll_s else None
        self._codecs = Codecs(settings.color_codec, settings.depth_codec, settings.jpeg_quality)
        self._encoders = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_ENCODERS), "encode")
        # Two threads, since amending an episode waits for its closing, and the running take's labels must not.
        self._amender = ThreadPoolExecutor(1, "amend")
        self._label_saver = ThreadPoolExecutor(1, "label")

    # For sources. None of these blocks.

    def add_stream(self, stream: Stream) -> None:
        with self._lock:
            if stream.name in self.streams:
                raise DataError(f"two topics are named {stream.name!r}; rename one")
            check_topic_name(stream.name, self.streams)
            self.streams = {**self.streams, stream.name: stream}  # a new dict, since other threads walk this one
            if self.take:
                self.take.pipeline.add_lane(stream)
            live = self.live
        if live:
            live.add(stream)

    def put(
        self,
        stream: Stream,
        payload: Any,
        attachment: bytes | None = None,
        *,
        size: int | None = None,
        waited_ns: int = 0,
    ) -> None:
        """`payload` is whatever the stream's encoder takes, or None for a message that could not be read.

        `size` is needed for a payload that has no length. `waited_ns` is how long ago it reached this machine.
        """
        if size is None:
            size = len(payload or b"")
        if attachment:
            size += len(attachment)
        if size > MAX_MESSAGE_BYTES:
            payload, attachment, size = None, None, 0
        with self._lock:
            time_ns = self._tick()
            if waited_ns > 0:
                time_ns = max(time_ns - waited_ns, (stream.heard_ns or 0) + 1, self._opened_ns)
            stream.heard_ns = time_ns
            stream.count += 1
            arrival = _new_tuple(Arrival, (stream, time_ns, payload, attachment, size + OVERHEAD_BYTES))
            if self.take:
                self.take.pipeline.put(arrival)
            elif self._pre_roll:
                self._pre_roll.put(arrival)
            elif not stream.to_frame:
                stream.last = arrival
        if self.live and stream.name in self.live.watched and payload is not None:
            self.live.offer(stream.name, payload)

    def put_latched(self, stream: Stream, payload: Any, identity: Hashable, *, size: int | None = None) -> None:
        """As `put`, for a message that belongs in every take until another of its `identity` replaces it."""
        charged_bytes = (len(payload) if size is None else size) + OVERHEAD_BYTES
        with self._lock:
            stream.heard_ns = time_ns = self._tick()
            stream.count += 1
            stream.latched[identity] = arrival = Arrival(stream, time_ns, payload, None, charged_bytes)
            if self.take:
                self.take.pipeline.put(arrival)
                self.take.pipeline.latched_count += 1
        if self.live and stream.name in self.live.watched:
            self.live.offer(stream.name, payload)

    def hear(self, stream: Stream, payload: SupportsBytes) -> bool:
        """Notes a large message without copying it, if nobody wants its bytes now. If this returns False, `put` it."""
        with self._lock:
            if self.take or self._pre_roll or (self.live and stream.name in self.live.watched):
                return False
            stream.heard_ns = time_ns = self._tick()
            stream.count += 1
            if not stream.to_frame:
                stream.last = Arrival(stream, time_ns, Uncopied(payload), None, 0)
        return True

    def count_lost(self, stream: Stream, count: int) -> None:
        """Messages that were published and never arrived."""
        with self._lock:
            if self.take:
                self.take.pipeline.lanes[stream.name].lost += count

    def _tick(self) -> int:
        """Strictly increasing even if a PTP clock is stepped back, so that time order is arrival order."""
        now_ns = self.clock.now_ns()
        self._now_ns = now_ns if now_ns > self._now_ns else self._now_ns + 1
        return self._now_ns

    # For whoever controls it.

    def obey(self, command: Command, only: Take | None = None) -> Reply | None:
        """Acts at once. Raises DataError for a refusal.

        With `only`, nothing happens unless that take is the running one.
        """
        with self._lock:
            if only and only is not self.take:
                return None
            state, action = step(self._state, command.event)
            if command.episode and not (self.take and self.take.name == command.episode):
                state, action = self._state, Action.LABEL_LAST
            reply = self._act(action, command)
            self._state = state
        if action is not Action.NOTHING:
            self.changed.set()
        return reply

    def _act(self, action: Action, command: Command) -> Reply | None:
        if action is Action.OPEN:
            return self._open(command).result.opened
        if action in (Action.LABEL_LAST, Action.DISCARD_LAST):
            return self._amender.submit(self._amend, command, list(self.history))
        take = self.take
        if take is None or action is Action.NOTHING:
            return None
        has_news = take.labels.note(command, self._tick())
        if action is Action.LABEL_RUNNING:
            return self._label_saver.submit(take.save_labels if has_news else take.result.opened.result)
        take.close(command, self._tick(), discarded=action is Action.CLOSE_AND_DISCARD)
        if has_news or take.result.discarded:  # closing may take long
            self._label_saver.submit(take.save_labels)
        self.take, self.last = None, take
        self.history.append(take.result)
        return take.result.done

    def show_live(self, live: Tap) -> None:
        with self._lock:
            self.live, streams = live, self.streams
        for stream in streams.values():
            live.add(stream)

    def check_required_topics(self) -> None:
        if unknown := set(self.settings.required_topics) - self.streams.keys():
            name = min(unknown)
            raise DataError(f"REQUIRED_TOPICS names {name!r}, which is not recorded; {suggest(name, self.streams)}")

    def silent(self, names: Iterable[str]) -> list[str]:
        since_ns = self.clock.now_ns() - SILENT_NS
        streams = [self.streams[name] for name in names]
        return [s.name for s in streams if not s.latched and (s.heard_ns is None or s.heard_ns < since_ns)]

    def _open(self, command: Command) -> Take:
        if silent := self.silent(self.settings.required_topics):
            raise DataError(f"cannot start a take: REQUIRED_TOPICS are silent: {', '.join(silent)}")
        now_ns, offset_ns = self._tick(), self.clock.unix_offset_ns()
        earlier = self._pre_roll.drain(now_ns) if self._pre_roll else Earlier([], False)
        self._opened_ns = start_ns = min((arrival.time_ns for arrival in earlier.arrivals), default=now_ns)
        if earlier.shortened:
            log.warning("the pre-roll holds only %.1f s; raise QUEUE_MB", (now_ns - start_ns) / 1e9)
        manifest = new_manifest(
            start_ns=start_ns + offset_ns,
            clock_source=self.clock.source,
            clock_offset_ns=offset_ns,
            task=self.settings.task,
            metadata=self.settings.metadata,
            topics={name: topic_counts(0) for name in self.streams},
        )
        if self.settings.hex_ptp_clock:  # some nodes stamp with the monotonic clock all the same
            manifest["monotonic_offset_ns"] = open_clock(None).unix_offset_ns()
        pipeline = Pipeline(self.budget, self._encoders, self._codecs, offset_ns, self.warnings)
        for stream in self.streams.values():
            pipeline.add_lane(stream)
            for arrival in stream.latched.values():
                pipeline.put(arrival._replace(time_ns=start_ns))
                pipeline.latched_count += 1
        for arrival in earlier.arrivals:
            pipeline.put(arrival)
        hooks = Hooks(lambda take, fault: self.obey(fault, only=take), self.report, self.source_metadata)
        self.take = take = Take(self.settings, merge_labels(manifest, command.labels), pipeline, now_ns, hooks)
        take.result.opened.add_done_callback(lambda _: self.changed.set())
        take.result.done.add_done_callback(lambda _: self.changed.set())
        take.begin(self.last.result.opened if self.last else None)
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
                take.hurry()
        futures: list[Future[Any]] = [take.result.done for take in takes]
        wait([*futures, self._amender.submit(lambda: None)], timeout_s)
        for executor in (self._encoders, self._amender, self._label_saver):
            executor.shutdown(wait=False)
        return all(take.is_safe for take in takes)
