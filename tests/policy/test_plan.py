"""From demonstrations to the messages that a policy's actions become, and to the reasons why they are not sent."""

import numpy as np
import pytest
import yaml

from hex_flow_node_data import DataError, export, import_bag
from hex_flow_node_data.messages.topics import builtin_codec
from hex_flow_node_data.policy.commands import refuse_unsafe_messages, values_for, writer_for
from hex_flow_node_data.policy.plan import make_plan, refuse_other_limits
from hex_flow_node_data.ros.types import CdrDecoder
from tests.support.arm import AMPLITUDE, DISTANCE, FPS, GAINS, SPEED, demonstrate
from tests.support.bags import joint_state, write_bag
from tests.support.processes import cli
from tests.support.rollouts import POLICIES, arms_recipe, write_recipe

ARM = {"state": "arm_state.jnt_pos", "command": "arm_ctrl.jnt_pos"}
FOLLOWED = {"state": "arm_state.jnt_pos", "command": "next-state"}
TO_THE_ARM = {"key": "robot/arm_ctrl", "type": "HexArmCtrl", "constants": {"ctrl_mode": "mit", **GAINS}}


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    return demonstrate(tmp_path_factory.mktemp("takes"))


def plan_with(takes, folder, **parts):
    plan = make_plan(write_recipe(folder / "recipe.yml", takes, {"robot": {"parts": parts}}), send=True)
    refuse_unsafe_messages(plan)
    return plan


def sent(plan, topic, action):
    output = plan.outputs[topic]
    payload = writer_for(output, plan.fps)(values_for(output, np.array(action, float)), 7)
    return builtin_codec(output.type).decode(payload) if output.key else CdrDecoder(output.type)(payload)


def test_an_export_keeps_the_limits_and_the_gains_and_an_append_widens_them(tmp_path):
    demonstrate(tmp_path / "takes", lim_err=1e-5)
    export(tmp_path / "takes", tmp_path / "set", "zarr")
    plan = make_plan(tmp_path / "set/recipe.yml", send=True)
    for bounds in plan.bounds:
        assert (-bounds.min, bounds.max, bounds.speed) == pytest.approx((AMPLITUDE, AMPLITUDE, SPEED), rel=0.02)
        assert bounds.distance == pytest.approx(DISTANCE, rel=0.1)
    assert [bounds.is_gripper for bounds in plan.bounds] == [False, False, False, True]
    message = sent(plan, "arm_ctrl", [1, 2, 3, 4])
    assert (message["jnt_pos"], message["jnt_vel"], message["lim_err"]) == ((1, 2, 3), (0, 0, 0), 1e-5)
    assert list(message["mit_kp"]) == GAINS["mit_kp"] and plan.outputs["arm_ctrl"].key == "arm/arm_ctrl"

    demonstrate(tmp_path / "takes", amplitude=0.6, lim_err=0.5)
    export(tmp_path / "takes", tmp_path / "set", append=True, recipe=tmp_path / "set/recipe.yml")
    plan = make_plan(tmp_path / "set/recipe.yml", send=True)
    assert plan.bounds[0].max == pytest.approx(0.6, rel=0.02)
    with pytest.raises(DataError, match=r"arm_ctrl\.lim_err is neither in the action nor constant"):
        refuse_unsafe_messages(plan)


def test_the_limits_of_a_part_overrule_the_recorded_ones(takes, tmp_path):
    bounds = plan_with(takes, tmp_path, arm=ARM | {"limits": {"max": [0.1, 0.2, 3], "speed": 0.25}}).bounds
    assert [(column.max, column.speed) for column in bounds] == [(0.1, 0.25), (0.2, 0.25), (3, 0.25)]
    assert bounds[0].min == pytest.approx(-AMPLITUDE, rel=0.02)


def test_parts_that_are_sent_to_one_key_share_a_message(takes, tmp_path):
    to_ros = {"command": "next-state", "send_to": {"key": "/arm/commands", "type": "std_msgs/Float64MultiArray"}}
    plan = plan_with(takes, tmp_path, arm=FOLLOWED | to_ros, gripper={"state": "grip_state.jnt_pos"} | to_ros)
    assert list(plan.outputs) == ["/arm/commands"]
    assert sent(plan, "/arm/commands", [1, 2, 3, 4]).data.tolist() == [1, 2, 3, 4]


def test_send_to_gives_a_next_state_its_message(takes, tmp_path):
    plan = plan_with(takes, tmp_path, arm=FOLLOWED | {"send_to": TO_THE_ARM})
    message = sent(plan, "arm_ctrl", [1, 2, 3])
    assert (message["jnt_pos"], list(message["mit_kd"]), message["ts_ns"]) == ((1, 2, 3), GAINS["mit_kd"], 7)
    assert plan.bounds[0].distance == pytest.approx(SPEED / plan.fps, rel=0.1)


