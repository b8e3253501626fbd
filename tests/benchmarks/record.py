"""Ours, the published recorder and a receive-only floor, side by side: python -m tests.benchmarks.record

Needs scikit-image, `.ci/peers incumbent`, and the right to make a network namespace.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import zenoh

from hex_flow_node_data.episodes.catalog import Catalog
from hex_flow_node_data.terminal import table
from tests.benchmarks import scene
from tests.support import wire
from tests.support.desk import ROUTER, config
from tests.support.peers import Namespace, peer
from tests.support.processes import BIN, ROOT, until

ENDPOINT = "tcp/127.0.0.1:7447"
# name → cameras, states a second in all, whether a take runs, our settings, who is measured
LOADS = {
    "camera": (1, 800, True, {}, ("floor", "incumbent", "ours")),
    "idle": (1, 800, False, {}, ("floor", "incumbent", "ours")),
    "desk": (3, 4000, True, {}, ("nobody", "floor", "incumbent", "ours")),
    "json": (0, 20_000, True, {}, ("floor", "incumbent", "ours")),
    "flatbuffer": (0, 40_000, True, {"STATE_FORMAT": "flatbuffer"}, ("floor", "ours")),
    "h264": (1, 800, True, {"COLOR_CODEC": "h264"}, ("ours",)),
}
FLOOR = """
import itertools, json, os, signal, sys, time, zenoh
session = zenoh.open(zenoh.Config.from_json5(sys.argv[1]))
heard = itertools.count()
signal.signal(signal.SIGINT, lambda *_: print("heard", next(heard), flush=True))
for key in json.loads(os.environ["HEX_FLOW_REMAP"]).keys() - {"record"}:
    session.declare_subscriber(key, lambda sample: sample.payload.to_bytes() and next(heard))
time.sleep(3600)
"""


def publish(kind, amount, seconds):
    """As the ecosystem's nodes do: default publishers, which drop under congestion."""
    topics, hz = (
        (scene.states(), 1000 if amount >= 4000 else amount / 4) if kind == "states" else (scene.payloads(amount), 30)
    )
    burst = round(amount / 4 / hz) if kind == "states" else 1
    session = zenoh.open(zenoh.Config.from_json5(config("client", ENDPOINT)))
    publishers = [(session.declare_publisher(name), cycle) for name, cycle in topics.items()]
    print("prepared", flush=True)
    until(Path("go").exists, 300)
    start, late = time.monotonic(), []
    for tick in range(round(seconds * hz)):
        time.sleep(max(start + tick / hz - time.monotonic(), 0))
        for number in range(tick * burst, (tick + 1) * burst):
            for publisher, cycle in publishers:
                publisher.put(cycle[number % len(cycle)])
        late.append(time.monotonic() - start - tick / hz)
    print(
        "result",
        json.dumps({"sent": len(late) * burst * len(topics), "p99_ms": np.percentile(late, 99) * 1e3}),
        flush=True,
    )
    time.sleep(3600)


def toggle(on):
    with zenoh.open(zenoh.Config.from_json5(config("client", ENDPOINT))) as session:
        session.put("record", wire.message("HexBool", ts_ns=1, data=on))
        time.sleep(0.5)


def usage(pid):
    """CPU seconds and resident megabytes, children included."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return sum(sum(member.cpu_times()[:4]) for member in family), sum(m.memory_info().rss for m in family) / 2**20


def measure(load, who, seconds):
    cameras, rate, recording, settings, _ = LOADS[load]
    names = [*scene.states(1), *scene.payloads(cameras, 1), "record"]
    with closing(Namespace()) as network, tempfile.TemporaryDirectory() as folder:

        def helper(*arguments):
            return network.run(
                sys.executable, "-m", __spec__.name, "--role", json.dumps(arguments), cwd=folder, PYTHONPATH=ROOT
            )

        router = json.loads(config("router", ENDPOINT)) | {"scouting": {"multicast": {"interface": "lo"}}}
        network.run(sys.executable, "-c", ROUTER, json.dumps(router)).expect("routing")
        command = {
            "nobody": lambda: ["sleep", "3600"],
            "floor": lambda: [sys.executable, "-c", FLOOR, config("client", ENDPOINT)],
            "incumbent": lambda: [peer("incumbent") / "bin/hex-flow-data-record"],
            "ours": lambda: [BIN / "hex-flow-data-record"],
        }[who]()
        subject = network.run(
            *command, RECORD_PATH=folder, HEX_FLOW_REMAP={n: n for n in names}, PYTHONUNBUFFERED=1, **settings
        )
        senders = [
            helper("publish", kind, amount, seconds)
            for kind, amount in (("states", rate), ("images", cameras))
            if amount
        ]
        for sender in senders:
            sender.expect("prepared", 120)
        helper("toggle", recording).wait()
        Path(folder, "go").touch()
        start, (cpu, _), memory = time.monotonic(), usage(subject.pid), []
        while not all("result" in sender.output for sender in senders):
            memory.append(usage(subject.pid)[1])
            time.sleep(0.25)
        cores = (usage(subject.pid)[0] - cpu) / (time.monotonic() - start)
        results = [json.loads(sender.expect("result (.*)\n").group(1)) for sender in senders]
        helper("toggle", False).wait()
        sent, kept, dropped, size = sum(result["sent"] for result in results), None, None, None
        if who == "floor":
            subject.process.send_signal(signal.SIGINT)
            kept = int(subject.expect(r"heard (\d+)\n").group(1))
        if recording and who in ("incumbent", "ours"):
            subject.expect("Stopped|saved", 300)
            subject.stop(signal.SIGINT)
            path = Path(folder, "episode_000001.mcap")
            topics = Catalog(path).topics.values()
            kept, dropped = sum(t.count for t in topics), sum(t.dropped for t in topics) if who == "ours" else None
            size = os.path.getsize(path) / 2**20 / seconds
        early, late = (float(np.median(part)) for part in np.array_split(memory, 5)[1::3])
        counts = sent, None if kept is None else sent - kept, dropped
        return load, who, f"{cores:.3f}", round(max(memory)), late - early, *counts, size, f"{results[0]['p99_ms']:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=list(LOADS))
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--only", help="one of ours, incumbent, floor")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role:
        role, *arguments = json.loads(options.role)
        return {"publish": publish, "toggle": toggle}[role](*arguments)
    rows = [
        measure(load, who, options.seconds)
        for load in options.loads
        for who in LOADS[load][4]
        if options.only in (None, who)
    ]
    print(
        *table(
            (
                "load",
                "who",
                "cores",
                "peak MB",
                "growth MB",
                "sent",
                "lost",
                "dropped",
                "file MB/s",
                "publisher p99 ms",
            ),
            rows,
        ),
        sep="\n",
    )


if __name__ == "__main__":
    main()
