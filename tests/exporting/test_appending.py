"""What an append reads, what it refuses, and what trainers find in the set."""

import json
import shutil

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from hex_flow_node_data import Samples, export, import_bag
from hex_flow_node_data.episodes.read.catalog import Catalog
from hex_flow_node_data.exporting.destination import Destination
from hex_flow_node_data.exporting.plan import dump
from hex_flow_node_data.samples.statistics import QUANTILES, Totals, row_stats
from tests.support.bags import robot_messages, write_bag
from tests.support.datasets import camera, digests, read_json, robot, rows, write_takes
from tests.support.episodes import write_episode
from tests.support.processes import DATA, cli


@pytest.fixture
def takes(tmp_path):
    return write_takes(tmp_path / "takes", 2)


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "set"


def append_one(takes, dataset, *options):
    write_episode(takes, robot(0.5, level=50 + len(list(takes.iterdir()))) + camera(seconds=0.5), task="cups")
    return cli("export", takes, dataset, "--append", "--jobs", 1, *options)


@pytest.mark.parametrize("form", ["lerobot", "lerobot-v2"])
def test_an_append_opens_nothing_of_older_episodes_and_gives_the_set_that_one_export_does(
    takes, dataset, tmp_path, monkeypatch, form
):
    export(takes, dataset, form, jobs=1)
    touched, read, open_episode = [], Destination.read, Catalog.__init__
    with monkeypatch.context() as patch:
        patch.setattr(Destination, "read", lambda self, name: touched.append(name) or read(self, name))
        patch.setattr(Catalog, "__init__", lambda *given: touched.append(given[1].name) or open_episode(*given))
        assert "added 1" in append_one(takes, dataset).out
    assert len({name for name in touched if not name.startswith("meta/")}) == 2  # the new episode, and its rows
    append_one(takes, dataset)
    export(takes, whole := tmp_path / "whole", form, jobs=1)
    differing = {name for name, _ in digests(dataset).items() ^ digests(whole).items()}
    assert differing <= {"export.json", "recipe.yml", "meta/stats.json", "meta/episodes/chunk-000/file-000.parquet"}
    assert form != "lerobot" or pq.read_table(dataset / "meta/episodes") == pq.read_table(whole / "meta/episodes")
    ours, exact = (read_json(folder / "meta/stats.json") for folder in (dataset, whole))
    assert {key: list(own) for key, own in ours.items()} == {key: list(own) for key, own in exact.items()}
    assert all(np.allclose(ours[key][name], exact[key][name], 1e-9) for key in exact for name in exact[key])


def test_appended_validation_episodes_stay_out_of_the_statistics(takes, dataset):
    export(takes, dataset, "lerobot", val_fraction=0.5, jobs=1)
    append_one(takes, dataset), append_one(takes, dataset)
    episodes, stats = read_json(dataset / "export.json")["episodes"], read_json(dataset / "meta/stats.json")
    assert sorted(episode["split"] for episode in episodes[2:]) == ["train", "val"]
    actions = np.concatenate([rows(dataset, e["episode_index"])["action"] for e in episodes if e["split"] == "train"])
    assert all(np.allclose(stats["action"][name], values) for name, values in row_stats(actions).items())


def test_quantiles_keep_their_rank_through_many_appends():
    """Of noise, of a column that only grows, of a gripper's two positions, and of a desk that is moved."""
    random = np.random.default_rng(0)
    parts = [
        np.stack([noise := random.normal(size=100), 100 * n + np.arange(100), noise > 1, noise + 9 * (n > 150)], 1)
        for n in range(200)
    ]
    totals = Totals.of(parts[0])
    for part in parts[1:]:
        totals = Totals.from_json(json.loads(dump(totals.joined(Totals.of(part)).to_json(), indent=False)))
    stats, values = totals.stats(), np.concatenate(parts)
    for name, share in QUANTILES.items():
        low, high = np.quantile(values, [share - 0.002, share + 0.002], axis=0)
        assert ((low <= stats[name]) & (stats[name] <= high)).all(), name
    assert all(np.allclose(stats[name], row_stats(values)[name]) for name in ("min", "max", "mean", "std", "count"))
    assert max(len(means) for means, _ in totals.groups) <= 1000


