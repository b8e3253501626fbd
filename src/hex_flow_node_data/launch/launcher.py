"""Runs nodes with prefixed logs, and stops them as hexflow does: last first, SIGTERM, then SIGKILL."""

import ctypes
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import termios
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ..errors import DataError
from ..terminal import printable
from .files import Node

_KILL_AFTER_S = 5.0  # as in hexflow
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~\n]|^\w+=|^(exec|exit|cd|source|\.)\s")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PR_SET_PDEATHSIG = 1
# The signal for the launcher's death reaches its own child alone, so a shell passes it on to the whole group.
_SHELL = ["/bin/sh", "-c", 'trap "kill 0" USR1; exec 3<&0; /bin/sh -c "$0" <&3 3<&- & wait $!']


def print_line(line: str) -> None:
    with suppress(OSError, ValueError):  # the terminal may be gone; the nodes must still be stopped
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


@dataclass
class _Running:
    node: Node
    process: subprocess.Popen[bytes]
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=10))
    reader: threading.Thread | None = None
    reported: bool = False


class Launcher:
    def __init__(
        self,
        nodes: Sequence[Node],
        environment: Mapping[str, str],
        echo: Callable[[str], None] = print_line,
        stdin: int | None = None,
    ) -> None:
        """Checks that every command exists, so that a mistake starts nothing."""
        # This environment's commands are found even if it has not been activated.
        path = os.pathsep.join((os.path.dirname(sys.executable), environment.get("PATH", os.defpath)))
        self.environment = {**environment, "PATH": path, "PYTHONUNBUFFERED": "1"}
        self._commands = [(node, self._command(node)) for node in nodes]
        self._echo = echo
        self._stdin = stdin
        self._width = max(len(node.name) for node in nodes)
        self._running: list[_Running] = []
        self._terminal = termios.tcgetattr(0) if os.isatty(0) else None
        self.failed = False

    def _command(self, node: Node) -> list[str]:
        if _SHELL_SYNTAX.search(node.run):
            return [*_SHELL, node.run]
        try:
            words = shlex.split(node.run)
        except ValueError as error:
            raise DataError(f"node {node.name!r}: run: {str(error).lower()}") from None
        if not shutil.which(words[0], path=node.env.get("PATH", self.environment["PATH"])):
            hint = f"; its build line is: {node.build}" if node.build else ""
            raise DataError(f"node {node.name!r}: run: the command {words[0]!r} is not installed{hint}")
        return words

    def __enter__(self) -> "Launcher":
        prctl = getattr(ctypes.CDLL(None), "prctl", None)
        try:
            for node, command in self._commands:
                identity = {"HEX_FLOW_NODE_NAME": node.name, "HEX_FLOW_REMAP": json.dumps(node.remap)}
                orphaned = signal.SIGUSR1 if command[:-1] == _SHELL else signal.SIGTERM
                process = subprocess.Popen(
                    command,
                    env=self.environment | identity | node.env,
                    stdin=self._stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    # Ctrl-C reaches the launcher alone, which keeps the order. If it is killed, nodes stop too.
                    start_new_session=True,
                    preexec_fn=partial(prctl, _PR_SET_PDEATHSIG, orphaned) if prctl else None,
                )
                running = _Running(node, process)
                running.reader = threading.Thread(target=self._relay, args=(running,), daemon=True)
                running.reader.start()
                self._running.append(running)
        except OSError as error:
            self.__exit__()
            raise DataError(f"node {node.name!r}: run: cannot start it: {error.strerror}") from None
        return self

    def say(self, text: str, name: str = "launch") -> None:
        self._echo(f"{f'[{printable(name)}]':<{self._width + 2}} {printable(text)}")

    def _relay(self, running: _Running) -> None:
        assert running.process.stdout
        with running.process.stdout as output:
            while data := output.readline(2**16):
                line = _COLOUR.sub("", data.decode(errors="replace")).rstrip().expandtabs()
                if running.node.hidden:
                    running.last_lines.append(line)
                else:
                    self.say(line, running.node.name)

    def is_over(self) -> bool:
        """Reports nodes that have exited. True once a required one has, or all."""
        over = False
        for running in self._running:
            if running.process.poll() is not None and not running.reported:
                self._report(running, stopped=False)
                over |= running.node.required
        if not over and all(running.reported for running in self._running):
            self.failed = any(running.process.returncode for running in self._running)
            return True
        return over

    def _report(self, running: _Running, *, stopped: bool) -> None:
        node, code = running.node, running.process.returncode
        running.reported = True
        if running.reader:
            running.reader.join(1.0)
        if stopped and code in (0, -signal.SIGTERM, 128 + signal.SIGTERM):
            return
        if code:
            for line in running.last_lines:
                self.say(line, node.name)
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        self.say(f"{node.name} {how}{'; it is required, so all nodes stop' if node.required and not stopped else ''}")
        self.failed |= node.required and code != 0

    def __exit__(self, *_: object) -> None:
        for running in reversed(self._running):
            if running.reported and not _signal_group(running.process, 0):
                continue
            _signal_group(running.process, signal.SIGTERM)
            deadline_s = time.monotonic() + _KILL_AFTER_S
            while (alive := _is_alive(running.process)) and time.monotonic() < deadline_s:
                time.sleep(0.01)
            if alive:
                self.say(f"{running.node.name} did not stop within {_KILL_AFTER_S:g} s")
            _signal_group(running.process, signal.SIGKILL)
            running.process.wait()
            if not running.reported:
                self._report(running, stopped=True)
        if self._terminal:
            with suppress(termios.error):  # a killed keyboard node could not restore it
                if termios.tcgetattr(0) != self._terminal:
                    termios.tcsetattr(0, termios.TCSANOW, self._terminal)


def _is_alive(process: subprocess.Popen[bytes]) -> bool:
    """A shell ends before its children do."""
    return process.poll() is None or _signal_group(process, 0)


def _signal_group(process: subprocess.Popen[bytes], number: int) -> bool:
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
