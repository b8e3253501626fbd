"""`hex-flow-data record`, as a real process on a real terminal."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from hex_flow_node_data import DataError, Dataset, Episode
from hex_flow_node_data.bus.router import router_answers
from hex_flow_node_data.bus.router_process import RouterProcess
from hex_flow_node_data.messages import topics as topic_tables
from hex_flow_node_data.nodes.tty import Presses
from hex_flow_node_data.recording.sources.discovery import name_keys, name_late_key
from tests.support import wire
from tests.support.console import Console
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import ROOT, cli, free_port, need, until
from tests.support.routers import start_our_router
from tests.support.viewer import Viewer

NO_VIEW = {"FOXGLOVE_ENABLE": "no", "MIN_FREE_MB": 1}


def test_keys_get_the_shortest_names_that_tell_their_type_and_keep_them_apart():
    keys = ["left/arm_state", "right/arm_state", "a/b/head_color", "base/jnt/state", "lab/lidar", "lab/force", "a/keys"]
    found = name_keys([*keys, "desk/record", "desk/record/status", "hfmd/nodes/1/node_name"], typed=["force"])
    assert found.known == {
        "left_arm_state": "left/arm_state",
        "right_arm_state": "right/arm_state",
        "head_color": "a/b/head_color",
        "jnt_state": "base/jnt/state",
        "force": "lab/force",
        "keys": "a/keys",
    }
    assert found.unknown == ["lab/lidar"]


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("left/arm_ctrl", "left_arm_ctrl"),  # though right/arm_ctrl has not come yet
        ("lab/wrist_color", "wrist_color"),
        ("spare/head_color", "spare_head_color"),
        ("other/left_arm_state", "other_left_arm_state"),
        ("base/arm/ctrl", "arm_ctrl"),
        ("left/keys", "keys"),
        ("lab/fan_ctrl", None),
        ("hfmd/nodes/state", None),
    ],
)
def test_a_late_key_is_named_like_its_neighbours_and_takes_no_name_from_them(key, name):
    named = name_keys(["left/arm_state", "right/arm_state", "lab/head_color"]).known
    assert name_late_key(key, named) == name


def test_every_known_suffix_is_listened_for():
    endings = (*topic_tables.IMAGE_ENDINGS, *topic_tables.VALUE_ENDINGS)
    for pattern in topic_tables.TABLE_BY_NAME.keys() - {"record"}:
        for last_word in re.findall(r"\w+(?=\||\)?$)", pattern):
            assert sum(last_word.endswith(ending) for ending in endings) == 1, pattern


def test_a_key_that_starts_later_is_recorded_from_its_first_message_and_loudly_during_a_take(desk):
    desk.keep_sending("left_arm_state", wire.arm_state, 50)
    statuses = desk.listen("record/status")
    command = desk.run("hex-flow-data", "record", desk.folder, **NO_VIEW)
    command.expect("ready:")
    desk.put("head_color", wire.image(1, wire.picture(0)))
    command.expect("robot/head_color has appeared, and is recorded as head_color")
    desk.put("spare/left_arm_state", wire.arm_state(1))
    command.expect("warning: robot/left_arm_state would be named robot_left_arm_state")
    assert desk.ask("record/cmd", op="start")["ok"]
    for number in range(1, 6):
        desk.put("head_color", wire.image(number, wire.picture(0)))
        desk.put("arm/ctrl", wire.message("HexArmCtrl", ts_ns=number, jnt_pos=[0.5]))
        desk.put("fan_ctrl", b"\1")
    loud = r"robot/arm/ctrl appeared [\d.]+ s into episode_000001.mcap"
    command.expect(f"error: {loud}")
    command.expect("not recorded.*robot/fan_ctrl")
    status = until(lambda: next((status for _, text, *_ in statuses if (status := json.loads(text))["error"]), None))
    assert re.match(loud, status["error"])
    assert desk.ask("record/cmd", op="stop")["ok"]
    episode = desk.episode()
    names = {"left_arm_state", "spare_left_arm_state", "head_color", "arm_ctrl"}
    assert set(status["topics"]) == set(episode.counts) == names
    assert episode.stamps("arm_ctrl") == [1, 2, 3, 4, 5] and len(episode.messages["head_color"]) == 5


@pytest.mark.slow
def test_a_camera_that_starts_after_a_router_restart_is_shown_and_crosses_the_network_once(bare_desk):
    desk, port = bare_desk, free_port()
    start_our_router(desk)
    _, stop = desk.keep_sending("left_arm_state", wire.arm_state, 50)
    settings = {"FOXGLOVE_PORT": port, "STATE_FORMAT": "flatbuffer", "MIN_FREE_MB": 1}
    command = desk.run("hex-flow-data", "record", desk.folder, **settings)
    command.expect("ready:")
    stop.set()
    desk.router.stop()
    command.expect("lost the Zenoh router")
    start_our_router(desk)
    command.expect("connected to the Zenoh router")
    frame = wire.image(1, np.zeros((240, 320, 3), np.uint8))
    with Viewer(f"ws://127.0.0.1:{port}") as viewer, Console(desk.folder, ZENOH_CONNECT=desk.endpoint) as console:
        _, stop_camera = desk.keep_sending("head_color", lambda _: frame, 20)
        desk.keep_sending("left_arm_ctrl", lambda n: wire.message("HexArmCtrl", ts_ns=n + 1, jnt_pos=[0.5]), 20)
        viewer.subscribe("head_color", "left_arm_ctrl")
        assert viewer.next("head_color") and json.loads(viewer.next("left_arm_ctrl")[1])["jnt_pos"] == [0.5]
        until(lambda: console.ask("api/recorder").json["cameras"] == ["head_color"])
    stop_camera.set()
    assert desk.ask("record/cmd", op="start")["ok"]
    before = bytes_received(command.pid)
    for _ in range(40):
        desk.put("head_color", frame)
        desk.put("lidar", frame)
        desk.settle()
    assert desk.ask("record/cmd", op="stop")["ok"]
    frames = len(desk.episode().messages["head_color"])
    assert frames > 20 and frames - 2 < (bytes_received(command.pid) - before) / len(frame) < 44


def bytes_received(pid):
    """Over all the TCP connections of a process, as the kernel counts them."""
    need(shutil.which("ss"), "ss, of iproute2")
    lines = subprocess.run(["ss", "-tipOH"], capture_output=True, text=True, check=True).stdout.splitlines()
    return sum(
        int(count) for line in lines if f"pid={pid}," in line for count in re.findall(r"bytes_received:(\d+)", line)
    )


def test_a_key_that_is_held_down_is_one_press():
    terminal, typist = os.pipe()
    presses, seen = Presses(terminal), []
    for typed in (b"s", b"ssss", b"y", b"s", b"m"):
        os.write(typist, typed)
        seen += presses.read(1)
    assert seen == ["s", "y", "s", "m"]


def test_it_finds_the_topics_records_on_keys_and_publishes_only_its_status(desk):
    write_episode(desk.folder, desk_messages())
    overheard = desk.listen("**")
    desk.keep_sending("left_arm_state", wire.arm_state, 50)
    desk.keep_sending("lidar", lambda _: b"\1", 10)
    command = desk.run("hex-flow-data", "record", desk.folder, "--task", "pour", terminal=True, COLUMNS=200, **NO_VIEW)
    command.expect("not recorded.*robot/lidar")
    command.expect("today: 0 success, 0 failure, 1 unlabelled")
    command.expect("task: pour")
    for number, keys in enumerate(("miy", "n", "d"), 2):
        command.type("s")
        command.expect(rf"REC.*episode_00000{number}")
        partial = desk.folder / f"episode_00000{number}.mcap.partial"
        until(lambda partial=partial: b"left_arm_state" in partial.read_bytes().partition(b"HexArmState")[2])
        command.type(keys)
        until(lambda partial=partial: not partial.exists())
    command.expect("today: 1 success, 1 failure, 1 unlabelled, 1 discarded")
    command.expect(r"Console: http://127\.0\.0\.1:\d+")
    (console,) = (child for child in psutil.Process(command.pid).children() if "console" in child.cmdline())

    command.process.send_signal(signal.SIGTSTP)
    command.expect("Ctrl-Z is ignored")
    assert (command.stop(signal.SIGINT), console.is_running()) == (0, False)
    _, success, failure = Dataset(desk.folder)
    assert (success.outcome, failure.outcome, success.task) == ("success", "failure", "pour")
    assert [segment["kind"] for segment in success.labels["segments"]] == ["subtask", "intervention"]
    assert list(success.topics) == ["left_arm_state"]
    published = {key for key, *_ in overheard if not key.startswith("hfmd/")}
    assert published == {"robot/left_arm_state", "robot/lidar", "record/status"}


def test_it_brings_a_router_and_records_the_example_sensors_for_some_seconds(bare_desk):
    types = {"wrist_force": "json"}
    command = bare_desk.run("hex-flow-data", "record", bare_desk.folder, "--seconds", 0.5, TOPIC_TYPES=types, **NO_VIEW)
    command.expect("started a Zenoh router")
    bare_desk.run(sys.executable, ROOT / "example/own_sensor.py")
    assert command.wait() == 0, command.output
    episode = Episode(bare_desk.episode().path)
    force, joints = episode.arrays("wrist_force"), episode.arrays("turntable_jnt_state")
    assert (force["force"].shape[1], force["contact"].dtype) == (3, bool)
    both, in_force, in_joints = np.intersect1d(force["ts_ns"], joints["ts_ns"], return_indices=True)
    assert len(both) > 5 and abs(both[0] - time.perf_counter_ns()) < 60e9
    assert force["force"][in_force, 1].tolist() == joints["jnt_pos"][in_joints, 0].tolist()


def test_its_router_serves_the_robot_while_it_is_frozen_and_ends_with_it(bare_desk):
    command = bare_desk.run("hex-flow-data", "record", bare_desk.folder, **NO_VIEW)
    command.expect("started a Zenoh router")
    command.process.send_signal(signal.SIGSTOP)
    bare_desk.connect()
    heard = bare_desk.listen("lab/wrist_force")
    bare_desk.run(sys.executable, ROOT / "example/own_sensor.py")
    until(lambda: heard)
    command.stop(signal.SIGKILL)
    until(lambda: not router_answers([bare_desk.endpoint]))


def test_a_router_that_cannot_start_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(DataError, match="the address is in use"):
        RouterProcess([f"tcp/127.0.0.1:{busy.getsockname()[1]}"], None)


@pytest.mark.slow
def test_two_commands_that_start_at_once_share_a_router_and_each_console_steers_its_own(bare_desk, tmp_path):
    folders = [tmp_path / "one", tmp_path / "two"]
    topic = ("--topic", "left_arm_state=robot/left_arm_state")
    commands = [bare_desk.run("hex-flow-data", "record", folder, *topic, **NO_VIEW) for folder in folders]
    for command in commands:
        command.expect("ready:", 60)
    bare_desk.connect()
    bare_desk.keep_sending("left_arm_state", wire.arm_state, 50)
    with Console(folders[1], ZENOH_CONNECT=bare_desk.endpoint) as console:
        until(lambda: console.ask("api/recorder").json["status"])
        assert console.ask("api/command", {"op": "start"}).status < 300
        until(lambda: b"lz4" in (folders[1] / "episode_000001.mcap.partial").read_bytes())
        assert console.ask("api/command", {"op": "stop"}).status < 300
    assert [len(list(folder.glob("*.mcap*"))) for folder in folders] == [0, 1]
    with Console(tmp_path, ZENOH_CONNECT=bare_desk.endpoint) as above_both:
        followed = until(lambda: above_both.ask("api/recorder").json["status"])["folder"]
        for command in ("start", "mark", "mark"):
            above_both.ask("api/command", {"op": command})
            time.sleep(0.3)  # for statuses of both
            assert above_both.ask("api/recorder").json["status"]["folder"] == followed
        until(lambda: above_both.ask("api/recorder").json["status"]["marks"] == 2)
    assert [str(path.parent) for path in tmp_path.glob("*/*.partial")] == [followed]


def test_named_topics_are_recorded_under_their_names_and_nothing_else_is(desk):
    desk.keep_sending("joints", wire.arm_state, 50)
    desk.keep_sending("lidar", lambda _: b"\1", 50)
    desk.keep_sending("right_arm_state", wire.arm_state, 50)
    topics = ["--topic", "left_arm_state=robot/joints", "--topic", "scan=robot/lidar"]
    command = desk.run("hex-flow-data", "record", desk.folder, "--seconds", 0.5, *topics, **NO_VIEW)
    assert command.wait() == 0, command.output
    episode = desk.episode()
    assert set(episode.counts) == {"left_arm_state", "scan"}
    assert len(episode.json("left_arm_state")[0]["jnt_pos"]) == 6
    assert {message.data for message in episode.messages["scan"]} == {b"\1"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--topic", "arm_state"], "expected KEY=VALUE"),
        (["--topic", "a_state=x", "--topic", "a_state=y"], "two keys"),
        (["--topic", "a_state=x//y"], "not a valid Zenoh key"),
        (["--seconds", "0"], "above 0"),
    ],
)
def test_a_bad_argument_gets_one_line(tmp_path, arguments, words):
    assert cli("record", tmp_path, *arguments).is_refusal(words)
