import json
import signal
import sys
import time

import psutil
import pytest

from hex_flow_node_data import Dataset
from hex_flow_node_data.launch.files import load
from tests.support import wire
from tests.support.processes import ROOT, cli, until

CLEAN = """\
nodes:
  - name: a
    run: echo hello
    required: yes
    remap: {x_state: robot/x}
    env:
      PORT: 8765
      SERIAL: 010
      VERSION: 1.10
      ENABLE: off
      EMPTY:
      METADATA: {scene: 3, take: "4", good: true}
"""
POLITE = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN if sys.argv[1:] else lambda *_: sys.exit(print("bye")))
print("up", os.environ["HEX_FLOW_NODE_NAME"], os.environ["HEX_FLOW_REMAP"], "\\x1b]0;title\\x07")
time.sleep(60)
"""


def launch(desk, tmp_path, *nodes):
    (tmp_path / "polite.py").write_text(POLITE)
    (tmp_path / "a.yml").write_text(json.dumps({"nodes": nodes}))
    return desk.run("hex-flow-data", "launch", "a.yml", "--no-multicast", cwd=tmp_path)


def polite(name, argument="", **entries):
    return {"name": name, "run": f"{sys.executable} polite.py {argument}", **entries}


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("  ", "\xa0 ").replace("run: ", "run:\t").encode(),
    ],
    ids=["clean", "bom-crlf", "utf-16", "pasted"],
)
def test_a_file_reads_as_it_was_typed_however_it_was_saved(tmp_path, data):
    (tmp_path / "a.yml").write_bytes(data)
    (node,) = load(tmp_path / "a.yml").nodes
    assert (node.name, node.run, node.required, node.hidden, node.remap) == (
        "a",
        "echo hello",
        True,
        False,
        {"x_state": "robot/x"},
    )
    assert json.loads(node.env.pop("METADATA")) == {"scene": 3, "take": "4", "good": True}
    assert node.env == {"PORT": "8765", "SERIAL": "010", "VERSION": "1.10", "ENABLE": "off", "EMPTY": ""}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("required", "requird", ["node 'a'", "'requird'", "did you mean 'required'"]),
        ("yes", "maybe", ["node 'a': required", "'maybe'"]),
        ("    run: echo hello\n", "", ["node 'a': run is missing"]),
        ("robot/x", "/robot/x", ["node 'a': remap.x_state", "not a valid Zenoh key"]),
        ("SERIAL", "PORT", ["line 8", "'PORT' is given twice"]),
        ("    run", "\trun", ["line 3", "tabs"]),
        ("echo", "no-such-node", ["node 'a': run", "'no-such-node' is not installed"]),
    ],
)
def test_a_mistake_is_named_with_its_node_and_key(tmp_path, old, new, words):
    (tmp_path / "a.yml").write_text(CLEAN.replace(old, new))
    assert cli("launch", tmp_path / "a.yml").is_refusal(*words)


@pytest.mark.parametrize("name", ["record.launch.yml", "teleop.launch.py"])
def test_the_recording_examples_send_no_command_and_share_the_toggle(name):
    _, test, recorder = load(ROOT / "example" / name).nodes
    assert test.env["ARM_CTRL_MODE"] == test.env["GRIP_CTRL_MODE"] == "none"
    assert test.remap["record"] == recorder.remap["record"]


@pytest.mark.slow
def test_nodes_stop_in_reverse_order_and_a_stubborn_one_is_killed(bare_desk, tmp_path):
    nodes = polite("a", remap={"x": "y"}), polite("stubborn", "ignore"), polite("quiet", hidden=True), polite("c")
    launcher = launch(bare_desk, tmp_path, *nodes)
    for line in (r'\[a\] +up a {"x": "y"}', "up stubborn", "up c"):
        launcher.expect(line)
    started = time.monotonic()
    assert launcher.stop(signal.SIGINT) == 0
    assert time.monotonic() - started >= 5
    launcher.expect(r"\[c\] +bye[\s\S]*stubborn did not stop[\s\S]*\[a\] +bye")
    assert "started a Zenoh router" in launcher.output
    assert "up quiet" not in launcher.output
    assert "\x1b" not in launcher.output


def test_only_a_required_nodes_exit_stops_the_rest(bare_desk, tmp_path):
    waiter = {"name": "needed", "run": "until [ -e go ]; do sleep 0.02; done; exit 3", "required": True}
    launcher = launch(
        bare_desk, tmp_path, polite("a"), {"name": "extra", "run": "false", "build": "touch built"}, waiter
    )
    launcher.expect("extra exited with code 1\n"), launcher.expect("up a")
    (tmp_path / "go").touch()
    assert launcher.wait() == 1
    launcher.expect(r"needed exited with code 3[\s\S]*\[a\] +bye")
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize(
    "shell, number", [("", signal.SIGKILL), (" && true", signal.SIGKILL), (" >log 2>&1 && true", signal.SIGINT)]
)
def test_it_uses_the_running_router_and_its_end_costs_no_take(desk, tmp_path, shell, number):
    remap = {"left_arm_state": "robot/left_arm_state", "record": "robot/record"}
    env = {"RECORD_PATH": str(desk.folder), "FOXGLOVE_ENABLE": False, "MIN_FREE_MB": 1}
    launcher = launch(
        desk, tmp_path, {"name": "rec", "run": f"hex-flow-data-record{shell}", "remap": remap, "env": env}
    )
    launcher.expect("already running")
    until(lambda: "ready:" in launcher.output + "".join(log.read_text() for log in tmp_path.glob("log")))
    desk.toggle(True)
    desk.put("left_arm_state", wire.arm_state(1))
    desk.ask(op="label", note="received")
    children = psutil.Process(launcher.pid).children(recursive=True)
    launcher.stop(number)
    assert desk.episode().manifest["ended"] == "signal"
    until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert len(Dataset(desk.folder)) == 1


def test_on_a_terminal_it_shows_the_recorders_table(desk, tmp_path):
    env = {"RECORD_PATH": str(desk.folder), "FOXGLOVE_ENABLE": False}
    node = {"name": "rec", "run": "hex-flow-data-record", "remap": {"head_color": "cam/color"}, "env": env}
    (tmp_path / "a.yml").write_text(json.dumps({"nodes": [node]}))
    launcher = desk.run("hex-flow-data", "launch", tmp_path / "a.yml", "--no-multicast", terminal=True)
    launcher.expect("head_color .* silent")
    assert launcher.stop(signal.SIGINT) == 0
