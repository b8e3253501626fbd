"""The policy's node beside `run` and `demo`."""

import json
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ...launch.files import Node
from ...launch.launcher import Launcher, print_line
from ...launch.signals import Stop

_WATCH_S = 0.05


class PolicyProcess:
    def __init__(
        self, policy: str, recipe: Path, *, send: bool, steps: int | None = None, keys: Mapping[str, str] | None = None
    ) -> None:
        """Refuses a recipe that cannot be run, before anything starts."""
        from ...policy.commands import refuse_unsafe_messages
        from ...policy.plan import make_plan
        from ...policy.wiring import proposed_topics

        plan = make_plan(recipe, send=send)
        refuse_unsafe_messages(plan)
        topics = plan.recorded
        self.topics = set(topics)
        self.remap = {name: topic.key for name, topic in topics.items() if topic.key}  # what a take has to hold
        self.remap |= {name: name for name in proposed_topics(plan).values()}
        self.types = {name: topic.type for name, topic in topics.items() if topic.key and topic.type}
        self.ros2_topics = [name for name, topic in topics.items() if not topic.key]
        # Each is set, so that no variable of the shell can make it send.
        self._settings = {
            "POLICY": policy,
            "POLICY_RECIPE": str(recipe),
            "POLICY_SEND": json.dumps(send),
            "POLICY_STEPS": str(steps or ""),
            "POLICY_KEYS": json.dumps(dict(keys or {})),
        }
        self.is_ready = False
        self.has_failed = False  # whether the policy has failed a take
        self.exit_code = 0  # for the command, if the node has ended by itself

    def node(self, remap: dict[str, str]) -> Node:
        run = shlex.join([sys.executable, "-m", "hex_flow_node_data.nodes.policy"])
        return Node("policy", run, required=True, remap=remap, env=self._settings)

    def watching(self, echo: Callable[[str], None]) -> Callable[[str], None]:
        """The launcher's echo, which also follows what the node says."""
        from ...policy.driver import READY, TAKE_FAILED

        def echo_and_watch(line: str) -> None:
            echo(line)
            self.is_ready |= bool(re.match(rf"\[policy\] +{READY}", line))
            self.has_failed |= bool(re.match(rf"\[policy\] +error: {TAKE_FAILED}", line))

        return echo_and_watch

    @contextmanager
    def running(self, remap: dict[str, str], environment: Mapping[str, str], stop: Stop) -> Iterator[None]:
        """Enters once the policy is ready, or a stop has been requested. The node's own end requests one."""
        leaving = threading.Event()

        def watch() -> None:
            while not leaving.wait(_WATCH_S):
                if launcher.is_over():
                    self.exit_code = 1 if self.is_ready else 2
                    stop.request()
                    return

        with Launcher([self.node(remap)], environment, self.watching(print_line), subprocess.DEVNULL) as launcher:
            watcher = threading.Thread(target=watch, name="policy", daemon=True)
            watcher.start()
            try:
                while not (self.is_ready or stop.wait(_WATCH_S)):
                    pass
                yield
            finally:
                leaving.set()
                watcher.join()
