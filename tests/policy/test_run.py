"""`run` in real processes, before an arm that obeys anything."""

import json
import signal
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from hex_flow_node_data import Episode, encode
from tests.support.arm import AMPLITUDE, DISTANCE, FPS, GAINS, SPEED, Arm
from tests.support.desk import Desk
from tests.support.processes import cli, until
from tests.support.rollouts import PATIENT, POLICIES, Rollouts, arms_recipe, start_run

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return arms_recipe(tmp_path_factory.mktemp("set"))


@pytest.fixture(scope="module")
def shared(recipe, tmp_path_factory):
    with closing(Desk(tmp_path_factory.mktemp("rollouts"))) as desk:
        desk.start_router(), desk.connect()
        yield Rollouts(desk, recipe, "--send")


@pytest.fixture
def rollouts(shared):
    """For the tests that `run` survives."""
    yield shared
    shared.desk.ask("record/cmd", op="stop")
    if shared.commands:
        shared.held()
    shared.arm.is_blocked, shared.arm.is_filming = False, True
    shared.arm.film()
    shared.arm.move_by_hand(0.1)


def is_gentle(targets):
    return np.abs(np.diff(targets, axis=0)).max() <= 1.02 * SPEED / FPS and np.abs(targets).max() <= AMPLITUDE + 1e-6


def rival(rollouts, angle):
    """Another program commands the arm, until the returned event is set."""
    command = encode("HexArmCtrl", ts_ns=1, ctrl_mode="pos", jnt_pos=[angle] * 3)
    return rollouts.desk.repeat(lambda: rollouts.desk.session.put("arm/arm_ctrl", command), 50)


def taken_over(rollouts):
    """Begins a take, and waits until a rival is marked in it. Gives the rival's event, and whether it is marked now."""
    statuses = rollouts.desk.listen("record/status")

    def is_overruled():
        return statuses and json.loads(statuses[-1][1])["overruled"]

    rollouts.begin("creep")
    sending = rival(rollouts, 0.1)
    until(is_overruled)
    return sending, is_overruled


def test_an_attempt_is_an_ordinary_take_whose_commands_have_the_gains_and_name_their_frames(rollouts):
    rollouts.begin("creep", commands=25)
    rollouts.tell("stop", outcome="success")
    rollouts.held()
    *steps, _ = rollouts.commands
    assert (rollouts.targets[-2] > rollouts.start + 0.02).all() and is_gentle(rollouts.targets[:-1])
    for command in rollouts.commands:
        fields = {name: list(command.values[name]) for name in ("mit_kp", "mit_kd", "jnt_vel")}
        assert (command.values["ctrl_mode"], fields) == (0, GAINS | {"jnt_vel": [0, 0, 0]})
    assert rollouts.arm.commands["grip"][0].values["lim_err"] == 0.01
    assert steps[-1].values["ts_ns"] - steps[0].values["ts_ns"] > (len(steps) - 2) * 1e9 / FPS
    episode = rollouts.episode()
    assert (episode.labels["outcome"], episode.labels["metadata"]["policy"]) == ("success", f"{POLICIES}:act")
    links = [message.lineage for message in episode.messages("arm_ctrl") if message.lineage.source]
    assert len(links) >= 25 and {link.source for link in links} == {"head_color"}
    assert links[-1].source_ts_ns in episode.arrays("head_color")["ts_ns"]


def test_wild_answers_keep_to_the_speed_and_the_range_of_the_demonstrations(rollouts):
    rollouts.begin("wild", commands=20)
    assert is_gentle(rollouts.targets) and np.ptp(rollouts.targets) > SPEED / FPS


