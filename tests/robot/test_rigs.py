"""Common robots give their right rows with a robot file, and those rows or a question without one."""

import subprocess

import numpy as np
import pytest
import yaml

from hex_flow_node_data import DataError, Episode, Samples, export, import_bag
from tests.support import cases, rigs
from tests.support.datasets import rows
from tests.support.manual import blocks
from tests.support.processes import BIN, DATA, cli
from tests.support.rigs import FR, SIX, SO, UR, arm, grip

pytestmark = pytest.mark.slow
JOINTS, STEP = "joint_states.jnt_pos", 1 / 30
ARM = {"state": JOINTS, "joints": SIX, "command": "joint_command.jnt_pos"}


@pytest.fixture
def takes(tmp_path):
    def takes(case):
        case(tmp_path / "bag")
        return import_bag(tmp_path / "bag", tmp_path / "takes", task="t").parent

    return takes


def table(samples):
    items = list(samples)
    return tuple(np.array([item[key] for item in items]) for key in ("observation.state", "action"))


def verdict(folder, *options):
    return cli("check", folder, "--json", *options).json["episodes"][0]


def paused(t):
    return t - np.clip(t - 2.5, 0, 2)


def slider(t):
    return arm(0) + np.clip((t - 0.3) / 2, 0, 3.5) * np.array([0.4, -0.3, 0.35, 0.2, -0.25, 0.3])


# Case → the robot's parts, a row's state and action at a time, and what the draft asks, if anything
RIGS = {
    "leader_with_relay": (
        {"arm": {"state": f"follower/{JOINTS}", "command": "follower/forward_position_controller/commands.data"}},
        lambda t: (arm(t - 0.06), arm(t)),
        "leader/joint_states leads follower/joint_states",
    ),
    "gello_and_gripper": (
        {
            "arm": {"state": f"franka/{JOINTS}", "joints": FR, "command": f"gello/{JOINTS}"},
            "gripper": {"state": f"franka_gripper/{JOINTS}", "command": "gripper/command.data", "unit": "m"},
        },
        lambda t: ([*arm(t - 0.06, 7), *[0.04 * grip(t - 0.1)] * 2], [*arm(t, 7), grip(t - 0.02)]),
        "Is gello/joint_states a leader",
    ),
    "cartesian_target": (
        {
            "arm": {"kind": "pose", "state": JOINTS, "command": ["target_pose.position", "target_pose.orientation"]},
            "gripper": {"command": "gripper_position_controller/commands.data"},
        },
        lambda t: (arm(t - 0.06, 7), [*0.2 * arm(t, 3), 1, 0, 0, 0, grip(t)]),
        "Is target_pose the command",
    ),
    "humanoid_lowcmd": (
        {
            "hand": {"state": "dex3/left/state.motor_state.*.q", "command": "dex3/left/cmd.motor_cmd.*.q"},
            "body": {"state": "lowstate.motor_state.*.q", "command": "lowcmd.motor_cmd.*.q"},
        },
        lambda t: ([*arm(t - 0.06, 7), *arm(t - 0.06, 35)], [*arm(t, 7), *arm(t, 35)]),
        "Is lowcmd the command of lowstate",
    ),
    "gripper_by_action_server": (
        {"arm": ARM, "gripper": {"state": JOINTS, "joints": ["finger_joint"], "command": "next-state"}},
        lambda t: ([*arm(t - 0.06), 0.8 * (1 - grip(t))], [*arm(t), 0.8 * (1 - grip(t))]),
        "What commands finger_joint",
    ),
    "servo_pauses_for_gripper": (
        {
            "arm": {"state": JOINTS, "joints": UR, "command": "forward_position_controller/commands.data"},
            "gripper": {
                "state": JOINTS,
                "joints": ["robotiq_85_left_knuckle_joint"],
                "command": "gripper_controller/commands.data",
            },
        },
        lambda t: ([*arm(paused(t - 0.06)), 0.8 * (1 - grip(t - 0.1))], [*arm(paused(t)), 0.8 * (1 - grip(t))]),
        None,
    ),
    "degrees": (
        {"arm": {"state": JOINTS, "joints": SO, "command": "joint_command.jnt_pos", "unit": "deg"}},
        lambda t: (np.degrees(arm(t - 0.1)), np.degrees(arm(t))),
        None,
    ),
    "one_arm_rests": (
        {side: {"state": f"{side}/{JOINTS}", "command": f"{side}/joint_command"} for side in ("left", "right")},
        lambda t: ([*arm(max(t - 0.06, 5)), *arm(t - 0.06)], [*arm(max(t, 5)), *arm(t)]),
        None,
    ),
    "gripper_reports_while_moving": (
        {
            "arm": ARM,
            "gripper": {"state": JOINTS, "joints": ["drive_joint"], "command": "next-state", "on_change": True},
        },
        lambda t: ([*arm(t - 0.06), 0.85 * (1 - grip(t - 0.025))], [*arm(t), 0.85 * (1 - grip(t - 0.025))]),
        "sent only while it moves",
    ),
    "piper_unnamed": (
        {"arm": {"state": "joint_states_single.jnt_pos", "command": "joint_command.jnt_pos"}},
        lambda t: (arm(t - 0.06, 7), arm(t, 7)),
        None,
    ),
    "franka_uneven": (
        {
            "arm": {"state": f"franka/{JOINTS}", "command": "joint_command.jnt_pos"},
            "gripper": {"state": JOINTS, "joints": ["finger"], "command": "next-state", "unit": "m"},
        },
        lambda t: ([*arm(t - 0.06, 7), 0.04 * grip(t)], [*arm(t, 7), 0.04 * grip(t)]),
        "joint_states repeats franka/joint_states",
    ),
    "servo_both_levels": (
        {"arm": {"state": JOINTS, "command": "forward_position_controller/commands.data"}},
        lambda t: (arm(t - 0.06), arm(t)),
        "seem to command joint_states",
    ),
    "raw_and_compressed": ({"arm": ARM}, lambda t: (arm(t - 0.06), arm(t)), "one camera"),
    "ur_speed_slider": (
        {
            "arm": {
                "state": JOINTS,
                "command": "scaled_joint_trajectory_controller/controller_state.reference.positions",
            }
        },
        lambda t: (slider(t - 0.01), slider(t)),
        None,
    ),
    "rejected_empty_path": (
        {"arm": {"state": JOINTS, "command": "arm_controller/joint_trajectory.jnt_pos"}},
        lambda t: ([np.interp(t, [0.2, 3.2], [0, 1])] * 6,) * 2,
        None,
    ),
}