@pytest.mark.parametrize(
    "form, pattern",
    [
        ("lerobot", "data/*/*.parquet"),
        ("lerobot", "videos/*/*/*.mp4"),
        ("lerobot", "meta/episodes/*/*.parquet"),
        ("lerobot-v2", "videos/*/*/*.mp4"),
        ("act", "*.hdf5"),
        ("zarr", "data/action/0.0"),
        ("npz", "*/video.mp4"),
        ("mcap", "*.mcap"),
    ],
)
def test_a_cut_or_empty_file_of_the_set_is_refused_by_name(takes, dataset, form, pattern):
    export(takes, dataset, form, jobs=1)
    data = (file := min(dataset.glob(pattern))).read_bytes()
    for left in (data[: len(data) // 2], b""):
        file.write_bytes(left)
        before = digests(dataset)
        assert append_one(takes, dataset).is_refusal(str(file), "--overwrite") and digests(dataset) == before
    file.write_bytes(data)
    assert "added 2" in cli("export", takes, dataset, "--append", "--jobs", 1).out


@pytest.mark.parametrize("form, pattern", [("lerobot", "data/*/*.parquet"), ("zarr", "data/action/0.0")])
def test_a_damaged_file_that_an_append_builds_on_is_refused_by_name(takes, dataset, form, pattern):
    export(takes, dataset, form, jobs=1)
    (file := min(dataset.glob(pattern))).write_bytes(bytes(file.stat().st_size))
    before, last = digests(dataset), write_episode(takes, robot(0.5) + camera(seconds=0.5), task="cups")
    cli("label", last, "--intervention", "0.1:0.2")  # so that older rows gain a column
    assert cli("export", takes, dataset, "--append", "--jobs", 1).is_refusal(f"{file} has been damaged")
    assert digests(dataset) == before


def test_gr00t_finds_each_parts_columns_in_every_statistic(takes, dataset):
    export(takes, dataset, "lerobot-v2", jobs=1)
    stats, modality = read_json(dataset / "meta/stats.json"), read_json(dataset / "meta/modality.json")
    for kind, key in (("state", "observation.state"), ("action", "action")):
        assert stats[key].keys() >= {"min", "max", "mean", "std", "q01", "q99"}
        assert {len(values) for values in stats[key].values()} == {max(p["end"] for p in modality[kind].values())}


@pytest.mark.parametrize("options", [["--append"], ["--overwrite", "--format", "lerobot-v2"]])
def test_what_gr00t_has_written_neither_stops_a_change_of_the_set_nor_outlives_it(takes, dataset, options):
    export(takes, dataset, "lerobot-v2", jobs=1)
    for name in ("stats.json", "relative_stats.json", "notes.json"):
        (dataset / "meta" / name).write_text('{"theirs": {}}')
    assert (
        "added 0" in cli("export", takes, dataset, "--append").out and (dataset / "meta/relative_stats.json").exists()
    )
    write_episode(takes, robot(0.5, level=70) + camera(seconds=0.5), task="cups")
    assert cli("export", takes, dataset, *options, "--jobs", 1).code == 0
    assert read_json(dataset / "meta/stats.json")["action"]["max"][0] > 170
    assert not (dataset / "meta/relative_stats.json").exists() and (dataset / "meta/notes.json").exists()


def test_acts_loader_gets_each_rows_own_action_and_its_width_is_said_once(takes, dataset):
    assert (
        "expects 14 columns, and these rows have 6" in cli("export", takes, dataset, "--format", "act", "--jobs", 1).err
    )
    with h5py.File(dataset / "episode_0.hdf5") as file:
        first_action = 5 if file.attrs["sim"] else 4  # as its loader chooses for the observation of row 5
        assert np.array_equal(file["action"][first_action], Samples(takes)[5]["action"])
    assert append_one(takes, dataset).err == ""


def source_stems(dataset, number=0):
    return {name.split(".")[1] for name in rows(dataset, number) if name.startswith("source.")}


def test_only_pictures_have_image_in_their_name(tmp_path, dataset):
    import_bag(write_bag(tmp_path / "bag", robot_messages()), tmp_path / "takes", task="wave")
    export(tmp_path / "takes", dataset, "lerobot")
    features = read_json(dataset / "meta/info.json")["features"]
    pictures = [f"observation.images.{name}_image_raw" for name in ("front", "wrist")]
    assert [name for name in features if "image" in name] == pictures
    assert source_stems(dataset) == {"front_img_raw", "wrist_img_raw", "joint_states", "arm_joint_trajectory"}


@pytest.mark.slow
def test_released_sets_keep_their_names_and_are_told_of_acts_shift(tmp_path):
    sets = shutil.copytree(DATA / "release_387c3c7/ros_sets", tmp_path / "sets")
    write_bag(tmp_path / "bag", robot_messages(0.2, flipped=True))
    for day in ("monday", "tuesday"):  # the first append reads the older rows, and the second goes on from totals
        import_bag(tmp_path / "bag", tmp_path / day, task=day * 9)
        results = {path.name: cli("export", tmp_path / day, path, "--append") for path in sets.iterdir()}
        assert all("added 1" in result.out for result in results.values())
    assert "attribute sim false" in results["act"].err
    assert source_stems(sets / "lerobot", 2) == source_stems(sets / "lerobot") > {"front_image_raw"}
    assert read_json(sets / "lerobot/meta/stats.json")["action"]["count"] == [18]
    assert "count" not in read_json(sets / "lerobot-v2/meta/stats.json")["action"]


def test_what_lerobots_tools_cannot_edit_is_said_when_it_is_chosen(takes, dataset, tmp_path):
    (recipe := tmp_path / "recipe.yml").write_text("features: {observation.image_pose: [left_arm_state]}")
    options = "--format", "lerobot", "--video-codec", "copy", "--recipe", recipe, "--jobs", 1
    said = cli("export", takes, dataset, *options).err
    assert "--video-codec copy writes Motion JPEG" in said and "take observation.image_pose for a picture" in said
