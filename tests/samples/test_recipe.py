import numpy as np
import pytest
import yaml

from hex_flow_node_data import Samples, export
from tests.support import wire
from tests.support.datasets import camera, digests, number_in, read_json, robot, rows, video
from tests.support.episodes import stream, write_episode
from tests.support.processes import cli

RECIPE = """
fps: 15
robot_type: archer_y6
cameras:
  observation.images.top: {topic: head_color, size: [48, 24]}
  corner: {topic: head_color, crop: [8, 0, 16, 10]}
features:
  observation.state: [left_arm_state.jnt_pos, left_grip_state]
  observation.effort: [left_arm_state.jnt_eff.elbow, left_arm_state.pose_pos]
  action: [left_arm_ctrl.jnt_pos]
topics:
  left_arm_state: {names: [waist, shoulder, elbow, roll, pitch, yaw]}
"""


@pytest.fixture
def takes(tmp_path):
    grip = stream("left_grip_state", lambda _, t: wire.message("HexGripState", ts_ns=t, jnt_pos=[0.5]), 100, 1)
    return write_episode(tmp_path / "takes", robot() + grip + camera() + camera("side_color"), task="cups").parent


@pytest.fixture
def run(takes, tmp_path):
    def run(text, *options, dest="set"):
        (tmp_path / "cups.yml").write_text(text)
        return cli("export", takes, tmp_path / dest, "--format", "lerobot", "--recipe", tmp_path / "cups.yml", *options)

    return run


def test_a_recipe_chooses_fields_names_joints_and_shapes_cameras(run, tmp_path):
    assert run(RECIPE).err == ""
    info, data = read_json(tmp_path / "set/meta/info.json"), rows(tmp_path / "set")
    features = info["features"]
    assert (info["fps"], info["robot_type"]) == (15, "archer_y6")
    assert features["observation.state"]["names"][5:] == ["left_arm_state.jnt_pos.yaw", "left_grip_state.jnt_pos.0"]
    assert features["action"]["names"][0] == "left_arm_ctrl.jnt_pos.waist"
    assert data["observation.effort"][0] == pytest.approx([4 / 7, 1, 2, 3])
    top, corner = (video(next(tmp_path.glob(f"set/videos/*.{name}/*/*.mp4"))) for name in ("top", "corner"))
    assert top[0].shape == (24, 48, 3) and [number_in(pixels) for pixels in top] == list(range(0, 30, 2))
    assert corner[1].shape == (10, 16, 3) and corner[1][:, :6].min() > 200 and corner[1][:, 10:].max() < 60


def test_a_state_that_the_action_takes_out_of_the_default_state_is_warned_of(run):
    action = "features: {action: [left_arm_ctrl.jnt_pos, left_grip_state.jnt_pos]"
    assert "left out left_grip_state: it is in the action" in run(action + "}").err
    assert run(action + ", observation.state: [left_arm_state, left_grip_state]}", dest="both").err == ""


def test_a_state_that_is_named_as_a_camera_is_called_that(run):
    assert run("cameras: {top: left_arm_state}").is_refusal("left_arm_state, which is no camera")


def test_the_stored_recipe_and_the_printed_default_give_the_same_rows_again(run, takes, tmp_path):
    run(RECIPE)
    run((tmp_path / "set/recipe.yml").read_text(), dest="again")
    printed = cli("recipe", takes).out
    assert "#     - left_arm_state.jnt_vel" in printed and yaml.safe_load(printed)["fps"] == 30
    run(printed, dest="printed")
    export(takes, tmp_path / "default", "lerobot")
    for first, second in (("set", "again"), ("printed", "default")):
        assert digests(tmp_path / first) | {"export.json": 0} == digests(tmp_path / second) | {"export.json": 0}


def test_flags_win_over_the_file(run, tmp_path):
    run(RECIPE, "--fps", 10, "--sensors", "left_grip_state", "--action", "next-state", "--camera", "side_color")
    features = read_json(tmp_path / "set/meta/info.json")["features"]
    assert [key for key in features if "images" in key] == ["observation.images.side_color"]
    assert rows(tmp_path / "set")["action"].tolist() == [0.5] * 9 and "observation.effort" in features


@pytest.mark.parametrize(
    "right, wrong, words",
    [
        ("fps:", "fsp:", "did you mean 'fps'"),
        ("15", "15.5", "whole number"),
        ("15", "true", "must be a number"),
        ("observation.effort", "observation.images", "reserved"),
        ("action: [left_arm_ctrl.jnt_pos]", "action:", "write [] to leave it out"),
        ("topics:", "topics:\n  left_arm_ctl: {initial: {jnt_pos: [0]}}", "did you mean 'left_arm_ctrl'"),
        pytest.param(RECIPE, "", "is empty", id="empty"),
        ("cameras:", "camera:", "did you mean 'cameras'"),
        ("head_color, size", "head_colour, size", "did you mean 'head_color'"),
        ("size:", "sise:", "did you mean 'size'"),
        ("[48, 24]", "[48, 0]", "[width, height]"),
        ("[8, 0, 16", "[88, 0, 16", "does not fit into head_color, which is 96×48"),
        ("observation.images.top", "observation.image.top", "did you mean 'observation.images.top'"),
        ("observation.state", "observations.state", "did you mean 'observation.state'"),
        ("  action:", "  actions:", "did you mean 'action'"),
        ("observation.effort", "index", "reserved"),
        ("observation.effort", "../up", "cannot name a feature"),
        ("left_arm_ctrl.jnt_pos", "left_arm_ctl.jnt_pos", "did you mean 'left_arm_ctrl'"),
        ("state.jnt_pos,", "state.joint_pos,", "did you mean 'jnt_pos'"),
        ("eff.elbow", "eff.elbw", "did you mean 'elbow'"),
        ("left_grip_state]", "left_arm_state]", "twice"),
        ("left_grip_state]", "head_color]", "holds no numbers"),
        ("  left_arm_state: {", "  left_arm_stat: {", "did you mean 'left_arm_state'"),
        (", yaw]", "]", "5 names for left_arm_state"),
        ("{names:", "{initial: {jnt_pos: [1]}, names:", "needs 6 values"),
        ("{names:", "{near: {pose_qat: [1, 0, 0, 0]}, names:", "'pose_qat', which is no quaternion"),
        ("{names:", "{on_change: maybe, names:", "true or false"),
    ],
)
def test_a_mistake_gets_one_line_with_the_nearest_right_name(run, tmp_path, right, wrong, words):
    assert right in RECIPE and run(RECIPE.replace(right, wrong)).is_refusal(words)
    assert not (tmp_path / "set").exists()


def test_a_feature_cannot_take_the_place_of_acts_own(run):
    result = run(RECIPE.replace("observation.effort", "observation.qpos"), "--format", "act")
    assert result.is_refusal("give observation.qpos another name")


def test_a_gripper_that_never_spoke_has_its_initial_value(takes):
    recipe = {
        "features": {"action": ["left_grip_ctrl.jnt_pos"]},
        "topics": {"left_grip_ctrl": {"initial": {"jnt_pos": 0.25}}},
    }
    assert np.array_equal(Samples(takes, recipe)[29]["action"], [0.25])
