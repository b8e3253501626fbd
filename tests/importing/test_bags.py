import shutil
import sqlite3

import h5py
import numpy as np
import pytest
import yaml
import zstandard
from mcap.writer import Writer

from hex_flow_node_data import Episode, export, import_bag
from tests.support.bags import EPOCH_NS, image, joint_state, make, robot_messages, vector, write_bag
from tests.support.datasets import digests, number_in, rows, shown
from tests.support.processes import PUBLIC, cli

COUNTS = {"/arm/joint_trajectory": 60, "/front/image_raw": 30, "/joint_states": 60, "/wrist/image_raw": 30}


@pytest.fixture
def bag(tmp_path):
    return write_bag(tmp_path / "run", robot_messages())


def counts(bag, folder):
    before = digests(bag if bag.is_dir() else bag.parent)
    episode = Episode(import_bag(bag, folder / "takes"))
    assert digests(bag if bag.is_dir() else bag.parent) == before
    return {name: topic.count for name, topic in episode.topics.items()}


def test_the_scan_gives_each_topics_kind_and_rule(tmp_path):
    number, twist = make("std_msgs/Float64", 1.0), make("geometry_msgs/Twist", vector(0, 0, 0), vector(0, 0, 0))
    extra = [("/grip_cmd", EPOCH_NS, number), ("/interaction", EPOCH_NS, number), ("/drive", EPOCH_NS, twist)]
    bag = write_bag(tmp_path / "bag", [*extra, *robot_messages(0.1)])

    def scan(*arguments):
        return {
            name: (t["kind"], t["rule"]) for name, t in cli(*arguments, "--json").json["episodes"][0]["topics"].items()
        }

    found = scan("info", bag)
    assert found == scan("import", bag, tmp_path / "takes", "--dry-run") and not (tmp_path / "takes").exists()
    assert [found[name] for name in ("/drive", "/grip_cmd", "/interaction", "/front/image_raw")] == [
        ("actions", "type"),
        ("actions", "name"),
        ("sensors", "default"),
        ("video", "type"),
    ]
    found = scan("import", bag, "--dry-run", "--video", "", "--actions", "interaction")
    assert (found["/front/image_raw"], found["/interaction"]) == ((None, "--video"), ("actions", "--actions"))


@pytest.mark.parametrize("compression", [None, "FILE", "MESSAGE"])
@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_every_storage_imports_however_its_folder_was_kept(tmp_path, storage, compression):
    bag = write_bag(tmp_path / "bag", robot_messages(), storage, compression).rename(tmp_path / "my bag #1 100%?")
    assert counts(bag, tmp_path) == COUNTS
    (file,) = bag.glob("bag*")
    file = file.rename(bag / f"other{file.name}")
    assert counts(bag, tmp_path) == counts(file, tmp_path) == COUNTS
    (bag / "metadata.yaml").unlink()
    assert counts(bag, tmp_path) == COUNTS


def test_a_split_bag_is_one_episode_and_a_missing_part_is_reported(bag, tmp_path):
    (bag / "run.db3").rename(bag / "run_9.db3")
    shutil.move(write_bag(tmp_path / "b", robot_messages(1, EPOCH_NS + 10**9)) / "b.db3", bag / "run_10.db3")
    assert counts(bag, tmp_path) == {name: 2 * count for name, count in COUNTS.items()}
    (bag / "metadata.yaml").write_text((bag / "metadata.yaml").read_text().replace("count: 30", "count: 90"))
    assert "lacks 60 messages" in cli("import", bag, tmp_path / "takes").err


def test_messages_that_a_crash_left_in_the_write_ahead_log_are_imported(bag, tmp_path):
    database = sqlite3.connect(bag / "run.db3", isolation_level=None)
    database.execute("PRAGMA journal_mode=WAL")
    database.execute(
        "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp + 1, data FROM messages"
    )
    crashed = shutil.copytree(bag, tmp_path / "crashed")
    database.close()
    assert counts(crashed, tmp_path)["/joint_states"] == 120


def test_without_definitions_standard_types_import_and_custom_ones_are_listed(tmp_path):
    reading = make("lab_msgs/Reading", "", 0, np.empty(0, "f4"), make("geometry_msgs/Point", 0, 0, 0), False)
    bag = write_bag(tmp_path / "bag", [("/lab", EPOCH_NS, reading), *robot_messages()])
    sqlite3.connect(bag / "bag.db3", isolation_level=None).execute("DROP TABLE message_definitions").connection.close()
    assert counts(bag, tmp_path) == COUNTS
    assert (
        "lab_msgs/msg/Reading"
        in Episode(tmp_path / "takes/episode_000001.mcap").labels["metadata"]["skipped_topics"]["/lab"]
    )


