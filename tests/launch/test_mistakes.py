"""What a slip in a launch file, or at its terminal, must not cause."""

import json
import signal

import psutil
import pytest

from hex_flow_node_data import default_data_record_test_node
from tests.support import wire
from tests.support.processes import cli, until

TEST_NODE = """\
nodes:
  - name: keys
    run: hex-flow-data-record-test{shell}
    remap: {{keys: robot/keys}}
    env:
      RATE_HZ: 200
      {line}
"""


def assert_it_toggles_but_commands_nothing(desk, samples, node):
    node.expect("ready: arms none, grippers none")
    desk.put("keys", wire.keys("s"))
    until(lambda: any(key.endswith("record") for key, *_ in samples))
    assert [key for key, *_ in samples if key.endswith("ctrl")] == []


@pytest.mark.parametrize(
    ("line", "shell"), [("arm_ctrl_mode: none", ""), ("ARM_CTRL_MODE: null", ""), ("arm-ctrl-mode: none", " && true")]
)
def test_a_slip_in_a_control_mode_commands_nothing_under_our_launcher(desk, tmp_path, line, shell):
    (tmp_path / "a.yml").write_text(TEST_NODE.format(line=line, shell=shell))
    samples = desk.listen("**")
    launcher = desk.run("hex-flow-data", "launch", tmp_path / "a.yml", "--no-multicast")
    launcher.expect("ARM_CTRL_MODE.*no command")
    assert_it_toggles_but_commands_nothing(desk, samples, launcher)


@pytest.mark.parametrize(
    "env", [{"ARM_CTRL_MOD": "none"}, default_data_record_test_node(arm_ctrl_mode=None).get_env_dict()]
)
def test_nor_under_another_launcher(desk, env):
    samples = desk.listen("**")
    node = desk.run("hex-flow-data-record-test", HEX_FLOW_REMAP={"keys": "robot/keys"}, **env)
    assert_it_toggles_but_commands_nothing(desk, samples, node)


def dry_run(tmp_path, run, env):
    node = {"name": "n", "run": run, "env": env, "remap": {"left_arm_state": "robot/arm"}}
    (tmp_path / "a.yml").write_text(json.dumps({"nodes": [node]}))
    return cli("launch", tmp_path / "a.yml", "--dry-run")


@pytest.mark.parametrize(
    ("run", "env", "words"),
    [
        ("hex-flow-data-record", {"JPEG_QUALITY": 101}, "1 to 100"),
        ("nice /opt/bin/hex-flow-data-record >log", {"REQUIRED_TOPICS": "left_arm"}, "'left_arm_state'"),
        ("hex-flow-data-record", {"TOPIC_TYPES": {"left_arm_state": "HexArmStat"}}, "HexArmStat"),
        ("hex-flow-data-record-test", {"KEY_SUCCESS": "y", "KEY_FAILURE": "y"}, "already the key"),
        ("hex-flow-data-replay", {"START_S": 2, "END_S": 1}, "must be above"),
        ("hex-flow-data-keyboard", {"ZENOH_CONNECT": "localhost"}, "expected an endpoint"),
    ],
)
def test_a_dry_run_refuses_what_our_node_would(tmp_path, run, env, words):
    assert dry_run(tmp_path, run, env).is_refusal("node 'n'", words)


def test_a_dry_run_warns_of_a_near_miss_for_our_nodes_alone(tmp_path):
    ours, other = (
        dry_run(tmp_path, run, {"PREROLL_S": 2}) for run in ("hex-flow-data-record", "hex-flow-data-recorder")
    )
    assert (ours.code, ours.json["nodes"][0]["env"], other.code, other.err) == (0, {"PREROLL_S": "2"}, 0, "")
    assert "did you mean PRE_ROLL_S?" in ours.err


def aliases(first, form):
    return f"x-0: &a0 {first}\n" + "".join(
        f"x-{n}: &a{n} {form.format(', '.join([f'*a{n - 1}'] * 9))}\n" for n in range(1, 12)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (aliases("[]", "[{}]"), "aliases written out"),
        (aliases("{a: b}", "{{<<: [{}]}}"), "aliases written out"),
        ("x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99)), "50 deep"),
        ("nodes: &a [*a]", "its own anchor"),
        ("nodes: " + "[" * 100_000, "50 deep"),
        ("#" * 2**21, "1 MB"),
    ],
    ids=["lists", "merges", "chain", "circle", "deep", "huge"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, text, words):
    (tmp_path / "a.yml").write_text(text)
    assert cli("launch", tmp_path / "a.yml", "--dry-run").is_refusal("a.yml", words)


def test_ctrl_z_freezes_neither_the_router_nor_a_recorder(bare_desk, tmp_path):
    desk = bare_desk
    env = {"RECORD_PATH": str(desk.folder), "FOXGLOVE_ENABLE": False, "MIN_FREE_MB": 1, "PREROLL_S": 1}
    remap = {"left_arm_state": "robot/left_arm_state", "record": "robot/record"}
    node = {"name": "rec", "run": "hex-flow-data-record", "remap": remap, "env": env}
    (tmp_path / "a.yml").write_text(json.dumps({"nodes": [node]}))
    launcher = desk.run("hex-flow-data", "launch", tmp_path / "a.yml", "--no-multicast")
    launcher.expect(r"did you mean PRE_ROLL_S[\s\S]*ready:")
    (recorder,) = psutil.Process(launcher.pid).children()
    launcher.process.send_signal(signal.SIGTSTP)
    launcher.expect("Ctrl-Z is ignored")
    recorder.send_signal(signal.SIGTSTP)
    launcher.expect(r"\[rec\].*Ctrl-Z is ignored")
    desk.connect()
    assert desk.ask(op="start")["ok"]
    assert launcher.stop(signal.SIGINT) == 0