def test_joints_with_no_names_keep_their_places_however_the_parts_are_ordered(takes, tmp_path):
    def part(*numbers):
        return FOLLOWED | {"state": [f"arm_state.jnt_pos.{number}" for number in numbers], "send_to": TO_THE_ARM}

    plan = plan_with(takes, tmp_path, wrist=part(2), arm=part(0, 1))
    assert sent(plan, "arm_ctrl", [30, 10, 20])["jnt_pos"] == (10, 20, 30)


@pytest.mark.parametrize(
    ("robot", "words"),
    [
        ({"parts": {"arm": ARM}, "topics": {"arm_ctrl": {"timeout_s": 0.5}}}, "would send to zero"),
        ({"parts": {"arm": ARM | {"kind": "velocity", "timeout_s": 0.5}}}, "would send to zero"),
        ({"parts": {"renamed": ARM | {"limits": {"speed": 0.05}}}}, "part arm, which the recipe's robot no longer has"),
    ],
)
def test_a_recipe_that_was_edited_into_danger_is_refused(takes, tmp_path, robot, words):
    recipe = write_recipe(tmp_path / "recipe.yml", takes, {"robot": {"parts": {"arm": ARM}}})
    recipe.write_text(yaml.safe_dump(yaml.safe_load(recipe.read_text()) | {"robot": robot}))
    with pytest.raises(DataError, match=words):
        make_plan(recipe, send=True)


