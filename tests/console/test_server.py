"""The console's server, as its page and as others talk to it."""

import contextlib
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import simplejpeg

from hex_flow_node_data.episodes.labels.edits import write_labels
from hex_flow_node_data.episodes.labels.places import read_labels
from tests.support import datasets, processes
from tests.support.console import Console, until
from tests.support.episodes import write_episode
from tests.support.processes import cli


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    return datasets.write_takes(tmp_path_factory.mktemp("console") / "takes", 4)


@pytest.fixture(scope="module")
def console(takes):
    with Console(takes) as console:
        yield console


def row_named(console, name):
    return until(lambda: next((row for row in console.rows() if row["name"] == name), None))


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_each_frame_is_served_and_no_other(console):
    row = console.rows()[1]
    (camera,) = console.ask("api/playback", episode=row["id"]).json["cameras"]
    frames = [console.ask("api/frame", episode=row["id"], camera="head_color", number=n) for n in camera["numbers"]]
    assert [datasets.number_in(simplejpeg.decode_jpeg(frame.body)) for frame in frames] == list(range(64, 79))
    for wrong in ({"number": 15}, {"number": -1}, {"camera": "left_arm_state"}, {"episode": "../" + row["name"]}):
        answer = console.ask("api/frame", **({"episode": row["id"], "camera": "head_color", "number": 0} | wrong))
        assert answer.status == (409 if "episode" in wrong else 400) and b"\n" not in answer.body
    assert console.ask("..%2fserver.py").status == 404


def test_another_host_or_origin_is_refused(console, takes):
    row, change = console.rows()[0], {"op": "set", "labels": {"note": "forged"}}
    for headers, status in (
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ):
        assert console.ask("api/change", change, headers, episode=row["id"]).status == status
    assert console.ask("api/live", headers={"Origin": "http://other.example"}).status == 403
    assert "note" not in read_labels(takes / row["name"])
    assert console.ask("api/episodes", headers={"Origin": console.url[:-1]}).status == 200


def test_people_who_label_at_once_lose_nothing_and_undo_only_their_own(console, takes):
    row = console.rows()[2]
    segments = [{"kind": "subtask", "start_s": n / 100, "end_s": 0.5, "text": f"step {n}"} for n in range(8)]
    changes = [{"op": "segment", "add": segment} for segment in segments]
    changes += [{"op": "trim_end", "start_s": 0.1}, {"op": "trim_end", "end_s": 0.4}]
    with ThreadPoolExecutor(len(changes)) as pool:
        assert {answer.status for answer in pool.map(lambda change: console.change(row, **change), changes)} == {200}
    mine = console.change(row, op="set", labels={"note": "mine"}).json["reverse"]
    write_labels(takes / row["name"], {"quality": 5})
    assert b"changed again since" in console.change(row, **mine).body
    labels = read_labels(takes / row["name"])
    assert labels == {"segments": segments, "trim": [0.1, 0.4], "note": "mine", "quality": 5}
    until(lambda: row_named(console, row["name"])["quality"] == 5)


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        [],
        {"op": "erase"},
        {"op": "set", "labels": {"trim": [5, 9]}},
        {"op": "set", "labels": {"outcome": "fine"}},
        {"op": "trim_end", "start_s": "1"},
        {"op": "segment", "add": 3},
        {"op": "undo", "change": []},
        {"op": "restore", "change": "../x"},
    ],
)
def test_a_bad_change_gets_one_line_and_changes_nothing(console, takes, body):
    row = row_named(console, "episode_000004.mcap")
    answer = console.ask("api/change", body, episode=row["id"])
    assert answer.status == 400 and b"\n" not in answer.body
    assert read_labels(takes / row["name"]) == {}


def test_a_discard_is_undone_and_redone_and_a_segment_that_has_changed_is_not_doubled(console, takes):
    row = row_named(console, "episode_000001.mcap")
    segment = {"kind": "subtask", "start_s": 0, "end_s": 0.2, "text": "grasp"}
    first = console.change(row, op="segment", add=segment).json["reverse"]
    assert (
        console.change(row, op="segment", remove=segment | {"text": "old"}, add=segment | {"text": "x"}).status == 409
    )
    change = {"op": "discard"}
    for is_listed in (False, True, False, True):
        answer = console.change(row, **change).json
        assert (row["id"] in [item["id"] for item in answer["listing"]["episodes"]]) == is_listed
        change = answer["reverse"]
    assert read_labels(takes / row["name"]) == {"segments": [segment]}
    assert console.change(row, **first).json["listing"]["episodes"][0]["segments"] == []
    (takes / "discarded").rmdir()


