import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from hex_flow_node_data import Episode, export
from tests.support import wire
from tests.support.datasets import camera, digests, robot, write_takes
from tests.support.episodes import stream, write_episode
from tests.support.processes import BIN, Process, cli, until


@pytest.fixture
def takes(tmp_path):
    return write_takes(tmp_path / "takes", 4)


@pytest.fixture
def run(takes, tmp_path):
    return lambda *options, form="mcap": cli("export", takes, tmp_path / "set", "--format", form, "--jobs", 1, *options)


def exported(tmp_path):
    return sorted(int(path.stem[-1]) for path in (tmp_path / "set").glob("*.mcap"))


def test_episodes_are_chosen_by_their_labels_and_their_checks(run, takes, tmp_path):
    write_episode(takes, robot(3) + camera(), task="task 0")
    (takes / "episode_000006.mcap").write_text("broken")
    assert run().is_refusal("episode_000006")
    result = run("--only-ok", "--task", "task 0")
    assert exported(tmp_path) == [1, 3] and "episode_000005.mcap: short_stream" in result.err
    run("--only-ok", "--outcome", "failure", "--where", "scene=1", "--overwrite")
    assert exported(tmp_path) == [4]


def test_topics_are_chosen_by_kind_and_an_empty_list_excludes_one(run, tmp_path):
    run("--video", "", "--actions", "left_arm_state")
    topics = Episode(tmp_path / "set/episode_000001.mcap").topics
    assert {name: topic.kind for name, topic in topics.items()} == {"left_arm_state": "actions"}


def test_a_dry_run_writes_nothing(run, tmp_path):
    result = run("--dry-run", form="lerobot")
    assert "episode_000004.mcap  train  data/chunk-000/file-003.parquet" in result.out
    assert "left_arm_ctrl.jnt_pos.0" in result.out and not (tmp_path / "set").exists()


def test_nothing_is_overwritten_without_the_flag_and_never_what_no_export_wrote(run, takes, tmp_path):
    sources = digests(takes)
    run(form="lerobot")
    (tmp_path / "set/notes.txt").write_text("mine")
    assert run().is_refusal("--overwrite")
    run("--overwrite", form="hdf5")
    assert {path.suffix for path in (tmp_path / "set").iterdir()} == {".hdf5", ".json", ".txt"}
    (tmp_path / "set/export.json").unlink()
    assert run("--overwrite").is_refusal("no export wrote")
    assert cli("export", takes, takes, "--format", "mcap", "--overwrite").is_refusal("holds the source")
    assert digests(takes) == sources


@pytest.mark.parametrize(
    "options, words",
    [
        (["--fps", "30"], "--fps applies to --format lerobot"),
        (["--video", "head_colour"], "did you mean 'head_color'"),
        (["--sensors", "head_color"], "holds images"),
        (["--val-fraction", "1"], "below 1"),
        (["--val-fraction", "0.5", "--val-by", "room"], "has no 'room'"),
        (["--color-codec", "gif"], "expected jpeg"),
        (["--task", "other"], "no episode has"),
        (["--format", "lerobbot"], "did you mean 'lerobot'"),
        (["--video", "", "--sensors", "", "--actions", ""], "nothing to export"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(run, tmp_path, options, words):
    assert run(*options).is_refusal(words) and not (tmp_path / "set").exists()


@pytest.mark.slow
def test_a_video_does_not_depend_on_what_the_heap_held(tmp_path):
    texture = np.random.default_rng(0).integers(0, 255, (30, 53, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    frames = stream("head_color", lambda n, t: wire.image(t, np.roll(texture, 3 * n, 1)), 30, 0.3)
    source = write_episode(tmp_path, frames)
    for fill in ("1", "128", "170"):  # glibc fills new memory with the complement of this byte
        command = [BIN / "hex-flow-data", "export", source, tmp_path / fill, "--format", "npz"]
        subprocess.run(command, env=os.environ | {"MALLOC_PERTURB_": fill}, check=True)
    assert len({path.read_bytes() for path in tmp_path.rglob("video.mp4")}) == 1


@pytest.mark.slow
def test_a_pool_gives_the_same_files_also_from_a_script_without_a_main_guard(takes, tmp_path):
    export(takes, tmp_path / "one", "lerobot", jobs=1)
    (tmp_path / "a.py").write_text("import hex_flow_node_data as h\nh.export('takes', 'two', format='lerobot', jobs=2)")
    subprocess.run([sys.executable, "a.py"], cwd=tmp_path, check=True)
    assert digests(tmp_path / "two") == digests(tmp_path / "one")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_an_interrupted_export_looks_unfinished_and_a_rerun_does_only_the_rest(tmp_path, number):
    takes, dataset = write_takes(tmp_path / "takes", 2), tmp_path / "set"
    write_episode(takes, robot(60) + camera(seconds=60), flush_s=5)
    command = ("hex-flow-data", "export", takes, dataset, "--format", "lerobot")
    with contextlib.closing(Process(*command, "--jobs", 2, terminal=True)) as process:
        until(lambda: any(b'"arrived": true' in path.read_bytes() for path in dataset.glob("INCOMPLETE/*.receipt")))
        workers = psutil.Process(process.pid).children()
        assert process.stop(number) != 0 and "Traceback" not in process.output and "aligning" in process.output
        until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    assert not (dataset / "export.json").exists() and not (dataset / "meta").exists()
    done = {path: path.stat().st_ino for path in dataset.rglob("file-*")}
    assert "of 3 episodes are there from an earlier run" in cli(*command[1:], "--jobs", 1).err
    assert any(path.stat().st_ino == inode for path, inode in done.items())
    export(takes, tmp_path / "whole", "lerobot", jobs=1)
    assert digests(dataset) == digests(tmp_path / "whole")


def test_source_and_destination_may_be_urls(takes, tmp_path):
    cli("label", takes / "episode_000002.mcap", "--task", "later")
    export(takes, f"memory://{tmp_path.name}/up", "mcap", jobs=1)
    summary = export(f"memory://{tmp_path.name}/up", tmp_path / "set", "hdf5", task="later", jobs=1)
    assert [row["targets"] for row in summary["episodes"]] == [["episode_000002.hdf5"]]
    assert cli("check", f"memory://{tmp_path.name}/up", "--jobs", 1).code == 0
    assert cli("export", "nowhere://x", tmp_path / "x", "--format", "mcap").is_refusal("nowhere")


def test_an_unfinished_take_is_named_and_old_labels_do_not_outlive_their_episode(run, takes, tmp_path):
    (takes / "episode_000005.mcap.partial").touch()
    assert "left out episode_000005.mcap.partial" in run().err
    cli("label", tmp_path / "set/episode_000001.mcap", "--task", "old")
    run("--overwrite")
    assert Episode(tmp_path / "set/episode_000001.mcap").task == "task 0"
