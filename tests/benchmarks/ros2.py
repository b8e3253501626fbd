"""Loss and cost of recording ROS 2 live, beside a plain rclpy script: python -m tests.benchmarks.ros2

Joints at 500 Hz and two 640x480 cameras at 30 Hz, all reliable, with a third of a second of history. CPU is compared
with both recorders storing raw pixels in LZ4 chunks. Takes about 2 minutes. Needs scikit-image, `.ci/peers kilted`, and
the right to make namespaces. Every process has an ordinary user's limit on locked memory, and the files go to a
/dev/shm of the run's own.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from hex_flow_node_data.terminal import table
from tests.benchmarks import scene
from tests.support.ros import Ros

AS_USER = ("setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock", "prlimit", "--memlock=8388608")
JOINTS, CAMERAS = "/joint_states", ["/left/image_raw", "/right/image_raw"]
JOINTS_HZ, KEPT_PACE = 500, 0.97  # a sender that was slower did not make the load
# For the sender. Fast DDS's own 512 KB of shared memory hold less than one image, so a busy machine loses fragments.
ROOMY_TRANSPORTS = "DEFAULT?sockets_size=8MB"
HEARTBEAT_S = 3  # Fast DDS may take this long to send the last messages again
FLAT_MB = 20  # the index of a minute is well under this, and a second of queued images well over

# It makes the topics, waits for a file, and sends. Images are serialized beforehand, and only their stamps change.
SENDER = """
import struct, threading
from rclpy.serialization import serialize_message
frames, seconds, cameras, sent = np.load(sys.argv[2]), float(sys.argv[3]), sys.argv[4:], {}
arm = JointState(name=[f"joint_{n}" for n in range(7)], position=[0.1] * 7, velocity=[0.2] * 7, effort=[0.3] * 7)
cycles = {topic: [image(0, pixels) for pixels in cycle] for topic, cycle in zip(cameras, frames)}
cycles["/joint_states"] = [arm]
def send(topic, publisher, hz):
    cycle, start_s = [serialize_message(message) for message in cycles[topic]], time.monotonic()
    for number in range(round(seconds * hz)):
        time.sleep(max(start_s + number / hz - time.monotonic(), 0))
        if time.monotonic() > start_s + seconds + 1:  # far behind
            break
        data = cycle[number % len(cycle)]
        try:
            publisher.publish(b"".join([data[:4], struct.pack("<iI", *divmod(time.time_ns(), 10**9)), data[12:]]))
        except RuntimeError:  # Fast DDS may refuse while it sends images again; that shows in the pace
            continue
        sent[topic] = sent.get(topic, 0) + 1
