"""Exports in the hands of real trainers and loaders."""

import json
import subprocess

import numpy as np
import pytest

from hex_flow_node_data import Samples, export
from tests.support.datasets import camera, number_in, robot
from tests.support.episodes import write_episode
from tests.support.peers import peer, run_python, train_act
from tests.support.processes import ROOT, cli

CAMERA = "observation.images.head_color"
OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled"}


@pytest.fixture
def week(tmp_path):
    for number, name in enumerate(("monday", "monday", "tuesday", "tuesday")):
        frames = camera(first=64 * number, jitter_ms=3, seed=number, size=(96, 64))
        last = write_episode(tmp_path / "week" / name, robot(level=number) + frames, task=f"task {number // 3}")
    cli("label", last, "--subtask", "0:0.5=reach", "--intervention", "0.2:0.4", "--quality", 4, "--set", "scene=lab")
    return tmp_path / "week"


def appended(week, form, **options):
    export(week / "monday", dataset := week.parent / form, form, jobs=1, **options)
    export(week, dataset, append=True, jobs=1)
    return dataset


def in_peer(name, program, dataset, *arguments):
    output = run_python(name, program, dataset, *arguments, HF_HOME=str(dataset.parent / "cache"), **OFFLINE)
    return json.loads(output.splitlines()[-1])


def assert_rows_of_samples(loaded, week):
    samples = Samples(week)
    assert [number_in(row["top"]) for row in loaded] == [64 * n + frame for n in range(4) for frame in range(30)]
    for number, row in enumerate(loaded):
        for key in row.keys() - {"top"}:
            assert np.array_equal(row[key], samples[number][key]), (number, key)


LOAD = """
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav")
rows = [
    {"top": (row["observation.images.head_color"][:, :3] * 255).permute(1, 2, 0).int()}
    | {key: row[key] for key in ("observation.state", "action", "task", "intervention", "index")}
    for row in map(dataset.__getitem__, range(len(dataset)))
]
print(json.dumps(rows, default=lambda array: array.tolist()))
"""


@pytest.mark.parametrize("codec", ["h264", "copy"])
@pytest.mark.parametrize("form, loader", [("lerobot", "lerobot"), ("lerobot-v2", "lerobot_v2")])
def test_each_lerobot_loads_its_appended_set_with_the_right_frame_in_each_row(week, form, loader, codec):
    assert_rows_of_samples(in_peer(loader, LOAD, appended(week, form, video_codec=codec)), week)


DATA_LOADER = """
import json, site, sys
site.addsitedir(sys.argv[2])  # this package and what it needs, after the peer's own
import torch
from hex_flow_node_data import Samples
samples, rows = Samples(sys.argv[1], action_horizon=5), []
for start in ("fork", "spawn"):
    for batch in torch.utils.data.DataLoader(samples, 8, num_workers=2, multiprocessing_context=start):
        assert batch["action"].shape == (8, 5, 6) and batch["intervention"].dtype == torch.bool
        rows += [{"top": top} for top in batch["observation.images.head_color"][:, :3].tolist()]
print(json.dumps(rows))
"""


def test_torchs_data_loader_takes_samples_in_forked_and_spawned_workers(week):
    ours, python = week.parent / "ours", peer("lerobot_v2") / "bin/python"
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, "--target", ours, ROOT], check=True)
    rows = in_peer("lerobot_v2", DATA_LOADER, week, ours)
    assert_rows_of_samples(rows[:120], week)
    assert rows[120:] == rows[:120]


ZARR = """
import json, sys, zarr
assert zarr.__version__ < "3"
root = zarr.open(sys.argv[1], "r")
assert root["meta/episode_ends"][:].tolist() == [30, 60, 90, 120]
columns = {key: root["data"][key][:].tolist() for key in ("observation.state", "action", "intervention")}
columns["top"] = root["data/observation.images.head_color"][:, :3].tolist()
print(json.dumps([dict(zip(columns, row)) for row in zip(*columns.values())]))
"""


def test_zarr_2_reads_an_appended_set(week):
    assert_rows_of_samples(in_peer("lerobot_v2", ZARR, appended(week, "zarr")), week)


def test_lerobot_train_runs_act_on_an_appended_set(week, tmp_path):
    train_act(appended(week, "lerobot"), tmp_path)


RESUME = """
import json, sys, numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset.resume("local/x", root=sys.argv[1], video_backend="pyav")
own = ("timestamp", "frame_index", "episode_index", "index", "task_index")
for _ in range(5):
    frame = {
        key: np.zeros(item["shape"], "uint8" if item["dtype"] == "video" else item["dtype"])
        for key, item in dataset.meta.features.items() if key not in own
    }
    dataset.add_frame(frame | {"task": "theirs"})
dataset.save_episode()
dataset.finalize()
dataset = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav")
print(json.dumps([len(dataset), dataset[0]["task"], dataset[len(dataset) - 1]["task"]]))
"""


def test_a_set_that_lerobot_has_resumed_loads_and_is_not_appended_to(week, tmp_path):
    cli("label", week / "monday", "--quality", 4, "--set", "scene=lab")
    export(week / "monday", dataset := tmp_path / "set", "lerobot", jobs=1)
    assert in_peer("lerobot", RESUME, dataset) == [65, "task 0", "theirs"]
    assert cli("export", week, dataset, "--append").is_refusal("another program has changed")


@pytest.mark.parametrize("form", ["lerobot", "lerobot-v2"])
def test_lerobot_doctor_finds_no_fault_of_format(week, form):
    command = [peer("doctor") / "bin/lerobot-doctor", appended(week, form), "--json"]
    checks = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)["checks"]
    faults = [item["message"] for check in checks for item in check["messages"] if item["severity"] == "FAIL"]
    # It takes LeRobot's own list of subtasks, whose length differs between episodes, for a fault.
    subtasks = "1 shape mismatch(es) across episodes: [(3, 'language_persistent', '(0,)->(2,)')]"
    assert len(checks) > 5 and faults == [subtasks] * (form == "lerobot")
