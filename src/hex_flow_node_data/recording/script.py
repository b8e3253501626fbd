"""`record(...)`: the recorder's pipeline and file format, from Python."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..bus.config import check_remap
from ..bus.session import Bus
from ..episodes.labels import check_labels
from ..errors import DataError, explain, suggest
from ..messages.json_form import plain
from ..messages.topics import check_topic_name, resolve_topics
from ..settings.declare import load, to_environment
from ..settings.nodes import RecordSettings
from ..terminal import Throttle
from ..timing.causality import lineage
from .commands import Command
from .intake import Stream
from .logged import LoggedTopics
from .machine import Event
from .monitor import Monitor
from .recorder import Recorder
from .take import Take
from .wiring import subscribe_stream

# Where the robot is and what its clock is are facts of the machine, so these come from the environment.
_INHERITED = ("ZENOH_CONNECT", "ZENOH_CONFIG", "HEX_PTP_CLOCK")
_LISTEN_S = 1.0


class ScriptTake:
    """The take that is being recorded."""

    def __init__(self, recorder: Recorder, take: Take) -> None:
        self._recorder = recorder
        self._take = take
        self._topics = LoggedTopics(recorder, take.manifest["clock_offset_ns"])
        self._ending = threading.Event()
        self._pollers: list[threading.Thread] = []

    @property
    def path(self) -> Path | None:
        """The episode, once the block has ended. None if the take was empty."""
        return self._take.path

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
        if self._take.done.done() and self._ending.is_set():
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
        self._command(Command(Event.LABEL, check_labels(plain(given))))

    def discard(self) -> None:
        """Ends the take and moves it to `discarded/`."""
        self._command(Command(Event.DISCARD))

    def _command(self, command: Command) -> None:
        if self._ending.is_set():
            raise DataError("the take has ended; use hex-flow-data label on its file")
        if (outcome := self._recorder.obey(command)) and not self.recording:
            outcome.result()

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
    **settings: Any,
) -> Iterator[ScriptTake]:
    """Records one take into the next episode of `folder`.

    `topics` maps names to the Zenoh keys to subscribe to; entering waits `timeout_s` for each. Further
    arguments are the recorder's settings in lower case, such as `color_codec="h264"`.
    """
    arguments = {"record_path": Path(folder).expanduser().absolute(), "task": task, **settings}
    arguments["metadata"] = None if metadata is None else plain(metadata)
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    config = load(RecordSettings, inherited | to_environment(RecordSettings, arguments))
    remap = dict(topics or {})
    check_remap(remap)
    subscribed = resolve_topics(remap, config.topic_types, config.schema_path)
    recorder = Recorder(config, [Stream.of(topic, config.state_format) for topic in subscribed])
    with ExitStack() as stack:
        if subscribed:
            bus = Bus("record", config.zenoh_connect, config.zenoh_config)
            stack.callback(bus.close)
            for stream in recorder.streams.values():
                subscribe_stream(bus, recorder, stream)
            bus.start()
            _wait_for_topics(bus, recorder, timeout_s)
        stack.callback(Monitor(recorder, "record").stop)
        recorder.obey(Command(Event.START))
        take = recorder.take or recorder.last
        assert take
        take.opened.result()
        handle = ScriptTake(recorder, take)
        try:
            yield handle
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                handle._end(Command(Event.SHUTDOWN))
            else:
                trace = "".join(
                    traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
                )
                handle._end(
                    Command(Event.SHUTDOWN, {"outcome": "failure"}, "exception", f"{type(error).__name__}: {error}"),
                    trace,
                )
            raise
        handle._end(Command(Event.SHUTDOWN))
        take.done.result()
        if take.fault:
            raise DataError(f"{take.path} ended early, and holds what came before: {take.fault.reason}")


def _wait_for_topics(bus: Bus, recorder: Recorder, timeout_s: float) -> None:
    bus.wait_for_router(max(timeout_s, 2.0))
    deadline_s = time.monotonic() + timeout_s
    while silent := [stream for stream in recorder.streams.values() if stream.heard_ns is None]:
        if time.monotonic() > deadline_s:
            published = bus.published_keys(_LISTEN_S)
            names = ", ".join(f"{stream.name} ({stream.metadata['key']})" for stream in silent)
            hint = suggest(silent[0].metadata["key"], published)
            raise DataError(
                f"no message came within {timeout_s:g} s on {names}; "
                f"being published: {', '.join(published) or 'nothing'}" + (f"; {hint}" if hint.endswith("?") else "")
            )
        time.sleep(0.005)