def assert_right(samples, truth, tolerance):
    state, action = table(samples)
    assert len(state) in (239, 240)
    times = np.arange(len(state)) * STEP
    assert state == pytest.approx(np.array([truth(t)[0] for t in times]), abs=tolerance)
    assert action[:-1] == pytest.approx(np.array([truth(t + STEP)[1] for t in times[:-1]]), abs=tolerance)


@pytest.mark.parametrize("name", RIGS)
def test_a_rig_is_right_with_a_file_and_with_its_draft_and_right_or_asked_about_with_none(takes, name):
    folder, (parts, truth, question) = takes(getattr(rigs, name)), RIGS[name]
    tolerance = 0.1 if name == "degrees" else 0.06
    robot = {"parts": parts, "cameras": {"top": "cam/image_raw/compressed"}}
    assert_right(Samples(folder, robot=robot), truth, tolerance)
    if question:
        with pytest.raises(DataError, match="hex-flow-data robot"):
            Samples(folder)
        assert cli("check", folder).out.count(question) == 1
    else:
        assert_right(Samples(folder), truth, tolerance)

    drafted = cli("robot", folder)
    assert (question or "wrote") in drafted.out and bool(question) == ("QUESTION" in (folder / "robot.yml").read_text())
    samples = Samples(folder)
    assert_right(samples, truth, tolerance)
    assert len([key for key in samples[0] if "images" in key]) == 1
    assert verdict(folder)["verdict"] == ("doubtful" if name == "rejected_empty_path" else "fit")  # that one ends idle


@pytest.mark.parametrize(
    ("name", "command", "moving_s"),
    [("mobile_slow_wheels", "arm_controller/commands.data", (3, 5)), ("mobile_manipulator", "joint_command", (1, 3))],
)
def test_a_base_beside_an_arm_costs_no_row_and_no_jump(takes, name, command, moving_s):
    folder = takes(getattr(rigs, name))
    base = {"kind": "velocity", "command": ["cmd_vel.linear.0", "cmd_vel.angular.2"], "timeout_s": 0.5}
    samples = Samples(folder, robot={"parts": {"base": base, "arm": ARM | {"command": command}}})
    assert samples.names["action"] == [*(f"arm.{joint}" for joint in SIX), "base.linear.0", "base.angular.2"]
    assert np.flatnonzero(table(samples)[1][:, 6])[[0, -1]] == pytest.approx(np.array(moving_s) * 30 - 1.5, abs=1.1)
    for _ in ("with no file", "with the draft"):
        assert (verdict(folder)["reason"], len(samples)) == ("It gives 240 rows at 30 fps.", 240)
        cli("robot", folder)


def test_a_follower_may_catch_up_with_a_leader_that_rests(takes):
    assert verdict(takes(rigs.follower_catches_up))["reason"] == "It gives 240 rows at 30 fps."


def test_a_drift_that_is_corrected_is_a_note(takes):
    result = verdict(takes(rigs.ten_minutes))
    assert result["verdict"] == "fit" and "gains 3.0 ms a minute" in str(result["findings"])


def test_zeros_of_a_second_publisher_stop_the_export(takes, tmp_path):
    folder = takes(rigs.zeros_in_between)
    for options in ([], ["--only-ok"]):
        assert cli("export", folder, tmp_path / "set", "--format", "lerobot", *options).is_refusal(
            "leaps away and back"
        )


