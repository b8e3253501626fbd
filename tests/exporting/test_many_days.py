"""Several folders, appending, splits, and what keeps a set safe."""

import multiprocessing
import os
import signal
import subprocess
import sys

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

from hex_flow_node_data import DataError, Dataset, export
from hex_flow_node_data.exporting import run as running
from hex_flow_node_data.exporting.destination import Destination
from hex_flow_node_data.exporting.formats.lerobot.v3 import LeRobotV3
from hex_flow_node_data.jobs.places import Place
from tests.support import wire
from tests.support.datasets import camera, digests, read_json, robot, rows, shown, write_takes
from tests.support.episodes import stream, write_episode
from tests.support.processes import cli, cli_while_discarding


def day(folder, count, first=0, **labels):
    for number in range(first, first + count):
        messages = robot(0.3, level=number) + camera(seconds=0.3, first=16 * number)
        write_episode(folder, messages, **{"task": "cups", "outcome": "success"} | labels)
    return folder


@pytest.fixture
def week(tmp_path):
    day(tmp_path / "week/monday", 2)
    day(tmp_path / "week/tuesday", 2, first=2, task="plates")
    return tmp_path / "week"


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "set"


def run(*arguments):
    return cli("export", *arguments, "--jobs", 1)


def test_a_folder_of_days_or_several_paths_keep_equal_names_apart(week, dataset):
    names = [f"{name}/episode_00000{number}" for name in ("monday", "tuesday") for number in (1, 2)]
    export(week, dataset, "mcap", jobs=1)
    assert sorted(path.relative_to(dataset).as_posix() for path in dataset.rglob("*.mcap")) == [
        f"{n}.mcap" for n in names
    ]
    days = (week / "monday", week / "tuesday", week / "monday/episode_000001.mcap")
    assert [episode.task for episode in Dataset(days)] == ["cups", "cups", "plates", "plates"]
    assert [line.split()[0] for line in cli("info", *days).out.splitlines()[1:5]] == [f"{n}.mcap" for n in names]
    assert len(cli("check", week, "--json", "--jobs", 1).json["episodes"]) == 4


def test_urls_are_read_like_folders(week, tmp_path):
    url = f"memory://{tmp_path.name}/up"
    export(week, url, "mcap")
    assert len(Dataset(url, task="plates")[1].images("head_color")) == 9
    assert [row["task"] for row in cli("info", url, "--json").json["episodes"]] == ["cups", "cups", "plates", "plates"]


def test_a_link_has_its_targets_labels_and_a_copy_counts_once(week, tmp_path, dataset):
    (best := tmp_path / "best").mkdir()
    (best / "a.mcap").symlink_to(week / "monday/episode_000002.mcap")
    (best / "b.mcap").write_bytes((week / "monday/episode_000001.mcap").read_bytes())
    cli("label", week / "monday/episode_000002.mcap", "--task", "later")
    assert [episode.task for episode in Dataset(best)] == ["later", "cups"]
    result = run(week, best, dataset, "--format", "hdf5")
    assert "exported 4 episodes" in result.out and "b.mcap: it is a copy of" in result.err
    cli("label", week / "monday/episode_000002.mcap", "--discard")
    assert Dataset(best).paths == [best / "b.mcap"]


@pytest.mark.parametrize(
    "where, found",
    [
        (["quality=4", "quality=5"], [1, 2]),
        (["quality>=4"], [1, 2, 3]),
        (["quality > 3", "quality<10"], [1, 2]),
        (["quality!=4", "room=lab"], [0, 2]),
        (["quality=4.0", "quality=10", "room<m"], [1]),
    ],
)
def test_conditions_on_one_key_mean_any_of_them_and_comparisons_are_by_number(week, where, found):
    paths = Dataset(week).paths
    for path, quality, room in zip(paths, (3, 4, 5, 10), ("lab", "hall", "lab", "yard"), strict=True):
        cli("label", path, "--quality", quality, "--set", f"room={room}")
    listed = cli("info", week, "--json", *(f"--where={text}" for text in where)).json["episodes"]
    assert [row["path"] for row in listed] == [str(paths[number]) for number in found]
    assert Dataset(week, where={"quality": [4, 5]}).paths == paths[1:3]


