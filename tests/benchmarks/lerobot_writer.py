"""Export beside LeRobot's own writer: python -m tests.benchmarks.lerobot_writer [SECONDS], by default 30.

Needs scikit-image and `.ci/peers lerobot`. Both write the same rows and frames. Ours is the CPU of the whole command,
which also reads, aligns and decodes. LeRobot gets decoded arrays, and is timed from `create` to `finalize`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from hex_flow_node_data import Samples
from hex_flow_node_data.exporting.video import CRF, PRESET
from hex_flow_node_data.terminal import table
from tests.benchmarks.commands import measure
from tests.benchmarks.export import quality, record
from tests.support.datasets import read_json
from tests.support.peers import peer
from tests.support.processes import BIN

WRITER = """
import os, pathlib, sys, numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
columns = {path.stem: np.load(path, mmap_mode="r") for path in sorted(pathlib.Path(sys.argv[1]).glob("*.npy"))}
features = {
    key: {"dtype": "video", "shape": rows.shape[1:], "names": ["height", "width", "channels"]}
    if rows.ndim == 4 else {"dtype": "float32", "shape": rows.shape[1:], "names": None}
    for key, rows in columns.items()
}
began_s = sum(os.times()[:4])
dataset = LeRobotDataset.create("local/x", 30, features, sys.argv[2], video_backend="pyav", %s)
for row in range(len(columns["action"])):
    dataset.add_frame({key: np.array(rows[row]) for key, rows in columns.items()} | {"task": "cups"})
dataset.save_episode()
dataset.finalize()
print(sum(os.times()[:4]) - began_s)
"""
SETTINGS = {
    "LeRobot, by default": "",
    "LeRobot, streaming with our encoder's settings": "streaming_encoding=True, encoder_drop_on_full=False, "
    f"encoder_threads=1, rgb_encoder=RGBEncoderConfig(vcodec='h264', crf={CRF}, preset={PRESET!r})",
}


def save_rows(source, folder):
    folder.mkdir()
    samples, columns = Samples(source), {}
    for number, item in enumerate(samples):
        for key in (key for key in item if key.startswith(("observation.", "action"))):
            if not number:
                shape = len(samples), *item[key].shape
                columns[key] = np.lib.format.open_memmap(folder / f"{key}.npy", "w+", item[key].dtype, shape)
            columns[key][number] = item[key]
    return len(samples)


def main(folder, seconds="30"):
    source = record(folder / "takes", float(seconds))
    count = save_rows(source, folder / "rows")
    command = BIN / "hex-flow-data", "export", source, folder / "export", "--format", "lerobot", "--jobs", 1
    costs = {"export": measure(*command).cpu_s}
    for name, options in SETTINGS.items():
        program = peer("lerobot") / "bin/python", "-c", WRITER % options
        costs[name] = float(measure(*program, folder / "rows", folder / name).output[-1])
    assert {read_json(folder / name / "meta/info.json")["total_frames"] for name in costs} == {count}
    rows = [(name, cpu_s, cpu_s / costs["export"], *quality(source, folder / name)) for name, cpu_s in costs.items()]
    print(f"{count} rows with two 640×480 cameras")
    print(*table(("", "CPU s", "times ours", "PSNR dB", "video MB"), rows), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(scratch), *sys.argv[1:])