def test_a_camera_whose_stamps_lag_is_asked_about_with_or_without_a_file(takes, tmp_path):
    folder, late = takes(rigs.usb_cam_stamps_200), "cam/image_raw/compressed"
    for robot in (None, {"parts": {"arm": ARM}}):
        with pytest.raises(DataError, match="clock: arrival"):
            Samples(folder, robot=robot)
    for facts, apart in (
        ({"clock": "arrival"}, 0),
        ({"clock": "arrival", "delay_ms": 30}, 0),
        ({"clock": "stamps"}, 6),
    ):
        export(folder, tmp_path / "set", "lerobot", robot={"topics": {late: facts}}, overwrite=True, jobs=1)
        data = rows(tmp_path / "set")
        frames = (data["source.cam_img_raw_compressed.ts_ns"] + 200e6 - data["source.wrist_compressed.ts_ns"]) * 30e-9
        assert set(np.rint(frames)) == {apart}


def test_a_slower_rate_that_explains_the_gaps_is_named_and_settles_them(takes, tmp_path):
    folder = takes(rigs.steady_20_on_30_timer)
    assert "hz: 20" in verdict(folder)["reason"]
    with pytest.raises(DataError, match="hz: 20"):
        Samples(folder)
    assert export(folder, tmp_path / "set", "lerobot", fps=20, only_ok=True, jobs=1)["frames"] == 160
    cli("robot", folder)
    assert verdict(folder)["reason"] == "It gives 160 rows at 20 fps."


def test_a_sensor_that_dies_at_once_gives_no_frozen_rows(takes):
    folder, recipe = takes(rigs.sensor_dies_at_once), {"features": {"observation.force": ["wrench.force"]}}
    for robot in (None, {"parts": {"arm": ARM}}):
        with pytest.raises(DataError, match="wrench"):
            Samples(folder, recipe, robot=robot)


def test_a_clock_that_is_set_forward_needs_little_memory_and_a_trim(takes, tmp_path):
    folder = takes(rigs.clock_set_forward)
    rigs.follower_catches_up(tmp_path / "healthy")
    import_bag(tmp_path / "healthy", folder)
    command = ["prlimit", "--as=2000000000", BIN / "hex-flow-data", "check", folder, "--jobs", "1"]
    out = subprocess.run(
        command, capture_output=True, text=True, env={"OPENBLAS_NUM_THREADS": "1", "PATH": "/usr/bin"}
    ).stdout
    assert "time leaps by 720.0 hours" in out and "1 of 2 episodes pass" in out
    episode = folder / "episode_000001.mcap"
    for trim, count in ((":3", 61), ("3:", 59)):
        assert cli("label", episode, "--trim", trim).code == 0
        assert len(Samples(episode)) == count and verdict(episode)["verdict"] == "fit"


def test_pictures_that_build_on_a_lost_packet_are_in_no_row(takes, tmp_path):
    folder = takes(rigs.h264_packet_lost)
    assert "24 frames of H.264 build on one that is lost" in verdict(folder)["reason"]
    with pytest.raises(DataError, match="would be held"):
        Samples(folder)
    export(folder, tmp_path / "set", "lerobot", max_hold_s=1, jobs=1)
    shown = np.rint((rows(tmp_path / "set")["source.cam_compressed.ts_ns"] - cases.START_NS) * 30e-9)
    assert set(shown) == {*range(35), *range(60, 90)}
    assert len(list(Episode(folder / "episode_000001.mcap").messages("/cam/compressed"))) == 65


def test_a_path_under_speed_scaling_stops_the_export_if_no_setpoint_was_recorded(takes):
    robot = {"parts": {"arm": {"state": JOINTS, "command": "scaled_joint_trajectory_controller/joint_trajectory"}}}
    with pytest.raises(DataError, match="does not follow"):
        Samples(takes(rigs.ur_speed_slider), robot=robot)


def test_the_guides_worked_files_give_the_columns_that_it_says(tmp_path):
    desk, pair, mobile = (yaml.safe_load(block.text) for block in blocks("robot.md") if "parts:" in block.text)
    for case in (rigs.leader_with_relay, rigs.mobile_manipulator):
        case(tmp_path / case.__name__)

    def names(bag, robot):
        return Samples(import_bag(tmp_path / bag, tmp_path / f"{bag}_takes"), robot=robot).names

    joints = [f"arm.{joint}" for joint in ("waist", "shoulder", "elbow", "roll", "pitch", "yaw")]
    assert Samples(DATA / "release_387c3c7/demo.mcap", robot=desk).names["action"] == [*joints, "gripper"]
    assert names("leader_with_relay", pair)["observation.state"] == [*(f"arm.{j}" for j in SO[:5]), "gripper.gripper"]
    assert names("mobile_manipulator", mobile)["action"][6:] == ["base.linear.0", "base.angular.2"]
