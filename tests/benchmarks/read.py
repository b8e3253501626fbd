"""Reading and replay: python -m tests.benchmarks.read. Needs scikit-image and `.ci/peers incumbent`."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.reader import Reader
from tests.benchmarks import scene
from tests.support.desk import Desk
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
LISTENER = """
import signal, sys, numpy, time
from hex_flow_node_data.bus.session import Bus
times, bus = [], Bus("listener", [sys.argv[1]])
for name in sys.argv[3:]:
    bus.subscribe(name, lambda sample: times.append(time.monotonic_ns()))
for kind in ("color", "depth"):
    bus.subscribe(f"head_{kind}", lambda sample: None)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(numpy.save(sys.argv[2], times)))
bus.start()
time.sleep(3600)
"""
# The least that any replay must do: sleep, and send payloads that are ready.
FLOOR = """
import os, time, zenoh
from tests.benchmarks import scene
from tests.support.desk import config
session = zenoh.open(zenoh.Config.from_json5(config("client", os.environ["ZENOH_CONNECT"])))
declare = lambda key: session.declare_publisher(key, congestion_control=zenoh.CongestionControl.BLOCK)
states, images = ([(declare(k), v[0]) for k, v in part.items()] for part in (scene.states(1), scene.payloads(1, 1)))
start = time.monotonic() + 3
for tick in range(60_000):
    time.sleep(max(start + tick / 1000 - time.monotonic(), 0))
    for publisher, payload in states + images * (tick * 30 % 1000 < 30):
        publisher.put(payload)
time.sleep(1)
session.close()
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


def lateness(path, rate_hz):
    """At a subscriber behind the router, against the recorded spacing and the most punctual message."""
    with closing(Desk(path.parent)) as desk:
        desk.start_router()
        listener = desk.run(sys.executable, "-c", LISTENER, desk.endpoint, path.parent / "times.npy", *STATES)
        node = desk.run(
            *([sys.executable, "-c", FLOOR] if rate_hz is None else ["hex-flow-data-replay"]),
            MCAP_PATH=path,
            ENABLE_COLOR=1,
            ENABLE_DEPTH=1,
            WAIT_FOR_SUBSCRIBERS_S=20,
            RATE_HZ=rate_hz,
        )
        assert node.process.wait(600) == 0, node.output
        listener.stop()
    recorded = np.array([message.arrival_ns for message in Reader(path).stored(STATES)])
    late = (np.load(path.parent / "times.npy") - recorded).astype(np.int64)
    late = (late - late.min()) / 1e6
    first, *_, last = (np.median(part) for part in np.array_split(late, 10))
    p50, p99 = np.percentile(late, (50, 99))
    who = "floor" if rate_hz is None else f"replay, RATE_HZ={rate_hz}"
    print(f"{who}: lateness p50 {p50:.2f} ms, p99 {p99:.2f} ms, drift {last - first:+.2f} ms")


def main(folder):
    minute = write_episode(folder, scene.messages(60))
    for rate_hz in (500, 0, None):
        lateness(minute, rate_hz)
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
