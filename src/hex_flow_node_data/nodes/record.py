"""hex-flow-data-record: records the topics of its remap into numbered episodes, and shows them live."""

import subprocess
import sys
import time
from dataclasses import replace

import orjson

from ..episodes.folder import unfinished_paths
from ..errors import DataError
from ..launch.signals import Stop
from ..live.server import Server
from ..live.view import LiveView
from ..messages.spec import TopicSpec
from ..messages.topics import resolve_topics
from ..recording.commands import Command
from ..recording.intake import Stream
from ..recording.machine import Event
from ..recording.monitor import Monitor, Status
from ..recording.recorder import Recorder
from ..recording.wiring import subscribe_controls, subscribe_stream
from ..settings.nodes import RecordSettings
from ..terminal import log, table
from .allocator import keep_freed_memory
from .runtime import open_bus, run_node, wait_for_router
from .status_display import StatusDisplay

_NAME = "data_record"
_CLOSING_S = 4.5  # the launcher kills after 5 s; only a disk that hangs needs more than 3


def main() -> None:
    run_node(RecordSettings, _record)


def _record(settings: RecordSettings, stop: Stop) -> int:
    keep_freed_memory()
    settings = replace(settings, record_path=settings.record_path.absolute())
    remap = {name: key for name, key in settings.hex_flow_remap.items() if name != "record"}
    if not remap:
        raise DataError(
            'HEX_FLOW_REMAP names nothing to record; give topics such as {"left_arm_state": "robot/left_arm_state"}'
        )
    topics = resolve_topics(remap, settings.topic_types, settings.schema_path)
    bus = open_bus(settings, _NAME)
    record_key = settings.key("record")
    statuses = bus.publisher(f"{record_key}/status")
    recorder = Recorder(settings, [Stream.of(topic, settings.state_format) for topic in topics])
    _announce(settings, topics)
    live = _serve(settings, topics, recorder) if settings.foxglove_enable else None
    for stream in recorder.streams.values():
        subscribe_stream(bus, recorder, stream, live)
    subscribe_controls(bus, recorder, record_key)
    display = StatusDisplay()

    def publish(status: Status) -> None:
        statuses.put(orjson.dumps(status))
        display.show(status)
        if live:
            live.show_status(status)

    recovery = _recover_orphans(settings)
    bus.start()
    monitor = Monitor(recorder, settings.hex_flow_node_name or _NAME, publish)
    if wait_for_router(bus, stop):
        log.info("ready: true on %s starts a take, false ends it", record_key)
    while not stop.wait(1.0):
        if recovery and recovery.poll() is not None:
            recovery = None
    if recovery:
        recovery.terminate()
    time.sleep(0.02)  # what was sent just before the signal is still on its way
    safe = recorder.shut_down(Command(Event.SHUTDOWN, ended="signal"), _CLOSING_S)
    monitor.stop()
    display.close()
    bus.close(0.2)
    if not safe:
        log.error("a take could not be finished; its .partial file is recovered at the next start")
    return 0 if safe else 1


def _announce(settings: RecordSettings, topics: list[TopicSpec]) -> None:
    def stored_as(topic: TopicSpec) -> str:
        if topic.is_image:
            return settings.depth_codec if topic.name.endswith("depth") else settings.color_codec
        return settings.state_format if topic.table else "bytes"

    log.info("episodes go to %s", settings.record_path)
    rows = [(topic.name, topic.key, topic.table and topic.table.name, stored_as(topic)) for topic in topics]
    for line in table(("topic", "key", "type", "stored as"), rows):
        log.info("  %s", line)
    if opaque := [topic.name for topic in topics if topic.table is None]:
        log.info("recorded as opaque bytes, since the name tells no type (see TOPIC_TYPES): %s", ", ".join(opaque))


def _serve(settings: RecordSettings, topics: list[TopicSpec], recorder: Recorder) -> LiveView | None:
    try:
        server = Server(settings.hex_flow_node_name or _NAME, settings.foxglove_host, settings.foxglove_port)
    except DataError as error:
        log.warning("%s; recording goes on without the live view", error)
        return None
    log.info("live view: open %s in Foxglove", server.url)
    now_ns, offset_ns = recorder.clock.now_ns, recorder.clock.unix_offset_ns()
    return LiveView(server, topics, lambda: now_ns() + offset_ns)


def _recover_orphans(settings: RecordSettings) -> "subprocess.Popen[bytes] | None":
    """In a process of its own: a thread would compete with intake for the interpreter."""
    if not (paths := unfinished_paths(settings.record_path)):
        return None
    return subprocess.Popen([sys.executable, "-m", f"{__package__}.recover_orphans", *paths], stdin=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
