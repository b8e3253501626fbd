"""What a recorder in a real process is told, what it says of loss, and what outlives a kill or a renamed folder."""

import json
import math
import signal
import sys
import time

import psutil
import pytest

from hex_flow_node_data import DataError, Episode, record
from hex_flow_node_data.episodes.recovery.repair import recover
from hex_flow_node_data.launch.files import Node
from hex_flow_node_data.nodes.desk.status_display import without_status_of
from tests.support import wire
from tests.support.desk import File
from tests.support.processes import Process, until


def record_one(desk, number=0):
    desk.ask(op="start")
    desk.put("left_arm_state", wire.arm_state(number))
    return desk.ask(op="stop")["path"]


def test_commands_name_their_episode_and_the_status_tells_a_console_all(desk):
    desk.recorder(TASK="default")
    status = desk.statuses()
    assert "no take is running" in desk.ask(op="mark", text="reach")["error"]
    first, second = record_one(desk), record_one(desk)
    desk.ask(op="start", task="pour")
    desk.put("left_arm_state", wire.arm_state(0))
    assert desk.ask(op="mark", text="reach")["ok"] and desk.ask(op="intervene", on=True)["ok"]
    assert desk.ask(op="label", episode=2, outcome="failure")["path"] == second
    assert desk.ask(op="discard", episode="episode_000001.mcap")["state"] == "recording"
    for episode, words in ((1, "already discarded"), (9, "is not in"), ("../x.mcap", "a number or a file name")):
        assert words in desk.ask(op="label", episode=episode, note="x")["error"]
    until(lambda: status()["tally"] == {"success": 0, "failure": 1, "unlabelled": 0, "discarded": 1})
    now = status()
    assert (now["task"], now["subtask"], now["intervening"], now["folder"]) == ("pour", "reach", True, str(desk.folder))
    last = {"episode": 2, "path": second, "outcome": "failure", "discarded": False, "saved": True, "reason": None}
    assert now["last"] == last
    assert [topic["role"] for topic in now["topics"].values()] == ["state", "color", "depth"]
    assert desk.ask(op="discard", episode=3)["state"] == "idle"
    assert len(Episode(desk.folder / "discarded/episode_000003.mcap").labels["segments"]) == 2
    assert Episode(first.replace("episode_", "discarded/episode_")).outcome is None


def test_the_recorder_holds_the_task_and_a_late_stop_reaches_only_the_take_that_it_names(desk):
    desk.recorder(TASK="default")
    status = desk.statuses()
    desk.keep_sending("left_arm_state", wire.arm_state, 100)
    assert desk.ask(op="task", task=" pour ")["ok"]
    first = record_one(desk)
    assert desk.ask(op="stop", episode=1, note="late")["ok"]
    desk.toggle(True)
    until(lambda: status()["state"] == "recording")
    assert desk.ask(op="task")["ok"]
    assert desk.ask(op="stop", episode=1, outcome="success")["state"] == "recording"
    until(lambda: (status()["task"], status()["next_task"]) == ("pour", None))
    desk.put("left_arm_state", wire.arm_state(0))
    paths = [first, desk.ask(op="stop", episode=2)["path"], record_one(desk)]
    labels = [Episode(path).labels for path in paths]
    assert [(item["task"], item["outcome"]) for item in labels] == [("pour", "success"), ("pour", None), (None, None)]
    assert labels[0]["note"] == "late"


def test_labels_and_marks_that_were_answered_outlive_a_kill(desk):
    node = desk.recorder()
    desk.ask(op="start")
    sent, _ = desk.keep_sending("left_arm_state", wire.arm_state, 100)
    until(lambda: len(sent) > 5)
    assert desk.ask(op="mark", text="reach")["ok"]
    enough = len(sent) + 60
    until(lambda: len(sent) > enough)
    assert desk.ask(op="label", outcome="success", quality=4)["ok"]
    node.stop(signal.SIGKILL)
    recover(desk.folder / "episode_000001.mcap.partial")
    episode = Episode(desk.folder / "episode_000001.mcap")
    (segment,) = episode.labels["segments"]
    assert (episode.outcome, episode.labels["quality"], segment["text"]) == ("success", 4, "reach")
    assert 0 < segment["start_s"] < segment["end_s"] == pytest.approx(episode.duration_s)


