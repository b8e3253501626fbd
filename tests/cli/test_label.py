import json
import os
import subprocess
import sys

import fsspec
import pytest

from hex_flow_node_data import DataError, Dataset, Episode
from hex_flow_node_data.episodes.labels import edits
from hex_flow_node_data.episodes.labels.places import parse_labels, read_labels
from tests.samples.test_stillness import arm
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import cli


def segment(start_s, end_s, text="", kind="subtask"):
    return {"start_s": start_s, "end_s": end_s, "kind": kind, "text": text}


def labels_file(episode):
    return episode.with_suffix(".labels.json")


def test_trims_and_segments_are_labels_and_the_history_is_not(episode_path):
    cli("label", episode_path, "--trim", "0.1:0.8", "--subtask", "0.5:=place a=b", "--subtask", ":0.5=pick")
    cli("label", episode_path, "--intervention", "0.2:0.3", "--subtask", "0:0.5=pick")
    assert Episode(episode_path).labels == {
        "task": "stack cups",
        "outcome": None,
        "metadata": {},
        "trim": [0.1, 0.8],
        "segments": [segment(0, 0.5, "pick"), segment(0.2, 0.3, "", "intervention"), segment(0.5, 0.99, "place a=b")],
    }
    cli("label", episode_path, "--trim", "None")
    assert "trim" not in Episode(episode_path).labels


def test_trim_auto_fits_each_episode(tmp_path):
    moving, still = write_episode(tmp_path, arm()), write_episode(tmp_path, arm(travel=lambda _: 0))
    result = cli("label", tmp_path, "--trim", "auto")
    assert Episode(moving).labels["trim"] == pytest.approx([1.7, 5.3], abs=0.05)
    assert "trim" not in Episode(still).labels and "no state or command moves" in result.out


def test_trim_auto_only_narrows_a_trim(tmp_path):
    path = write_episode(tmp_path, arm())
    cli("label", path, "--trim", "3:")
    cli("label", path, "--trim", "auto")
    assert Episode(path).labels["trim"] == pytest.approx([3, 5.3], abs=0.05)
    assert "no still end is left to cut" in cli("label", path, "--trim", "auto").out


@pytest.mark.parametrize(
    "arguments",
    [
        *(("--trim", text) for text in ("3", "0.5:0.2", "-1:1", "nan:1", "0:inf", "1,5:2", "0:1:2", "0.5:2", "")),
        ("--subtask", "0:1"),
        ("--subtask", "0.5:1=too late for the short one"),
        ("--intervention", "a:b"),
        ("--undo", "--outcome", "success"),
        ("--undo",),
        ("--redo",),
        ("--redo", "--undo"),
        ("--redo", "--note", "x"),
    ],
)
def test_a_wrong_time_for_one_episode_changes_none(episode_path, arguments):
    write_episode(episode_path.parent, desk_messages(0.2))
    assert cli("label", episode_path.parent, *arguments).is_refusal()
    assert not list(episode_path.parent.glob("*.json"))


def test_an_outcome_from_the_take_can_be_cleared_and_brought_back(tmp_path):
    path = write_episode(tmp_path, desk_messages(0.1), outcome="failure")
    cli("label", path, "--outcome", "none")
    assert (Episode(path).outcome, len(Dataset(tmp_path, outcome="none"))) == (None, 1)
    cli("label", path, "--undo")
    assert (Episode(path).outcome, read_labels(path)) == ("failure", {})


@pytest.mark.parametrize("remote", [False, True], ids=["folder", "url"])
def test_undo_and_redo_go_one_command_at_a_time_over_several_days(tmp_path, remote):
    files = [write_episode(tmp_path / "week" / day, desk_messages(0.1)) for day in ("mon", "mon", "tue")]
    root = f"memory://{tmp_path.name}/week" if remote else f"{tmp_path}/week"
    if remote:
        fsspec.filesystem("memory").put(f"{tmp_path}/week", root, recursive=True)
    first, second, third = (f"{root}/{file.parent.name}/{file.name}" for file in files)

    def state():
        days = [cli("info", f"{root}/{day}", "--json") for day in ("mon", "tue")] if not remote else []
        system, base = fsspec.core.url_to_fs(root)
        names = sorted(name.removeprefix(base) for name in system.find(base))
        texts = {name: parse_labels(system.cat(base + name), name) for name in names if name.endswith(".json")}
        episodes = [name for name in names if name not in texts]
        return episodes, {name: text for name, text in texts.items() if text}, [day.out for day in days]

    commands = [
        (first, "--outcome", "failure", "--set", "cups=1"),
        (root, "--outcome", "success", "--set", "cups=2", "--trim", "0:0.05"),
        (root, "--outcome", "success"),
        (second, third, "--discard", "--note", "blurred"),
        (second, "--restore"),
    ]
    states = []
    for command in commands:
        states.append(state())
        assert cli("label", *command).code == 0
    final = state()
    assert final[0][-1] == "/tue/discarded/episode_000001.mcap"
    for expected in reversed(states):
        assert cli("label", root, "--undo").code == 0
        assert state() == expected
    assert cli("label", root, "--undo").is_refusal("no change to undo")
    for expected in [*states[1:], final]:
        assert cli("label", root, "--redo").code == 0
        assert state() == expected
    assert cli("label", root, "--redo").is_refusal("no change to redo")


def test_redo_takes_the_change_that_was_undone_last_and_a_new_change_ends_it(episode_path):
    folder, other = episode_path.parent, write_episode(episode_path.parent, desk_messages(0.1))
    for path, note in ((other, "first"), (episode_path, "second")):
        cli("label", path, "--note", note)
    for path in (other, episode_path):
        cli("label", path, "--undo")
    assert cli("label", folder, "--redo").out == f"redid note: {episode_path}\n"
    cli("label", other, "--quality", 3)
    assert cli("label", folder, "--redo").is_refusal("no change to redo")
    assert [read_labels(path) for path in (episode_path, other)] == [{"note": "second"}, {"quality": 3}]


