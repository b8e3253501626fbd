"""A policy on hex-flow's own simulator: python -m tests.benchmarks.mujoco [TAKES ATTEMPTS]

It needs `.ci/peers ecosystem`.
A scripted operator pushes the cube onto the mark, in the mode `pose`. A policy is trained on those takes, and `run`
lets it try. The simulator has no signal for success, so this program looks where the cube is.
"""

import json
import sys
import tempfile
import time
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import yaml

from hex_flow_node_data import Samples, encode
from hex_flow_node_data.bus.session import Bus
from hex_flow_node_data.messages.topics import builtin_codec
from tests.support.peers import Namespace, peer
from tests.support.processes import BIN, ROOT, Process, cli, until
from tests.support.routers import OUR_ROUTER, as_ordinary_user

ENDPOINT = "tcp/127.0.0.1:7447"  # in a network of its own
FPS, HORIZON, PATIENCE_S = 20, 6, 15
MARK, MARK_M = np.array([0.6, 0]), 0.04  # its centre, and half its side
TILTED = [np.cos(0.4), 0, np.sin(0.4), 0]
GAINS = {"mit_kp": [400, 400, 500, 200, 100, 100], "mit_kd": [5, 5, 5, 5, 2, 2], "lim_err": 0.03}
PUSHING_HEIGHT_M, LEAD_M = 0.08, 0.008
ROBOT = {
    "parts": {
        "arm": {
            "kind": "pose",
            "state": ["arm_state.pose_pos", "arm_state.pose_quat"],
            "command": ["arm_ctrl.pose_pos", "arm_ctrl.pose_quat"],
        }
    }
}
# The simulator stands still while the machine is busy, so its last state holds.
RECIPE = {"fps": FPS, "max_hold_s": 2, "robot": ROBOT, "features": {"observation.cube": ["obj_pose.pose_pos"]}}


class Simulator:
    def __init__(self):
        self.bus, self._latest = Bus("operator", [ENDPOINT]), {}
        for key in ("arm_state", "obj_pose"):
            self.bus.subscribe(key, lambda sample, key=key: self._latest.update({key: sample.payload.to_bytes()}))
        self._out = {key: self.bus.publisher(key) for key in ("arm_ctrl", "grip_ctrl", "reset")}
        self.bus.start()
        until(lambda: len(self._latest) == 2, 120, "the simulator")

    @property
    def tip(self):
        return np.array(builtin_codec("HexArmState").decode(self._latest["arm_state"])["pose_pos"])

    @property
    def cube(self):
        return np.array(builtin_codec("HexPoseState").decode(self._latest["obj_pose"])["pose_pos"])

    @property
    def is_solved(self):
        return bool(np.abs(self.cube[:2] - MARK).max() < MARK_M / 2)

    def command(self, target):
        """And waits for a step."""
        self.target = target
        fields = {"ts_ns": time.perf_counter_ns(), "ctrl_mode": "pose", "pose_pos": target, "pose_quat": TILTED}
        self._out["arm_ctrl"].put(encode("HexArmCtrl", **fields, **GAINS))
        time.sleep(1 / FPS)

    def take(self, step):
        """Calls `step` until the cube is on the mark, or the time is up."""
        self.bus.ask("record/cmd", b'{"op": "start"}', 20)
        deadline_s = time.monotonic() + PATIENCE_S
        while not self.is_solved and time.monotonic() < deadline_s:
            step()
        stop = {"op": "stop", "outcome": "success" if self.is_solved else "failure"}
        self.bus.ask("record/cmd", json.dumps(stop).encode(), 20)

    def set_up(self, random):
        """The cube at its place, and the closed gripper at a new one."""
        start = random.uniform((0.33, -0.06, 0.14), (0.40, 0.06, 0.2))
        grip = encode("HexGripCtrl", ts_ns=1, ctrl_mode="pos", jnt_pos=[1.3], mit_kp=[10], mit_kd=[0.5], lim_err=0.1)
        self._out["grip_ctrl"].put(grip)
        self.command(start)
        self._out["reset"].put(b"\1")
        for step in range(60 * FPS):
            self.command(start)
            if step > FPS and np.abs(self.tip - start).max() < 0.01:
                return
        raise TimeoutError(f"the arm is at {self.tip}, and does not reach {start}")


