"""Behind our router, a stalled subscriber harms nobody, and what must be delivered still is."""

import signal
import sys
import time

import numpy as np
import pytest

from hex_flow_node_data import Episode
from tests.support import episodes, wire
from tests.support.desk import config
from tests.support.episodes import write_episode
from tests.support.processes import until
from tests.support.routers import as_ordinary_user, start_our_router

BLOCK_CAMERA = """
import sys, time, zenoh
session = zenoh.open(zenoh.Config.from_json5(sys.argv[1]))
camera = session.declare_publisher("robot/head_color", congestion_control=zenoh.CongestionControl.BLOCK)
for number in range(10**6):
    camera.put(bytes(1280 * 720 * 3))
    print("frame", number, flush=True)
    time.sleep(1 / 30)
"""


@pytest.fixture
def desk(bare_desk):
    start_our_router(bare_desk)
    return bare_desk


def test_a_suspended_recorder_holds_up_neither_a_blocking_camera_nor_commands(desk):
    """Without the router's rule both stand still until Zenoh cuts the recorder off. The benchmark times the gap."""
    recorder = desk.recorder(["head_color", "left_arm_ctrl"], before=as_ordinary_user())
    camera = desk.run(*as_ordinary_user(), sys.executable, "-c", BLOCK_CAMERA, config("client", desk.endpoint))
    commands = desk.listen("robot/left_arm_ctrl")
    remap = {"left_arm_ctrl": "robot/left_arm_ctrl"}
    desk.run("hex-flow-data-record-test", HEX_FLOW_REMAP=remap, RATE_HZ=100)
    until(lambda: commands and "frame" in camera.output)
    recorder.process.send_signal(signal.SIGSTOP)
    frames, sent_s = camera.output.count("\n"), [time.monotonic()]
    for count in range(1, 21):  # 55 MB, which is more than all the buffers on the way hold
        until(lambda count=count: camera.output.count("\n") >= frames + count)
        sent_s.append(time.monotonic())
    recorder.process.send_signal(signal.SIGCONT)
    assert np.diff(sent_s).max() < 2
    assert np.diff([heard_s for *_, heard_s in commands]).max() < 2


@pytest.mark.slow
def test_unpaced_replay_of_large_frames_to_a_slow_subscriber_loses_nothing(desk, tmp_path):
    frames = episodes.stream("head_color", lambda n, ts: wire.image(ts, wire.picture(n, 1280, 720)), 30, 0.6)
    path = write_episode(tmp_path, frames + episodes.stream("left_arm_state", episodes.moving_state, 30, 0.6))
    samples = desk.listen("robot/*", delay_s=0.06)
    remap = {name: f"robot/{name}" for name in ("head_color", "left_arm_state")}
    assert desk.run("hex-flow-data-replay", MCAP_PATH=path, HEX_FLOW_REMAP=remap, SPEED=0, ENABLE_COLOR=1).wait() == 0
    expected = sorted(f"robot/{message.topic}" for message in Episode(path).messages())
    until(lambda: sorted(key for key, *_ in samples) == expected, what=lambda: f"{len(samples)} of {len(expected)}")


def test_blocking_commands_wait_for_a_suspended_recorder_and_none_is_lost(desk):
    recorder = desk.recorder(["target_cmd"])
    desk.ask(op="start")
    recorder.process.send_signal(signal.SIGSTOP)
    desk.run("sh", "-c", f"sleep 1; kill -CONT {recorder.pid}")
    for _ in range(10_000):  # 30 MB
        desk.put("target_cmd", bytes(3000))
    desk.ask(op="stop")
    assert len(desk.episode().messages["target_cmd"]) == 10_000
