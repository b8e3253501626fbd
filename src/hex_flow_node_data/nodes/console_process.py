"""The console beside `demo` and `record`. It is a process of its own, so that the recorder stays lean."""

import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from ..errors import MissingExtraError, require
from ..launch.files import Node
from ..launch.launcher import print_line

_ADDRESS = re.compile(r"\[console\] +(Console: http\S+)")


def console_nodes(folder: Path, remap: dict[str, str]) -> list[Node]:
    """One node, or none and a hint if its extra is not installed. The recorder goes on without it."""
    try:
        require("console", "aiohttp", "uplot")
    except MissingExtraError as error:
        print_line(f"No console in the browser: {error}")
        return []
    return [
        Node("console", shlex.join([sys.executable, "-m", "hex_flow_node_data", "console", str(folder)]), remap=remap)
    ]


def noting_address(echo: Callable[[str], None], note: Callable[[str], None]) -> Callable[[str], None]:
    """A launcher's echo that also hands the console's address to `note`."""

    def echo_and_note(line: str) -> None:
        if match := _ADDRESS.match(line):
            note(match[1])
        echo(line)

    return echo_and_note