def test_a_constant_beside_a_json_velocity_may_be_one_too(takes, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yml", takes, {"robot": {"parts": {"arm": ARM}}})
    document = yaml.safe_load(recipe.read_text())
    document["robot"]["parts"] = {"base": {"kind": "velocity", "command": "base_cmd.wz", "timeout_s": 0.5}}
    column = {"source": ["base_cmd", "wz", 0], "min": -1, "max": 1, "speed": 1, "part": "base"}
    document["contract"]["action"] = {"base.wz": column}
    wire = {"key": "r/base_cmd", "type": "json", "widths": {"wz": 1}, "constants": {"vx": 0.2, "vy": 0, "wz": None}}
    document["contract"]["topics"]["base_cmd"] = wire
    recipe.write_text(yaml.safe_dump(document))
    with pytest.raises(DataError, match=r"base_cmd\.vx holds a target that is not in the action"):
        make_plan(recipe, send=True)


def test_a_velocity_or_a_torque_is_zero_even_if_it_never_changed(tmp_path):
    take = demonstrate(tmp_path / "takes", 1, jnt_vel=[0.5] * 3, mit_tau=[3.0] * 3)
    message = sent(plan_with(take, tmp_path, arm=ARM), "arm_ctrl", [1, 2, 3])
    assert message["jnt_vel"] == message["mit_tau"] == (0, 0, 0)


@pytest.mark.parametrize(
    ("command", "part", "field", "accepted", "expected"),
    [
        (
            {"ctrl_mode": "pose", "pose_pos": lambda t: [t, t, t], "pose_quat": [1, 0, 0, 0]},
            {"kind": "pose", "command": "arm_ctrl.pose_pos", "initial": [0] * 3},
            "pose_quat",
            [0, 1, 0, 0],
            (0, 1, 0, 0),
        ),
        (
            {"jnt_pos": lambda t: [t, t, 0.7]},
            {"command": ["arm_ctrl.jnt_pos.0", "arm_ctrl.jnt_pos.1"], "initial": [0] * 2},
            "jnt_pos",
            [9, 9, 0.7],
            (1, 2, 0.7),
        ),
    ],
)
def test_a_constant_target_passes_no_guard_so_it_has_to_be_accepted(tmp_path, command, part, field, accepted, expected):
    take = demonstrate(tmp_path / "takes", 1, **command)
    with pytest.raises(DataError, match=f"arm_ctrl.{field} holds a target that is not in the action"):
        plan_with(take, tmp_path, arm=part)
    plan = plan_with(take, tmp_path, arm=part | {"send_to": {"constants": {field: accepted}}})
    assert sent(plan, "arm_ctrl", [1, 2, 3])[field] == expected


def ros_take(folder, command_topic):
    """The command lists its joints in another order than the state."""
    messages = []
    for ts_ns in range(10**18, 10**18 + 3 * 10**9, 2 * 10**7):
        now, soon = (np.sin((ts_ns - 10**18) / 5e8 + ahead + np.arange(2)) for ahead in (0, 0.2))
        messages.append(("/joint_states", ts_ns, joint_state(ts_ns, {"1": now[0], "0": now[1]})))
        messages.append((command_topic, ts_ns, joint_state(ts_ns, {"0": soon[1], "1": soon[0]})))
    return import_bag(write_bag(folder / "bag", messages), folder / "takes")


def test_a_ros_command_names_its_joints(tmp_path):
    arm = {"state": "joint_states.jnt_pos", "joints": ["1", "0"], "command": "joint_command.jnt_pos"}
    message = sent(plan_with(ros_take(tmp_path, "/joint_command"), tmp_path, arm=arm), "/joint_command", [0.1, 0.2])
    assert dict(zip(message.name, message.position, strict=True)) == {"1": 0.1, "0": 0.2}


def test_nothing_is_sent_to_a_leader_but_send_to_reaches_its_follower(tmp_path):
    take = ros_take(tmp_path, "/leader/joint_states")
    arm = {"state": "joint_states.jnt_pos", "joints": ["1", "0"], "command": "leader/joint_states.jnt_pos"}
    with pytest.raises(DataError, match="leader/joint_states, which is not known to be a command"):
        plan_with(take, tmp_path, arm=arm)
    send_to = {"key": "/arm/joint_trajectory", "type": "trajectory_msgs/JointTrajectory"}
    plan = plan_with(take, tmp_path, arm=arm | {"send_to": send_to})
    message = sent(plan, "/arm/joint_trajectory", [0.1, 0.2])
    assert (message.joint_names, message.points[0].positions.tolist()) == (["1", "0"], [0.1, 0.2])
    assert message.points[0].time_from_start.nanosec == 1e9 / plan.fps
    assert list(plan.recorded) == ["/joint_states", "/arm/joint_trajectory"]


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (FOLLOWED, "arm_state, which is not known to be a command.*send_to"),
        (FOLLOWED | {"send_to": TO_THE_ARM | {"constants": {}}}, "needs a ctrl_mode"),
        (FOLLOWED | {"send_to": TO_THE_ARM | {"constants": {"ctrl_mode": "mit"}}}, "without a mit_kp"),
        (FOLLOWED | {"send_to": TO_THE_ARM | {"constants": {"ctrl_mode": 0}}}, "without a mit_kp"),
        (FOLLOWED | {"send_to": TO_THE_ARM | {"constants": {"ctrl_mode": "pose"}}}, "mode pose.*pose_pos"),
        (FOLLOWED | {"send_to": TO_THE_ARM | {"constants": {"ctrl_mode": "pos", **GAINS}}}, "pos without lim_err"),
        (ARM | {"send_to": {"constants": {"jnt_pos": [1]}}}, "jnt_pos needs 3 values"),
        (FOLLOWED | {"send_to": TO_THE_ARM | {"type": "HexArmCtl"}}, "has the type HexArmCtl"),
        (FOLLOWED | {"send_to": {"key": "/arm", "type": "geometry_msgs/Twist"}}, "needs the field 'linear'"),
        (ARM | {"send_to": {"constants": {"mit_kp": [1, 2]}}}, "without a mit_kp"),
        (ARM | {"send_to": {"constants": {"mit_kd": [1, 2]}}}, "needs a mit_kd"),
        (ARM | {"send_to": {"constants": {"mit_kd": [1, 2, -3]}}}, "needs a mit_kd"),
        ({"kind": "velocity", "command": "arm_ctrl.jnt_vel"}, "velocity with no timeout_s"),
        ({"command": "arm_ctrl.jnt_pos"}, "no state measures arm.0.*initial"),
        (ARM | {"limits": {"min": [0, 0]}}, "needs 1 or 3 values"),
        (ARM | {"limits": {"min": 5}}, "leave it no range"),
    ],
)
def test_what_cannot_be_sent_safely_is_refused(takes, tmp_path, part, words):
    with pytest.raises(DataError, match=f"commands cannot be sent: .*{words}"):
        plan_with(takes, tmp_path, arm=part)
    assert make_plan(tmp_path / "recipe.yml", send=False).outputs == {}


def refusal(recipe, *options):
    return cli("run", recipe.parent / "rollouts", "--policy", f"{POLICIES}:act", "--recipe", recipe, *options)