@pytest.mark.parametrize("start_ns", [0, EPOCH_NS])
@pytest.mark.slow
def test_every_command_works_on_an_imported_episode(tmp_path, start_ns):
    bag, takes = write_bag(tmp_path / "bag", robot_messages(1, start_ns)), tmp_path / "takes"
    assert cli("import", bag, takes, "--task", "wave", "--set", "source_bag=mine").code == 0
    assert cli("label", takes, "--outcome", "success").code == 0
    (row,) = cli("info", takes, "--json").json["episodes"]
    assert (row["task"], row["outcome"], row["ended"], row["metadata"]) == (
        "wave",
        "success",
        "imported",
        row["metadata"] | {"source_bag": "mine"},
    )
    assert cli("check", takes, "--json").json["episodes"][0]["findings"] == []
    assert cli("report", takes, "--out", tmp_path / "page").code == 0
    for form in ("lerobot", "hdf5", "npz", "mcap"):
        assert cli("export", takes, tmp_path / form, "--format", form).code == 0
    assert shown(tmp_path / "lerobot", "wrist_image_raw") == list(range(100, 130))
    assert np.load(tmp_path / "npz/episode_000001/sensors.npz")["/joint_states/_t_ns"][0] == start_ns
    with h5py.File(tmp_path / "hdf5/episode_000001.hdf5") as file:
        assert number_in(file["/front/image_raw/images"][7]) == 7


@pytest.mark.slow
def test_bags_that_list_their_joints_differently_make_one_dataset(bag, tmp_path):
    for source in (bag, write_bag(tmp_path / "b", robot_messages(flipped=True))):
        import_bag(source, tmp_path / "takes")
    export(tmp_path / "takes", tmp_path / "set", "lerobot", jobs=1)
    export(bag, tmp_path / "direct", "lerobot")
    for data in (rows(tmp_path / "set"), rows(tmp_path / "set", 1), rows(tmp_path / "direct")):
        assert data["observation.state"][15].tolist() == [1.5, 0.5]
        assert data["action"][14].tolist() == [11.5, 10.5]


def test_joints_of_two_publishers_on_one_topic_fill_one_state(tmp_path):
    grip = [("/joint_states", t, joint_state(t, {"finger": 7})) for t in range(EPOCH_NS + 5, EPOCH_NS + 10**9, 10**7)]
    bag = write_bag(tmp_path / "bag", sorted([*robot_messages(), *grip], key=lambda item: item[1]))
    summary = export(bag, tmp_path / "set", "lerobot")
    state = dict(
        zip(summary["dimensions"]["observation.state"], rows(tmp_path / "set")["observation.state"][15], strict=True)
    )
    assert (state["joint_states.jnt_pos.finger"], state["joint_states.jnt_pos.elbow"]) == (7, 1.5)


@pytest.mark.parametrize(
    "rename, words",
    [
        ("/joint_states=head_color", "must end in arm_state"),
        ("/front/image_raw=left_arm_state", "color or depth"),
        ("/front/image_raw=head_depth", "must end in color"),
        ("/joint_state=left_arm_state", "did you mean '/joint_states'"),
    ],
)
def test_a_rename_that_cannot_work_is_refused(bag, tmp_path, rename, words):
    assert cli("import", bag, tmp_path / "takes", "--rename", rename).is_refusal(words)
    assert not list(tmp_path.glob("takes/*"))


def test_what_cannot_be_imported_is_refused_by_name_and_leaves_no_file(bag, tmp_path, episode_path):
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    with (tmp_path / "old.mcap").open("wb") as file:
        (writer := Writer(file)).start("ros1")
        writer.add_message(writer.register_channel("/a", "ros1", 0), 1, b"", 1)
        writer.finish()
    (bag / "metadata.yaml").write_text((bag / "metadata.yaml").read_text().replace("format: cdr", "format: other"))
    (tmp_path / "cut.db3").write_bytes((bag / "run.db3").read_bytes()[:9000])
    cases = {
        tmp_path / "old.bag": "rosbags-convert",
        tmp_path / "old.mcap": "ROS 1",
        write_bag(tmp_path / "empty", []): "empty bag",
        bag: "unknown serialization 'other'",
        tmp_path / "cut.db3": "damaged",
        episode_path: "an episode already",
    }
    for source, words in cases.items():
        assert cli("import", source, tmp_path / "out").is_refusal(str(source), words)
    assert not (tmp_path / "out").exists()