@pytest.mark.parametrize("form", ["lerobot", "lerobot-v2", "act", "zarr"])
def test_an_appended_set_equals_one_that_was_exported_at_once_and_nothing_is_encoded_again(
    week, tmp_path, dataset, form
):
    cli("label", week / "tuesday/episode_000002.mcap", "--intervention", "0.1:0.2", "--subtask", "0:0.2=reach")
    run(week / "monday", dataset, "--format", form)
    pictures = {
        p: p.stat().st_ino for p in dataset.rglob("*") if p.suffix in (".mp4", ".hdf5") or "images" in p.parent.name
    }
    assert "added 2" in run(week, dataset, "--append").out
    assert all(
        path.stat().st_ino == inode for path, inode in pictures.items() if path.is_file() and path.name != ".zarray"
    )
    run(week, tmp_path / "whole", "--format", form)
    appended, whole = digests(dataset), digests(tmp_path / "whole")
    assert appended.keys() == whole.keys()
    for name in (name for name in whole if appended[name] != whole[name] and name != "export.json"):
        if name.startswith("data/chunk"):  # written again, with the columns of the new episodes
            assert pq.read_table(dataset / name).equals(pq.read_table(tmp_path / "whole" / name))
        elif name == "recipe.yml":  # a percentile of all rows would need the old ones, so the faster day's is kept
            recipes = [yaml.safe_load((folder / name).read_text()) for folder in (dataset, tmp_path / "whole")]
            speeds = [[column.pop("speed") for column in r["contract"]["action"].values()] for r in recipes]
            assert recipes[0] == recipes[1] and speeds[0] == pytest.approx(speeds[1], rel=0.1)
        else:  # they name Monday's episodes without their folder
            assert name.startswith(("meta/episodes/", "meta/episodes.jsonl", ".zattrs", "episode_0.", "episode_1."))
    assert "added 0" in run(week, dataset, "--append").out and digests(dataset) == appended


def test_an_append_keeps_to_the_sets_recipe_choice_and_splits_and_tells_of_changed_labels(week, dataset):
    options = ("--format", "lerobot", "--fps", 15, "--outcome", "success", "--val-fraction", 0.5)
    run(week / "monday", dataset, *options)
    before = read_json(dataset / "export.json")["episodes"]
    cli("label", week / "monday/episode_000001.mcap", "--task", "other")
    cli("label", week / "monday/episode_000002.mcap", "--discard")
    day(week / "tuesday", 1, first=4, outcome="failure")
    assert run(week, dataset, "--append", "--fps", 30).is_refusal("not made with this fps")
    assert run(week, dataset, "--append", "--format", "act").is_refusal("in the format lerobot")
    result = run(week, dataset, "--append")
    assert "episode_000001.mcap have changed (task)" in result.err and "000002.mcap has been discarded" in result.err
    assert read_json(dataset / "export.json")["episodes"][:2] == before
    info = read_json(dataset / "meta/info.json")
    assert (info["fps"], info["splits"]) == (15, {"train": "0:1,2:3", "val": "1:2,3:4"})
    assert np.concatenate([rows(dataset, number)["index"] for number in range(4)]).tolist() == list(range(20))
    assert run(week, dataset, "--append", *options).code == 0


def test_a_day_that_is_appended_alone_does_not_replace_files_of_the_same_name(week, dataset):
    for name in ("monday", "tuesday"):
        run(week / name, dataset, "--format", "mcap", "--append")
    assert (dataset / "tuesday/episode_000001.mcap").read_bytes() == (week / "tuesday/episode_000001.mcap").read_bytes()
    assert (dataset / "episode_000001.mcap").read_bytes() == (week / "monday/episode_000001.mcap").read_bytes()
    assert [episode.task for episode in Dataset(dataset)] == ["cups", "cups", "plates", "plates"]


