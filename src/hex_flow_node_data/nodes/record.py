"""hex-flow-data-record: records the topics of its remap into numbered episodes, and shows them live."""

from contextlib import closing
from dataclasses import replace

from ..errors import DataError
from ..launch.signals import Stop
from ..messages.topics import resolve_topics
from ..settings.nodes import RecordSettings
from ..terminal import log
from .desk.status_display import StatusDisplay
from .runtime import open_bus, run_node, wait_for_router
from .service import NODE_NAME, RecorderService, tune_process


def main() -> None:
    run_node(RecordSettings, _record)


def _record(settings: RecordSettings, stop: Stop) -> int:
    tune_process()
    settings = replace(settings, record_path=settings.record_path.absolute())
    remap = settings.recorded_remap
    if not (remap or settings.ros2_topics):
        raise DataError(
            'HEX_FLOW_REMAP names nothing to record; give topics such as {"left_arm_state": "robot/left_arm_state"}'
        )
    topics = resolve_topics(remap, settings.topic_types, settings.schema_path)
    bus = open_bus(settings, NODE_NAME)
    with closing(StatusDisplay()) as display:
        service = RecorderService(settings, bus, topics, display.show)
        if wait_for_router(bus, stop):
            log.info("ready: true on %s starts a take, false ends it", settings.key("record"))
        stop.wait()
        return 0 if service.close() else 1


if __name__ == "__main__":
    main()
