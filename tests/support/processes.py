"""Real processes, and waiting for what they do."""

import contextlib
import io
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
BIN = Path(sys.executable).parent
PUBLIC = Path(os.environ.get("HEX_PUBLIC_DATA", ROOT.parent / "shared/data/public"))


def until(condition, timeout_s=30, what=""):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out: {what() if callable(what) else what}"
        time.sleep(0.005)
    return result


def need(available, what):
    """Skips on a user's machine, and fails in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**settings):
    """The outer environment without any node's settings, plus these."""
    from hex_flow_node_data.settings import nodes
    from hex_flow_node_data.settings.declare import declared

    groups = (nodes.RecordSettings, nodes.RecordTestSettings, nodes.ReplaySettings, nodes.PolicySettings)
    ours = {name.upper() for group in groups for name in declared(group)}
    kept = {name: value for name, value in os.environ.items() if name not in ours}
    return kept | {name: json.dumps(v) if isinstance(v, dict | list) else str(v) for name, v in settings.items()}


class Process:
    def __init__(self, *command, terminal=False, cwd=None, **settings):
        program = BIN / command[0] if (BIN / command[0]).exists() else command[0]
        self.output = ""
        self._reading, theirs = pty.openpty() if terminal else os.pipe()
        self.terminal = os.dup(theirs) if terminal else None
        self.process = subprocess.Popen(
            [program, *map(str, command[1:])],
            env=environment(**({"TERM": "xterm"} | settings)),
            cwd=cwd,
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        self.pid = self.process.pid
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._reading, 65536):
                self.output += data.decode(errors="replace")

    def type(self, text):
        os.write(self._reading, text.encode())

    def expect(self, pattern, timeout_s=30):
        return until(
            lambda: re.search(pattern, self.output), timeout_s, lambda: f"{pattern!r} in\n{self.output[-4000:]}"
        )

    def wait(self, timeout_s=60):
        until(lambda: self.process.poll() is not None, timeout_s, lambda: self.output[-4000:])
        self._reader.join(0.2 if self.terminal else 5)
        return self.process.returncode

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()

    def close(self):
        if self.process.poll() is None:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def is_refusal(self, *words):
        assert self.code == 2, self
        assert len(self.err.strip().splitlines()) == 1, self
        assert all(word in self.err for word in words), self
        return True


def cli(*arguments):
    """`hex-flow-data`, in this process."""
    from hex_flow_node_data.cli.main import run
    from hex_flow_node_data.terminal import log

    out, err = io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run([str(argument) for argument in arguments])
    finally:
        log.handlers = []
    return Result(code, out.getvalue(), err.getvalue())


def cli_while_discarding(episode, opening, *arguments):
    """`hex-flow-data` as a process. Another discards `episode` just before its first, second or later `opening`."""
    program = f"""
import subprocess, sys
from hex_flow_node_data.cli.main import main
openings = []
def overtake(event, arguments):
    if event == "open" and str(arguments[0]) == {str(episode)!r}:
        openings.append(event)
        if len(openings) == {opening}:
            subprocess.run([{str(BIN / "hex-flow-data")!r}, "label", arguments[0], "--discard"], capture_output=True)
sys.addaudithook(overtake)
main()
"""
    done = subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)
