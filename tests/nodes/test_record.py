import io
import json
import math
import time

import numpy as np
import pytest
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from PIL import Image

from hex_flow_node_data import Episode, lineage
from hex_flow_node_data.messages.flatbuffers.codec import Codec
from hex_flow_node_data.messages.flatbuffers.reflection import parse_schema
from tests.support import wire
from tests.support.desk import config
from tests.support.processes import DATA, until


def send_desk(desk, numbers):
    for number in numbers:
        desk.put("left_arm_state", wire.arm_state(number))
        desk.put("head_color", wire.image(number, wire.picture(number)))
        desk.put("head_depth", wire.image(number, wire.depths(number)))


def test_an_episode_holds_exactly_what_came_between_the_toggles(desk):
    node = desk.recorder(START_CNT=41, TASK="stack cups", METADATA={"operator": "op1"})
    desk.toggle(False)
    send_desk(desk, range(10))
    desk.toggle(True)
    send_desk(desk, range(10, 20))
    desk.toggle(True)
    send_desk(desk, range(20, 30))
    desk.put("record", b"\0")
    send_desk(desk, range(30, 40))
    file = desk.episode(42)

    assert file.stamps() == list(range(10, 30))
    assert file.adds_up()
    assert file.json("left_arm_state")[0]["jnt_pos"] == list(np.arange(6) / 7 + 10 / 3)
    for topic, expected, levels in (("head_color", wire.picture, 4), ("head_depth", wire.depths, 1e-9)):
        for number, item in zip(range(10, 30), file.messages[topic], strict=True):
            image = CompressedImage.FromString(item.data)
            assert (image.timestamp.nanos, item.sequence, item.publish_time) == (number, number - 9, item.log_time)
            assert wire.close_to(np.array(Image.open(io.BytesIO(image.data))), expected(number), levels)
    assert abs(file.messages["head_color"][0].log_time - time.time_ns()) < 60e9
    assert file.channels["left_arm_state"].metadata == {"key": "robot/left_arm_state", "table": "HexArmState"}
    assert {"msg_robot.HexArmState", "msg_image.HexImgSimple"} <= {s.name for s in file.summary.schemas.values()}
    assert (len(file.manifests), file.manifest["ended"], file.manifest["task"]) == (2, "stopped", "stack cups")
    assert json.loads(file.manifest["metadata"]) == {"operator": "op1"}
    node.expect(r"head_depth +robot/head_depth +HexImgSimple +png")
    node.expect(r"head_depth +20 +20 +0 +0")
    assert len(list(desk.folder.iterdir())) == 1


@pytest.mark.parametrize(("color", "depth", "levels"), [("png", "raw", 1e-9), ("raw", "png", 1e-9), ("h264", "png", 6)])
def test_every_codec_and_flatbuffer_states_read_back(desk, color, depth, levels):
    desk.recorder(COLOR_CODEC=color, DEPTH_CODEC=depth, STATE_FORMAT="flatbuffer")
    for first in (0, 20):
        desk.toggle(True)
        send_desk(desk, range(first, first + 20))
        desk.toggle(False)
    file = desk.episode(2)
    assert [item.data for item in file.messages["left_arm_state"]] == [wire.arm_state(n) for n in range(20, 40)]
    with Episode(file.path) as episode:
        for index in (19, 0, 7):
            assert wire.close_to(episode.images("head_color")[index], wire.picture(20 + index), levels)
            assert np.array_equal(episode.images("head_depth")[index], wire.depths(20 + index))


def test_commands_teleop_custom_and_opaque_topics_are_recorded(desk):
    captured = {"obj_pose": "obj_pose", "left_arm_ctrl": "left_arm_ctrl", "keys": "teleop_keyboard"}
    node = desk.recorder([*captured, "wrist", "lidar"], TOPIC_TYPES={"wrist": "Wrench"}, SCHEMA_PATH=DATA / "schemas")
    desk.toggle(True)
    for topic, name in captured.items():
        desk.put(topic, (DATA / f"payloads/{name}.bin").read_bytes(), lineage("obj_pose", 5, command_id=7))
    desk.put("wrist", Codec(parse_schema((DATA / "schemas/wrench.bfbs").read_bytes())).encode({"frame": "tip"}))
    desk.put("lidar", b"\1\2\3")
    desk.toggle(False)
    file = desk.episode()
    assert file.json("left_arm_ctrl")[0]["lim_err"] == 0.03
    assert (len(file.json("obj_pose")[0]["pose_quat"]), len(file.json("keys")[0])) == (4, 27)
    assert (file.json("wrist")[0]["frame"], file.messages["lidar"][0].data) == ("tip", b"\1\2\3")
    assert file.json("left_arm_ctrl/lineage") == [{"source": "obj_pose", "source_ts_ns": 5, "command_id": 7}]
    assert node.output.count("opaque") == 1
    assert set(Episode(file.path).topics) == {*captured, "wrist", "lidar"}


