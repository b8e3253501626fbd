"""`check` beside an earlier release: python -m tests.benchmarks.check CHECKOUT [SECONDS]. Needs scikit-image.

CHECKOUT has its own environment in .venv. Times are CPU seconds of the whole command, start-up included, and
the least of three runs by turns.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from hex_flow_node_data.messages.images.compression import Codecs
from tests.benchmarks import scene
from tests.support.episodes import write_episode
from tests.support.processes import BIN

TARGET = 2  # times as fast
EPISODES = 6
CASES = {  # the codecs, and the rate of the four states
    "JPEG and depth, states at 100 Hz": (Codecs(), 100),
    "JPEG and depth, states at 1 kHz": (Codecs(), 1000),
    "H.264 and depth, states at 100 Hz": (Codecs("h264"), 100),
}


def cpu_s(command, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([command, "check", folder, "--json", "--jobs", "1"], capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert [bool(episode["topics"]) for episode in json.loads(output)["episodes"]] == [True] * EPISODES
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(checkout, seconds="10"):
    print(f"{EPISODES} episodes of {seconds} s, with two 640×480 cameras at 30 Hz")
    for title, (codecs, state_hz) in CASES.items():
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            first = write_episode(Path(folder), scene.messages(float(seconds), 2, state_hz), codecs=codecs)
            for number in range(2, EPISODES + 1):
                os.link(first, first.with_name(f"episode_{number:06}.mcap"))
            commands = [path / "hex-flow-data" for path in (Path(checkout, ".venv/bin"), BIN)]
            theirs, ours = np.min([[cpu_s(command, folder) for command in commands] for _ in range(3)], axis=0)
        result = "met" if theirs / ours >= TARGET else "MISSED"
        print(f"{title}: {theirs:.2f} s before, {ours:.2f} s now, {theirs / ours:.1f} times as fast: {result}")


if __name__ == "__main__":
    main(*sys.argv[1:])
