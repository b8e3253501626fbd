"""Against the published hex_* packages."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from hex_flow_node_data import Episode
from hex_flow_node_data.messages.topics import builtin_codec, builtin_names, builtin_table
from tests.support import episodes, wire
from tests.support.peers import LOOPBACK_MULTICAST, Namespace, peer, run_python
from tests.support.processes import BIN, ROOT, environment, until

TARGET = [0, -1.5, 3.0, 0.07, 0, 0]
THEIR_CODEC = """
import importlib, json, sys, numpy as np
from hex_util_msg import builder_basic, builder_image, builder_robot, builder_teleop
results = {}
for name, (module, snake, values, ours) in json.loads(sys.argv[1]).items():
    build = (vars(builder_basic) | vars(builder_image) | vars(builder_robot) | vars(builder_teleop))[f"build_{snake}"]
    theirs = build(**{k: np.array(v) if isinstance(v, list) else v for k, v in values.items()})
    root = getattr(importlib.import_module(module), name)
    root = getattr(root, f"GetRootAs{name}")(bytes.fromhex(ours), 0)
    read = {}
    for field, value in values.items():
        getter = field.title().replace("_", "")
        got = getattr(root, getter + "AsNumpy")().tolist() if isinstance(value, list) else getattr(root, getter)()
        read[field] = got.decode() if isinstance(got, bytes) else got
    results[name] = (theirs.hex(), read)
print(json.dumps(results))
"""


def distinct_values(table, flip):
    """Every field differs from its neighbours; over the flips, every boolean from every other."""
    values = {}
    for item in table.fields:
        if item.vector:
            length = int(item.size) if item.size.isdecimal() else 6
            values[item.name] = [n + (item.slot if item.type == "uint8" else item.slot / 16) for n in range(length)]
        elif item.type == "bool":
            values[item.name] = bool(item.slot >> flip & 1)
        else:
            values[item.name] = {"string": "é text", "float64": item.slot + 0.5, "int64": 2**53 + 1}.get(
                item.type, item.slot + 1
            )
    return values


@pytest.mark.parametrize("flip", range(5))
def test_both_codecs_read_each_others_messages(flip):
    cases = {}
    for name in builtin_names():
        table = builtin_table(name)
        values, snake = distinct_values(table, flip), re.sub(r"(?<!^)([A-Z])", r"_\1", name).lower()
        cases[name] = (f"hex_util_msg.{table.full_name}", snake, values, builtin_codec(name).encode(values).hex())
    results = json.loads(run_python("ecosystem", THEIR_CODEC, json.dumps(cases)))
    assert len(results) == 14
    for name, (theirs, read) in results.items():
        decoded, whole = builtin_codec(name).read(bytes.fromhex(theirs))
        assert json.loads(json.dumps(decoded, default=list)) == read == cases[name][2], name
        assert whole


def test_hex_mcap_reader_reads_a_default_episode(desk):
    desk.recorder()
    desk.toggle(True)
    for number in range(1, 4):
        desk.put("left_arm_state", wire.message("HexArmState", ts_ns=number, jnt_pos=[number / 3] * 6))
        desk.put("head_color", wire.image(number, wire.picture(number)))
        desk.put("head_depth", wire.image(number, wire.depths(number)))
    desk.toggle(False)
    program = """