def test_an_empty_take_leaves_no_file(desk):
    node = desk.recorder()
    desk.toggle(True)
    desk.toggle(False)
    node.expect("the take was empty")
    assert list(desk.folder.iterdir()) == []


def test_two_recorders_in_one_folder_overwrite_nothing(desk):
    (desk.folder / "discarded").mkdir(parents=True)
    (desk.folder / "episode_000002.mcap").write_text("mine")
    (desk.folder / "discarded/episode_000003.mcap").touch()
    desk.recorder(), desk.recorder()
    for number in range(5):
        desk.toggle(True)
        desk.put("left_arm_state", wire.arm_state(number))
        desk.toggle(False)
    assert sorted(desk.episode(number).stamps()[0] for number in range(4, 14)) == sorted([*range(5)] * 2)
    assert (desk.folder / "episode_000002.mcap").read_text() == "mine"


def test_bad_messages_are_kept_aside_and_cost_no_good_one(desk):
    node = desk.recorder()
    pose = (DATA / "payloads/obj_pose.bin").read_bytes()
    short = wire.message("HexImgSimple", width=64, height=48, data=bytes(100))
    desk.toggle(True)
    for number in range(100):
        desk.put("left_arm_state", wire.arm_state(number, 6 if number < 50 else 7))
        desk.put("left_arm_state", pose if number % 2 else b"junk")
        desk.put("head_color", wire.image(number, wire.picture(0, 64 if number < 50 else 32)))
        desk.put("head_color", short)
        desk.put("record", b"neither on nor off")
    desk.put("left_arm_state", wire.arm_state(100, jnt_pos=[math.inf] * 6))
    desk.put("head_depth", bytes(64 * 2**20 + 1))
    desk.toggle(False)
    file = desk.episode()
    assert file.stamps() == list(range(101))
    assert [item.data for item in file.messages["left_arm_state/raw"]][:100] == [b"junk", pose] * 50
    assert [item.data for item in file.messages["head_color/raw"]] == [short] * 100
    assert {name: counts["malformed"] for name, counts in file.counts.items()} == {
        "left_arm_state": 100,
        "head_color": 100,
        "head_depth": 1,
    }
    assert file.adds_up()
    assert list(Episode(file.path).messages("left_arm_state"))[-1].data["jnt_pos"][0] == math.inf
    node.expect("saved")
    assert node.output.count("warning") < 16
    assert all(words in node.output for words in ("joint count changed to 7", "resolution changed to 32×48", "64 MB"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"HEX_FLOW_REMAP": "{oops"}, "HEX_FLOW_REMAP='{oops' is not valid"),
        ({"HEX_FLOW_REMAP": {"a_state": "a//b"}}, "'a//b' is not a valid Zenoh key"),
        ({"HEX_FLOW_REMAP": {"record": "r"}}, "nothing to record"),
        ({"RECORD_PATH": "/dev/null/takes"}, "RECORD_PATH /dev/null/takes"),
        ({"STATE_FORMAT": "xml"}, "one of json, flatbuffer"),
        ({"REQUIRED_TOPICS": "head_colour"}, "did you mean 'head_color'"),
        ({"ZENOH_CONNECT": "robot:7447"}, "ZENOH_CONNECT='robot:7447'"),
        ({"HEX_PTP_CLOCK": "/dev/null"}, "HEX_PTP_CLOCK=/dev/null"),
    ],
)
def test_bad_input_exits_2_with_one_line(bare_desk, settings, words):
    node = bare_desk.recorder(ready=False, **settings)
    assert node.wait() == 2
    assert words in node.output
    assert len(node.output.splitlines()) == 1