@pytest.mark.slow
def test_a_discard_outlives_a_kill_while_the_take_is_closing(desk):
    never_closing = """
import time
from hex_flow_node_data.episodes.writer import EpisodeWriter
EpisodeWriter.finish = lambda *_: time.sleep(99)
"""
    node = desk.recorder(patch=never_closing)
    desk.ask(op="start")
    desk.keep_sending("left_arm_state", wire.arm_state, 100)
    partial = desk.folder / "episode_000001.mcap.partial"
    until(lambda: b"lz4" in partial.read_bytes())
    assert desk.ask(op="discard")["ok"]
    node.stop(signal.SIGKILL)
    recover(partial)
    assert [path.parent.name for path in desk.folder.rglob("*.mcap")] == ["discarded"]


def test_a_scripts_mark_outlives_a_kill(tmp_path):
    script = """
import os, sys, time, hex_flow_node_data
with hex_flow_node_data.record(sys.argv[1]) as take:
    for step in range(60):
        take.log("x", step)
        take.intervene(step >= 5)
        time.sleep(0.01)
    take.label("failure")
    os.kill(os.getpid(), 9)
"""
    assert Process(sys.executable, "-c", script, tmp_path).wait() == -signal.SIGKILL
    recover(tmp_path / "episode_000001.mcap.partial")
    labels = Episode(tmp_path / "episode_000001.mcap").labels
    assert (labels["outcome"], [segment["kind"] for segment in labels["segments"]]) == ("failure", ["intervention"])


def test_a_take_follows_its_renamed_folder_and_leaves_another_recorders_file_alone(desk, tmp_path):
    desk.recorder()
    desk.recorder(HEX_FLOW_REMAP={"left_arm_state": "robot/left_arm_state", "record": "other"})
    desk.ask(op="start")
    desk.put("left_arm_state", wire.arm_state(1))
    moved = desk.folder.rename(tmp_path / "monday")
    assert desk.ask("other/cmd", op="start")["episode"] == 1
    desk.put("left_arm_state", wire.arm_state(2))
    assert desk.ask(op="stop", note="mine")["path"] == str(moved / "episode_000001.mcap")
    assert [path.name for path in desk.folder.iterdir()] == ["episode_000001.mcap.partial"]
    assert (File(moved / "episode_000001.mcap").stamps(), Episode(moved / "episode_000001.mcap").labels["note"]) == (
        [1, 2],
        "mine",
    )
    assert File(desk.ask("other/cmd", op="stop")["path"]).stamps() == [2]

    moved.rename(tmp_path / "tuesday"), desk.folder.rename(moved)
    assert "no longer at" in desk.ask(op="discard")["error"]
    assert (moved / "episode_000001.mcap").exists()


def test_loss_that_is_likely_or_seen_is_said_with_its_remedy_and_ctrl_z_is_refused(desk):
    unprivileged = "from hex_flow_node_data.bus import tuning as diagnosis\ndiagnosis.may_lock_memory = lambda: False"
    node = desk.recorder(patch=unprivileged)
    status = desk.statuses()
    desk.ask(op="start")
    node.expect("warning: .*ulimit -l.*the router")
    for number in range(60):
        if number % 12 != 5:
            desk.put("head_color", wire.image(number * 33_333_333, wire.picture(0)))
        desk.put("left_arm_state", wire.arm_state(number * 2_000_000))
    node.expect("warning: messages never arrived: about 5 of head_color; .*ulimit -l")
    until(lambda: [topic["estimated_lost"] for topic in status()["topics"].values()] == [0, 5, 0])
    assert "head_color" in status()["warning"]

    node.process.send_signal(signal.SIGTSTP)
    node.expect("Ctrl-Z is ignored")
    assert psutil.Process(node.pid).status() != psutil.STATUS_STOPPED
    assert desk.ask(op="stop")["ok"]
    node.expect(r"head_color +55 +55 +0 +0 +[\d.]+ +5\n")
    node.expect(r"episode_000001.mcap: messages never arrived: about 5 of head_color.*\n +note: .*ulimit -l")