import json, sys
from hex_util_data import HexMcapReader
reader = HexMcapReader(sys.argv[1])
print(json.dumps({topic: reader.get_data(topic)[2] for topic in reader.topic_dict()}, default=lambda a: a.tolist()))
"""
    read = json.loads(run_python("ecosystem", program, desk.episode().path))
    assert [message["ts_ns"] for message in read.values()] == [3, 3, 3]
    assert (read["left_arm_state"]["jnt_pos"], read["left_arm_state"]["jnt_vel"]) == ([1.0] * 6, [0.0] * 6)
    assert wire.close_to(np.array(read["head_color"]["data"]), wire.picture(3)[..., ::-1])
    assert np.array_equal(read["head_depth"]["data"], wire.depths(3))


def test_beside_hex_util_data_the_live_view_works_on_its_old_foxglove_sdk():
    program = "from importlib.metadata import version as v; print(v('foxglove-sdk'), v('hex_flow_node_data'))"
    assert run_python("ecosystem", program).split() == ["0.22.0", "0.0.3"]
    command = [peer("ecosystem") / "bin/python", "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", "tests/live"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]


def test_the_real_example_warns_and_its_nodes_fit_together():
    command = [
        peer("ecosystem") / "bin/hex-flow-data",
        "launch",
        ROOT / "example/real_record_test.launch.py",
        "--dry-run",
    ]
    result = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert "moves both arms" in result.stderr
    *others, recorder = json.loads(result.stdout)["nodes"]
    assert len(recorder["remap"]) == 12
    assert set(recorder["remap"].values()) <= {key for node in others for key in node["remap"].values()}


def test_the_simulator_is_recorded_after_an_s_press_and_follows_the_test_node(network, tmp_path):
    launcher = network.run(
        *(peer("ecosystem") / "bin/hex-flow-data", "launch", ROOT / "example/sim_record_test.launch.py"),
        terminal=True,
        cwd=tmp_path,
        HEADLESS="true",
        MUJOCO_GL="osmesa",
    )
    for node in ("teleop_keyboard", "data_record_test", "data_record"):
        launcher.expect(rf"\[{node}\] +ready:", 120)
    launcher.type("s")
    launcher.expect(r"recording episode_000001.mcap, [3-9] s", 60)

    def arrived():
        time.sleep(1)  # software rendering slows the physics, so leave it the processor
        with Episode(tmp_path / "hex_record_data/episode_000001.mcap.partial") as take:
            if not {"left_arm_state", "head_color", "head_depth"} <= take.topics.keys():
                return False  # the simulator may still be loading
            return np.allclose(take.arrays("left_arm_state")["jnt_pos"][-1], TARGET, atol=0.1)

    until(arrived, 240)
    launcher.type("s")
    launcher.expect("saved")
    assert launcher.stop(signal.SIGINT) == 0
    episode = Episode(tmp_path / "hex_record_data/episode_000001.mcap")
    for side in ("left", "right"):
        assert episode.arrays(f"{side}_arm_state")["jnt_pos"][-1] == pytest.approx(TARGET, abs=0.15)
    assert (episode.images("head_color")[-1].shape, episode.images("head_depth")[-1].shape) == (
        (224, 224, 3),
        (224, 224),
    )
    assert sum(topic.malformed + topic.dropped for topic in episode.topics.values()) == 0


def test_the_simulator_follows_replayed_commands_that_hex_util_msg_parses(network, tmp_path):
    target = [0.4, -1.0, 2.0, 0.2, -0.3, 0.1]
    gains = {"mit_kp": [400, 400, 500, 200, 100, 100], "mit_kd": [5, 5, 5, 5, 2, 2], "lim_err": 0.03}
    commands = episodes.stream(
        "left_arm_ctrl", lambda _, ts: wire.message("HexArmCtrl", ts_ns=ts, ctrl_mode=2, jnt_pos=target, **gains), 20, 2
    )
    path = episodes.write_episode(tmp_path, commands + episodes.stream("head_depth", episodes.depth, 5, 2))
    (tmp_path / "watch.py").write_text(f"""
import time, numpy as np
from hex_flow_core import Node
from hex_util_msg.builder_image import parse_hex_img_simple
from hex_util_msg.builder_robot import parse_hex_arm_state
node = Node(); node.start(); node.create_sub("left_arm_state"); node.create_sub("replayed")
arrived = lambda state: state and np.allclose(parse_hex_arm_state(state)["jnt_pos"], {target}, atol=0.1)
while not arrived(node.get("left_arm_state", True)):
    time.sleep(0.05)
while not (image := node.get("replayed")):
    time.sleep(0.05)
