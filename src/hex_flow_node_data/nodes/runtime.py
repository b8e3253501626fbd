"""What every node does around its work: settings, signals, logging and the exit."""

import logging
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn, TypeVar

from ..bus.config import check_remap
from ..bus.session import Bus
from ..errors import DataError, explain
from ..launch.signals import Stop
from ..settings.declare import declared
from ..settings.nodes import NodeSettings, PolicySettings, RecordSettings
from ..settings.spelling import read_settings
from ..terminal import LineFormatter, log, printable, table

S = TypeVar("S", bound=NodeSettings)

# Zenoh's thread waits this long for a busy one, which shows in arrival times. The default is 5 ms.
SWITCH_INTERVAL_S = 0.0005


class _Printer(logging.Handler):
    """Prints on a thread of its own, so that a paused terminal cannot hold up a take."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(LineFormatter())
        self._lines: queue.Queue[str] = queue.Queue(10_000)
        threading.Thread(target=self._print, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(self.format(record))

    def flush(self) -> None:
        deadline_s = time.monotonic() + 0.2
        while self._lines.unfinished_tasks and time.monotonic() < deadline_s:
            time.sleep(0.002)

    def _print(self) -> None:
        while True:
            line = self._lines.get()
            with suppress(OSError, ValueError):  # the terminal has hung up
                print(line, flush=True)
            self._lines.task_done()


def start_logging(level: int) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.handlers = [_Printer()]
    log.setLevel(level)
    log.propagate = False


def flush_log() -> None:
    for handler in log.handlers:
        handler.flush()


def leave(code: int, complaint: str = "") -> NoReturn:
    """Exits without waiting for other threads: one that a disk or a paused terminal holds up would never end."""
    flush_log()
    with suppress(OSError, ValueError):
        if complaint:
            print(f"error: {printable(complaint)}", file=sys.stderr, flush=True)
    os._exit(code)


def run_node(group: type[S], work: Callable[[S, Stop], int]) -> NoReturn:
    """The whole life of a node's process, whose signals, logging and exit it therefore takes over."""
    if sys.argv[1:]:
        if sys.argv[1] not in ("-h", "--help"):
            leave(2, f"unexpected argument {sys.argv[1]!r}: settings are environment variables; see --help")
        rows = [(name.upper(), item.default, item.meaning) for name, item in declared(group).items()]
        print(group.__doc__, "", *table(("variable", "default", "meaning"), rows), sep="\n", flush=True)
        leave(0)
    # Ctrl-Z may halt a replay, but a frozen recorder loses messages, and a frozen policy sends no hold.
    stop = Stop.on_signals(suspendable=group not in (RecordSettings, PolicySettings))
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        reading = read_settings(group, os.environ)
        check_remap(reading.settings.hex_flow_remap)
        start_logging(reading.settings.rust_log)
        for warning in reading.warnings:
            log.warning("%s", warning)
        code = work(reading.settings, stop)
    except (DataError, OSError) as error:
        leave(2, explain(error))
    except Exception:
        traceback.print_exc()
        leave(1)
    leave(code)


def open_bus(settings: NodeSettings, default_name: str) -> Bus:
    return Bus(settings.hex_flow_node_name or default_name, settings.zenoh_connect, settings.zenoh_config)


def wait_for_router(bus: Bus, stop: Stop) -> bool:
    """False if a stop came first."""
    while not bus.connected.wait(0.05):
        if stop.wait(0):
            return False
    return True


def ticks(rate_hz: float, stop: Stop) -> Iterator[None]:
    """Yields at a steady rate until stopped. Ticks that were missed are not made up."""
    due_s = time.monotonic()
    while not stop.wait(due_s - time.monotonic()):
        yield
        due_s = max(due_s + 1 / rate_hz, time.monotonic())
