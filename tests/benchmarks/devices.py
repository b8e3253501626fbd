"""What stands around a recorder in the benchmark. Each is a process with a Zenoh session of its own."""

import itertools
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import zenoh

from tests.support import wire
from tests.support.desk import config
from tests.support.processes import ROOT, until

ENDPOINT = "tcp/127.0.0.1:7447"
CAMERA_HZ = 30
MOST_TICKS_HZ = 1000  # faster topics are sent in bursts


def connect(tuned=False):
    settings = zenoh.Config.from_file(ROOT / "example/zenoh_publisher.json5") if tuned else zenoh.Config()
    for key, value in json.loads(config("client", ENDPOINT)).items():
        settings.insert_json5(key, json.dumps(value))
    return zenoh.open(settings)


def report(**result):
    print("result", json.dumps(result), flush=True)
    time.sleep(3600)  # what is still queued must get out


def publish(topics, hz, seconds, tuned=False, block=False):
    """Sends each topic's payloads in turn, once the file `go` exists. Like the ecosystem's nodes, it drops."""
    session = connect(tuned)
    congestion = zenoh.CongestionControl.BLOCK if block else zenoh.CongestionControl.DROP
    senders = [
        (session.declare_publisher(name, congestion_control=congestion).put, itertools.cycle(payloads))
        for name, payloads in topics.items()
    ]
    tick_hz = min(hz, MOST_TICKS_HZ)
    burst = senders * round(hz / tick_hz)
    print("prepared", flush=True)
    until(Path("go").exists, 300)
    start_s, late_s = time.monotonic(), []
    for tick in range(round(seconds * tick_hz)):
        time.sleep(max(start_s + tick / tick_hz - time.monotonic(), 0))
        for put, payloads in burst:
            put(next(payloads))
        late_s.append(time.monotonic() - start_s - tick / tick_hz)
    report(sent=len(late_s) * len(burst), took_s=time.monotonic() - start_s, p99_ms=np.percentile(late_s, 99) * 1e3)


def camera(number, seconds, tuned=False, block=False):
    from tests.benchmarks import scene

    publish(scene.camera_payloads(number), CAMERA_HZ, seconds, tuned, block)


def arm(side, hz, seconds, tuned):
    from tests.benchmarks import scene

    publish({name: cycle for name, cycle in scene.states().items() if name.startswith(side)}, hz, seconds, tuned)


def commander(hz, seconds):
    publish({"left_arm_ctrl": [wire.arm_ctrl(1)]}, hz, seconds)


def commanded_arm(seconds):
    """Reports the longest time for which it had no command."""
    session, heard_s = connect(), []
    session.declare_subscriber("left_arm_ctrl", lambda _: heard_s.append(time.monotonic()))
    print("prepared", flush=True)
    until(lambda: heard_s, 300)
    time.sleep(seconds)
    report(gap_ms=np.diff([*heard_s, time.monotonic()]).max() * 1e3)


def floor():
    """Stands in for a recorder, and only receives. SIGINT makes it report."""
    session, counts = connect(), {}
    for key in json.loads(os.environ["HEX_FLOW_REMAP"]):
        counts[key] = heard = itertools.count()
        session.declare_subscriber(key, lambda sample, heard=heard: sample.payload.to_bytes() and next(heard))
    signal.signal(signal.SIGINT, lambda *_: report(**{key: next(heard) for key, heard in counts.items()}))
    time.sleep(3600)


def toggle(on):
    with connect() as session:
        publisher = session.declare_publisher("record", congestion_control=zenoh.CongestionControl.BLOCK)
        until(lambda: publisher.matching_status.matching, 120, "a recorder")
        time.sleep(0.5)  # for its other subscriptions, or for the last messages of the take
        publisher.put(wire.message("HexBool", ts_ns=1, data=on))
        time.sleep(0.5)


if __name__ == "__main__":
    roles = {role.__name__: role for role in (camera, arm, commander, commanded_arm, floor, toggle)}
    roles[sys.argv[1]](**json.loads(sys.argv[2]))