def test_a_target_waits_for_a_blocked_arm_and_the_hold_lets_go_of_it(rollouts):
    rollouts.arm.is_blocked = True
    rollouts.arm.move_by_hand(0)
    rollouts.begin("far", commands=12)
    rollouts.tell("stop")
    rollouts.held()
    assert rollouts.targets[-2] == pytest.approx([DISTANCE] * 3, abs=0.015) and not rollouts.targets[-1].any()
    assert rollouts.arm.commands["grip"][-1].target == pytest.approx([DISTANCE], abs=0.015), "it dropped what it held"


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("nan", "not finite"),
        pytest.param("narrow", "returned 3 values", marks=slow),
        pytest.param("nothing", "returned None", marks=slow),
        pytest.param("raise", "raised ZeroDivisionError", marks=slow),
    ],
)
def test_a_bad_answer_fails_the_take_and_reaches_no_robot(rollouts, task, reason):
    rollouts.begin(task, commands=1)
    assert reason in rollouts.failure() and is_gentle(rollouts.targets)


@slow
def test_a_late_answer_fails_the_take_and_is_not_used_in_the_next(rollouts):
    rollouts.begin("late")
    assert "took over 2 s" in rollouts.failure()
    rollouts.begin("creep", commands=5)
    assert np.abs(rollouts.targets[:6] - rollouts.start).max() < 0.03


@slow
def test_a_silent_camera_fails_the_take(rollouts):
    rollouts.begin("creep")
    rollouts.arm.is_filming = False
    assert rollouts.failure() == "head_color has gone silent"


@slow
@pytest.mark.parametrize(("state", "reason"), [([np.nan] * 3, "not finite"), ([0.1] * 4, "has 4 values")])
def test_a_state_that_turns_wrong_fails_the_take_and_the_hold_is_a_place_that_the_arm_has_had(rollouts, state, reason):
    rollouts.begin("creep")
    rollouts.arm.is_blocked = True
    rollouts.arm.place = rollouts.arm.place | {"arm": np.array(state)}
    try:
        assert reason in rollouts.failure() and is_gentle(rollouts.targets)
    finally:
        rollouts.arm.place = rollouts.arm.place | {"arm": np.zeros(3)}


@slow
def test_a_person_takes_over_and_the_policy_starts_afresh_from_where_the_arm_then_is(rollouts):
    rollouts.begin("far")
    resets = rollouts.run.output.count("policy reset")
    rollouts.tell("intervene", on=True)
    rollouts.held()
    count = len(rollouts.commands)
    rollouts.arm.move_by_hand(-0.3)
    time.sleep(0.5)  # in which nothing may be sent
    assert len(rollouts.commands) == count
    rollouts.tell("intervene", on=False)
    rollouts.more(2)
    assert is_gentle([[-0.3] * 3, rollouts.commands[count].target])
    until(lambda: rollouts.run.output.count("policy reset") == resets + 1)


@slow
def test_it_is_silent_until_a_second_after_a_rival(rollouts):
    rollouts.begin("creep")
    sending = rival(rollouts, -0.2)
    until(lambda: rollouts.arm.commands["grip"][-1].is_hold)
    rollouts.more(5)
    count = len(rollouts.commands)
    rollouts.more(20)
    sending.set()
    ours = until(lambda: [command for command in rollouts.commands[count:] if command.link])
    theirs = [command for command in rollouts.commands if not command.link]
    assert ours[0].time_s - theirs[-1].time_s >= 0.99 and is_gentle([theirs[-1].target, ours[0].target])
    assert not any(command.is_hold for command in rollouts.commands)
    rollouts.run.expect("another program commands arm_ctrl")
    rollouts.tell("stop", outcome="success")
    (segment,) = rollouts.episode().labels["segments"]
    assert segment["kind"] == "intervention"
    assert segment["end_s"] - segment["start_s"] == pytest.approx(theirs[-1].time_s - theirs[0].time_s, abs=0.5)


@slow
def test_a_person_who_asks_after_a_rival_began_keeps_the_robot(rollouts):
    sending, _ = taken_over(rollouts)
    rollouts.tell("intervene", on=True)
    sending.set()
    count = len(rollouts.commands)
    time.sleep(2)  # in which the rival's second passes
    assert not any(command.link for command in rollouts.commands[count:])
    rollouts.tell("intervene", on=False)
    until(lambda: rollouts.commands[-1].link)