def test_an_append_tells_of_changed_labels_in_a_day_that_it_was_not_given(week, dataset):
    cli("label", week / "monday/episode_000002.mcap", "--trim", "0.05:0.25", "--subtask", "0:0.2=reach")
    run(week / "monday", dataset, "--format", "act")
    cli("label", week / "monday/episode_000001.mcap", "--outcome", "failure")
    (warning,) = run(week / "tuesday", dataset, "--append").err.splitlines()
    assert "monday/episode_000001.mcap have changed (outcome)" in warning


def test_an_append_neither_replaces_a_foreign_file_nor_passes_over_a_missing_one(week, dataset):
    run(week / "monday", dataset, "--format", "act")
    (dataset / "episode_2.hdf5").write_text("theirs")
    assert run(week, dataset, "--append").is_refusal("episode_2.hdf5 is no part of the set")
    (dataset / "episode_1.hdf5").unlink()
    assert run(week, dataset, "--append").is_refusal("episode_1.hdf5 is missing")


def test_an_append_needs_no_topic_that_the_rows_do_not_use_and_keeps_a_condition_given_as_a_set(week, dataset):
    spare = stream("right_arm_state", lambda _, t: wire.arm_state(t), 100, 0.3)
    first = write_episode(week / "sunday", robot(0.3) + camera(seconds=0.3) + spare, task="cups")
    recipe = {
        "features": {"observation.state": ["left_arm_state"]},
        "topics": {"right_arm_state": {"on_change": False}},
    }
    export(first, dataset, "act", recipe=recipe, where={"task": {"cups", "bowls"}}, jobs=1)
    assert export([week / "monday", week / "tuesday"], dataset, append=True, jobs=1)["added"] == 2


def test_only_ok_passes_over_an_episode_without_rows_unless_none_has_any(week, dataset):
    frames = camera(seconds=2)
    stalled = write_episode(week / "monday", robot(2) + frames[:20] + frames[32:], task="cups")
    assert run(stalled, dataset, "--format", "act", "--only-ok").is_refusal("--max-hold-s")
    result = run(week, dataset, "--format", "act", "--only-ok")
    assert "exported 4 episodes" in result.out and "left out monday/episode_000003.mcap" in result.err
    assert "added 0" in run(week, dataset, "--append").out


def test_parts_that_are_appended_to_alike_share_no_episode(week, tmp_path):
    """Each append adds to one of the two alone, and the other must remember that."""
    parts = {split: tmp_path / split for split in ("train", "val")}
    for split, folder in parts.items():
        export(week / "monday", folder, "zarr", val_fraction=0.5, split=split, jobs=1)
    day(week / "tuesday", 2, first=4)
    for path in Dataset(week / "tuesday").paths:
        assert sum(export(path, folder, append=True, jobs=1)["added"] for folder in parts.values()) == 1
    for path in Dataset(week / "tuesday").paths:
        path.rename(path.with_stem(f"renamed_{path.stem}"))
    assert [export(week, folder, append=True, jobs=1)["added"] for folder in parts.values()] == [0, 0]
    sources = [e["fingerprint"] for folder in parts.values() for e in read_json(folder / "export.json")["episodes"]]
    assert len(sources) == len(set(sources)) == 6


@pytest.mark.parametrize("form", ["lerobot", "zarr", "mcap"])
def test_an_append_that_stops_with_all_its_files_written_leaves_the_old_set_and_runs_again(
    week, dataset, monkeypatch, form
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    export([week / "monday", week / "tuesday/episode_000001.mcap"], dataset, form, jobs=1)
    before = digests(dataset)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Destination, "commit", interrupt)
        export(week, dataset, append=True, jobs=1)
    assert before.items() <= digests(dataset).items() and len(Dataset(dataset)) == 3 * (form == "mcap")
    assert "added 1" in run(week, dataset, "--append").out