def operators_target(tip, cube, random):
    """Goes down behind the cube, and pushes as far as it is lined up. `tip` is the last target."""
    off_line = np.array([0, cube[1] + 0.3 * (cube[1] - MARK[1]) - tip[1], PUSHING_HEIGHT_M - tip[2]])
    lined_up = np.exp(-(off_line @ off_line) / 0.02**2)
    move = off_line + np.array([cube[0] - 0.07 + 0.08 * lined_up - tip[0], 0, 0])
    return tip + move * min(1, LEAD_M / np.linalg.norm(move)) + random.normal(0, 0.0015, 3)


def situation(row):
    return row["observation.state"][:3] - row["observation.cube"]


def train(folder):
    """The policy is a kernel regression, so training only gathers what it looks up."""
    samples = Samples(folder, RECIPE, outcome="success", action_horizon=HORIZON)
    rows = [row for row in map(samples.__getitem__, range(len(samples))) if not row["action_is_pad"].any()]
    targets = [row["action"][:, :3] - row["observation.cube"] for row in rows]
    np.savez("model.npz", situations=[situation(row) for row in rows], targets=targets)
    Path("recipe.yml").write_text(yaml.safe_dump(samples.recipe, sort_keys=False))
    print(f"trained on {len(rows)} rows of {len(samples.episode_ends)} successful takes", flush=True)


@cache
def model():
    return dict(np.load("model.npz"))


def act(observation):
    distances = ((model()["situations"] - situation(observation)) ** 2).sum(axis=1)
    weights = np.exp((distances.min() - distances) / 0.008**2)
    targets = np.tensordot(weights / weights.sum(), model()["targets"], 1)
    return np.hstack([observation["observation.cube"] + targets, np.tile(TILTED, (HORIZON, 1))])


def recording(*arguments):
    process = Process(BIN / "hex-flow-data", *arguments, ZENOH_CONNECT=ENDPOINT, FOXGLOVE_ENABLE="no")
    process.expect("ready: there is no terminal", 60)
    return closing(process)


def main(takes, attempts):
    simulator, random = Simulator(), np.random.default_rng(0)
    with recording("record", "takes", *(f"--topic={key}={key}" for key in ("arm_state", "obj_pose", "arm_ctrl"))):
        for _ in range(takes):
            simulator.set_up(random)
            simulator.take(lambda: simulator.command(operators_target(simulator.target, simulator.cube, random)))
    train("takes")
    with recording("run", "attempts", "--policy", f"{__spec__.name}:act", "--recipe", "recipe.yml", "--send") as run:
        for _ in range(attempts):
            simulator.set_up(random)
            simulator.take(lambda: time.sleep(1 / FPS))
    print(*(line for line in run.output.splitlines() if "error" in line), sep="\n")
    print(cli("info", "attempts", "--by", "policy").out, flush=True)


if __name__ == "__main__" and sys.argv[1:2] == ["inside"]:
    main(*map(int, sys.argv[2:]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, closing(Namespace()) as network:
        user = as_ordinary_user()
        network.run(*user, sys.executable, "-c", OUR_ROUTER, ENDPOINT, "lo").expect("routing")
        simulation = {"HEADLESS": "true", "MUJOCO_GL": "osmesa", "CAMERA_TYPE": "empty", "STATE_RATE": 500}
        network.run(*user, peer("ecosystem") / "bin/hex-flow-mujoco-archer-y6", **simulation)
        command = "env", "-C", scratch, sys.executable, "-m", __spec__.name, "inside", *(sys.argv[1:] or (20, 10))
        inside = network.run(*user, *command, PYTHONPATH=ROOT, ZENOH_CONNECT=ENDPOINT)
        code = inside.wait(3600)
        print(inside.output)
        sys.exit(code)
