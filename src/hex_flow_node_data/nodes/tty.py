"""Keys from a terminal, one at a time."""

import os
import re
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# An escape sequence is one key: the letters in it (F4 is ESC O S) are not presses.
_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|\x1b.|.", re.DOTALL)
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]*|O)?$")


def find_terminal() -> int | None:
    if os.isatty(0):
        return 0
    try:
        return os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        return None


def is_foreground(terminal: int) -> bool:
    """A background job that touches its terminal is suspended."""
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:
        return True  # not our controlling terminal, so job control does not apply


@contextmanager
def single_keys(terminal: int) -> Iterator[None]:
    """No echo and no waiting for Enter; Ctrl-C still works. The terminal is restored afterwards."""
    saved = termios.tcgetattr(terminal)
    tty.setcbreak(terminal, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):  # it has hung up
            termios.tcsetattr(terminal, termios.TCSANOW, saved)


def read_keys(terminal: int, timeout_s: float = 0.0) -> list[str]:
    """Raises EOFError once the terminal has hung up."""
    data = b""
    while select.select([terminal], [], [], 0.03 if data else timeout_s)[0]:
        try:
            piece = os.read(terminal, 1024)
        except OSError:
            piece = b""
        if not piece:
            raise EOFError
        data += piece
        if not _UNFINISHED.search(data):
            break
    return _KEY.findall(data.decode(errors="ignore"))
