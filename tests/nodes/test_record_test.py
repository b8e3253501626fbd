import json
import signal
import termios
import time

import pytest

from hex_flow_node_data.messages.topics import builtin_codec
from tests.support import wire
from tests.support.processes import until

REMAP = {f"{side}_{part}_ctrl": f"robot/{side}_{part}_ctrl" for side in ("left", "right") for part in ("arm", "grip")}
REMAP |= {"keys": "robot/keys", "record": "robot/record"}


def start(desk, **settings):
    node = desk.run("hex-flow-data-record-test", HEX_FLOW_REMAP=REMAP, **settings)
    node.expect("ready")
    return node


def tap(desk, letter, held=1):
    for letters in (*[letter] * held, ""):
        desk.put("keys", wire.keys(letters))


def latest(samples, topic, table):
    found = until(lambda: [payload for key, payload, *_ in samples if key == f"robot/{topic}"])
    return builtin_codec(table).decode(found[-1])


def test_it_publishes_the_constant_commands_in_each_mode(desk):
    samples = desk.listen("robot/*")
    start(desk, ARM_CTRL_MODE="mit")
    for side in ("left", "right"):
        arm, grip = (
            latest(samples, f"{side}_arm_ctrl", "HexArmCtrl"),
            latest(samples, f"{side}_grip_ctrl", "HexGripCtrl"),
        )
        assert (arm["ctrl_mode"], arm["jnt_pos"], arm["mit_tau"], arm["lim_err"]) == (
            0,
            (0, -1.5, 3, 0.07, 0, 0),
            (0,) * 6,
            0,
        )
        assert (grip["ctrl_mode"], grip["jnt_pos"], grip["mit_kd"], grip["lim_err"]) == (2, (0.5,), (0.5,), 0.01)


def test_each_press_toggles_once_and_mode_none_sends_no_command(desk):
    samples = desk.listen("robot/*")
    node = start(desk, ARM_CTRL_MODE="none", GRIP_CTRL_MODE="none", RATE_HZ=0.1)
    tap(desk, "s", held=50), tap(desk, "y"), tap(desk, "s"), tap(desk, "s")
    node.expect("no recorder answers")
    sent = [(key, payload) for key, payload, *_ in samples if key != "robot/keys"]
    assert [(key, builtin_codec("HexBool").decode(data)["data"]) for key, data in sent] == [
        ("robot/record", on) for on in (True, False, True)
    ]


@pytest.mark.slow
def test_s_starts_again_after_a_refused_start_and_after_a_recorder_restart(desk):
    recorder = desk.recorder(REQUIRED_TOPICS="left_arm_state")
    node = start(desk)
    status = desk.statuses()
    status()
    tap(desk, "s")
    recorder.expect("are silent")
    node.expect("are silent")
    desk.keep_sending("left_arm_state", wire.arm_state, 50)
    until(lambda: status()["topics"]["left_arm_state"]["hz"])
    tap(desk, "s")
    recorder.expect("recording /")
    recorder.stop(signal.SIGKILL)
    node.expect("no recorder answers")
    recorder = desk.recorder()
    node.expect("the recorder data_record answers")
    tap(desk, "s")
    recorder.expect("recording /.*episode_000002")


def test_a_discard_after_a_refused_start_spares_the_take_before(desk):
    recorder, node = desk.recorder(REQUIRED_TOPICS="left_arm_state"), start(desk, KEY_DISCARD="d")
    desk.put("left_arm_state", wire.arm_state(1))
    desk.ask(op="start"), desk.put("left_arm_state", wire.arm_state(2)), desk.ask(op="stop")
    status = desk.statuses()
    until(lambda: status()["topics"]["left_arm_state"]["age_s"] > 1.3)
    tap(desk, "s")
    node.expect("are silent")
    tap(desk, "d")
    node.expect("nothing was recorded")
    assert desk.ask(op="label", note="still here")["ok"]
    tap(desk, "d")
    recorder.expect("discarded")


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"ARM_CTRL_MODE": "fast"}, "pos, mit, none"), ({"KEY_SUCCESS": "y", "KEY_DISCARD": "Y"}, "already the key")],
)
def test_bad_settings_exit_2(bare_desk, settings, words):
    node = bare_desk.run("hex-flow-data-record-test", **settings)
    assert node.wait() == 2
    assert words in node.output


def test_the_keyboard_holds_a_letter_for_a_while_and_restores_the_terminal(desk):
    samples = desk.listen("teleop_keyboard")
    node = desk.run("hex-flow-data-keyboard", terminal=True)
    node.expect("ready")
    assert not termios.tcgetattr(node.terminal)[3] & termios.ECHO

    def held():
        keys = builtin_codec("HexTeleopKeyboard").decode(until(lambda: samples)[-1][1])
        return {name for name, down in keys.items() if down is True}

    typed = time.monotonic()
    node.type("\x1b[A\x1bOSK")  # Up, F4, K
    assert until(held) == {"key_k"}
    until(lambda: not held())
    assert 0.7 <= time.monotonic() - typed < 2
    assert node.stop() == 0
    assert termios.tcgetattr(node.terminal)[3] & termios.ECHO


def test_keys_mark_a_subtask_and_begin_and_end_an_intervention(desk):
    samples = desk.listen("robot/record/cmd")
    start(desk, KEY_MARK="m", KEY_INTERVENE="i", KEY_SUCCESS="y")
    for letter in "smiiy":
        tap(desk, letter)
    assert [json.loads(payload) for _, payload, *_ in until(lambda: len(samples) == 4 and samples)] == [
        {"op": "mark"},
        {"op": "intervene", "on": True},
        {"op": "intervene", "on": False},
        {"op": "stop", "outcome": "success"},
    ]