@slow
def test_a_rival_that_goes_on_after_a_person_gave_back_is_marked_again(rollouts):
    sending, is_overruled = taken_over(rollouts)
    rollouts.tell("intervene", on=True)
    rollouts.more(10)
    rollouts.tell("intervene", on=False)
    until(is_overruled)
    sending.set()
    until(lambda: rollouts.commands[-1].link)


@slow
def test_a_pedal_that_says_it_is_up_does_not_keep_the_policy_waiting(rollouts):
    sending, _ = taken_over(rollouts)
    rollouts.tell("intervene", on=False)
    sending.set()
    count = len(rollouts.commands)
    until(lambda: any(command.link for command in rollouts.commands[count:]))


@slow
@pytest.mark.parametrize(("commands", "kinds"), [(2, []), (100, ["intervention"])])
def test_a_rival_that_drives_before_the_policy_is_an_intervention_unless_it_just_lets_go(rollouts, commands, kinds):
    sending = rival(rollouts, 0.1)
    rollouts.more(10)
    rollouts.begin("creep", commands=commands)
    sending.set()
    until(lambda: rollouts.commands[-1].link)
    rollouts.tell("stop", outcome="success")
    segments = rollouts.episode().labels.get("segments") or []
    assert [segment["kind"] for segment in segments] == kinds and all(one["start_s"] < 0.9 for one in segments)


@slow
def test_a_take_that_a_rival_drove_throughout_does_not_count_for_the_policy(rollouts):
    sending = rival(rollouts, 0.1)
    rollouts.more(10)
    rollouts.begin("creep", commands=25)
    rollouts.tell("stop", outcome="success")
    sending.set()
    assert rollouts.episode().labels["metadata"]["policy"].endswith("(not sent)")
    rollouts.begin("creep", commands=10)  # for the next test, once the rival's second is over


@slow
def test_a_part_with_no_state_goes_on_from_its_last_hold_unless_somebody_else_has_commanded_it(desk, tmp_path):
    parts = {"arm": {"command": "arm_ctrl.jnt_pos", "initial": [0.1] * 3}}
    recipe = arms_recipe(tmp_path / "set", PATIENT | {"robot": {"parts": parts | {"other": {"state": "arm_state"}}}})
    rollouts = Rollouts(desk, recipe, "--send", policy=f"{POLICIES}:far_arm")
    for is_reset in (False, True, False):
        rollouts.begin("far", commands=10)
        assert is_gentle(rollouts.targets[:11]) and rollouts.targets[10] == pytest.approx([AMPLITUDE] * 3, abs=0.01)
        rollouts.tell("stop")
        until(lambda: rollouts.commands[-1].is_hold)
        if is_reset:
            desk.session.put("arm/arm_ctrl", encode("HexArmCtrl", ts_ns=1, ctrl_mode="pos", jnt_pos=[0.1] * 3))
            until(lambda: not rollouts.commands[-1].link)


@slow
def test_without_send_it_only_records_what_it_would_do(desk, recipe):
    rollouts = Rollouts(desk, recipe, POLICY_SEND="true")
    proposed = desk.listen("arm_ctrl/proposed")
    rollouts.begin("far", commands=0)
    until(lambda: len(proposed) > 3)
    assert rollouts.run.stop(signal.SIGINT) == 0
    assert rollouts.arm.commands == {"arm": [], "grip": []}
    episode = rollouts.episode()
    message = next(episode.messages("arm_ctrl/proposed"))
    assert (message.data["jnt_pos"].tolist(), message.lineage.source) == ([100] * 3, "head_color")
    assert episode.labels["metadata"]["policy"].endswith(":act (not sent)")


@slow
def test_ctrl_c_sends_the_hold_while_the_policy_hangs(desk, recipe):
    rollouts = Rollouts(desk, recipe, "--send", POLICY_TIMEOUT_S=100)
    rollouts.begin("never", commands=10)
    worker = rollouts.worker()
    assert rollouts.run.stop(signal.SIGINT) == 0
    rollouts.held()
    assert not worker.is_running() and rollouts.episode().topics["arm_ctrl"].count == 11


