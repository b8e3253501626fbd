import math
import sys
import time

import numpy as np
import pytest

from hex_flow_node_data import DataError, Dataset, Episode, record
from tests.support import wire
from tests.support.processes import ROOT, Process, until


def test_logged_values_and_images_read_back(tmp_path):
    reused = np.zeros(3)
    with record(tmp_path, task="press", metadata={"seed": np.int64(3)}, color_codec="png") as take:
        for number in range(5):
            reused[:] = number
            take.log(
                "force",
                {"xyz": reused, "peak": math.inf if number == 2 else 1, "grid": np.eye(2), "at": {"x": 1.5}},
                number,
            )
            take.log("wrist", wire.picture(number), ts_ns=number)
            take.log("range", wire.depths(number))
            take.log("left_arm_ctrl", {"jnt_pos": [number] * 6}, number, source=("wrist", number), command_id=number)
        take.label("success", quality=5)
    episode = Episode(take.path)
    force = episode.arrays("force")
    assert (force["xyz"][:, 0].tolist(), force["peak"].tolist()) == ([0, 1, 2, 3, 4], [1, 1, math.inf, 1, 1])
    assert (force["grid"].shape, force["at.x"][0], force["ts_ns"].tolist()) == ((5, 2, 2), 1.5, [0, 1, 2, 3, 4])
    assert np.array_equal(episode.images("wrist")[3], wire.picture(3))
    assert np.array_equal(episode.images("range")[3], wire.depths(3))
    assert [name for name, topic in episode.topics.items() if topic.arrival_only] == ["range"]
    assert episode.topics["left_arm_ctrl"].type == "HexArmCtrl"
    assert [m.lineage.source_ts_ns for m in episode.messages("left_arm_ctrl")] == [0, 1, 2, 3, 4]
    assert episode.labels == {"task": "press", "outcome": "success", "metadata": {"seed": 3}, "quality": 5}


def test_polling_keeps_its_grid_although_reading_takes_time_or_fails(tmp_path):
    calls = []

    def read():
        calls.append(time.monotonic())
        time.sleep(0.02)
        return {"value": 1 / (len(calls) - 3)}

    with record(tmp_path) as take:
        take.poll("sensor", read, hz=20)
        until(lambda: len(calls) >= 22)
    assert np.median(np.diff(calls)) == pytest.approx(0.05, abs=0.005)
    topic = Episode(take.path).topics["sensor"]
    assert (topic.malformed, topic.count >= 20) == (1, True)


def test_an_exception_keeps_the_episode_and_is_raised_again(tmp_path):
    with pytest.raises(ZeroDivisionError), record(tmp_path) as take:
        take.log("x", {"a": 1})
        take.log("x", {"a": 1 / 0})
    manifest = Episode(take.path).manifest
    assert (manifest["outcome"], manifest["ended"]) == ("failure", "exception")
    assert manifest["reason"] == "ZeroDivisionError: division by zero"
    assert '"a": 1 / 0' in manifest["traceback"]


def test_an_empty_take_leaves_no_file_and_a_discarded_one_is_set_aside(tmp_path):
    with record(tmp_path) as take:
        pass
    assert (take.path, list(tmp_path.iterdir())) == (None, [])
    with record(tmp_path) as take:
        take.log("x", 1.0)
        take.discard()
    assert take.path == tmp_path / "discarded/episode_000001.mcap"
    with pytest.raises(DataError, match="has ended"):
        take.log("x", 2.0)


def test_bad_data_is_refused_at_the_call(tmp_path):
    with record(tmp_path) as take:
        take.log("x", {"a": 1}, 1)
        for data, ts_ns, words in (
            ({"a": object()}, 2, "object is not a number"),
            ({"a": 1}, 2.5, "whole number"),
            ({"a": 1}, None, "every message"),
            (np.zeros((4, 4, 3)), 2, "not float64"),
            (wire.picture(0), 2, "either images or values"),
        ):
            with pytest.raises(DataError, match=words):
                take.log("x", data, ts_ns)
    assert Episode(take.path).topics["x"].count == 1
    with pytest.raises(DataError, match="did you mean 'color_codec'"), record(tmp_path, colour_codec="png"):
        pass


def test_it_subscribes_and_a_typo_shows_the_published_keys(desk, monkeypatch):
    monkeypatch.setenv("ZENOH_CONNECT", desk.endpoint)
    sent, _ = desk.keep_sending("left_arm_state", wire.arm_state, 100)
    with record(desk.folder, topics={"left_arm_state": "robot/left_arm_state"}) as take:
        enough = len(sent) + 20
        until(lambda: len(sent) > enough)
    stamps = Episode(take.path).arrays("left_arm_state")["ts_ns"]
    assert len(stamps) > 10
    assert set(np.diff(stamps)) == {1}
    typo = record(desk.folder, topics={"arm_state": "robot/lft_arm_state"}, timeout_s=0.2)
    with (
        pytest.raises(DataError, match=r"arm_state \(robot/lft_arm_state\); being published: robot/left_arm_state"),
        typo,
    ):
        pass
    assert len(list(desk.folder.iterdir())) == 1


def test_the_example_runs(tmp_path):
    example = Process(sys.executable, ROOT / "example/record_policy.py", tmp_path)
    assert example.wait() == 0, example.output
    (episode,) = Dataset(tmp_path, outcome="success")
    assert episode.topics["wrist_force"].count > episode.topics["head_color"].count == 60
