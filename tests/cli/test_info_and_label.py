import json
from collections import Counter
from importlib.metadata import version

import pytest

from hex_flow_node_data import Dataset, Episode
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import PUBLIC, cli, need


def test_info_shows_a_files_topics(episode_path):
    (row,) = cli("info", episode_path, "--json").json["episodes"]
    assert (row["task"], row["ended"], row["duration_s"]) == ("stack cups", "stopped", 0.99)
    assert row["topics"]["left_arm_ctrl"] == {"type": "HexArmCtrl", "count": 50, "hz": 50, "dropped": 0, "malformed": 0}
    assert "left_arm_ctrl" in cli("info", episode_path).out


def test_an_unreadable_file_is_named_and_hides_no_other(episode_path):
    folder = episode_path.parent
    (folder / "episode_000002.mcap").write_text("junk")
    write_episode(folder, desk_messages(0.2), task="[red]\x1b[2Jwipe")
    result = cli("info", folder)
    assert (result.code, "episode_000002.mcap is not an MCAP file" in result.err) == (1, True)
    assert all(words in result.out for words in ("stack cups", r"[red]\x1b[2Jwipe", "total: 2 episodes"))
    assert len(cli("info", folder, "--json").json["episodes"]) == 2


def test_the_version_is_the_installed_one():
    result = cli("--version")
    assert (result.code, result.out.strip()) == (0, version("hex_flow_node_data"))


def test_bad_usage_is_one_line(tmp_path):
    assert cli("info", tmp_path / "nothing").is_refusal("does not exist")
    assert cli("info").is_refusal("PATH")


@pytest.mark.slow
def test_info_passes_the_mcap_conformance_suite():
    need((PUBLIC / "mcap-conformance").is_dir(), "the MCAP conformance files in HEX_PUBLIC_DATA")
    cases = sorted((PUBLIC / "mcap-conformance").rglob("*.mcap"))
    assert len(cases) > 200
    for case in cases:
        records = [(r["type"], dict(r["fields"])) for r in json.loads(case.with_suffix(".json").read_text())["records"]]
        topics = {fields["id"]: fields["topic"] for kind, fields in records if kind == "Channel"}
        expected = Counter(topics[fields["channel_id"]] for kind, fields in records if kind == "Message")
        (row,) = cli("info", case, "--json").json["episodes"]
        assert ({name: topic["count"] for name, topic in row["topics"].items()}, row["ended"]) == (expected, None), case


def test_labels_add_up_and_leave_the_episode_unchanged(episode_path):
    before = episode_path.read_bytes()
    assert cli("label", episode_path, "--outcome", "failure", "--set", "scene=007", "--note", "é").code == 0
    assert cli("label", episode_path, "--task", "pour", "--quality", "3", "--set", "cups=2").code == 0
    expected = {
        "task": "pour",
        "outcome": "failure",
        "quality": 3,
        "note": "é",
        "metadata": {"scene": "007", "cups": 2},
    }
    assert (Episode(episode_path).labels, episode_path.read_bytes()) == (expected, before)
    for option, value, count in (("--outcome", "failure", 1), ("--task", "stack cups", 0), ("--where", "quality=3", 1)):
        assert len(cli("info", episode_path.parent, option, value, "--json").json["episodes"]) == count


def test_discarding_and_restoring_move_the_labels_too(episode_path):
    folder = episode_path.parent
    cli("label", episode_path, "--outcome", "success")
    assert cli("label", episode_path, "--discard").code == 0
    assert ([path.name for path in folder.iterdir()], len(Dataset(folder))) == (["discarded"], 0)
    assert "left out: 1" in cli("info", folder).out
    assert cli("label", episode_path, "--restore").code == 0
    assert Dataset(folder)[0].outcome == "success"


@pytest.mark.parametrize(
    "arguments",
    [
        ("episode_000009.mcap", "--outcome", "success"),
        ("episode_000001.mcap", "--outcome", "fine", "--discard"),
        ("episode_000001.mcap", "--set", "novalue"),
        ("episode_000001.mcap", "--restore"),
        ("notes.txt", "--discard"),
        (".", "--discard"),
    ],
)
def test_a_wrong_label_command_changes_nothing(episode_path, arguments):
    (episode_path.parent / "notes.txt").write_text("mine")
    assert cli("label", episode_path.parent / arguments[0], *arguments[1:]).is_refusal()
    assert sorted(path.name for path in episode_path.parent.iterdir()) == [episode_path.name, "notes.txt"]
