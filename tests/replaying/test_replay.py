import json
import math
import signal
import sys
import time
from itertools import islice

import numpy as np
import pytest

from hex_flow_node_data import Episode, import_bag, lineage, stream
from hex_flow_node_data.messages.images.frames import from_wire, to_pixels
from hex_flow_node_data.messages.topics import builtin_codec
from hex_flow_node_data.replaying.schedule import Playhead
from tests.support import episodes, wire
from tests.support.bags import EPOCH_NS, robot_messages, write_bag
from tests.support.datasets import number_in
from tests.support.episodes import START_NS, desk_messages, write_episode
from tests.support.processes import DATA, ROOT, until

ALL = ("left_arm_state", "left_arm_ctrl", "head_color", "head_depth")


def replay(desk, path, topics=(), **settings):
    remap = {name: f"robot/{name}" for name in topics}
    return desk.run("hex-flow-data-replay", MCAP_PATH=path, HEX_FLOW_REMAP=remap, **settings)


def stamps(samples, table="HexArmState"):
    return [builtin_codec(table).decode(payload)["ts_ns"] for _, payload, *_ in samples]


def test_the_playhead_does_not_drift_and_wakes_on_ticks():
    head = Playhead(2.0)
    head.move(1000, 50.0)
    assert head.due_s(1000 + 7200 * 10**9) == 3650.0
    assert head.wake_s(1000 + 10**6, 100) == 50.01
    head.change(51.0, paused=True)
    assert (head.position_ns(99.0), head.due_s(0)) == (1000 + 2 * 10**9, math.inf)
    head.change(60.0, paused=False, speed=1.0)
    assert head.due_s(1000 + 3 * 10**9) == 61.0


@pytest.mark.parametrize("state_format", ["json", "flatbuffer"])
def test_record_replay_record_gives_the_same_episode(desk, tmp_path, state_format):
    sparse = (
        "left_arm_state",
        START_NS,
        wire.message("HexArmState", ts_ns=7, jnt_pos=[math.nan] * 6),
        lineage("x", 1, 2),
    )
    source = write_episode(tmp_path / "source", [sparse, *desk_messages(0.5)], state_format)
    desk.recorder(ALL, STATE_FORMAT=state_format)
    desk.ask(op="start")
    node = replay(desk, source, ALL, ENABLE_COLOR=1, ENABLE_DEPTH=1, COLOR_ENCODING="jpg")
    assert node.wait() == 0
    assert "must begin at the episode's first pose" in node.output
    desk.toggle(False)
    first, second = type(again := desk.episode())(source), again
    for topic in (*ALL, "left_arm_state/lineage"):
        assert [m.data for m in second.messages[topic]] == [m.data for m in first.messages[topic]]
    assert Episode(second.path).duration_s == pytest.approx(0.49, abs=0.2)


def test_an_empty_remap_publishes_states_under_their_names_and_nothing_else(desk, episode_path):
    samples = desk.listen("**")
    write_episode(
        episode_path.parent,
        episodes.stream("obj_pose", lambda _, ts: wire.message("HexPoseState", pose_pos=[1, 2, 3]), 10, 0.2),
    )
    assert replay(desk, episode_path.parent, SPEED=0).wait() == 0
    until(lambda: len(samples) >= 103)
    assert [key for key, *_ in samples if not key.startswith("hfmd")] == ["left_arm_state"] * 100 + ["obj_pose"] * 2


def test_unpaced_replay_into_a_slow_subscriber_delivers_everything_in_order(desk):
    path = DATA / "legacy/moving_arms.mcap"
    topics = ["left_arm_state", "head_color", "head_depth"]
    node = replay(desk, path, [*topics, "obj_pose"], SPEED=0, ENABLE_COLOR=1, ENABLE_DEPTH=1, WAIT_FOR_SUBSCRIBERS_S=30)
    node.expect("listening")
    samples = desk.listen("robot/*", delay_s=0.004)
    assert node.wait() == 0
    assert "obj_pose is not in the episode" in node.output
    expected = list(Episode(path).messages(topics))
    until(lambda: len(samples) == len(expected))
    assert [key for key, *_ in samples] == [f"robot/{message.topic}" for message in expected]
    for (_, payload, *_), message in zip(samples, expected, strict=True):
        if message.topic != "left_arm_state":
            frame = from_wire(payload)
            assert frame.format in ("bgr8", "mono16")
            assert np.array_equal(to_pixels(frame), message.data)


def test_a_window_loops_with_none_skipped_at_a_slow_wake_rate(desk, episode_path):
    samples = desk.listen("robot/*")
    node = replay(desk, episode_path, ["left_arm_state"], START_S=0.2, END_S=0.5, LOOP="on", RATE_HZ=7)
    until(lambda: len(samples) >= 60)
    assert node.stop() == 0
    assert stamps(samples[:60]) == [START_NS + n * 10**7 for n in range(20, 50)] * 2


def test_restamping_keeps_lineage_and_a_non_finite_command_is_never_sent(desk, tmp_path):
    messages = [
        ("left_arm_state", START_NS, wire.arm_state(5)),
        ("left_arm_ctrl", START_NS + 1, wire.arm_ctrl(6, math.nan)),
        ("left_arm_ctrl", START_NS + 2, wire.arm_ctrl(7, math.inf)),
        ("left_arm_ctrl", START_NS + 3, wire.arm_ctrl(8), lineage("left_arm_state", 5, 1)),
    ]
    samples, before = desk.listen("robot/*"), time.perf_counter_ns()
    node = replay(desk, write_episode(tmp_path, messages, "flatbuffer"), ALL[:2], RESTAMP="true")
    assert node.wait() == 0
    state, command = until(lambda: len(samples) == 2 and samples)
    assert before < stamps([state])[0] == json.loads(command[2])["source_ts_ns"] < time.perf_counter_ns()
    assert builtin_codec("HexArmCtrl").decode(command[1])["jnt_pos"] == (0.5,) * 6
    assert "the command is not finite" in node.output