print("arrived; depth is", parse_hex_img_simple(image)["width"], "wide"); node.stop()
""")
    replay = {"MCAP_PATH": str(path), "WAIT_FOR_SUBSCRIBERS_S": 60, "ENABLE_DEPTH": True}
    nodes = [
        {
            "name": "sim",
            "run": "hex-flow-mujoco-e3-desktop",
            "required": True,
            "env": {"HEADLESS": True, "MUJOCO_GL": "osmesa"},
        },
        {
            "name": "replay",
            "run": "hex-flow-data-replay",
            "remap": {"left_arm_ctrl": "left_arm_ctrl", "head_depth": "replayed"},
            "env": replay,
        },
        {"name": "watch", "run": "python watch.py", "required": True},
    ]
    (tmp_path / "a.yml").write_text(json.dumps({"nodes": nodes}))
    network.run(peer("ecosystem") / "bin/hex-flow-data", "launch", "a.yml", cwd=tmp_path).expect(
        "arrived; depth is 64 wide", 120
    )


SECOND_INTERFACE = (
    "ip link add v0 type veth peer name v1 && ip addr add 10.9.0.1/24 dev v0 && ip link set v0 up && ip link set v1 up"
)


@pytest.mark.parametrize(
    "setup", [f"{LOOPBACK_MULTICAST} && {SECOND_INTERFACE}", f"ip link set lo up && {SECOND_INTERFACE}"]
)
def test_scouting_nodes_find_the_embedded_router_which_listens_on_loopback(tmp_path, setup):
    (tmp_path / "node.py").write_text(
        "import os, hex_flow_core\nn = hex_flow_core.Node(); n.start(); os.system('ss -ltnH'); n.stop()"
    )
    (tmp_path / "a.yml").write_text(
        "router: {multicast: {address: 127.0.0.1, interface: auto}}\n"
        "nodes: [{name: n, run: python node.py, required: true}]"
    )
    with closing(Namespace(setup)) as network:
        launcher = network.run(BIN / "hex-flow-data", "launch", "a.yml", cwd=tmp_path)
        assert launcher.wait() == 0, launcher.output
    assert re.findall(r"LISTEN +\d+ +\d+ +(\S+)", launcher.output) == ["127.0.0.1:7447"]


def test_a_take_goes_on_when_a_scouted_router_returns_on_another_port(network, tmp_path):
    router = """
import sys, time, zenoh
session = zenoh.open(zenoh.Config.from_json5(sys.argv[1])); print('routing', flush=True); time.sleep(600)
"""
    sender = """
import sys, time, hex_flow_core
node = hex_flow_core.Node(); node.start()
for topic, payload in zip(sys.argv[1::2], sys.argv[2::2]):
    node.create_pub(topic); node.pub(topic, bytes.fromhex(payload))
time.sleep(0.3); node.stop()
"""

    def start_router(port):
        settings = {
            "mode": "router",
            "listen": {"endpoints": [f"tcp/127.0.0.1:{port}"]},
            "scouting": {"multicast": {"interface": "lo"}},
        }
        process = network.run(sys.executable, "-c", router, json.dumps(settings))
        process.expect("routing")
        return process

    first = start_router(7501)
    recorder = network.run(
        BIN / "hex-flow-data-record", RECORD_PATH=tmp_path, HEX_FLOW_REMAP={"arm_state": "arm_state"}
    )
    recorder.expect("ready:")
    assert network.run(sys.executable, "-c", sender, "record", "01", "arm_state", wire.arm_state(1).hex()).wait() == 0
    first.stop(signal.SIGKILL)
    recorder.expect("lost the Zenoh router[\\s\\S]*no Zenoh router answers")
    start_router(7502)
    recorder.expect("connected to the Zenoh router", 5)
    network.run(sys.executable, "-c", sender, "arm_state", wire.arm_state(2).hex(), "record", "00")
    recorder.expect("saved")
    assert Episode(tmp_path / "episode_000001.mcap").arrays("arm_state")["ts_ns"].tolist() == [1, 2]
