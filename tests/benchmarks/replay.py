"""Replay's lateness, as an ordinary user: python -m tests.benchmarks.replay [SECONDS]. Needs scikit-image."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from hex_flow_node_data.episodes.read.reader import Reader
from tests.benchmarks import scene
from tests.support.desk import Desk
from tests.support.episodes import write_episode
from tests.support.processes import BIN
from tests.support.routers import as_ordinary_user, start_our_router

STATES = list(scene.states(1))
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
import os, sys, time, zenoh
from tests.benchmarks import scene
from tests.support.desk import config
session = zenoh.open(zenoh.Config.from_json5(config("client", os.environ["ZENOH_CONNECT"])))
declare = lambda key: session.declare_publisher(key, congestion_control=zenoh.CongestionControl.BLOCK)
states, images = ([(declare(k), v[0]) for k, v in part.items()] for part in (scene.states(1), scene.payloads(1, 1)))
start = time.monotonic() + 3
for tick in range(1000 * int(sys.argv[1])):
    time.sleep(max(start + tick / 1000 - time.monotonic(), 0))
    for publisher, payload in states + images * (tick * 30 % 1000 < 30):
        publisher.put(payload)
time.sleep(1)
session.close()
"""


def lateness(path, rate_hz, seconds):
    """At a subscriber behind the router, against the recorded spacing and the most punctual message."""
    with closing(Desk(path.parent)) as desk:
        start_our_router(desk)
        python = (*as_ordinary_user(), sys.executable, "-c")
        listener = desk.run(*python, LISTENER, desk.endpoint, path.parent / "times.npy", *STATES)
        node = desk.run(
            *((*python, FLOOR, seconds) if rate_hz is None else (*as_ordinary_user(), BIN / "hex-flow-data-replay")),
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


def main(folder, seconds):
    path = write_episode(folder, scene.messages(seconds))
    for rate_hz in (500, None):
        lateness(path, rate_hz, seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 60)