def public_bags():
    files = [path for path in PUBLIC.glob("rosbag*/**/*") if path.suffix in (".db3", ".mcap")]
    found = {path if path.parent.name == "bags" else path.parent for path in files}
    return sorted(found) or [pytest.param(None, marks=pytest.mark.skip("needs the public bags in HEX_PUBLIC_DATA"))]


REFUSED = {
    "empty_bag": "empty bag",
    "wrong_rmw_test": "unknown serialization",
    "only_services.mcap": "service events",
    **dict.fromkeys(("sqlite3/test_bag_for_seek", "sqlite3/convert_a", "sqlite3/convert_b"), "custom type"),
}


@pytest.mark.parametrize("bag", public_bags(), ids=lambda path: path and "-".join(path.parts[-2:]))
@pytest.mark.slow
def test_a_public_bag_has_its_counts_and_imports_or_is_refused_for_its_reason(bag, tmp_path):
    (scan,) = cli("info", bag, "--json").json["episodes"]
    found = {name: topic["count"] for name, topic in scan["topics"].items()}
    if (bag / "metadata.yaml").exists():
        listed = yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
        assert found == {
            row["topic_metadata"]["name"]: row["message_count"] for row in listed["topics_with_message_count"]
        }
    result = cli("import", bag, tmp_path)
    if reason := REFUSED.get(bag.name) or REFUSED.get("/".join(bag.parts[-2:])):
        assert result.is_refusal(reason) and not list(tmp_path.iterdir())
        return
    manifest = Episode(tmp_path / "episode_000001.mcap").manifest
    skipped = manifest["metadata"].get("skipped_topics", {})
    assert {name: tally["received"] for name, tally in manifest["topics"].items()} | {
        n: found[n] for n in skipped
    } == found
    check = cli("check", tmp_path, "--json")
    (checked,) = check.json["episodes"]
    written = {name: tally["written"] for name, tally in manifest["topics"].items() if tally["written"]}
    assert {name: topic["count"] for name, topic in checked["topics"].items()} == written
    assert check.code == (0 if checked["ok"] else 1)
    assert cli("export", tmp_path, tmp_path / "set", "--format", "hdf5").code == 0


@pytest.mark.parametrize("command", [["check"], ["label", "--task", "x"], ["report"], ["view"]])
def test_commands_for_episodes_send_a_bag_to_import(tmp_path, command):
    assert cli(*command, write_bag(tmp_path / "bag", robot_messages(0.1), "MCAP")).is_refusal("hex-flow-data import")


def test_bare_files_of_several_bags_are_not_merged(bag, tmp_path):
    (tmp_path / "runs").mkdir()
    for name in ("run_1.db3", "run_2.db3"):
        shutil.copy(bag / "run.db3", tmp_path / "runs" / name)
    assert cli("import", tmp_path / "runs", tmp_path / "takes").is_refusal("2 bags")
    assert len(cli("info", tmp_path / "runs", "--json").json["episodes"]) == 2


def test_what_a_crash_leaves_is_read_as_far_as_it_goes_and_shows_in_the_check(bag, tmp_path):
    (bag / "run_1.db3").touch()
    (bag / "run.db3.zstd").write_bytes(zstandard.compress((bag / "run.db3").read_bytes())[:2000])
    assert counts(bag, tmp_path) == COUNTS
    assert "run_1.db3 is empty" in cli("check", tmp_path / "takes").out


def test_a_camera_of_an_unknown_encoding_is_skipped_by_name(tmp_path):
    raw = ("/signed", EPOCH_NS, image(EPOCH_NS, np.zeros((4, 4), np.uint8), "8SC1"))
    result = cli("import", write_bag(tmp_path / "bag", [raw, *robot_messages(0.1)]), "--dry-run")
    assert "'8SC1' is not supported" in result.out


def test_a_later_bag_takes_the_folders_order_of_joints(tmp_path):
    for name, joints in (("a", {"x": 1, "y": 2}), ("b", {"y": 2, "x": 1})):
        path = import_bag(write_bag(tmp_path / name, [("/j", 5, joint_state(5, joints))]), tmp_path / "takes")
        assert Episode(path).arrays("/j")["jnt_pos"].tolist() == [[1, 2]]


def test_a_command_without_positions_cannot_become_a_position_command(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/j", 5, joint_state(5, {"x": np.nan}, velocity=[1]))])
    assert cli("import", bag, tmp_path / "takes", "--rename", "/j=left_arm_ctrl").is_refusal("one position")