def test_the_command_refuses_torques_changing_gains_and_a_recipe_without_limits(tmp_path):
    torques = {"features": {"action": ["arm_ctrl.mit_tau"]}}
    assert refusal(arms_recipe(tmp_path / "a", torques, mit_tau=lambda t: [t] * 3), "--send").is_refusal("a torque")
    recipe = arms_recipe(tmp_path / "b", mit_kp=lambda t: [t, 1, 1])
    assert refusal(recipe, "--send").is_refusal("arm_ctrl.mit_kp", "send_to")
    document = yaml.safe_load(recipe.read_text())
    next(iter(document["contract"]["action"].values()))["source"][2] = 9
    recipe.write_text(yaml.safe_dump(document))
    assert refusal(recipe).is_refusal("arm_ctrl.jnt_pos.9")
    recipe.write_text("fps: 20")
    assert refusal(recipe, "--send").is_refusal("no limits") and not (tmp_path / "b/rollouts").exists()


def test_limits_in_the_robot_file_that_the_recipe_lacks_are_not_passed_over(takes, tmp_path):
    slower = {"parts": {"arm": ARM | {"limits": {"speed": 0.1}}}}
    (tmp_path / "robot.yml").write_text(yaml.safe_dump(slower))
    recipe = write_recipe(tmp_path / "recipe.yml", takes, {"robot": {"parts": {"arm": ARM}}})
    assert refusal(recipe, "--send").is_refusal("limits of arm in", "robot.yml")
    refuse_other_limits(write_recipe(recipe, takes, {"robot": slower}), tmp_path / "rollouts")
    (tmp_path / "robot.yml").write_text(yaml.safe_dump({"parts": {"renamed": slower["parts"]["arm"]}}))
    assert refusal(recipe, "--send").is_refusal("limits of renamed in")


def test_an_append_keeps_what_was_edited_in_the_recipe_and_takes_new_limits(tmp_path):
    recipe, parts = tmp_path / "set/recipe.yml", {"arm": ARM}
    export(demonstrate(tmp_path / "takes"), tmp_path / "set", "zarr", robot={"parts": parts})
    document = yaml.safe_load(recipe.read_text())
    document["robot"]["parts"]["arm"]["limits"] = {"speed": 0.2, "min": -0.05}
    document["fps"] = 7
    document["contract"]["action"]["arm.0"]["max"] = 0.1
    recipe.write_text(yaml.safe_dump(document, sort_keys=False))

    export(demonstrate(tmp_path / "takes", amplitude=0.6), tmp_path / "set", append=True)
    first, second, _ = make_plan(recipe, send=True).bounds
    assert (first.speed, first.max, second.max) == (0.2, 0.1, pytest.approx(0.6, rel=0.02))
    robot = {"parts": {"arm": ARM | {"limits": {"speed": 0.1}}}}
    assert export(tmp_path / "takes", tmp_path / "set", append=True, robot=robot)["added"] == 0
    first, *_ = (plan := make_plan(recipe, send=True)).bounds
    assert (first.speed, first.min, first.max, plan.fps) == (0.1, -0.05, 0.1, FPS)

    with pytest.raises(DataError, match="no part pusher to take its limits"):
        export(tmp_path / "takes", tmp_path / "set", append=True, robot={"parts": {"pusher": robot["parts"]["arm"]}})

    for broken in ("robot: [", "- a list", "a word"):
        recipe.write_text(broken)
        assert cli("export", tmp_path / "takes", tmp_path / "set", "--append", "--dry-run").is_refusal("or delete it")
    recipe.unlink()
    export(tmp_path / "takes", tmp_path / "set", append=True)
    first, *_ = make_plan(recipe, send=True).bounds
    assert (first.speed, first.max) == (0.1, pytest.approx(0.6, rel=0.02))

    robot = {"parts": {"arm": ARM | {"limits": {"speed": 0.05}}}}
    export(demonstrate(tmp_path / "takes", amplitude=0.5), tmp_path / "set", append=True, robot=robot)
    assert make_plan(recipe, send=True).bounds[0].speed == 0.05


def test_a_few_quick_rows_raise_the_speed_only_by_their_share(tmp_path):
    export(demonstrate(tmp_path / "takes", 9), tmp_path / "set", "zarr")
    export(demonstrate(tmp_path / "takes", 1, amplitude=5 * AMPLITUDE), tmp_path / "set", append=True)
    assert make_plan(tmp_path / "set/recipe.yml", send=True).bounds[0].speed == pytest.approx(1.4 * SPEED, rel=0.03)


def test_a_misspelt_topic_does_not_leave_the_commands_to_another_robot(tmp_path):
    options = "--policy", f"{POLICIES}:act", "--recipe", arms_recipe(tmp_path), "--send"
    moved = "--topic", "arm_state=b/arm_state", "--topic", "arm_ctl=b/arm_ctrl"
    assert cli("run", tmp_path / "rollouts", *options, *moved).is_refusal("did you mean 'arm_ctrl'")