def test_one_part_of_a_split_is_written_alone(week, tmp_path):
    both = export(week, tmp_path / "both", "lerobot", val_fraction=0.25, jobs=1)["episodes"]
    for part in ("train", "val"):
        alone = export(week, tmp_path / part, "lerobot", val_fraction=0.25, split=part, jobs=1)["episodes"]
        assert [row["source"] for row in alone] == [row["source"] for row in both if row["split"] == part]
    assert (
        read_json(tmp_path / "train/meta/stats.json")["action"]
        == read_json(tmp_path / "both/meta/stats.json")["action"]
    )
    assert export(week, tmp_path / "train", append=True, jobs=1)["added"] == 0


def test_labels_and_metadata_reach_the_episodes_table(week, dataset):
    cli("label", week / "monday", "--quality", 4, "--note", "slow", "--set", "scene=7", "--set", "op=ann")
    cli("label", week / "tuesday", "--set", "scene=lab")
    export(week, dataset, "lerobot", jobs=1)
    table = pq.read_table(dataset / "meta/episodes").to_pydict()
    assert (table["quality"], table["note"][0], table["source"][2]) == (
        [4, 4, None, None],
        "slow",
        "tuesday/episode_000001.mcap",
    )
    assert (table["metadata/scene"], table["metadata/op"]) == (["7", "7", "lab", "lab"], ["ann", "ann", None, None])


def killed_at_move(count, *arguments, **options):
    real, moves = Place.move_to, []

    def move_to(self, target):
        if "INCOMPLETE" not in target.url and (moves.append(target) or len(moves) > count):
            os.kill(os.getpid(), signal.SIGKILL)
        real(self, target)

    Place.move_to = move_to
    export(*arguments, **options)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("count", [0, 3, 9])