threads = [
    threading.Thread(target=send, args=(topic, node.create_publisher(type(cycle[0]), topic, hz // 3), hz))
    for topic, cycle in cycles.items() for hz in [30 if topic in cameras else 500]
]
print("waiting", flush=True)
until(lambda: os.path.exists(sys.argv[2] + ".go"))
for thread in threads: thread.start()
for thread in threads: thread.join()
print("sent", json.dumps(sent), flush=True)
time.sleep(3600)
"""
OURS = """
from hex_flow_node_data import Episode
with record(folder, ros2_topics=sys.argv[4:], color_codec=sys.argv[3]) as take:
    print("recording", flush=True)
    until(lambda: os.path.exists(sys.argv[2] + ".stop"))
counts = Episode(take.path).manifest["topics"]
print("kept", json.dumps({topic: [count["written"], count["dropped"]] for topic, count in counts.items()}), flush=True)
"""
PLAIN = """
from mcap.writer import CompressionType, Writer
counts = {topic: [0, 0] for topic in sys.argv[4:]}
with open("/dev/shm/plain.mcap", "wb") as file:
    writer = Writer(file, compression=CompressionType.LZ4)  # as ours; mcap's default, zstd, costs more
    writer.start("ros2")
    for topic in counts:
        def write(data, topic=topic, channel=writer.register_channel(topic, "cdr", 0)):
            writer.add_message(channel, time.time_ns(), data, time.time_ns())
            counts[topic][0] += 1
        kind, depth = (JointState, 2000) if "joint" in topic else (Image, 60)
        node.create_subscription(kind, topic, write, depth, raw=True)
    until(lambda: all(map(node.count_publishers, counts)))
    stop = rclpy.Future()
    node.create_timer(0.2, lambda: os.path.exists(sys.argv[2] + ".stop") and stop.set_result(None))
    print("recording", flush=True)
    rclpy.spin_until_future_complete(node, stop)
    writer.finish()
print("kept", json.dumps(counts), flush=True)
"""


class Result(NamedTuple):
    seconds: float
    cpu_percent: float  # of one core
    memory_mb: float
    growth_mb: float  # from the second quarter of the run to the last
    images_sent: int
    images_lost: int
    joints_sent: int
    joints_lost: int
    joints_counted_lost: int


def measure(distro, frames, program, codec, seconds, transports):
    with tempfile.TemporaryDirectory() as scratch, closing(Ros(distro, Path("/dev/shm/takes"), AS_USER)) as ros:
        np.save(path := f"{scratch}/frames.npy", frames)
        sender = ros.start(SENDER, path, seconds, *CAMERAS, FASTDDS_BUILTIN_TRANSPORTS=transports)
        sender.expect("waiting")
        recorder = ros.start(program, path, codec, JOINTS, *CAMERAS)
        recorder.expect("recording")
        time.sleep(1)  # for the publishers to find the subscriptions
        process, memory_mb = psutil.Process(recorder.pid), []
        before_s, started_s = sum(process.cpu_times()[:2]), time.monotonic()
        Path(f"{path}.go").touch()
        while "sent" not in sender.output and sender.process.poll() is None:
            memory_mb.append(process.memory_info().rss / 2**20)
            time.sleep(0.1)
        elapsed_s = time.monotonic() - started_s
        time.sleep(1)  # for what is queued, whose cost counts too
        cpu_s = sum(process.cpu_times()[:2]) - before_s
        time.sleep(HEARTBEAT_S)
        Path(f"{path}.stop").touch()
        sent = json.loads(sender.expect(r"sent (.*)\n")[1])
        kept = json.loads(recorder.expect(r"kept (.*)\n")[1])
    lost = {topic: count - kept[topic][0] for topic, count in sent.items()}
    _, early, _, late = map(np.median, np.array_split(memory_mb, 4))
    images = (sum(counts[topic] for topic in CAMERAS) for counts in (sent, lost))
    joints = (sent[JOINTS], lost[JOINTS], kept[JOINTS][1])
    return Result(elapsed_s, 100 * cpu_s / elapsed_s, max(memory_mb), float(late - early), *images, *joints)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of the main run; the others last a third of it")
    parser.add_argument("--distro", default="kilted", choices=["kilted", "jazzy"])
    parser.add_argument("--transports", default=ROOMY_TRANSPORTS, help="of the sender; DEFAULT is Fast DDS's own")
    options = parser.parse_args()
    frames = np.array([[scene.frame(camera, number)[0] for number in range(10)] for camera in range(2)])
    ours = measure(options.distro, frames, OURS, "jpeg", options.seconds, options.transports)
    raw = measure(options.distro, frames, OURS, "raw", options.seconds / 3, options.transports)
    plain = measure(options.distro, frames, PLAIN, "raw", options.seconds / 3, options.transports)
    rows = {"ours, JPEG": ours, "ours, raw images": raw, "plain script": plain}
    print(*table(("recorder", *Result._fields), [(name, *row) for name, row in rows.items()]), sep="\n")
    print(f"the sender's FASTDDS_BUILTIN_TRANSPORTS: {options.transports}")
    targets = {
        "the sender kept its pace": all(run.joints_sent > KEPT_PACE * JOINTS_HZ * run.seconds for run in rows.values()),
        "no image lost": ours.images_lost == 0,
        "lost joint states counted exactly": ours.joints_lost == ours.joints_counted_lost,
        "less CPU than the plain script, without image encoding": raw.cpu_percent < plain.cpu_percent,
        f"flat memory, within {FLAT_MB} MB": ours.growth_mb < FLAT_MB,
    }
    for target, is_met in targets.items():
        print(f"{'met   ' if is_met else 'MISSED'} {target}")


if __name__ == "__main__":
    main()
