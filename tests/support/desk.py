"""A real router, and a plain Zenoh client that plays the robot."""

import json
import sys
import threading
import time
from collections import defaultdict

import zenoh
from mcap.reader import make_reader

from .processes import Process, free_port, until
from .wire import message

TOPICS = ("left_arm_state", "head_color", "head_depth")
ROUTER = """
import sys, time, zenoh
session = zenoh.open(zenoh.Config.from_json5(sys.argv[1]))
print("routing", flush=True)
time.sleep(3600)
"""


def config(mode, endpoint):
    side = "listen" if mode == "router" else "connect"
    return json.dumps({"mode": mode, side: {"endpoints": [endpoint]}, "scouting": {"multicast": {"enabled": False}}})


class Desk:
    def __init__(self, folder):
        self.folder = folder
        self.endpoint = f"tcp/127.0.0.1:{free_port()}"
        self.processes = []
        self.session = None
        self._publishers = {}
        self._closing = threading.Event()
        self._threads = []

    def start_router(self):
        self.router = self.run(sys.executable, "-c", ROUTER, config("router", self.endpoint))
        self.router.expect("routing")

    def connect(self):
        if self.session:
            self.session.close()
        self._publishers = {}
        self.session = zenoh.open(zenoh.Config.from_json5(config("client", self.endpoint)))

    def run(self, *command, **options):
        self.processes.append(Process(*command, **({"ZENOH_CONNECT": self.endpoint} | options)))
        return self.processes[-1]

    def recorder(self, topics=TOPICS, before=(), patch="", ready=True, **settings):
        """`patch` is Python that runs in the node first, to slow its disk down."""
        remap = {name: f"robot/{name}" for name in (*topics, "record")}
        defaults = {"RECORD_PATH": self.folder, "FOXGLOVE_ENABLE": "no", "HEX_FLOW_REMAP": remap, "MIN_FREE_MB": 1}
        program = f"{patch}\nfrom hex_flow_node_data.nodes.record import main\nmain()"
        command = (sys.executable, "-c", program) if patch or before else ("hex-flow-data-record",)
        node = self.run(*before, *command, **(defaults | settings))
        if ready:
            node.expect("ready:")
        return node

    def put(self, topic, payload, attachment=None):
        if topic not in self._publishers:
            block = zenoh.CongestionControl.BLOCK
            self._publishers[topic] = self.session.declare_publisher(f"robot/{topic}", congestion_control=block)
        self._publishers[topic].put(payload, attachment=attachment)

    def toggle(self, on):
        self.put("record", message("HexBool", ts_ns=1, data=on))

    def ask(self, key="robot/record/cmd", **command):
        replies = list(self.session.get(key, payload=json.dumps(command), timeout=20))
        return json.loads(replies[0].ok.payload.to_bytes())

    def settle(self):
        """Returns once the recorder has received all that was sent, and the router our declarations."""
        list(self.session.get("robot/record/cmd/nobody", timeout=20))

    def listen(self, key, delay_s=0):
        """Samples as (key, payload, attachment, time), in order of arrival."""
        samples = []

        def keep(sample):
            attachment = sample.attachment and sample.attachment.to_bytes()
            samples.append((str(sample.key_expr), sample.payload.to_bytes(), attachment, time.monotonic()))
            time.sleep(delay_s)

        self.session.declare_subscriber(key, zenoh.handlers.Callback(keep, indirect=False))
        self.settle()
        return samples

    def statuses(self):
        samples = self.listen("robot/record/status")
        return lambda: json.loads(until(lambda: samples)[-1][1])

    def keep_sending(self, topic, make, hz):
        """Returns the monotonic times of sending, and an event that ends it."""
        sent = []

        def send():
            self.put(topic, make(len(sent)))
            sent.append(time.monotonic())

        return sent, self.repeat(send, hz)

    def repeat(self, action, hz):
        """Returns an event that ends it."""
        stop = threading.Event()

        def loop():
            while not (stop.wait(1 / hz) or self._closing.is_set()):
                action()

        self._threads.append(threading.Thread(target=loop))
        self._threads[-1].start()
        return stop

    def episode(self, number=1):
        path = self.folder / f"episode_{number:06d}.mcap"
        until(path.exists, what=lambda: "\n".join(process.output[-3000:] for process in self.processes))
        return File(path)

    def close(self):
        self._closing.set()
        for process in reversed(self.processes[1:]):
            process.close()
        for thread in self._threads:
            thread.join()
        if self.session:
            self.session.close()
        for process in self.processes[:1]:
            process.close()


class File:
    """An episode as the mcap library reads it, checksums included."""

    def __init__(self, path):
        self.path = path
        self.messages = defaultdict(list)
        with open(path, "rb") as stream:
            reader = make_reader(stream, validate_crcs=True)
            self.summary = reader.get_summary()
            assert self.summary
            for _, channel, item in reader.iter_messages():
                self.messages[channel.topic].append(item)
            self.manifests = [record.metadata for record in reader.iter_metadata() if record.name == "episode"]
        self.manifest = self.manifests[-1]
        self.counts = json.loads(self.manifest["topics"])
        self.channels = {channel.topic: channel for channel in self.summary.channels.values()}

    def json(self, topic):
        return [json.loads(item.data) for item in self.messages[topic]]

    def stamps(self, topic="left_arm_state"):
        return [value["timestamp"]["sec"] * 10**9 + value["timestamp"]["nsec"] for value in self.json(topic)]

    def adds_up(self):
        for topic, counts in self.counts.items():
            assert counts["received"] == counts["written"] + counts["dropped"] + counts["malformed"]
            assert counts["written"] == len(self.messages[topic])
        return True
