"""A replay's progress line, and its keys when it has a terminal to itself."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import DataError
from ..launch.signals import Stop
from ..replaying.control import Control, ReplayStatus
from ..terminal import log, printable
from .runtime import flush_log
from .tty import is_foreground, read_keys, single_keys

KEYS = "[space] pause  [.] step  [←/→] seek  [+/-] speed  [q] quit"
_SEEK_S = 5.0
_LINE_S = 5.0  # between two lines of progress, where there is no terminal
_ARROWS = {"\x1b[C": 1, "\x1bOC": 1, "\x1b[D": -1, "\x1bOD": -1}  # right and left, in both of a terminal's modes


def progress(status: ReplayStatus) -> str:
    done = round(20 * status["position_s"] / status["duration_s"]) if status["duration_s"] else 0
    speed = f"{status['speed']:g}x" if status["speed"] else "unpaced"
    return printable(
        f"{status['state']:7} [{'#' * done:-<20}] {status['position_s']:.1f}/{status['duration_s']:.1f} s "
        f"{speed} {Path(status['path'] or '').name}"
    )


def _press(key: str, control: Control, stop: Stop) -> None:
    status = control.status()
    if key == " ":
        control.obey("resume" if status["state"] == "paused" else "pause")
    elif key == ".":
        control.obey("step")
    elif key in _ARROWS:
        control.obey("seek", to_s=max(status["position_s"] + _ARROWS[key] * _SEEK_S, 0))
    elif key in ("+", "=", "-"):
        control.obey("speed", speed=min(max(status["speed"] * (0.5 if key == "-" else 2) or 1, 1 / 64), 64))
    elif key.lower() == "q":
        stop.request()


@contextmanager
def console(control: Control, stop: Stop) -> Iterator[None]:
    done = threading.Event()

    def log_progress() -> None:
        while not done.wait(_LINE_S):
            log.info("%s", progress(control.status()))

    def read() -> None:
        with suppress(EOFError):
            while not done.is_set():
                for key in read_keys(0, 0.1):
                    try:
                        _press(key, control, stop)
                    except DataError as error:
                        log.warning("%s", error)

    with ExitStack() as stack:
        # Under a launcher the output is a pipe, and the keys belong to the keyboard node.
        interactive = os.isatty(0) and os.isatty(1) and is_foreground(0)
        if interactive:
            from rich.live import Live
            from rich.text import Text

            flush_log()
            stack.enter_context(single_keys(0))
            stack.enter_context(suppress(OSError))  # the terminal may hang up
            stack.enter_context(
                Live(get_renderable=lambda: Text(f"{progress(control.status())}\n{KEYS}"), transient=True)
            )
        threading.Thread(target=read if interactive else log_progress, name="console", daemon=True).start()
        stack.callback(done.set)
        yield
