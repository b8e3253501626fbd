"""A recorder with its sources, its status and its live view: what the node and `hex-flow-data record` share."""

import gc
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import orjson

from ..bus.session import Bus
from ..bus.tuning import receive_on_the_polling_threads
from ..episodes.folder.names import unfinished_paths
from ..errors import DataError
from ..jobs.own_process import keep_freed_memory
from ..live.server import Server
from ..live.view import LiveView
from ..messages.spec import Decoding, Origin, Role, TopicSpec
from ..recording.commands import Command
from ..recording.machine import Event
from ..recording.pipeline.streams import Stream
from ..recording.recorder import Recorder
from ..recording.remote_control import subscribe_controls
from ..recording.sources.source import start_sources
from ..recording.status.message import Status
from ..recording.status.monitor import Monitor
from ..settings.nodes import RecordSettings
from ..terminal import log, table
from .runtime import SWITCH_INTERVAL_S

NODE_NAME = "data_record"
_CLOSING_S = 4.5  # the launcher kills after 5 s; only a disk that hangs needs more than 3
_FLUSH_S = 0.25  # for what was sent just before the signal


class _LiveTap:
    """Hands a recorder's streams to the live view."""

    def __init__(self, view: LiveView) -> None:
        self.view = view
        self.offer = view.offer

    @property
    def watched(self) -> frozenset[str]:
        return self.view.watched

    def add(self, stream: Stream) -> None:
        spec = stream.spec
        if spec.origin is Origin.ZENOH and spec.decoding is not Decoding.JSON:
            self.view.add_wire(spec)
        elif stream.to_frame:
            self.view.add_camera(spec, stream.to_frame)
        else:
            self.view.add_values(lambda: stream.spec, stream.encode, partial(_latched_payloads, stream))


def _latched_payloads(stream: Stream) -> list[object]:
    return [arrival.payload for arrival in stream.latched.copy().values()]  # a copy, since its source may add one


class RecorderService:
    """It publishes nothing but its status."""

    def __init__(
        self,
        settings: RecordSettings,
        bus: Bus,
        topics: Sequence[TopicSpec],
        show: Callable[[Status], None],
        declared_hz: Mapping[str, float] | None = None,
        *,
        discovers: bool = False,
    ) -> None:
        """Starts the bus. `topics` are Zenoh's, and `show` gets each status."""
        self.recorder = Recorder(settings, declared_hz)
        self._bus = bus
        self._show = show
        self._statuses = bus.publisher(f"{settings.key('record')}/status")
        self._sources = start_sources(self.recorder, bus, topics, discovers=discovers)
        subscribe_controls(bus, self.recorder, settings.key("record"))
        _announce(settings, [stream.spec for stream in self.recorder.streams.values()])
        name = settings.hex_flow_node_name or NODE_NAME
        self._live: LiveView | None = None
        self.live_url = self._serve(name) if settings.foxglove_enable else None
        self._recovery = _recover_orphans(settings)
        bus.start()
        self._monitor = Monitor(self.recorder, name, self._publish, self.live_url)

    def _serve(self, name: str) -> str | None:
        settings, clock = self.recorder.settings, self.recorder.clock
        try:
            server = Server(name, settings.foxglove_host, settings.foxglove_port, origins=settings.foxglove_origins)
        except DataError as error:
            log.warning("%s; recording goes on without the live view", error)
            return None
        log.info("live view: open %s in Foxglove", server.url)
        offset_ns = clock.unix_offset_ns()
        self._live = LiveView(server, (), lambda: clock.now_ns() + offset_ns)
        self.recorder.show_live(_LiveTap(self._live))
        return server.url

    def _publish(self, status: Status) -> None:
        self._statuses.put(orjson.dumps(status))
        self._show(status)
        if self._live:
            self._live.show_status(status)
        if self._recovery and self._recovery.poll() is not None:
            self._recovery = None

    @property
    def is_connected(self) -> bool:
        return self._bus.connected.is_set()

    def wait_until_ready(self, timeout_s: float) -> None:
        """Raises DataError if a topic stays silent."""
        for source in self._sources:
            source.wait_until_ready(timeout_s)

    def close(self) -> bool:
        """Ends any take. Returns whether every file was finished."""
        if recovery := self._recovery:
            recovery.terminate()
        if self.recorder.take:
            for source in self._sources:
                source.flush(_FLUSH_S)
        safe = self.recorder.shut_down(Command(Event.SHUTDOWN, ended="signal"), _CLOSING_S - _FLUSH_S)
        self._monitor.stop()
        for source in self._sources:
            source.close()
        self._bus.close(0.2)
        if not safe:
            log.error("a take could not be finished; its .partial file is recovered at the next start")
        return safe


def tune_process() -> None:
    """Call it before any use of Zenoh. `record()` runs in the user's process, and leaves that as it is."""
    receive_on_the_polling_threads()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # Waiting messages form no cycles, yet by default every 700th would start a search for some.
    gc.set_threshold(50_000)
    keep_freed_memory()


def _announce(settings: RecordSettings, topics: Sequence[TopicSpec]) -> None:
    def row(topic: TopicSpec) -> tuple[str, str | None, str | None, str]:
        if topic.is_image:
            stored_as = settings.depth_codec if topic.role is Role.DEPTH else settings.color_codec
        elif topic.decoding is Decoding.BYTES:
            stored_as = "bytes"
        else:
            stored_as = settings.state_format if topic.table and topic.origin is Origin.ZENOH else "json"
        kind = topic.table.name if topic.table else topic.ros.type
        return topic.name, "(ROS 2)" if topic.origin is Origin.ROS2 else topic.key, kind, stored_as

    log.info("episodes go to %s", settings.record_path)
    for line in table(("topic", "key", "type", "stored as"), map(row, topics)):
        log.info("  %s", line)
    if opaque := [topic.name for topic in topics if topic.decoding is Decoding.BYTES]:
        log.info("recorded as opaque bytes, since the name tells no type (see TOPIC_TYPES): %s", ", ".join(opaque))


def _recover_orphans(settings: RecordSettings) -> "subprocess.Popen[bytes] | None":
    """In a process of its own: a thread would compete with intake for the interpreter."""
    if not (paths := unfinished_paths(settings.record_path)):
        return None
    return subprocess.Popen([sys.executable, "-m", f"{__package__}.recover_orphans", *paths], stdin=subprocess.DEVNULL)