def test_without_a_router_it_says_so_and_keeps_trying(bare_desk, tmp_path):
    (tmp_path / "zenoh.json5").write_text(config("client", bare_desk.endpoint))
    node = bare_desk.recorder(ready=False, ZENOH_CONNECT="", ZENOH_CONFIG=tmp_path / "zenoh.json5")
    node.expect("no Zenoh router answers")
    bare_desk.start_router()
    node.expect("ready")
    assert node.stop() == 0


def test_status_follows_the_take_and_commands_get_replies(desk):
    desk.recorder(HEX_FLOW_NODE_NAME="rec", TASK="default", METADATA={"a": 1})
    status = desk.statuses()
    desk.keep_sending("left_arm_state", wire.arm_state, 100)
    assert "no take yet" in desk.ask(op="discard")["error"]
    assert desk.ask(op="start", task="pour", metadata={"b": 2})["episode"] == 1
    until(lambda: status()["minutes_left"] and status()["topics"]["left_arm_state"]["hz"] > 10)
    assert (status()["node"], status()["state"], status()["episode"]) == ("rec", "recording", 1)
    assert status()["topics"]["head_color"]["age_s"] is None

    for bad in ({"op": "stop", "outcome": "great"}, {"op": "stop", "outcom": "success"}, {"op": "start"}, {"op": []}):
        reply = desk.ask(**bad)
        assert (reply["ok"], reply["state"]) == (False, "recording")
    until(lambda: "op must be" in status()["error"])
    assert desk.ask(op="label", quality=4)["ok"]
    path = desk.ask(op="stop", outcome="success")["path"]
    assert Episode(path).labels == {"task": "pour", "outcome": "success", "metadata": {"a": 1, "b": 2}, "quality": 4}

    before = desk.episode().path.read_bytes()
    desk.put("record/cmd", json.dumps({"op": "label", "outcome": "failure"}))
    until(lambda: Episode(path).outcome == "failure")
    moved = desk.folder / "discarded/episode_000001.mcap"
    assert desk.ask(op="discard")["path"] == str(moved)
    assert (moved.read_bytes(), Episode(moved).outcome) == (before, "failure")
    assert "already discarded" in desk.ask(op="discard")["error"]


def test_pre_roll_keeps_the_seconds_before_but_nothing_of_a_discarded_take(desk):
    desk.recorder(PRE_ROLL_S=30)
    send_desk(desk, range(5))
    desk.toggle(True)
    send_desk(desk, range(5, 10))
    desk.put("record/cmd", b'{"op": "discard"}')
    send_desk(desk, range(10, 15))
    desk.toggle(True)
    desk.toggle(False)
    file = desk.episode(2)
    assert file.stamps() == list(range(10, 15))
    assert len(file.messages["head_color"]) == 5
    discarded = desk.folder / "discarded/episode_000001.mcap"
    until(discarded.exists)
    assert list(Episode(discarded).arrays("head_color")["ts_ns"]) == list(range(10))


def test_required_topics_refuse_a_start_and_the_time_limit_ends_a_take(desk):
    node = desk.recorder(REQUIRED_TOPICS="left_arm_state", MAX_EPISODE_S=0.5, PRE_ROLL_S=0.2)
    status = desk.statuses()
    desk.toggle(True)
    node.expect("REQUIRED_TOPICS are silent: left_arm_state")
    until(lambda: "REQUIRED_TOPICS" in (status()["no_episode"] or ""))
    assert [name for name, topic in status()["topics"].items() if topic["blocks_start"]] == ["left_arm_state"]
    sent, _ = desk.keep_sending("left_arm_state", wire.arm_state, 100)
    until(lambda: len(sent) > 60 and status()["error"])
    desk.toggle(True)
    file = desk.episode()
    assert file.manifest["ended"] == "time_limit"
    assert "MAX_EPISODE_S" in until(lambda: status()["last"])["reason"]
    assert (status()["starts"], status()["no_episode"]) == (2, None)
    assert 0.5 < (int(file.manifest["end_ns"]) - int(file.manifest["start_ns"])) / 1e9 < 1.5
    assert file.stamps()[0] > 10
