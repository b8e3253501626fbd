"""How soon `run` shows a frame to a policy, and how punctual its commands are: python -m tests.benchmarks.policy [S]

Two cameras send 640 by 480 frames, which the recipe resizes, and the take is recorded. The policy keeps a core busy for
200 ms a chunk. The floor only sleeps and sends, beside the same cameras, a recorder and a process that is as busy.
A frame is timed from its sending, so a third run times its way to a program that only listens.
Every process has an ordinary user's rights. It needs scikit-image.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from hex_flow_node_data import encode
from hex_flow_node_data.bus.session import Bus
from hex_flow_node_data.messages.topics import builtin_codec
from tests.benchmarks import scene
from tests.support import episodes
from tests.support.desk import Desk
from tests.support.processes import BIN, ROOT
from tests.support.rollouts import write_recipe
from tests.support.routers import as_ordinary_user, start_our_router

FPS, STATE_HZ, STEPS, BUSY_S = 30, 500, 30, 0.2
CAMERAS = ("head_color", "left_color")
KEYS = {name: f"{name.partition('_')[0]}/{name}" for name in (*CAMERAS, "left_arm_state", "left_arm_ctrl")}
RECIPE = {"cameras": {name: {"size": [224, 224]} for name in CAMERAS}}


def note(name, value):
    with open(f"{name}.txt", "a") as file:
        print(value, file=file)


def compute():
    end_s = time.monotonic() + BUSY_S
    while time.monotonic() < end_s:
        sum(range(10_000))


def act(observation):
    """The corner of each frame says which it is, and the robot has noted when that was sent."""
    called_ns = time.perf_counter_ns()
    note("calls", f"{called_ns} {int.from_bytes(observation[CAMERAS[-1]][0, 0, ::-1].tobytes(), 'little')}")
    compute()
    return np.tile(observation["observation.state"], (STEPS, 1))


def connect():
    return Bus("device", [os.environ["ZENOH_CONNECT"]])


def paced(hz):
    start_s = time.monotonic()
    for number in range(sys.maxsize):
        time.sleep(max(start_s + number / hz - time.monotonic(), 0))
        yield number


def cameras():
    bus, codec = connect(), builtin_codec("HexImgSimple")
    senders = [(bus.publisher(KEYS[name]), scene.camera_payloads(n, 3)[name]) for n, name in enumerate(CAMERAS)]
    bus.start()
    for number in paced(FPS):
        for publisher, frames in senders:
            frame = bytearray(codec.restamp(frames[number % len(frames)], time.perf_counter_ns()))
            ((_, corner, _),) = codec.plan(frame).blobs
            frame[corner : corner + 3] = number.to_bytes(3, "little")
            sent_ns = time.perf_counter_ns()
            publisher.put(frame)
        note("frames", sent_ns)


def arm():
    bus = connect()
    publisher = bus.publisher(KEYS["left_arm_state"])
    bus.subscribe(KEYS["left_arm_ctrl"], lambda _: note("commands", time.perf_counter_ns()))
    bus.start()
    for _ in paced(STATE_HZ):
        publisher.put(encode("HexArmState", ts_ns=time.perf_counter_ns(), jnt_pos=np.zeros(6)))


def floor():
    bus = connect()
    publisher, payload = bus.publisher(KEYS["left_arm_ctrl"]), episodes.moving_command(0, 0)
    bus.start()
    for _ in paced(FPS):
        publisher.put(payload)


def listener():
    def hear(sample):
        heard_ns, frame = time.perf_counter_ns(), sample.payload.to_bytes()
        ((_, corner, _),) = builtin_codec("HexImgSimple").plan(frame).blobs
        note("calls", f"{heard_ns} {int.from_bytes(frame[corner : corner + 3], 'little')}")

    bus = connect()
    bus.subscribe(KEYS[CAMERAS[0]], lambda _: None, bulk=True)
    bus.subscribe(KEYS[CAMERAS[-1]], hear, bulk=True)
    bus.start()
    time.sleep(3600)


def busy():
    for _ in paced(FPS / (STEPS - BUSY_S * FPS - 3)):  # as often as `run` asks
        compute()


def demonstrate(folder):
    frame = scene.camera_payloads(0, 2)[CAMERAS[0]][0]
    messages = episodes.stream("left_arm_state", episodes.moving_state, STATE_HZ, 2)
    messages += episodes.stream("left_arm_ctrl", episodes.moving_command, FPS, 2, start_s=0.01)
    for name in CAMERAS:
        messages += episodes.stream(name, lambda _, ns: builtin_codec("HexImgSimple").restamp(frame, ns), FPS, 2)
    return episodes.write_episode(folder, messages)


def measure(who, recipe, seconds):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, closing(Desk(Path(folder))) as desk:

        def start(*command):
            return desk.run(*as_ordinary_user(), *command, cwd=folder, PYTHONPATH=ROOT, FOXGLOVE_ENABLE="no")

        start_our_router(desk)
        for role in (cameras, arm, *{"run": (), "floor": (floor, busy), "listener": (floor, listener)}[who]):
            start(sys.executable, "-m", __spec__.name, role.__name__)
        recording = ("record", *(f"--topic={name}={key}" for name, key in KEYS.items()))
        running = ("run", "--policy", f"{__spec__.name}:act", "--recipe", recipe, "--send")
        command = start(BIN / "hex-flow-data", *(running if who == "run" else recording), "takes")
        command.expect("(?s)(?=.*Console: )(?=.*ready: there is no terminal)", 120)
        desk.ask("record/cmd", op="start")
        start_ns = time.perf_counter_ns() + 10**9
        time.sleep(seconds + 1)
        end_ns = time.perf_counter_ns()
        assert desk.ask("record/cmd", op="stop")["ok"], command.output
        times_ns = np.loadtxt(f"{folder}/commands.txt", np.int64)
        times_ms = times_ns[(times_ns > start_ns) & (times_ns < end_ns)] / 1e6
        late_ms = times_ms - np.arange(len(times_ms)) * 1e3 / FPS  # against a steady beat, so a pause counts for ever
        result = dict(zip(("late p50", "late p99"), np.percentile(late_ms - late_ms.min(), (50, 99)), strict=True))
        result["longest gap"] = np.diff(times_ms).max()
        if who != "floor":
            called_ns, frames = np.loadtxt(f"{folder}/calls.txt", np.int64).T
            waited_ms = (called_ns - np.loadtxt(f"{folder}/frames.txt", np.int64)[frames])[called_ns > start_ns] / 1e6
            result[f"from a frame's sending to {'the call' if who == 'run' else 'its arrival'}, p50"] = np.median(
                waited_ms
            )
        print(f"{who}: {len(times_ms)} commands; in ms:", json.dumps({k: round(v, 2) for k, v in result.items()}))


ROLES = {role.__name__: role for role in (cameras, arm, floor, listener, busy)}

if __name__ == "__main__" and (role := ROLES.get("".join(sys.argv[1:]))):
    role()
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        recipe = write_recipe(Path(scratch, "recipe.yml"), demonstrate(Path(scratch)), RECIPE)
        for who in ("run", "floor", "listener"):
            measure(who, recipe, int(sys.argv[1]) if sys.argv[1:] else 60)
