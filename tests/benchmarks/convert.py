"""Export and import: python -m tests.benchmarks.convert [export|import]. Needs scikit-image and `.ci/peers lerobot`."""

import heapq
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hex_flow_node_data.exporting.video import CRF, KEYFRAME_INTERVAL, PRESET
from tests.benchmarks import scene
from tests.support import bags
from tests.support.episodes import moving_command, stream, write_episode
from tests.support.peers import peer
from tests.support.processes import BIN

THEIRS = f"""
import glob, sys, time, numpy as np
from hex_util_data import HexMcapReader
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
start = time.perf_counter()
states, cameras = {list(scene.states(1))}, ["head_color", "left_color"]
video = dict(dtype="video", shape=(480, 640, 3), names=["height", "width", "channels"])
features = dict(("observation.images." + c, dict(video)) for c in cameras)
for key, size in (("observation.state", 14), ("action", 6)):
    features[key] = dict(dtype="float32", shape=(size,), names=None)
encoder = RGBEncoderConfig(vcodec="h264", g={KEYFRAME_INTERVAL}, crf={CRF}, preset="{PRESET}")
dataset = LeRobotDataset.create("local/x", 30, features, root=sys.argv[2], video_backend="pyav", rgb_encoder=encoder)
for path in sorted(glob.glob(sys.argv[1] + "/*.mcap")):
    reader = HexMcapReader(path)
    data = dict((topic, reader.get_data(topic)) for topic in [*states, *cameras, "left_arm_ctrl"])
    stamp = lambda m: m["ts_ns"] if "ts_ns" in m else m["timestamp"]["sec"] * 10**9 + m["timestamp"]["nsec"]
    times = dict((topic, np.array([stamp(m) for m in messages])) for topic, messages in data.items())
    for ts in times[cameras[0]]:
        at = lambda topic: data[topic][max(np.searchsorted(times[topic], ts, "right") - 1, 0)]
        frame = dict(("observation.images." + c, at(c)["data"][..., ::-1]) for c in cameras)
        frame["observation.state"] = np.concatenate([at(topic)["jnt_pos"] for topic in states], dtype="float32")
        dataset.add_frame(dict(frame, action=np.float32(at("left_arm_ctrl")["jnt_pos"]), task="cups"))
    dataset.save_episode()
dataset.finalize()
open(sys.argv[2] + "/seconds", "w").write(str(time.perf_counter() - start))
"""
# A child's peak memory starts from its parent's, so the parent must be small.
PEAK = "import os, sys; _, code, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)\n"
PEAK += "print(usage.ru_maxrss); sys.exit(code != 0)"


def measure(*command):
    """Wall seconds, and the peak memory in MB of the largest process."""
    start = time.perf_counter()
    arguments = [sys.executable, "-c", PEAK, *map(str, command)]
    result = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 0, result.stderr[-3000:]
    return time.perf_counter() - start, int(result.stdout.split()[-1]) / 1024


def record(folder, seconds):
    messages = (item for item in scene.messages(seconds, 2, 500) if "depth" not in item[0])
    commands = stream("left_arm_ctrl", moving_command, 100, seconds)
    write_episode(folder, heapq.merge(messages, commands, key=lambda item: item[1]), task="cups")


def export(folder):
    for _ in range(4):
        record(folder / "takes", 20)
    record(folder / "long", 200)

    def ours(source, jobs):
        shutil.rmtree(folder / "set", ignore_errors=True)
        return measure(
            BIN / "hex-flow-data", "export", folder / source, folder / "set", "--format", "lerobot", "--jobs", jobs
        )

    _, megabytes = measure(peer("lerobot") / "bin/python", "-c", THEIRS, folder / "takes", folder / "theirs")
    theirs = float((folder / "theirs/seconds").read_text())
    print(f"4 episodes of 20 s, plain script: {theirs:.1f} s without its imports, {megabytes:.0f} MB")
    for jobs in (1, 2):
        seconds, megabytes = ours("takes", jobs)
        print(f"4 episodes of 20 s, --jobs {jobs}: {seconds:.1f} s, {megabytes:.0f} MB: {theirs / seconds:.1f}x")
    print("1 episode of 200 s: {:.1f} s, {:.0f} MB".format(*ours("long", 1)))


def import_(folder):
    pictures = [scene.frame(0, number) for number in range(10)]

    def messages(count):
        for number in range(count):
            ts_ns = bags.EPOCH_NS + number * 10**9 // 30
            yield "/camera/color", ts_ns, bags.image(ts_ns, pictures[number % 10][0])
            yield "/camera/depth", ts_ns, bags.image(ts_ns, pictures[number % 10][1], "16UC1")
            for time_ns in range(ts_ns, ts_ns + 33 * 10**6, 2 * 10**6):
                yield "/joint_states", time_ns, bags.joint_state(time_ns, dict.fromkeys("abcdefg", number / 7))

    for storage in ("SQLITE3", "MCAP"):
        for count in (140, 1400):
            bag = bags.write_bag(folder / "bag", messages(count), storage)
            size = sum(file.stat().st_size for file in bag.iterdir()) / 2**30
            seconds, megabytes = measure(BIN / "hex-flow-data", "import", bag, folder / "imported")
            print(f"{storage} bag of {size:.1f} GB: {seconds:.1f} s, {megabytes:.0f} MB")
            for done in (bag, folder / "imported"):
                shutil.rmtree(done)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("export", "import"):
        with tempfile.TemporaryDirectory() as scratch:
            {"export": export, "import": import_}[name](Path(scratch))
