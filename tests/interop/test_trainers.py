"""Exports in the hands of real trainers and loaders."""

import json
import subprocess

import numpy as np
import pytest

from hex_flow_node_data import Samples, export, import_bag
from tests.support.bags import EPOCH_NS, robot_messages, write_bag
from tests.support.datasets import camera, number_in, read_json, robot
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


EDIT = """
import json, sys, numpy as np
from lerobot.datasets import dataset_tools as tools
from lerobot.datasets.lerobot_dataset import LeRobotDataset
def load(root):
    return LeRobotDataset("local/x", root=root, video_backend="pyav")
def shown(root):
    dataset = load(root)
    ends = [dataset[e[key] - back] for e in dataset.meta.episodes for key, back in BOUNDS]
    return [[row["task"], (row[dataset.meta.camera_keys[0]][:, :3] * 255).permute(1, 2, 0).tolist()] for row in ends]
BOUNDS = ("dataset_from_index", 0), ("dataset_to_index", 1)
results = []
for root in sys.argv[1:]:
    tools.delete_episodes(load(root), [0], root + "_deleted", "local/deleted")
    tools.split_dataset(load(root), {"a": [0], "b": [1]}, root + "_split")
    tools.merge_datasets([load(root + "_split/b"), load(root)], "local/merged", root + "_merged")
    mean = tools.recompute_stats(load(root)).meta.stats["action"]["mean"].tolist()
    dataset = LeRobotDataset.resume("local/x", root=root, video_backend="pyav")
    own = ("timestamp", "frame_index", "episode_index", "index", "task_index")
    for _ in range(5):
        frame = {
            key: np.zeros(item["shape"], "uint8" if item["dtype"] == "video" else item["dtype"])
            for key, item in dataset.meta.features.items() if key not in own
        }
        dataset.add_frame(frame | {"task": "theirs"})
    dataset.save_episode()
    dataset.finalize()
    results.append([mean, {end: shown(root + end) for end in ("_deleted", "_split/a", "_merged", "")}])
print(json.dumps(results))
"""


def test_lerobots_tools_edit_appended_sets_from_hex_flow_and_from_ros(week, tmp_path):
    folders = {"hex": tmp_path / "hex_takes", "ros": tmp_path / "ros_takes"}
    for number, task in enumerate(("cups", "plates")):
        write_episode(folders["hex"], robot(level=number) + camera(size=(96, 64)), task=task)
        messages = [item for item in robot_messages(start_ns=EPOCH_NS + number * 10**10) if "wrist" not in item[0]]
        import_bag(write_bag(tmp_path / task, messages), folders["ros"], task=task)
        for name, takes in folders.items():
            cli("label", takes, "--quality", 4, "--set", "scene=lab")
            export(takes, tmp_path / name, "lerobot", append=True, jobs=1)
    means = [read_json(tmp_path / name / "meta/stats.json")["action"]["mean"] for name in folders]
    cups, plates = ([(task, 0), (task, 29)] for task in ("cups", "plates"))
    for ours, (mean, edited) in zip(means, in_peer("lerobot", EDIT, tmp_path / "hex", tmp_path / "ros"), strict=True):
        assert mean == pytest.approx(ours, rel=1e-5)
        assert {end: [(task, number_in(top)) for task, top in rows] for end, rows in edited.items()} == {
            "_deleted": plates,
            "_split/a": cups,
            "_merged": plates + cups + plates,
            "": cups + plates + [("theirs", 0)] * 2,
        }
    assert cli("export", week, tmp_path / "hex", "--append").is_refusal("another program has changed")


DIFFUSION_POLICY = """
import json, runpy, sys, types, torch
# No registry has Diffusion Policy. Its base class only declares the methods.
sys.modules["diffusion_policy.dataset.base_dataset"] = types.SimpleNamespace(BaseImageDataset=torch.utils.data.Dataset)
Dataset = runpy.run_path(sys.argv[2])["HexFlowDataset"]
train = Dataset(sys.argv[1], horizon=4, pad_before=1, pad_after=2, n_obs_steps=2)
parts = [list(torch.utils.data.DataLoader(part, 7)) for part in (train, train.get_validation_dataset())]
rows = [
    [{"top": (top[:, :3] * 255).permute(1, 2, 0), "state": state, "action": action}
     for batch in batches
     for top, state, action in zip(batch["obs"]["head_color"][:, 1], batch["obs"]["state"], batch["action"])]
    for batches in parts
]
print(json.dumps(rows, default=lambda tensor: tensor.tolist()))
"""


def test_the_example_for_diffusion_policy_gives_windows_of_our_rows(week):
    splits = export(week, dataset := week.parent / "zarr", "zarr", val_fraction=0.25, jobs=1)["episodes"]
    train, val = in_peer("lerobot_v2", DIFFUSION_POLICY, dataset, ROOT / "example/diffusion_policy_dataset.py")
    assert (len(train), len(val)) == (3 * 30, 30)
    samples = Samples(splits[-1]["source"])
    for number, window in enumerate(val):
        steps = [samples[step] for step in np.clip(np.arange(number - 1, number + 3), 0, 29)]
        assert number_in(window["top"]) == number_in(samples[number][CAMERA])
        assert np.array_equal(window["state"], [step["observation.state"] for step in steps[:2]])
        assert np.array_equal(window["action"], [step["action"] for step in steps])


@pytest.mark.parametrize("form", ["lerobot", "lerobot-v2"])
def test_lerobot_doctor_finds_no_fault_of_format(week, form):
    command = [peer("doctor") / "bin/lerobot-doctor", appended(week, form), "--json"]
    checks = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)["checks"]
    faults = [item["message"] for check in checks for item in check["messages"] if item["severity"] == "FAIL"]
    # It takes LeRobot's own list of subtasks, whose length differs between episodes, for a fault.
    subtasks = "1 shape mismatch(es) across episodes: [(3, 'language_persistent', '(0,)->(2,)')]"
    assert len(checks) > 5 and faults == [subtasks] * (form == "lerobot")
