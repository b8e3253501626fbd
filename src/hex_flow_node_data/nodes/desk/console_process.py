"""The console beside `demo` and `record`. It is a process of its own, so that the recorder stays lean."""

import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from ...errors import MissingExtraError, require
from ...launch.files import Node
from ...launch.launcher import print_line
from .status_display import StatusDisplay

START_S = 5.0  # how long an unattended take waits for it, since its start would compete with the take

_ADDRESS = re.compile(r"\[console\] +(Console: http\S+)")


class ConsoleProcess:
    """`nodes` is for a launcher: the console, or nothing if its extra is not installed. It is never required."""

    def __init__(self, folder: Path, remap: dict[str, str]) -> None:
        run = shlex.join([sys.executable, "-m", "hex_flow_node_data", "console", str(folder)])
        self.nodes = [Node("console", run, remap=remap)]
        try:
            require("console", "aiohttp", "uplot")
        except MissingExtraError as error:
            print_line(f"No console in the browser: {error}")
            self.nodes = []
        self.is_starting = bool(self.nodes)

    def watching(self, echo: Callable[[str], None], display: StatusDisplay | None) -> Callable[[str], None]:
        """The launcher's echo, which also keeps the console's address in view."""

        def echo_and_watch(line: str) -> None:
            echo(line)
            if match := _ADDRESS.match(line):
                self.is_starting = False
                if display:
                    display.set_note("console", match[1])

        return echo_and_watch
