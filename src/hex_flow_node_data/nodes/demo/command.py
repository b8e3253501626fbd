"""The demo: a robot, a keyboard, the test node and the recorder as separate processes on a private router."""

import json
import os
import pty
import shlex
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from ...bus.router import Router, free_endpoint
from ...bus.session import Bus, Sample
from ...episodes.folder.names import ensure_writable
from ...errors import DataError
from ...launch.files import Node
from ...launch.launcher import Launcher, print_line
from ...launch.signals import Stop
from ...recording.status.message import Status
from ...settings.declare import load
from ...settings.nodes import NO_COMMANDS, RecordTestSettings
from ..desk.console_process import START_S, ConsoleProcess
from ..desk.policy_process import PolicyProcess
from ..desk.status_display import StatusDisplay, is_silent, without_status_of
from ..record_test import key_help
from ..tty import HOLD_S, is_foreground

_KEYS = {"KEY_SUCCESS": "y", "KEY_FAILURE": "n", "KEY_DISCARD": "d", "KEY_MARK": "m", "KEY_INTERVENE": "i"}
_RECORD_KEY = "demo/record"
_UNATTENDED_S = 5.0  # the length of the take, where there is no terminal to end it
_SETTING_UP_S = 0.15  # between two takes, until the camera shows the new start
_TIMEOUT_S = 60.0  # for each step, with room for a slow machine


class _Scene(NamedTuple):
    robot: str  # the module
    task: str
    topics: tuple[str, ...]
    ends_takes: bool  # its robot knows when an attempt has succeeded or failed


_PARTS = [f"{side}_{part}" for part in ("arm", "grip") for side in ("left", "right")]
_WAVE_TOPICS = (*(f"{part}_state" for part in _PARTS), "head_color", "head_depth", *(f"{p}_ctrl" for p in _PARTS))
_SCENES = {
    "wave": _Scene("demo.wave_robot", "wave both arms", _WAVE_TOPICS, ends_takes=False),
    "push": _Scene(
        "demo.push_robot", "push the disc onto the mark", ("arm_state", "top_color", "arm_ctrl"), ends_takes=True
    ),
}


def _nodes(scene: _Scene, folder: Path, port: int, policy: PolicyProcess | None) -> list[Node]:
    """The recorder is the last but for a policy, which has to stop first."""

    def node(name: str, module: str, remap: dict[str, str], env: dict[str, str], hidden: bool = False) -> Node:
        run = shlex.join([sys.executable, "-m", f"hex_flow_node_data.nodes.{module}"])
        return Node(name, run, required=True, hidden=hidden, remap=remap, env=env)

    robot = {name: f"demo/{name}" for name in scene.topics}
    controls = {"keys": "demo/teleop_keyboard", "record": _RECORD_KEY}
    recording = {"RECORD_PATH": str(folder), "FOXGLOVE_PORT": str(port), "TASK": os.environ.get("TASK", scene.task)}
    if policy and (foreign := policy.topics - robot.keys()):
        raise DataError(
            f"the recipe has the topic {min(foreign)}, which the demo lacks; train on takes of --scene push"
        )
    followed = robot | {"record": _RECORD_KEY}
    return [
        node("robot", scene.robot, followed, {"PUSH_OPERATOR": json.dumps(policy is None)}, hidden=True),
        node("keyboard", "keyboard", {"teleop_keyboard": controls["keys"]}, {}, hidden=True),
        node("test", "record_test", controls, _KEYS | NO_COMMANDS, hidden=True),
        node("recorder", "record", robot | controls, recording),
        *([policy.node(followed)] if policy else []),
    ]


