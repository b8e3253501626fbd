"""`record(...)`: the recorder's pipeline and file format, from Python."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..bus.config import check_remap
from ..bus.session import Bus
from ..errors import DataError, explain
from ..messages.json.documents import plain
from ..messages.topics import check_topic_name, resolve_topics
from ..settings.declare import load, to_environment
from ..settings.nodes import RecordSettings
from ..terminal import Throttle
from ..timing.causality import lineage
from . import commands
from .commands import Command
from .machine import Event
from .recorder import Recorder
from .sources.logged import LoggedTopics
from .sources.source import Source, start_sources
from .status.monitor import Monitor
from .take.take import Take

# Where the robot is and what its clock is are facts of the machine, so these come from the environment.
_INHERITED = ("ZENOH_CONNECT", "ZENOH_CONFIG", "HEX_PTP_CLOCK")
_FLUSH_S = 1.0  # at the end, for messages that are still on their way


class ScriptTake:
    """The take that is being recorded."""

    def __init__(self, recorder: Recorder, take: Take, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._recorder = recorder
        self._take = take
        self._topics = LoggedTopics(recorder, take.manifest["clock_offset_ns"])
        self._ending = threading.Event()
        self._pollers: list[threading.Thread] = []

    @property
    def path(self) -> Path | None:
        """The episode, once the block has ended. None if the take was empty."""
        return self._take.result.path

    @property
    def recording(self) -> bool:
        """False once a time limit or a full disk has ended the take."""
        return self._recorder.take is self._take

    def log(
        self,
        name: str,
        data: Any,
        ts_ns: int | None = None,
        *,
        source: tuple[str, int] | bytes | None = None,
        command_id: int | str | None = None,
    ) -> None:
        """Records a dict of numbers and arrays, or an image: RGB or grey uint8, or uint16 depth.

        The data is copied. `source` is the observation that a command came from, as (topic, ts_ns).
        """
        if self._take.result.done.done() and self._ending.is_set():
            raise DataError(f"cannot log {name}: the take has ended")
        if isinstance(source, bytes):
            attachment: bytes | None = source
        elif source is not None and not (isinstance(source, tuple | list) and len(source) == 2):
            raise DataError(f"source must be (topic, ts_ns), not {source!r:.60}")
        else:
            topic, source_ns = source or (None, None)
            attachment = lineage(topic, source_ns, command_id) if source or command_id is not None else None
        self._topics.log(name, data, ts_ns, attachment)

    def poll(self, name: str, read: Callable[[], Any], hz: float) -> None:
        """Logs `read()` at its own rate, on a thread, until the take ends. None is skipped.

        A dict may carry the sensor's own stamp as `ts_ns`.
        """
        if not 0 < hz < 1e6:
            raise DataError(f"hz must be above 0, not {hz}")
        check_topic_name(name, self._recorder.streams)
        thread = threading.Thread(target=self._poll, args=(name, read, hz), name=f"poll {name}", daemon=True)
        self._pollers.append(thread)
        thread.start()

    def label(
        self,
        outcome: str | None = None,
        *,
        task: str | None = None,
        quality: float | str | None = None,
        note: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        given = {"outcome": outcome, "task": task, "quality": quality, "note": note, "metadata": metadata}
        if any(value is not None for value in given.values()):
            self._command(commands.label(**_plain(given)))

    def mark(self, text: str | None = None) -> None:
        """Begins a subtask, which lasts until the next mark or the end of the take."""
        self._command(commands.mark(text))

    def intervene(self, on: bool = True) -> None:
        """Says whether a person has taken over. It may be called with the same value again and again."""
        self._command(commands.intervene(bool(on)))

    def discard(self) -> None:
        """Ends the take and moves it to `discarded/`."""
        self._command(commands.discard())

    def _command(self, command: Command) -> None:
        """Returns once it is on the disk."""
        if self._ending.is_set():
            raise DataError("the take has ended; use hex-flow-data label on its file")
        if reply := self._recorder.obey(command):
            reply.result()

    def _poll(self, name: str, read: Callable[[], Any], hz: float) -> None:
        warnings, start_s, tick = Throttle(), time.monotonic(), 0
        while not self._ending.wait(max(start_s + tick / hz - time.monotonic(), 0)):
            try:
                if (data := read()) is not None and not self._ending.is_set():
                    self.log(name, data)
            except Exception as error:  # one bad reading must not end the take, nor pass unseen
                self._topics.fail(name)
                warnings.warn("", f"{name}: a reading failed, and counts as malformed: {explain(error)}")
            # Ticks lie on a fixed grid. One that is a little late is made up; a longer stall is a gap.
            tick = max(tick + 1, int((time.monotonic() - start_s) * hz) - 1)

    def _end(self, command: Command, trace: str | None = None) -> None:
        self._ending.set()
        for thread in self._pollers:
            thread.join(1.0)
        self._topics.count_failures()
        if self.recording:
            for source in self._sources:
                source.flush(_FLUSH_S)
            self._take.manifest["traceback"] = trace
        elif command.labels:  # the take ended earlier, so its manifest is written
            self._recorder.obey(Command(Event.LABEL, command.labels | {"metadata": {"traceback": trace}}))
        self._take.waits_for_disk = False
        self._recorder.shut_down(command, None)


@contextmanager
def record(
    folder: str | PathLike[str],
    topics: Mapping[str, str] | None = None,
    task: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    *,
    timeout_s: float = 5.0,
    ros2_topics: Sequence[str] | None = None,
    **settings: Any,
) -> Iterator[ScriptTake]:
    """Records one take into the next episode of `folder`.

    `topics` maps names to the Zenoh keys to subscribe to, and `ros2_topics` lists ROS 2 topics. Entering waits
    `timeout_s` for them. Further arguments are the recorder's settings in lower case, such as `color_codec="h264"`.
    """
    arguments = {"record_path": Path(folder).expanduser().absolute(), "task": task, **settings}
    arguments |= _plain({"metadata": metadata, "ros2_topics": ros2_topics or None})
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    config = load(RecordSettings, inherited | to_environment(RecordSettings, arguments))
    remap = dict(topics or {})
    check_remap(remap)
    subscribed = resolve_topics(remap, config.topic_types, config.schema_path)
    recorder = Recorder(config)
    with ExitStack() as stack:
        bus = Bus("record", config.zenoh_connect, config.zenoh_config) if subscribed else None
        sources = start_sources(recorder, bus, subscribed)
        for source in sources:
            stack.callback(source.close)
        if bus:
            stack.callback(bus.close)
            bus.start()
        for source in sources:
            source.wait_until_ready(timeout_s)
        stack.callback(Monitor(recorder, "record").stop)
        recorder.obey(commands.start())
        take = recorder.take or recorder.last
        assert take
        take.result.opened.result()
        handle = ScriptTake(recorder, take, sources)
        try:
            yield handle
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                handle._end(Command(Event.SHUTDOWN))
            else:
                callers_frames = error.__traceback__ and error.__traceback__.tb_next
                trace = "".join(traceback.format_exception(type(error), error, callers_frames))
                reason = f"{type(error).__name__}: {error}"
                handle._end(Command(Event.SHUTDOWN, {"outcome": "failure"}, ended="exception", reason=reason), trace)
            raise
        handle._end(Command(Event.SHUTDOWN))
        take.result.done.result()
        if take.fault:
            raise DataError(f"{take.result.path} ended early, and holds what came before: {take.fault.reason}")


def _plain(arguments: Mapping[str, Any]) -> dict[str, Any]:
    copies = {}
    for name, value in arguments.items():
        try:
            copies[name] = plain(value)
        except (DataError, TypeError) as error:
            raise DataError(f"{name} cannot be stored: {error}") from None
    return copies