@slow
def test_a_policy_that_never_answers_fails_each_take(desk, recipe):
    rollouts = Rollouts(desk, recipe, "--send")
    rollouts.begin("never")
    assert "took over 2 s" in rollouts.failure()
    rollouts.begin("creep", commands=0)
    assert rollouts.episode().labels["outcome"] == "failure" and rollouts.commands == []


@slow
def test_a_killed_policy_fails_the_take_and_ends_the_run(desk, recipe):
    rollouts = Rollouts(desk, recipe, "--send")
    rollouts.begin("creep")
    rollouts.worker().kill()
    assert rollouts.failure() == "the policy was killed by signal 9" and rollouts.run.wait() == 1


@slow
def test_a_killed_node_sends_no_hold_and_the_take_says_so(desk, recipe):
    rollouts = Rollouts(desk, recipe, "--send")
    rollouts.begin("creep")
    worker = rollouts.worker()
    worker.parent().kill()
    assert rollouts.run.wait() == 1 and "sent no hold" in rollouts.episode().labels["note"]
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


@slow
def test_a_suspended_node_does_not_go_on_with_old_steps(desk, recipe):
    rollouts = Rollouts(desk, recipe, "--send")
    rollouts.begin("creep")
    node = rollouts.worker().parent()
    node.suspend()
    time.sleep(1.2)
    node.resume()
    assert "did not run for" in rollouts.failure()


@slow
def test_the_hold_outlives_a_killed_recorder_and_the_router_that_it_started(bare_desk, recipe):
    run = start_run(bare_desk, recipe, "--send")
    run.expect("started a Zenoh router")
    bare_desk.connect()
    arm = Arm(bare_desk)
    run.expect("ready: there is no terminal", 60)
    bare_desk.ask("record/cmd", op="start")
    until(lambda: len(arm.commands["arm"]) > 30)
    run.stop(signal.SIGKILL)
    until(lambda: arm.commands["arm"][-1].is_hold)
    assert cli("recover", bare_desk.folder).code == 0
    assert Episode(bare_desk.folder / "episode_000001.mcap").labels["metadata"]["policy"].endswith(":act")


@slow
def test_the_node_of_a_launch_file_skips_a_running_take_and_holds_when_its_recorder_dies(desk, recipe):
    arm, recorder = Arm(desk), desk.recorder()
    desk.ask(op="start")
    settings = {"POLICY": "tests.support.policies:act", "POLICY_RECIPE": recipe, "POLICY_SEND": "true"}
    node = desk.run("hex-flow-data-policy", HEX_FLOW_REMAP={"record": "robot/record"}, **settings)
    node.expect("(?s)running already.*ready to act", 60)
    desk.ask(op="stop")
    assert arm.commands["arm"] == []
    desk.ask(op="start")
    until(lambda: arm.commands["arm"])
    recorder.stop(signal.SIGKILL)
    until(lambda: arm.commands["arm"][-1].is_hold)
    node.expect("the recorder has gone silent")


@slow
@pytest.mark.parametrize(
    ("robot", "policy", "words"),
    [
        ({"joints": 4}, "act", "arm_state.jnt_pos has 4 values, but the set's has 3"),
        ({"size": (32, 24)}, "act", "head_color is 32×24, but the set was recorded at 64×48"),
        ({}, "narrow", "returned 1 values, shaped (1,), but action has 4"),
        ({}, "akt", "did you mean 'act'"),
    ],
)
def test_another_robot_or_policy_is_refused_before_the_first_take(desk, recipe, robot, policy, words):
    arm = Arm(desk, **robot)
    run = start_run(desk, recipe, "--send", "--seconds", 1, policy=f"{POLICIES}:{policy}")
    assert run.wait() == 2 and words in run.output and "Traceback" not in run.output, run.output
    assert arm.commands["arm"] == [] and not list(desk.folder.glob("*.mcap"))
