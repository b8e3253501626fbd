"""`hex-flow-data run` before a stand-in arm."""

import pickle
import re

import numpy as np
import psutil
import yaml

from hex_flow_node_data import Episode, Samples
from hex_flow_node_data.messages.images.compression import Codecs

from . import wire
from .arm import Arm, demonstrate
from .episodes import START_NS, motion, moving_command, stream, write_episode
from .processes import ROOT, until

POLICIES = ROOT / "tests/support/policies.py"
PATIENT = {"max_hold_s": 2}  # a busy machine must not pass for a silent sensor


def write_recipe(path, takes, recipe=PATIENT):
    path.write_text(yaml.safe_dump(Samples(takes, recipe).recipe, sort_keys=False))
    return path


def arms_recipe(folder, recipe=PATIENT, **command):
    return write_recipe(folder / "recipe.yml", demonstrate(folder / "demonstrations", **command), recipe)


def start_run(desk, recipe, *options, policy=f"{POLICIES}:act", **settings):
    arguments = ("run", desk.folder, "--policy", policy, "--recipe", recipe, *options)
    return desk.run("hex-flow-data", *arguments, FOXGLOVE_ENABLE="no", MIN_FREE_MB=1, **settings)


def turning_episode(folder, sign):
    """Its hand turns by 230°, and the quaternion flips as it goes. Each frame is another, and is stored exactly."""

    def state(number, ts_ns):
        half_turn = (ts_ns - START_NS) / 1e9
        quaternion = sign * (-1) ** (number // 37) * np.array([np.cos(half_turn), 0, np.sin(half_turn), 0])
        return wire.arm_state(ts_ns, jnt_pos=motion(ts_ns), pose_quat=quaternion)

    def frame(number, ts_ns):
        return wire.image(ts_ns, np.random.default_rng(number).integers(0, 256, (48, 64, 3), np.uint8))

    messages = stream("arm_state", state, 100, 2.3) + stream("arm_ctrl", moving_command, 100, 2.3)
    messages += stream("head_color", frame, 20, 2, start_s=0.057, delay_ms=100)
    return write_episode(folder, messages, codecs=Codecs("png"))


def replay_to(desk, run, episode):
    """Once for `run` to warm up on, and once in a take."""
    remap = {"arm_state": "arm/arm_state", "head_color": "head/head_color"}
    settings = {"MCAP_PATH": episode, "HEX_FLOW_REMAP": remap, "ENABLE_COLOR": 1, "WAIT_FOR_SUBSCRIBERS_S": 30}
    beginning = desk.run("hex-flow-data-replay", END_S=0.18, LOOP=1, **settings)
    run.expect("ready: there is no terminal", 120)
    beginning.close()
    desk.ask("record/cmd", op="start")
    assert desk.run("hex-flow-data-replay", **settings).wait() == 0
    assert run.stop() == 0, run.output


def load_all(path):
    with open(path, "rb") as file:
        return [pickle.load(file) for _ in iter(file.peek, b"")]


class Rollouts:
    def __init__(self, desk, recipe, *options, **settings):
        self.desk, self.arm = desk, Arm(desk)
        self.run = start_run(desk, recipe, *options, **settings)
        self.run.expect("ready: there is no terminal", 60)
        self._number = 0

    def tell(self, op, **arguments):
        reply = self.desk.ask("record/cmd", op=op, **arguments)
        assert reply["ok"], (reply, self.run.output)
        return reply

    def begin(self, task, commands=3):
        """From where the arm has stood for a while. Returns once it has had that many commands."""
        for received in self.arm.commands.values():
            received.clear()
        self.start = self.arm.place["arm"]
        self._number = self.tell("start", task=task)["episode"]
        self.more(commands)

    def more(self, count):
        wanted = len(self.commands) + count
        until(lambda: len(self.commands) >= wanted, what=lambda: self.run.output)

    @property
    def commands(self):
        return self.arm.commands["arm"]

    @property
    def targets(self):
        return np.array([self.start, *(command.target for command in self.commands)])

    def held(self):
        """Waits for the hold of both parts."""
        parts = self.arm.commands.values()
        until(lambda: all(part and part[-1].is_hold for part in parts), what=lambda: self.run.output)

    def episode(self):
        return Episode(self.desk.episode(self._number).path)

    def failure(self):
        self.held()
        labels = self.episode().labels
        assert labels["outcome"] == "failure"
        return labels["note"]

    def worker(self):
        return psutil.Process(int(re.search(r"policy reset in process (\d+)", self.run.output)[1]))