@pytest.mark.slow
def test_a_killed_append_leaves_the_old_set_and_the_next_run_completes_it(week, dataset, count):
    export(week / "monday", dataset, "lerobot", jobs=1)
    before = digests(dataset)
    process = multiprocessing.get_context("spawn").Process(
        target=killed_at_move, args=(count, week, dataset), kwargs={"append": True, "jobs": 1}
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert count > 3 or before.items() <= digests(dataset).items()
    export(week, dataset, append=True, jobs=1)
    assert [shown(dataset, number=number)[0] for number in range(4)] == [0, 16, 32, 48]
    assert read_json(dataset / "meta/info.json")["total_episodes"] == 4 and not (dataset / "INCOMPLETE").exists()


def test_overwrite_keeps_the_old_set_until_the_new_one_is_good(week, dataset):
    export(week / "monday", dataset, "lerobot", jobs=1)
    before, broken = digests(dataset), week / "tuesday/episode_000002.mcap"
    offset, length, _ = Dataset(broken)[0].images("head_color").addresses.blocks[4]
    data = bytearray(broken.read_bytes())
    data[offset + length // 2] ^= 0xFF
    broken.write_bytes(data)
    assert run(week, dataset, "--format", "lerobot", "--overwrite").is_refusal("damaged")
    assert digests(dataset) == before


@pytest.mark.parametrize("scheme", ["", "memory:/"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_exports_into_one_folder_neither_harms_the_other(week, dataset, monkeypatch, scheme, overwrite):
    dest, plan, finish = f"{scheme}{dataset}", running.make_plan, LeRobotV3.finish

    def finish_beside_another(*arguments):
        with pytest.raises(DataError, match="another export is writing"):
            export(week / "tuesday", dest, "hdf5", overwrite=True, jobs=1)
        finish(*arguments)

    def plan_while_another_finishes(*arguments):
        monkeypatch.setattr(running, "make_plan", plan)
        export(week / "monday", dest, "lerobot", jobs=1)
        return plan(*arguments)

    monkeypatch.setattr(LeRobotV3, "finish", finish_beside_another)
    monkeypatch.setattr(running, "make_plan", plan_while_another_finishes)
    with pytest.raises(DataError, match="another export has written"):
        export(week / "tuesday", dest, "npz", overwrite=overwrite, jobs=1)
    assert Place.of(dest).sizes().keys() > {"export.json", "meta/info.json", "data/chunk-000/file-001.parquet"}
    assert not any(name.startswith("INCOMPLETE") for name in Place.of(dest).sizes())


def test_a_url_is_no_pattern(tmp_path):
    store, takes = fsspec.filesystem("memory"), write_takes(tmp_path / "takes", 1)
    store.pipe(theirs := f"{tmp_path}/run1/INCOMPLETE/theirs", b"kept")
    for overwrite in (False, True):
        export(takes, f"memory:/{tmp_path}/run[1]", "mcap", overwrite=overwrite)
    assert store.cat_file(theirs) == b"kept"
    assert sorted(Place.of(f"memory:/{tmp_path}/run[1]").sizes()) == ["episode_000001.mcap", "export.json"]


@pytest.mark.parametrize("opening", [1, 2, 3])
def test_a_take_that_is_discarded_meanwhile_is_left_out(week, dataset, opening):
    take = week / "monday/episode_000002.mcap"
    result = cli_while_discarding(take, opening, "export", week, dataset, "--format", "lerobot", "--jobs", 1)
    assert result.code == 0 and "episode_000002.mcap is no longer there" in result.err
    assert read_json(dataset / "meta/info.json")["total_frames"] == 27
    assert [shown(dataset, number=number)[0] for number in range(3)] == [0, 32, 48]


def test_a_pool_that_cannot_start_gets_one_line(week, dataset, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os, sys\nif '--process-name' in sys.orig_argv: os._exit(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert cli("export", week, dataset, "--format", "act", "--jobs", 2).is_refusal("pool cannot start", "--jobs 1")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_the_new_files_move_in_waits_until_the_set_is_whole(week, dataset, number):
    export(week / "monday", dataset, "lerobot-v2", jobs=1)
    program = f"""
import signal, sys
from hex_flow_node_data import export
from hex_flow_node_data.jobs.places import Place

def move_to(self, target, real=Place.move_to):
    real(self, target)
    if "/INCOMPLETE/new/data/" in self.url:
        signal.raise_signal({number:d})

Place.move_to = move_to
signal.signal({number:d}, signal.default_int_handler if {number:d} == signal.SIGINT else signal.SIG_DFL)
export(sys.argv[1], sys.argv[2], append=True, jobs=1)
"""
    assert subprocess.run([sys.executable, "-c", program, week, dataset], capture_output=True).returncode == -number
    assert read_json(dataset / "meta/info.json")["total_episodes"] == 4 and not (dataset / "INCOMPLETE").exists()


def test_two_parts_that_are_appended_to_on_different_days_share_no_episode(tmp_path):
    folder, parts = day(tmp_path / "week/0", 4).parent, {name: tmp_path / name for name in ("train", "val")}
    for name, part in parts.items():
        export(folder, part, "mcap", val_fraction=0.4, split=name, jobs=1)
    for number in range(1, 5):
        export(day(folder / str(number), 3, first=1 + 3 * number), parts["train"], append=True, jobs=1)
    export(folder, parts["val"], append=True, jobs=1)
    train, val = ({e["fingerprint"] for e in read_json(part / "export.json")["episodes"]} for part in parts.values())
    assert not train & val and len(train | val) == 16 and min(len(train), len(val)) > 2


def test_an_append_names_a_new_camera_and_another_robot_but_not_what_the_recipe_left_out(tmp_path, dataset):
    cameras = robot(0.3) + camera(seconds=0.3) + camera("side_color", seconds=0.3)
    write_episode(tmp_path / "takes", cameras, task="cups", metadata={"robot_type": "archer"})
    run(tmp_path / "takes", dataset, "--format", "zarr", "--video", "head_color")
    write_episode(
        tmp_path / "takes", cameras + camera("top_color", seconds=0.3), task="cups", metadata={"robot_type": "ur"}
    )
    warnings = run(tmp_path / "takes", dataset, "--append").err
    assert "left out top_color, which no earlier" in warnings and "side_color" not in warnings
    assert "its robot_type is ur, but the set's is archer" in warnings
    write_episode(tmp_path / "takes", robot(0.3) + camera(seconds=0.3, size=(48, 48)), task="cups")
    assert run(tmp_path / "takes", dataset, "--append").is_refusal("48×48", "export the set anew")