@pytest.mark.parametrize("settings", [{"LOOP": 1}, {"START_S": 0.1}, {"SPEED": 2}, {"SPEED": 0}, {}])
def test_what_makes_a_commanded_target_jump_is_refused(bare_desk, episode_path, settings):
    write_episode(episode_path.parent, desk_messages(0.1))
    node = replay(bare_desk, episode_path if settings else episode_path.parent, ["left_arm_ctrl"], **settings)
    assert (node.wait(), "ALLOW_JUMPS" in node.output) == (2, True)


def test_nothing_to_publish_is_an_error(bare_desk, episode_path):
    node = replay(bare_desk, episode_path, ["head_color"])
    assert (node.wait(), "nothing to publish: head_color is not published without ENABLE_COLOR" in node.output) == (
        2,
        True,
    )


def long_episode(folder):
    return write_episode(
        folder,
        episodes.stream("left_arm_state", episodes.moving_state, 10, 100)
        + episodes.stream("left_arm_ctrl", episodes.moving_command, 1, 100),
    )


def test_pause_step_seek_and_speed_over_the_control_topic(desk, tmp_path):
    samples = desk.listen("robot/left_arm_state")
    node = replay(desk, long_episode(tmp_path), ["left_arm_state"])
    until(lambda: samples)
    assert desk.ask("data_replay/cmd", op="pause")["state"] == "paused"
    assert desk.ask("data_replay/cmd", op="seek", to_s=90)["position_s"] == 90
    assert not desk.ask("data_replay/cmd", op="speed", speed="fast")["ok"]
    desk.ask("data_replay/cmd", op="step", count=2)
    until(lambda: stamps(samples)[-1] == START_NS + 90_100_000_000)
    desk.ask("data_replay/cmd", op="speed", speed=50)
    assert stamps(samples)[-1] == START_NS + 90_100_000_000
    desk.ask("data_replay/cmd", op="resume")
    assert node.wait(8) == 0
    until(lambda: stamps(samples)[-100:] == [START_NS + n * 10**8 for n in range(900, 1000)])


def test_the_terminal_steers_but_cannot_make_commands_jump(desk, tmp_path):
    node = replay(desk, long_episode(tmp_path), ["left_arm_ctrl"], terminal=True)
    node.expect("playing .*/99.9 s 1x")
    node.type("\x1b[C")
    node.expect("seeking would make")
    node.type(" -")
    node.expect("paused .* 0.5x")
    node.type("q")
    assert node.wait() == 0


def test_a_stream_is_the_same_from_the_bus_and_from_the_file(desk, episode_path):
    topics = {name: f"robot/{name}" for name in ALL}
    recorded, live = list(stream(episode_path, topics)), stream(desk.endpoint, topics, timeout_s=20)
    replay(desk, episode_path, ALL, SPEED=0, ENABLE_COLOR=1, ENABLE_DEPTH=1, DEPTH_ENCODING="png", ALLOW_JUMPS=1)
    heard = list(islice(live, len(recorded)))
    live.close()
    np.testing.assert_equal([(m.topic, m.ts_ns, m.data) for m in heard], [(m.topic, m.ts_ns, m.data) for m in recorded])


@pytest.mark.slow
def test_the_examples_run(desk, episode_path):
    script = desk.run(sys.executable, ROOT / "example/stream_joints.py", episode_path)
    samples = desk.listen("data_replay/*")
    launcher = desk.run(
        "hex-flow-data", "launch", ROOT / "example/replay.launch.py", "--no-multicast", MCAP_PATH=episode_path
    )
    assert (launcher.wait(), script.wait(), len(script.output.splitlines())) == (0, 0, 100)
    until(lambda: len(samples) == 160)


def test_after_a_stall_commands_go_on_at_their_pace_and_not_in_a_burst(desk, tmp_path):
    path = write_episode(tmp_path, episodes.stream("left_arm_ctrl", episodes.moving_command, 50, 2))
    samples = desk.listen("robot/left_arm_ctrl")
    node = replay(desk, path, ["left_arm_ctrl"])
    until(lambda: samples)
    node.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    left, resumed_s = 100 - len(samples), time.monotonic()
    node.process.send_signal(signal.SIGCONT)
    until(lambda: len(samples) == 100)
    assert time.monotonic() - resumed_s > (left - 5) / 50


def test_a_stream_of_a_folder_passes_over_an_episode_that_lacks_the_topic(episode_path):
    write_episode(episode_path.parent, episodes.stream("head_color", episodes.colour, 30, 0.1))
    assert len(list(stream(episode_path.parent, "left_arm_state"))) == 100


def test_a_renamed_bag_is_replayed_with_its_joints_in_the_order_asked_for(desk, tmp_path):
    rename = {"/joint_states": "left_arm_state", "/front/image_raw": "head_color"}
    path = import_bag(
        write_bag(tmp_path / "bag", robot_messages(0.2)), tmp_path, rename=rename, joints="shoulder,elbow"
    )
    states, images = desk.listen("robot/left_arm_state"), desk.listen("robot/head_color")
    assert replay(desk, path, rename.values(), ENABLE_COLOR=1, SPEED=0).wait() == 0
    until(lambda: (len(states), len(images)) == (12, 6))
    assert builtin_codec("HexArmState").decode(states[6][1]) == {"ts_ns": EPOCH_NS + 10**8, "jnt_pos": (0.1, 1.1)}
    assert number_in(to_pixels(from_wire(images[5][1]))) == 5