def test_a_discard_is_undone_by_the_name_that_the_episode_had(episode_path):
    cli("label", episode_path, "--discard")
    assert cli("label", episode_path, "--undo").out == f"undid discard: {episode_path}\n"
    assert episode_path.exists()


@pytest.mark.slow
def test_processes_that_label_at_once_lose_nothing(episode_path):
    program = """
import sys, pathlib
from hex_flow_node_data.episodes.labels.edits import write_labels
path, name = pathlib.Path(sys.argv[1]), sys.argv[2]
print(flush=True), input()
for n in range(30):
    mark = {"start_s": n, "end_s": n + 1, "kind": "subtask", "text": name}
    write_labels(path, {"metadata": {f"{name}{n}": n}}, add=[mark, mark | {"text": name + "?"}])
    write_labels(path, {}, remove=[mark | {"text": name + "?"}])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    people = [subprocess.Popen([sys.executable, "-c", program, episode_path, name], **pipes) for name in "ab"]
    for person in people:
        person.stdout.readline()
    for person in people:
        os.write(person.stdin.fileno(), b"\n")
    assert [person.wait() for person in people] == [0, 0]
    found = Episode(episode_path).labels
    assert found["segments"] == [segment(n, n + 1, name) for n in range(30) for name in "ab"]
    assert len(found["metadata"]) == 60


def test_labels_follow_a_link_and_discarding_it_leaves_the_episode(episode_path, tmp_path):
    link = tmp_path / "best/cups.mcap"
    link.parent.mkdir()
    link.symlink_to(f"../takes/{episode_path.name}")
    cli("label", episode_path, "--outcome", "success")
    cli("label", link.parent, "--note", "tidy")
    assert Episode(link).labels == Episode(episode_path).labels
    assert (Episode(link).outcome, Episode(episode_path).labels["note"]) == ("success", "tidy")
    cli("label", link, "--discard")
    assert Episode(link.parent / "discarded/cups.mcap").outcome == "success" and episode_path.exists()
    cli("label", link.parent, "--undo")
    labels_file(link).write_text('{"note": "kept beside the link"}')
    assert (Episode(link).outcome, Episode(link).labels["note"]) == ("success", "kept beside the link")


@pytest.mark.parametrize(
    "text", ['{"outcome": "Success"}', '{"outcome": "success "}', '{"Outcome": "success"}', '{" OUTCOME ": "SUCCESS."}']
)
def test_an_outcome_typed_by_hand_is_understood(episode_path, text):
    labels_file(episode_path).write_text(text)
    assert len(Dataset(episode_path.parent, outcome="success")) == 1


@pytest.mark.parametrize(
    "text, words", [('{"outcome": "succes"}', "neither success nor"), ('{"outcom": "success"}', "mean 'outcome'")]
)
def test_a_misspelt_label_is_pointed_out(episode_path, text, words):
    labels_file(episode_path).write_text(text)
    assert words in cli("info", episode_path.parent, "--outcome", "success").err


def test_a_trim_may_be_in_quotes_and_a_broken_one_is_refused_by_its_files_name(episode_path):
    labels_file(episode_path).write_text('{"Trim": ["0.2", "0.5"]}')
    assert Episode(episode_path).labels["trim"] == [0.2, 0.5]
    labels_file(episode_path).write_text('{"trim": [5, 2]}')
    with pytest.raises(DataError, match=r"episode_000001\.labels\.json: trim needs seconds"):
        Episode(episode_path)


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def test_odd_values_are_made_safe_or_refused_as_they_are_given(episode_path):
    cli("label", episode_path, "--set", "run=20261225143737123456", "--note", "caf\udce9")
    found = Episode(episode_path).labels
    assert (found["metadata"], found["note"]) == ({"run": "20261225143737123456"}, "caf?")
    assert len(cli("info", episode_path, "--where", "run=20261225143737123456", "--json").json["episodes"]) == 1
    with pytest.raises(DataError, match="nested more than 64"):
        edits.write_labels(episode_path, {"metadata": nested(500)})


@pytest.mark.parametrize("text", ["9" * 400, "[" * 3000 + "]" * 3000], ids=["past any float", "deep"])
def test_a_value_that_only_looks_like_json_stays_text(episode_path, text):
    assert cli("label", episode_path, "--set", f"odd={text}").code == 0
    assert Episode(episode_path).labels["metadata"] == {"odd": text}


COMMANDS = [
    ("info", "--json"),
    ("check", "--json", "--jobs", 1),
    ("report", "--out", "OUT", "--jobs", 1),
    *(("export", "OUT", "--format", name, "--jobs", 1) for name in ("lerobot", "hdf5", "npz", "mcap")),
    ("label", "--trim", "auto"),
    ("recover",),
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: " ".join(map(str, command[:4])))
def test_odd_values_that_are_already_stored_crash_no_command(tmp_path, command):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    odd = {"run": 10**30, "negative": -(10**19), "deep": nested(400)}
    write_episode(folder, desk_messages(), task="pour", metadata=odd)
    text = json.dumps({"task": "\ud83d", "quality": 2**64, "metadata": odd | {"\udc80": ["\udfff"], "long": "LONG"}})
    labels_file(write_episode(folder, desk_messages())).write_text(text.replace('"LONG"', "9" * 5000))
    name, *rest = (tmp_path / "out" if word == "OUT" else word for word in command)
    result = cli(name, folder, *rest)
    assert (result.code, "error" in result.err) == (0, False), result
