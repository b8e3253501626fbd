"""Reading: python -m tests.benchmarks.read. Needs scikit-image and `.ci/peers incumbent`."""

import tempfile
import time
from pathlib import Path

from hex_flow_node_data import Episode
from tests.benchmarks import scene
from tests.support.episodes import write_episode
from tests.support.peers import run_python

STATES = list(scene.states(1))
THEIRS = """
import sys, time
from hex_util_data import HexMcapReader
start = time.perf_counter()
reader = HexMcapReader(sys.argv[1])
data = [reader.get_data(topic) for topic in sys.argv[2:]]
print(time.perf_counter() - start)
"""


def best_s(work):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def load_states(path):
    with Episode(path) as episode:
        return [episode.arrays(topic) for topic in STATES]


def main(folder):
    minute = write_episode(folder, scene.messages(60))
    ours = best_s(lambda: load_states(minute))
    theirs = min(float(run_python("incumbent", THEIRS, minute, *STATES)) for _ in range(3))
    print(f"open 60 s and load four states: ours {ours:.2f} s, HexMcapReader {theirs:.2f} s: {theirs / ours:.1f}x")
    large = write_episode(folder, scene.messages(33, cameras=3))
    print(f"open {large.stat().st_size / 2**30:.2f} GB: {best_s(lambda: Episode(large).close()) * 1e3:.0f} ms")
    paths = [write_episode(folder, scene.messages(seconds, cameras=0)) for seconds in (30, 300)]
    # Ten short loads at a time, so that both figures see as much of the machine's noise.
    short = best_s(lambda: [len(load_states(paths[0])) for _ in range(10)]) / 10
    long = best_s(lambda: load_states(paths[1]))
    print(f"load 30 s of states: {short:.2f} s; 300 s: {long:.2f} s, {long / short:.1f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(scratch))