def test_only_the_recorders_own_commands_are_passed_on(console):
    assert b"start" in console.ask("api/command", {"op": "put", "key": "robot/left_arm_ctrl"}).body
    assert b"No Zenoh router" in console.ask("api/command", {"op": "start"}).body


def test_links_that_lead_out_of_the_folder_are_not_followed(console, takes, tmp_path):
    outside = write_episode(tmp_path / "elsewhere", datasets.robot(0.2))
    secret = tmp_path / "secret.json"
    secret.write_text('{"note": "secret"}')
    (takes / "linked.mcap").symlink_to(outside)
    (takes / "own.labels.json").symlink_to(secret)
    shutil.copy(outside, takes / "own.mcap")
    (takes / "discarded").symlink_to(outside.parent)
    row = row_named(console, "own.mcap")
    assert "leads out" in row["error"] and row["note"] is None
    assert "linked.mcap" not in [row["name"] for row in console.rows()]
    assert console.change(row, op="set", labels={"note": "x"}).status == 400
    assert console.change(console.rows()[0], op="discard").status == 400
    assert os.listdir(outside.parent) == [outside.name] and secret.read_text() == '{"note": "secret"}'


@pytest.mark.slow
def test_verdicts_outlive_the_console_but_not_a_new_trim(tmp_path):
    with Console(datasets.write_takes(tmp_path / "takes", 2)) as console:
        verdicts = [row["verdict"] for row in console.checked_rows()]
        assert console.process.stop(signal.SIGINT) == 0
        assert "Warning" not in console.process.output
    write_labels(tmp_path / "takes" / "episode_000002.mcap", {"trim": [0.1, 0.4]})
    with Console(tmp_path / "takes") as console:
        assert [row["verdict"] for row in console.rows()] == [verdicts[0], None]


@pytest.mark.slow
def test_a_mistake_in_the_robot_file_is_the_folders_problem_and_not_each_episodes(tmp_path):
    def problem():
        console.checked_rows()
        return console.ask("api/episodes").json["robot_problem"]

    datasets.write_takes(tmp_path, 2)
    (tmp_path / "robot.yml").write_text("parts: {arm: {stat: left_arm_state}}")
    with Console(tmp_path) as console:
        assert "robot.yml" in problem() and "stat" in problem()
        assert not any("robot.yml" in row["reason"] or row["verdict"] == "unfit" for row in console.rows())
        assert console.ask("api/playback", episode=console.rows()[0]["id"]).json["plots"]
        (tmp_path / "robot.yml").write_text("parts: {arm: {state: left_arm_stat}}")
        until(lambda: "fits no episode" in (problem() or ""))
        (tmp_path / "robot.yml").write_text("parts: {arm: {state: left_arm_state, command: left_arm_ctrl}}")
        until(lambda: problem() is None)


def test_a_console_that_is_ended_as_its_check_begins_leaves_no_process(tmp_path):
    with Console(datasets.write_takes(tmp_path, 1)) as console:
        parent = psutil.Process(console.process.pid)
        processes.until(lambda: any("spawn_main" in " ".join(child.cmdline()) for child in parent.children()))
        children = parent.children()
        assert console.process.stop() == 0
        until(lambda: not any(map(is_alive, children)))


def test_beyond_loopback_the_printed_token_is_needed(tmp_path):
    with Console(tmp_path, "--host", "0.0.0.0") as console:
        for path in ("", "api/episodes", "api/live", "main.js"):
            assert console.ask(path).status == console.ask(path, token="guéss").status == 401
        assert console.ask("", token=console.token).status == 200  # after a redirection, by its cookie
        assert console.ask("api/episodes", headers={"Origin": "http://x.example"}, token=console.token).status == 403


def test_a_missing_folder_and_a_busy_port_are_refused(console, tmp_path):
    assert cli("console", tmp_path / "nowhere").is_refusal("does not exist")
    assert cli("console", tmp_path, "--port", console.url[:-1].rpartition(":")[2]).is_refusal("in use", "--port")


@pytest.mark.slow
def test_verdicts_are_those_of_check_also_where_episodes_differ_from_each_other(tmp_path):
    odd = [{}, {}, {}, {}, {"size": (48, 24)}, {"hz": 15}, {"seconds": 4}]
    for options in odd:
        write_episode(tmp_path, datasets.robot(options.get("seconds", 1)) + datasets.camera(**options))
    expected = [
        (item["verdict"], item["reason"]) for item in cli("check", tmp_path, "--json", "--jobs", 1).json["episodes"]
    ]
    assert all("others" in reason for _, reason in expected[4:])
    with Console(tmp_path) as console:
        assert [(row["verdict"], row["reason"]) for row in console.checked_rows()] == expected
