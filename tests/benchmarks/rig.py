"""One run of the recording benchmark: a router, devices and a recorder in a network of their own."""

import json
import signal
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from hex_flow_node_data.episodes.read.catalog import Catalog
from tests.benchmarks import devices, scene
from tests.support.desk import ROUTER, config
from tests.support.peers import Namespace, peer
from tests.support.processes import BIN, ROOT
from tests.support.routers import OUR_ROUTER, as_ordinary_user

SUSPENDED_S = 4
COMMAND_HZ = 500


@dataclass(frozen=True)
class Load:
    name: str
    cameras: int
    states_hz: int  # of the four topics together
    recording: bool = True
    settings: dict = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Run:
    load: Load
    who: str = "ours"  # or incumbent, or floor
    router: str = "ours"  # or default
    tuned: bool = False  # whether the publishers have example/zenoh_publisher.json5
    privileged: bool = False  # whether memory may be locked, so that frames travel in shared memory
    seconds: float = 10


@dataclass(frozen=True)
class Loss:
    sent: int
    kept: int

    @property
    def percent(self):
        return 100 * (self.sent - self.kept) / self.sent

    def __str__(self):
        return f"{self.sent - self.kept} of {self.sent}" if self.sent else ""


@dataclass(frozen=True)
class Result:
    cores: float
    peak_mb: float
    growth_mb: float
    states_hz: float  # what the senders reached
    publisher_p99_ms: float
    states: Loss | None  # None without a take
    images: Loss | None
    dropped: int | None  # the part of the loss that the recorder itself counted
    file_mb_s: float | None


class Rig:
    def __init__(self, network, folder, run):
        self._network, self.folder, self._run = network, folder, run
        self._before = () if run.privileged else as_ordinary_user()

    def start(self, *command, **settings):
        return self._network.run(*self._before, *command, cwd=self.folder, PYTHONUNBUFFERED=1, **settings)

    def device(self, role, settings=None, **arguments):
        command = sys.executable, "-m", devices.__name__, role, json.dumps(arguments)
        return self.start(*command, PYTHONPATH=ROOT, **settings or {})

    def start_router(self):
        default = json.loads(config("router", devices.ENDPOINT)) | {"scouting": {"multicast": {"interface": "lo"}}}
        program = (OUR_ROUTER, devices.ENDPOINT, "lo") if self._run.router == "ours" else (ROUTER, json.dumps(default))
        self.start(sys.executable, "-c", *program).expect("routing")

    def start_recorder(self, topics):
        settings = {"RECORD_PATH": self.folder, "HEX_FLOW_REMAP": {name: name for name in (*topics, "record")}}
        if self._run.who == "floor":
            return self.device("floor", settings)
        folder = BIN if self._run.who == "ours" else peer("incumbent") / "bin"
        return self.start(folder / "hex-flow-data-record", **settings, **self._run.load.settings)

    def toggle(self, on):
        process = self.device("toggle", on=on)
        assert process.wait(150) == 0, process.output

    def go(self, prepared_devices):
        for device in prepared_devices:
            device.expect("prepared", 120)
        self.toggle(self._run.load.recording)
        (self.folder / "go").touch()


@contextmanager
def rig_for(run):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, closing(Namespace()) as network:
        rig = Rig(network, Path(folder), run)
        rig.start_router()
        yield rig


def result_of(device):
    return json.loads(device.expect("result (.*)\n", 120).group(1))


def family_of(process):
    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def cpu_s(process):
    times = [member.cpu_times() for member in family_of(process)]
    return sum(each.user + each.system + each.children_user + each.children_system for each in times)


def measure(run):
    load, shared = run.load, {"seconds": run.seconds, "tuned": run.tuned}
    image_topics = [name for number in range(load.cameras) for name in scene.camera_topics(number)]
    with rig_for(run) as rig:
        recorder = rig.start_recorder([*scene.STATE_TOPICS, *image_topics])
        arms = [rig.device("arm", side=side, hz=load.states_hz / 4, **shared) for side in ("left", "right")]
        cameras = [rig.device("camera", number=number, **shared) for number in range(load.cameras)]
        rig.go(arms + cameras)
        start_s, cpu_before_s, memory_mb = time.monotonic(), cpu_s(recorder), []
        while not all("result" in device.output or device.process.poll() for device in arms + cameras):
            memory_mb.append(sum(member.memory_info().rss for member in family_of(recorder)) / 2**20)
            time.sleep(0.25)
        cores = (cpu_s(recorder) - cpu_before_s) / (time.monotonic() - start_s)
        from_arms, from_cameras = ([result_of(device) for device in group] for group in (arms, cameras))
        rig.toggle(False)

        kept = dropped = file_mb_s = None
        if run.who == "floor":
            recorder.process.send_signal(signal.SIGINT)
            kept = result_of(recorder)
        elif load.recording:
            recorder.expect("Stopped|saved", 300)
            recorder.close()
            path = rig.folder / "episode_000001.mcap"
            topics = Catalog(path).topics
            kept = {name: topic.count for name, topic in topics.items()}
            dropped = sum(topic.dropped for topic in topics.values()) if run.who == "ours" else None
            file_mb_s = path.stat().st_size / 2**20 / run.seconds

    def loss(reports, names):
        sent = sum(report["sent"] for report in reports)
        return None if kept is None else Loss(sent, sum(kept.get(name, 0) for name in names))

    _, early, _, _, late = np.array_split(memory_mb, 5)
    return Result(
        cores=cores,
        peak_mb=max(memory_mb),
        growth_mb=float(np.median(late) - np.median(early)),
        states_hz=sum(report["sent"] / report["took_s"] for report in from_arms),
        publisher_p99_ms=max(report["p99_ms"] for report in from_arms),
        states=loss(from_arms, scene.STATE_TOPICS),
        images=loss(from_cameras, image_topics),
        dropped=dropped,
        file_mb_s=file_mb_s,
    )


def command_gap_ms(run):
    """The longest that an arm waits for a command while the recorder is suspended and a camera sends with BLOCK."""
    seconds = SUSPENDED_S + 2
    with rig_for(run) as rig:
        recorder = rig.start_recorder(["left_arm_ctrl", *scene.camera_topics(0)])
        arm = rig.device("commanded_arm", seconds=seconds - 0.5)
        camera = rig.device("camera", number=0, seconds=seconds, block=True)
        rig.go([arm, camera, rig.device("commander", hz=COMMAND_HZ, seconds=seconds)])
        time.sleep(1)
        recorder.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(SUSPENDED_S)
        finally:
            recorder.process.send_signal(signal.SIGCONT)
        return result_of(arm)["gap_ms"]