def test_a_recorder_that_was_stopped_all_the_same_says_so(desk):
    node = desk.recorder()
    desk.ask(op="start")
    node.process.send_signal(signal.SIGSTOP)
    time.sleep(2.2)
    node.process.send_signal(signal.SIGCONT)
    node.expect("warning: the recorder was suspended")


def test_json_topics_become_arrays_and_deep_json_spoils_nothing(desk):
    node = desk.recorder(["force", "blob"], TOPIC_TYPES={"force": "json"})
    desk.put("blob", bytes(100_000))
    desk.ask(op="start")
    for payload in (
        json.dumps({"ts_ns": 1, "xyz": [1, 2, 3], "tip": {"celsius": 20}}),
        *("[" * depth + "]" * depth for depth in (65, 600, 100_000)),
        '{"ts_ns": "now"}',
        "junk",
        json.dumps({"ts_ns": 2, "xyz": [4, math.inf, 6.5], "tip": {"celsius": 20.5}}),
    ):
        desk.put("force", payload)
    for depth in (65, 600, 100_000):
        desk.put("record/cmd", '{"op": "label", "metadata": ' + '{"a":' * depth + "1" + "}" * (depth + 1))
    path = desk.ask(op="stop")["path"]
    episode = Episode(path)
    force = episode.arrays("force")
    assert (force["ts_ns"].tolist(), force["tip.celsius"].tolist()) == ([1, 2], [20, 20.5])
    assert force["xyz"].tolist() == [[1, 2, 3], [4, math.inf, 6.5]]
    assert (episode.topics["force"].malformed, episode.labels["metadata"]) == (5, {})
    assert File(path).messages["blob/before"][0].data == bytes(100_000)
    node.expect("metadata is nested more than 64 levels")


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def test_deep_values_are_refused_before_they_reach_a_take(bare_desk, tmp_path):
    node = bare_desk.recorder(ready=False, METADATA=nested(300))
    assert (node.wait(), "METADATA is nested more than 64" in node.output) == (2, True)
    with record(tmp_path) as take:
        take.log("x", nested(64))
        for call in (lambda: take.log("y", nested(5000)), lambda: take.label(metadata=nested(65))):
            with pytest.raises(DataError, match="more than 64 levels"):
                call()
    assert {name: topic.count for name, topic in Episode(take.path).topics.items()} == {"x": 1}
    with pytest.raises(DataError, match="more than 64 levels"), record(tmp_path, metadata=nested(5000)):
        pass


def test_a_logged_command_has_a_mode_only_if_one_was_given(tmp_path):
    with record(tmp_path) as take:
        take.log("left_arm_ctrl", {"jnt_pos": [0.0] * 6})
        take.log("right_arm_ctrl", {"jnt_pos": [0.0] * 6, "ctrl_mode": "pos"})
        take.log("tool", {"orientation": [1.0, 0, 0, 0]})
    file, topics = File(take.path), Episode(take.path).topics
    assert [file.json(f"{side}_arm_ctrl")[0].get("ctrl_mode") for side in ("left", "right")] == [None, 2]
    assert (topics["left_arm_ctrl"].spec.is_command, topics["tool"].spec.quaternions) == (True, ("orientation",))


def test_a_launch_hides_only_its_recorders_own_status_lines(capsys):
    shown = [
        "[arm] ERROR motor status: OVERHEAT",
        "[arm] status: idle, 3 GB free",
        "[rec] error: refused a command: status: idle",
        "[rec2] status: idle",
    ]
    echo = without_status_of(Node("rec", "hex-flow-data-record"))
    for line in ("[rec]  status: idle, 3.0 GB free", *shown, "[rec] status: recording episode_000001.mcap, 5 s"):
        echo(line)
    assert capsys.readouterr().out.splitlines() == shown
