"""Keys from a terminal, one at a time."""

import os
import re
import select
import termios
import time
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# A terminal sends no release. This outlasts the usual delay before a held key starts to repeat.
HOLD_S = 0.7
_REPEAT_S = 0.12  # longer than the time between a held key's repeats, and shorter than that between two presses
_SEQUENCE_S = 0.03  # the rest of an escape sequence comes within this; else the key was Esc itself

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
    while select.select([terminal], [], [], _SEQUENCE_S if data else timeout_s)[0]:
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


class Presses:
    """A terminal's keys without the repeats of one that is held down."""

    def __init__(self, terminal: int) -> None:
        self._terminal = terminal
        self._waiting: deque[str] = deque()
        self._last_key = ""
        self._last_s = 0.0
        self._repeating = False

    def read(self, timeout_s: float) -> Iterator[str]:
        """Raises EOFError once the terminal has hung up."""
        self._waiting += read_keys(self._terminal, timeout_s)
        while self._waiting:
            key, pause_s = self._waiting.popleft(), time.monotonic() - self._last_s
            is_again = key == self._last_key and pause_s < HOLD_S
            self._repeating = is_again and ((self._repeating and pause_s < _REPEAT_S) or self._comes_again(key))
            self._last_key, self._last_s = key, time.monotonic()
            if not self._repeating:
                yield key

    def _comes_again(self, key: str) -> bool:
        """A held key's first repeat looks like a second press, until the next one follows it closely."""
        if not self._waiting:
            self._waiting += read_keys(self._terminal, _REPEAT_S)
        return bool(self._waiting) and self._waiting[0] == key
