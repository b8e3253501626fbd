"""hex-flow's simulator stamps by its own clock, which falls behind, while commands are stamped by the host."""

import signal
import sys
import time

import numpy as np
import pytest

from hex_flow_node_data import Episode, export
from tests.support.datasets import rows
from tests.support.peers import peer
from tests.support.processes import BIN, cli

OPERATOR = """
import math, time
from hex_flow_node_data import encode
import zenoh
session = zenoh.open(zenoh.Config.from_json5('{mode: "client", connect: {endpoints: ["tcp/127.0.0.1:7447"]}}'))
gains = dict(mit_kp=[400, 400, 500, 200, 100, 100], mit_kd=[5, 5, 5, 5, 2, 2], lim_err=0.03)
while True:
    now_ns = time.perf_counter_ns()
    target = [0.5 * math.sin(now_ns / 1e9), -1.5, 3.0, 0.07, 0, 0]
    session.put("arm_ctrl", encode("HexArmCtrl", ts_ns=now_ns, ctrl_mode=2, jnt_pos=target, **gains))
    session.put("grip_ctrl", encode("HexGripCtrl", ts_ns=now_ns, ctrl_mode=2, jnt_pos=[0.5], mit_kp=[10], mit_kd=[0.5]))
    time.sleep(0.01)
"""
WAITER = """
import sys, zenoh
session = zenoh.open(zenoh.Config.from_json5('{mode: "client", connect: {endpoints: ["tcp/127.0.0.1:7447"]}}'))
for key in sys.argv[1:]:
    with session.declare_subscriber(key) as subscriber:
        subscriber.recv()
print("all heard", flush=True)
session.close()
"""


@pytest.mark.parametrize(("camera", "is_slowed"), [("usb", False), ("empty", True), ("empty", False)])
def test_each_action_is_sent_between_its_state_and_the_next(network, tmp_path, camera, is_slowed):
    topics = ["arm_state", "grip_state", "arm_ctrl", "grip_ctrl", *["color"] * (camera == "usb")]
    recorder = network.run(
        *(BIN / "hex-flow-data", "record", tmp_path / "takes", "--task", "wave"),
        *(f"--topic={name}={name}" for name in topics),
        terminal=True,
    )
    recorder.expect("ready:", 60)
    settings = {"HEADLESS": "true", "MUJOCO_GL": "osmesa", "SEN_TS": "true", "CAMERA_TYPE": camera}
    simulator = network.run(peer("ecosystem") / "bin/hex-flow-mujoco-archer-y6", **settings)
    network.run(sys.executable, "-c", OPERATOR)
    network.run(sys.executable, "-c", WAITER, *topics).expect("all heard", 180)
    recorder.type("s")
    recorder.expect("recording")
    end_s, random = time.monotonic() + (25 if camera == "usb" else 6), np.random.default_rng(0)
    while time.monotonic() < end_s:
        time.sleep(random.uniform(0.02, 0.3))
        if is_slowed:
            simulator.process.send_signal(signal.SIGSTOP)
            time.sleep(random.uniform(0.02, 0.2))
            simulator.process.send_signal(signal.SIGCONT)
    recorder.type("s")
    recorder.expect("saved")
    simulator.close()

    summary = export(tmp_path / "takes", tmp_path / "set", "lerobot", fps=30, jobs=1)
    episode, data = Episode(tmp_path / "takes/episode_000001.mcap"), rows(tmp_path / "set")
    seen_ms, sent_ms = (
        arrays["arrival_ns"][np.searchsorted(arrays["ts_ns"], data[f"source.{name}.ts_ns"])] / 1e6
        for name in ("arm_state", "arm_ctrl")
        for arrays in [episode.arrays(name)]
    )
    # An action is the last command before the next row, and a busy computer delays a few of either.
    assert np.quantile(np.abs(sent_ms[:-1] - seen_ms[1:]), 0.8) < 25 and np.mean(sent_ms > seen_ms - 15) > 0.95
    (verdict,) = cli("check", tmp_path / "takes", "--fps", 30, "--json").json["episodes"]
    assert (verdict["rows"]["count"], verdict["questions"]) == (summary["frames"], [])
    assert not is_slowed or any("ran at" in finding["detail"] for finding in verdict["findings"])