def _usable_port(wanted: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", wanted))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run_demo(
    folder: Path, seconds: float | None, port: int, scene_name: str, takes: int | None, policy: PolicyProcess | None
) -> int:
    scene = _SCENES[scene_name]
    ensure_writable(folder, "--out")
    attended = seconds is None and takes is None and os.isatty(0) and os.isatty(1) and is_foreground(0)
    endpoint, port = free_endpoint(), _usable_port(port)
    # Whatever the shell says about Zenoh or the test node must not lead these nodes anywhere else.
    foreign = ("ZENOH_", "HEX_", "RATE_HZ", "ARM_CTRL_MODE", "GRIP_CTRL_MODE", "FOXGLOVE_", "ROS2_TOPICS")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    keys_in, terminal = (None, None) if attended else pty.openpty()
    keys = f"{key_help(load(RecordTestSettings, _KEYS))}  [Ctrl-C] quit"
    nodes = _nodes(scene, folder, port, policy)
    recorder = next(node for node in nodes if node.name == "recorder")
    print_line(f"Foxglove: ws://127.0.0.1:{port}\nKeys: {keys}")
    console = ConsoleProcess(folder, recorder.remap)
    stop = Stop.on_signals()
    with ExitStack() as stack:
        display = stack.enter_context(closing(StatusDisplay())) if attended else None
        if display:
            display.set_note("keys", keys)
            display.set_note("viewer", f"Foxglove: ws://127.0.0.1:{port}")
        echo = console.watching(without_status_of(recorder), display)
        echo = policy.watching(echo) if policy else echo
        launcher = Launcher(nodes + console.nodes, environment | {"ZENOH_CONNECT": endpoint}, echo, terminal)
        stack.enter_context(closing(Router([endpoint], None)))
        session = _Session(stack.enter_context(closing(Bus("demo", [endpoint]))), launcher, stop)
        stack.enter_context(launcher)
        if policy:
            session.wait(lambda _: policy.is_ready, float("inf"))
        if not display:
            session.wait(lambda _: not console.is_starting, START_S)
        if display:
            session.on_status = display.show
            session.wait(lambda _: False, float("inf"))
        else:
            assert keys_in
            if takes or scene.ends_takes:
                is_done = session.record_many(takes or 1, seconds or (None if scene.ends_takes else _UNATTENDED_S))
            else:
                is_done = session.record_once(keys_in, seconds or _UNATTENDED_S)
            if not is_done and not stop.wait(0):
                error = session.status and session.status["error"]
                launcher.say(f"the demo made no episode: {error or 'a node did not come up'}")
                return 1
    return 1 if launcher.failed else 0


class _Session:
    def __init__(self, bus: Bus, launcher: Launcher, stop: Stop) -> None:
        self.status: Status | None = None
        self.on_status: Callable[[Status], None] = lambda _: None
        self._launcher = launcher
        self._stop = stop
        self._toggle = bus.publisher(_RECORD_KEY)
        bus.subscribe(f"{_RECORD_KEY}/status", self._receive)
        bus.start()

    def _receive(self, sample: Sample) -> None:
        with suppress(ValueError):
            self.status = status = json.loads(sample.payload.to_bytes())
            self.on_status(status)

    def wait(self, condition: Callable[[Status], object], timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not (self.status and condition(self.status)):
            if self._stop.wait(0.02) or time.monotonic() > deadline_s:
                return False
            if self._launcher.is_over():
                self._stop.request()
        return True

    def record_many(self, count: int, seconds: float | None) -> bool:
        """With no `seconds`, the robot ends each take."""
        for number in range(1, count + 1):
            if not self._record_next(seconds):
                return False
            assert self.status
            tally = ", ".join(f"{n} {outcome}" for outcome, n in self.status["tally"].items() if n)
            self._launcher.say(f"take {number} of {count}: {tally}", "demo")
        return True

    def _record_next(self, seconds: float | None) -> bool:
        def has_sensors(status: Status) -> bool:
            return not any(is_silent(topic) for topic in status["topics"].values() if topic["role"] != "command")

        if not self.wait(has_sensors, _TIMEOUT_S) or self._stop.wait(_SETTING_UP_S):
            return False
        assert self.status
        before, errors = self.status["last"], self.status["error_count"]

        def is_over(status: Status) -> bool:
            last = status["last"]
            return status["error_count"] > errors or bool(
                last and last["saved"] and last["path"] != (before and before["path"])
            )

        self._toggle.put(b"\1")
        if seconds and not self.wait(is_over, seconds):
            self._toggle.put(b"\0")
        return self.wait(is_over, _TIMEOUT_S) and self.status["error_count"] == errors

    def record_once(self, keys_in: int, seconds: float) -> bool:
        """Types S into the keyboard node's terminal, twice."""
        if not self.wait(lambda status: not any(map(is_silent, status["topics"].values())), _TIMEOUT_S):
            return False
        self._launcher.say(f"pressing S, and again in {seconds:g} s", "demo")
        os.write(keys_in, b"s")
        end_s = time.monotonic() + seconds
        if not self.wait(lambda status: status["state"] == "recording" or status["error"], _TIMEOUT_S):
            return False
        self.wait(lambda status: status["state"] != "recording", end_s - time.monotonic())
        if self.status and self.status["state"] == "recording" and seconds > HOLD_S + 0.25:
            os.write(keys_in, b"s")
        else:
            self._toggle.put(b"\0")  # the key still counts as held
        finished = self.wait(
            lambda status: status["error"] or (status["path"] and Path(status["path"]).exists()), _TIMEOUT_S
        )
        return finished and self.status is not None and not self.status["error"]
