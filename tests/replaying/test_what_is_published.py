import json
from itertools import islice

import numpy as np
import pytest

from hex_flow_node_data import record, stream
from hex_flow_node_data.messages.topics import builtin_codec
from tests.replaying.test_replay import replay
from tests.support.processes import until

TARGET = {"jnt_pos": [0.1] * 6}


def logged(folder, *commands):
    with record(folder, min_free_mb=1) as take:
        take.log("left_arm_state", TARGET)
        for command in commands:
            take.log("left_arm_ctrl", TARGET | command)
    return take.path


@pytest.mark.parametrize("commands", [[{}], [{"ctrl_mode": 2}, {}], [{"ctrl_mode": 2}, {"ctrl_mode": None}]])
def test_a_mode_that_was_never_given_stops_the_replay_before_its_first_message(desk, tmp_path, commands):
    samples = desk.listen("robot/*")
    node = replay(desk, logged(tmp_path, *commands), ["left_arm_state", "left_arm_ctrl"])
    assert node.wait() == 2
    (line,) = node.output.splitlines()
    assert "left_arm_ctrl" in line and "no ctrl_mode" in line
    desk.settle()
    assert samples == []


def test_a_logged_mode_is_published_even_if_it_is_mit(desk, tmp_path):
    samples = desk.listen("robot/*")
    assert replay(desk, logged(tmp_path, {"ctrl_mode": 2}, {"ctrl_mode": 0}), ["left_arm_ctrl"]).wait() == 0
    until(lambda: len(samples) == 2)
    assert [builtin_codec("HexArmCtrl").decode(payload)["ctrl_mode"] for _, payload, *_ in samples] == [2, 0]


def test_a_json_topic_streams_and_replays_as_it_was_published(desk, monkeypatch):
    documents = [{"ts_ns": 10**9 + n, "force": [n, 0.5, -1.5], "tool": {"name": "é"}} for n in range(3)]
    monkeypatch.setenv("TOPIC_TYPES", '{"wrist": "json"}')
    desk.recorder(["wrist"], TOPIC_TYPES={"wrist": "json"})
    live = stream(desk.endpoint, {"wrist": "robot/wrist"}, timeout_s=20)
    desk.ask(op="start")
    for payload in (b"not JSON", *(json.dumps(document).encode() for document in documents)):
        desk.put("wrist", payload)
    desk.ask(op="stop")
    heard, path = list(islice(live, 3)), desk.episode().path
    live.close()
    assert (heard[2].ts_ns, heard[2].data["force"].tolist()) == (10**9 + 2, [2, 0.5, -1.5])
    np.testing.assert_equal([(m.ts_ns, m.data) for m in heard], [(m.ts_ns, m.data) for m in stream(path)])

    samples = desk.listen("robot/wrist")
    assert [replay(desk, path, ["wrist"], RESTAMP=restamp).wait() for restamp in (False, True)] == [0, 0]
    published = [json.loads(payload) for _, payload, *_ in until(lambda: len(samples) == 6 and samples)]
    assert published[:3] == documents
    assert published[5]["ts_ns"] > documents[2]["ts_ns"] and published[5]["force"] == documents[2]["force"]
