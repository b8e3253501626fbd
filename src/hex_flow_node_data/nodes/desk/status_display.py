"""A recorder's status for the operator: a live table on a terminal, plain lines otherwise."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from ...bus.session import Bus, Sample
from ...episodes.folder.names import episode_name
from ...launch.files import Node
from ...launch.launcher import print_line
from ...recording.pipeline.intake import SILENT_NS
from ...recording.status.message import Status, TopicStatus
from ...settings.declare import load
from ...settings.nodes import NodeSettings
from ...terminal import log, printable, table
from ..runtime import flush_log

if TYPE_CHECKING:
    from rich.console import RenderableType

STATUS_PREFIX = "status: "
_LINE_S = 5.0  # between two lines during a take, where there is no terminal


def is_silent(topic: TopicStatus) -> bool:
    return topic["age_s"] is None or topic["age_s"] > SILENT_NS / 1e9


def headline(status: Status) -> str:
    parts = ["idle"]
    if status["state"] == "recording":
        parts = [f"recording {episode_name(status['episode'] or 0)}", f"{status['elapsed_s']:.0f} s"]
    if status["free_mb"] is not None:
        parts.append(f"{status['free_mb'] / 1024:.1f} GB free")
    if status["minutes_left"] is not None:
        parts.append(f"room for {status['minutes_left']:.0f} min")
    return ", ".join(parts)


def _is_missed(topic: TopicStatus) -> bool:
    """A topic that may be sent on change is missed only until it has been heard."""
    return topic["age_s"] is None or (is_silent(topic) and not topic.get("on_change"))


def without_status_of(recorder: Node) -> Callable[[str], None]:
    """A launcher's echo, for when it shows that recorder's table itself."""
    status_line = re.compile(
        rf"\[{re.escape(printable(recorder.name))}\] +{STATUS_PREFIX}(idle|recording episode_\S+)(,|$)"
    )

    def echo(line: str) -> None:
        if not status_line.match(line):
            print_line(line)

    return echo


def recorder_among(nodes: Sequence[Node]) -> Node | None:
    """The recorder whose table a launch shows: the only one, if this is a terminal."""
    found = [node for node in nodes if re.search(r"hex-flow-data-record(\s|$)", node.run) and not node.hidden]
    return found[0] if len(found) == 1 and sys.stdout.isatty() else None


@contextmanager
def following(recorder: Node, environment: Mapping[str, str]) -> Iterator[None]:
    settings = load(NodeSettings, {**environment, **recorder.env})
    with (
        closing(StatusDisplay()) as display,
        closing(Bus("launch", settings.zenoh_connect, settings.zenoh_config)) as bus,
    ):

        def receive(sample: Sample) -> None:
            with suppress(ValueError, KeyError, TypeError):
                if (status := json.loads(sample.payload.to_bytes()))["node"] == recorder.name:
                    display.show(status)

        bus.subscribe(f"{recorder.remap.get('record', 'record')}/status", receive)
        bus.start()
        yield


class StatusDisplay:
    def __init__(self) -> None:
        self._notes: dict[str, str] = {}
        self._shown: tuple[str, int | None] | None = None
        self._line_due_s = 0.0
        self._status: Status | None = None
        self._live = None
        if sys.stdout.isatty():
            from rich.live import Live

            flush_log()
            # Drawn by rich's own thread, so a paused terminal holds up nobody.
            self._live = Live(get_renderable=self._render, refresh_per_second=4, transient=True)
            self._live.start()

    def set_note(self, name: str, text: str, *, logged: bool = False) -> None:
        """A line above the table. Where there is no table, a `logged` one is printed whenever it changes."""
        if logged and not self._live and text != self._notes.get(name):
            log.info("%s", text)
        self._notes = {**self._notes, name: text}  # a new dict, since rich's thread walks this one

    def show(self, status: Status) -> None:
        self._status = status
        recording = status["state"] == "recording"
        state = (status["state"], status["episode"] if recording else None)
        if not self._live and (state != self._shown or (recording and time.monotonic() > self._line_due_s)):
            self._shown, self._line_due_s = state, time.monotonic() + _LINE_S
            topics = status["topics"].values()
            heard, dropped = sum(not _is_missed(t) for t in topics), sum(t["dropped"] for t in topics)
            details = f", {heard} of {len(topics)} topics heard, {dropped} dropped" if recording else ""
            log.info("%s%s%s", STATUS_PREFIX, headline(status), details)

    def close(self) -> None:
        if self._live:
            flush_log()
            with suppress(OSError):  # the terminal has hung up
                self._live.stop()

    def _render(self) -> "RenderableType":
        from rich.text import Text

        text = Text(no_wrap=True, overflow="ellipsis")
        if (status := self._status) is None:
            return text.append("waiting for the recorder")
        recording = status["state"] == "recording"
        text.append("\n").append(" ● REC " if recording else " ○ ", "bold white on red" if recording else "bold")
        text.append(f" {headline(status)}\n", "bold")
        for title, said in (("task", status.get("task")), ("subtask", status.get("subtask"))):
            if said:
                text.append(f"{title}: {printable(said)}\n")
        if status.get("intervening"):
            text.append("INTERVENTION\n", "bold black on yellow")
        if status["error"]:
            text.append(f"last error: {printable(status['error'])}\n", "red")
        if warning := status.get("warning"):
            text.append(f"{printable(warning)}\n", "yellow")
        for note in self._notes.values():
            text.append(f"{note}\n", "cyan")
        topics = status["topics"]
        rows = [
            (name, topic["hz"], topic["age_s"], topic["dropped"], topic["malformed"], topic.get("estimated_lost"))
            for name, topic in topics.items()
        ]
        header, *lines = table(("topic", "Hz", "age s", "dropped", "malformed", "lost (est.)"), rows)
        text.append(header, "dim")
        for line, topic in zip(lines, topics.values(), strict=True):
            style = "red" if topic["dropped"] or topic["malformed"] else "yellow" if _is_missed(topic) else ""
            text.append(f"\n{line}{'  silent' if _is_missed(topic) else ''}", style)
        return text
