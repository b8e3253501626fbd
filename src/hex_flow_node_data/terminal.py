"""Text for people: tables and log lines in which users' text stays text."""

import logging
import re
import shlex
import time
from collections.abc import Callable, Hashable, Iterable, Sequence

log = logging.getLogger("hex_flow_node_data")

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
ARGUMENT = re.compile(r"`([a-z][a-z0-9_]*)(?:='([^`]*)'|=(\d+))?`")
_NUMBER = re.compile(r"-|-?[\d,.]+")


def printable(value: object) -> str:
    """The value as one line, with control characters spelled out."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(value))


def with_flags(text: str) -> str:
    """The library names its arguments as `max_hold_s` or `action='next-state'`; a command line calls them --flags."""
    return ARGUMENT.sub(lambda match: _flag(match[1], match[3] or match[2]), text)


def _flag(name: str, value: str | None) -> str:
    return "--" + name.replace("_", "-") + ("" if value is None else f" {shlex.quote(value)}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned lines that never wrap or cut a cell, so that they survive a pipe and a log prefix."""
    from rich.cells import cell_len  # a Chinese character takes two places

    def padded(cell: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if right else cell + space

    body = [[_cell(value) for value in row] for row in rows]
    columns = list(zip(header, *body, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [all(_NUMBER.fullmatch(cell) for cell in column[1:]) for column in columns]
    return ["  ".join(map(padded, row, widths, numeric)).rstrip() for row in (header, *body)]


def _cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    return f"{value:.1f}" if isinstance(value, float) else printable(value)


class LineFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level + printable(with_flags(record.message))


class Throttle:
    """Logs a warning at most once an interval for each key, and says how many it held back."""

    def __init__(self, interval_s: float = 5.0, now: Callable[[], float] = time.monotonic) -> None:
        self._interval_s = interval_s
        self._now = now
        self._seen: dict[Hashable, tuple[float, int]] = {}

    def warn(self, key: Hashable, message: str) -> None:
        now = self._now()
        quiet_until, held = self._seen.get(key, (now, 0))
        if now < quiet_until:
            self._seen[key] = (quiet_until, held + 1)
            return
        self._seen[key] = (now + self._interval_s, 0)
        log.warning("%s%s", message, f" (and {held} more since the last warning)" if held else "")
