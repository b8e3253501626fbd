"""Exports and `Samples`: python -m tests.benchmarks.export. Needs scikit-image and `.ci/peers lerobot`.

--no-memory leaves out the long episode, which takes most of the time.
"""

import heapq
import shutil
import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.folder.cache import CACHE_FOLDER
from hex_flow_node_data.exporting.formats import FORMATS
from hex_flow_node_data.terminal import table
from tests.benchmarks import scene
from tests.benchmarks.commands import measure
from tests.support import wire
from tests.support.episodes import moving_command, stream, write_episode
from tests.support.peers import peer
from tests.support.processes import BIN

ITEMS = """
import random, sys, time
{}
rows = random.Random(0).sample(range(len(dataset)), 101)
dataset[rows.pop()]
start = time.process_time()
assert all(len(dataset[row]["action"]) == 50 for row in rows)
print((time.process_time() - start) * 10)
"""
OURS = "from hex_flow_node_data import Samples; dataset = Samples(sys.argv[1], action_horizon=50)"
THEIRS = """from lerobot.datasets.lerobot_dataset import LeRobotDataset
steps = {"action": [step / 30 for step in range(50)]}
dataset = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav", delta_timestamps=steps)"""
# The states follow no command, so a draft would ask.
ROBOT = """parts:
  left_arm: {state: left_arm_state.jnt_pos}
  left_grip: {state: left_grip_state.jnt_pos}
  right_arm: {state: right_arm_state.jnt_pos}
  right_grip: {state: right_grip_state.jnt_pos}
  command: {command: left_arm_ctrl.jnt_pos}
"""


def record(folder, seconds, *, small=False):
    """Two cameras, four states at 500 Hz, and commands. For a `small` set the pictures are of flat blocks."""
    if small:
        pictures = [scene.frame(0, number)[0][::16, ::16].repeat(16, 0).repeat(16, 1) for number in range(10)]

        def camera(name):
            for _, arrival_ns, (number, ts_ns) in stream(name, lambda *place: place, 30, seconds):
                yield name, arrival_ns, wire.image(ts_ns, pictures[number % 10])

        streams = [scene.messages(seconds, 0, 500, smooth=True), camera("a_color"), camera("b_color")]
    else:
        streams = [(item for item in scene.messages(seconds, 2, 500, smooth=True) if "depth" not in item[0])]
    commands = stream("left_arm_ctrl", moving_command, 100, seconds)
    folder.mkdir()
    (folder / "robot.yml").write_text(ROBOT)
    return write_episode(folder, heapq.merge(*streams, commands, key=lambda item: item[1]), task="cups")


def quality(source, dataset):
    """The PSNR of one camera's video against its recorded frames, and the size of all videos in MB."""
    with av.open(str(next(dataset.glob("videos/*head_color/*/*.mp4")))) as container:
        pairs = zip(container.decode(video=0), Episode(source).images("head_color")[:120], strict=False)
        error = np.mean([np.mean((a.to_ndarray(format="rgb24").astype(float) - b) ** 2) for a, b in pairs])
    return 10 * np.log10(255**2 / error), sum(path.stat().st_size for path in dataset.rglob("*.mp4")) / 2**20


def main(folder, *, with_memory):
    def export(source, name, *options):
        shutil.rmtree(source.parent / CACHE_FOLDER, ignore_errors=True)
        return measure(BIN / "hex-flow-data", "export", source, folder / name, "--jobs", 1, "--format", *options)

    source = record(folder / "takes", 30)
    runs = [(source, "default", "lerobot"), (source, "copy", "lerobot", "--video-codec", "copy")]
    default, copy = np.min([[export(*run, "--overwrite").cpu_s for run in runs] for _ in range(3)], axis=0)
    db, mb = quality(source, folder / "default")
    item_ms = float(measure(sys.executable, "-c", ITEMS.format(OURS), source).output[-1])
    their_ms = float(measure(peer("lerobot") / "bin/python", "-c", ITEMS.format(THEIRS), folder / "default").output[-1])
    results = [
        ("export", f"{default:.1f} s of CPU, {db:.2f} dB, {mb:.1f} MB of video"),
        ("export with --video-codec copy", f"{copy:.2f} s of CPU"),
        ("a random item", f"{item_ms:.1f} ms from Samples, {their_ms:.1f} ms from LeRobotDataset"),
    ]
    long = record(folder / "long", 300, small=True) if with_memory else None
    for name in FORMATS if with_memory else ():
        results.append((f"300 s as {name}", f"{export(long, 'set', name).peak_mb:.0f} MB of memory"))
        shutil.rmtree(folder / "set")
    print(*table(("job", "measured"), results), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(scratch), with_memory="--no-memory" not in sys.argv)
