"""Sets that LeRobot itself wrote are imported, trimmed, exported at half the fps, and loaded by it again."""

import json

import numpy as np
import pytest

from hex_flow_node_data import Episode
from tests.support.datasets import number_in, painted, read_json
from tests.support.lerobot_sets import ACTION, SO101, STATE, arm
from tests.support.peers import run_python
from tests.support.processes import cli

TOP, WRIST, DEPTH, RANGE = (f"observation.images.{name}" for name in ("top", "wrist", "depth", "range"))
LENGTHS, TASKS = (45, 38, 41), ("stack the cups", "把杯子叠起来", "stack the cups")

WRITE = """
import json, sys, numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset
plan = json.load(open(sys.argv[2] + "/plan.json"))
features = {key: {**feature, "shape": tuple(feature["shape"])} for key, feature in plan["features"].items()}
dataset = LeRobotDataset.create("local/x", 30, features, root=sys.argv[1], robot_type="so101_follower")
for number, task in enumerate(plan["tasks"]):
    columns = dict(np.load(f"{sys.argv[2]}/{number}.npz"))
    for row in zip(*columns.values()):
        frame = dict(zip(columns, row))
        dataset.add_frame({**frame, "task": task}) if CODEBASE_VERSION == "v3.0" else dataset.add_frame(frame, task)
    dataset.save_episode()
if CODEBASE_VERSION == "v3.0":
    dataset.finalize()
"""

LOAD = """
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav")
rows = [dataset[number] for number in range(len(dataset))]
for row in rows:
    for key in dataset.meta.camera_keys:  # the top rows are enough, as (H, W, C)
        row[key] = (row[key] * 255)[:, :3].permute(1, 2, 0).int()
print(json.dumps({"rows": rows, "fps": dataset.fps, "names": dataset.meta.names}, default=lambda array: array.tolist()))
"""


def columns_of(number, with_depth):
    rows = np.arange(LENGTHS[number])
    columns = {key: values.astype("f4") for key, values in arm(number, rows / 30, 57.3).items()}
    columns |= {"observation.effort": np.c_[rows / 7, -rows].astype("f4"), "intervention": (rows // 10 == 2)[:, None]}
    for key, first in ((TOP, 100 * number), (WRIST, 100 * number + 1000)):
        columns[key] = np.stack([painted(first + row, 96, 64) for row in rows])
    depth_mm = np.broadcast_to(500 + 40 * rows[:, None, None, None], (len(rows), 64, 96, 1))
    return columns | ({DEPTH: depth_mm.astype("u2"), RANGE: (depth_mm / 1000).astype("f4")} if with_depth else {})


def feature_of(key, values):
    if values.ndim == 2:
        return {
            "dtype": values.dtype.name,
            "shape": values.shape[1:],
            "names": SO101 if key in (STATE, ACTION) else None,
        }
    camera = {"dtype": "video" if key in (TOP, DEPTH) else "image", "shape": values.shape[1:]}
    return (
        camera
        | {"names": ["height", "width", "channels"]}
        | ({"info": {"is_depth_map": True}} if key in (DEPTH, RANGE) else {})
    )


@pytest.mark.parametrize(
    ("peer", "format", "version"), [("lerobot", "lerobot", "v3.0"), ("lerobot_v2", "lerobot-v2", "v2.1")]
)
def test_a_set_is_imported_trimmed_halved_and_loaded_again(tmp_path, peer, format, version):
    source, takes, half = tmp_path / "set", tmp_path / "takes", tmp_path / "half"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    episodes = [columns_of(number, with_depth=version == "v3.0") for number in range(3)]
    for number, columns in enumerate(episodes):
        np.savez(tmp_path / f"{number}.npz", **columns)
    features = {key: feature_of(key, values) for key, values in episodes[0].items()}
    (tmp_path / "plan.json").write_text(json.dumps({"features": features, "tasks": TASKS}))
    run_python(peer, WRITE, source, tmp_path, **offline)
    info = read_json(source / "meta/info.json")
    assert (info["codebase_version"], info["features"][TOP]["info"]["video.codec"]) == (version, "av1")
    assert len(list(source.glob(f"videos/**/{TOP}/**/*.mp4"))) == (1 if version == "v3.0" else 3)

    imported = cli("import", source, takes)
    assert (imported.code, imported.err) == (0, "")
    last = Episode(takes / "episode_000003.mcap")
    for key in {DEPTH, RANGE} & features.keys():  # a video's 12 bits have steps of up to 2 mm here
        depths = np.array(list(last.images(key.rpartition(".")[2])), int)
        assert np.abs(depths - episodes[2][DEPTH][..., 0]).max() <= (key == DEPTH)
    checked = cli("check", takes, "--json", "--jobs", 1).json
    assert [episode["findings"] for episode in checked["episodes"]] + [checked["findings"]] == [[]] * 4

    assert cli("label", takes, "--trim", "0.19:1.15").code == 0
    exported = cli("export", takes, half, "--format", format, "--fps", 15, "--video", "top,wrist", "--jobs", 1)
    assert (exported.code, exported.err) == (0, "")
    loaded = json.loads(run_python(peer, LOAD, half, **offline).splitlines()[-1])
    assert (loaded["fps"], loaded["names"][STATE], loaded["names"][ACTION]) == (15, SO101, SO101)
    expected = [(number, frame) for number in range(3) for frame in range(6, 35, 2)]
    for row, (number, frame) in zip(loaded["rows"], expected, strict=True):
        assert (row["episode_index"], row["task"]) == (number, TASKS[number])
        assert (number_in(row[TOP]), number_in(row[WRIST]) - 1000) == (100 * number + frame,) * 2
        for key in (STATE, ACTION, "observation.effort", "intervention"):
            assert np.array_equal(np.ravel(row[key]), episodes[number][key][frame]), (key, number, frame)
