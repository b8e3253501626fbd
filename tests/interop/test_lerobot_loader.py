"""Exports in the real LeRobotDataset."""

import json
from itertools import pairwise

import numpy as np
import pytest

from hex_flow_node_data import Episode, export, import_bag
from tests.support import wire
from tests.support.bags import robot_messages, write_bag
from tests.support.datasets import camera, number_in, painted, robot
from tests.support.episodes import depth, stream, write_episode
from tests.support.peers import run_python

LOAD = """
import json, sys, torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
fps = json.load(open(sys.argv[1] + "/meta/info.json"))["fps"]
dataset = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav", delta_timestamps={"action": [0, 1 / fps]})
samples = []
for batch in torch.utils.data.DataLoader(dataset, batch_size=8, num_workers=2):
    for key in dataset.meta.camera_keys:  # the top rows are enough, as (H, W, C)
        batch[key] = (batch[key] * (1 if key in dataset.meta.depth_keys else 255))[:, :, :3].permute(0, 2, 3, 1).int()
    samples += [{key: values[row] for key, values in batch.items()} for row in range(len(batch["task"]))]
print(json.dumps({"samples": samples, "stats": dataset.meta.stats}, default=lambda array: array.tolist()))
"""


def load(dataset):
    caches = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(dataset.parent / "cache")}
    loaded = json.loads(run_python("lerobot", LOAD, dataset, **caches).splitlines()[-1])
    return loaded["samples"], loaded["stats"]


def test_every_frame_of_50_jittery_episodes_is_the_right_one(tmp_path):
    lengths, tasks = [12 + number % 9 for number in range(50)], ["stack the cups", "把杯子叠起来", "0"]
    for number, length in enumerate(lengths):
        frames = camera(hz=29.7, seconds=length / 29.7, first=64 * number, jitter_ms=4, seed=number)
        write_episode(tmp_path / "takes", robot(0.8, level=number) + frames, task=tasks[number % 3])
    assert export(tmp_path / "takes", tmp_path / "set", "lerobot")["fps"] == 30
    samples, stats = load(tmp_path / "set")
    expected = [(number, 64 * number + frame) for number, length in enumerate(lengths) for frame in range(length)]
    assert [(s["episode_index"], number_in(s["observation.images.head_color"])) for s in samples] == expected
    assert [sample["task"] for sample in samples] == [tasks[number % 3] for number, _ in expected]
    for sample, following in pairwise(samples[:12]):
        assert sample["action"][1] == following["action"][0]
        assert sample["observation.state"][0] == pytest.approx(sample["frame_index"] / 29.7, abs=0.007)
    assert samples[11]["action_is_pad"] == [False, True]
    mean = np.mean([painted(number) for _, number in expected]) / 255
    assert np.array(stats["observation.images.head_color"]["mean"]) == pytest.approx(np.full((3, 1, 1), mean), abs=0.01)


def test_depth_is_exact_and_a_single_joint_loads(tmp_path):
    grip = stream("left_grip_state", lambda n, t: wire.message("HexGripState", ts_ns=t, jnt_pos=[n]), 30, 0.4)
    source = Episode(write_episode(tmp_path, grip + stream("head_depth", depth, 30, 0.4)))
    export(source.path, tmp_path / "set", "lerobot", depth=True, action="next-state")
    samples, _ = load(tmp_path / "set")
    assert [np.ravel(sample["action"])[0] for sample in samples] == list(range(1, 12))
    for sample, pixels in zip(samples, source.images("head_depth"), strict=False):
        assert np.array_equal(np.array(sample["observation.images.head_depth"])[..., 0], pixels[:3])


def test_a_bag_with_two_cameras_of_different_sizes_loads(tmp_path):
    import_bag(write_bag(tmp_path / "bag", robot_messages()), tmp_path / "takes", task="wave")
    export(tmp_path / "takes", tmp_path / "set", "lerobot")
    samples, _ = load(tmp_path / "set")
    assert [number_in(s["observation.images.front_image_raw"]) for s in samples] == list(range(30))
    assert [number_in(s["observation.images.wrist_image_raw"]) for s in samples] == list(range(100, 130))
    assert (samples[15]["task"], samples[15]["observation.state"]) == ("wave", [1.5, 0.5])
    assert samples[14]["action"][0] == [11.5, 10.5]
