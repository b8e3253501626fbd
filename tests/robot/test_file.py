"""The robot file: its columns, what wins over it, its mistakes, and where it goes."""

import inspect
import re

import numpy as np
import pytest
import yaml

from hex_flow_node_data import DataError, Samples, evaluate, export, record
from hex_flow_node_data.episodes.manifest import topic_counts
from tests.support import wire
from tests.support.datasets import camera, read_json, robot, rows, seconds_of
from tests.support.episodes import moving_command, moving_state, stream, write_episode
from tests.support.processes import cli

JOINTS = ["pan", "lift", "elbow", "roll", "pitch", "yaw"]
FILE = """
type: my_desk
parts:
  gripper:
    state: left_grip_state.jnt_pos
    unit: m
  arm:
    state: left_arm_state.jnt_pos
    joints: [pan, lift, elbow, roll, pitch, yaw]
    command: left_arm_ctrl.jnt_pos
cameras:
  top: head_color
topics:
  head_color: {hz: 30, clock: stamps}
"""


def desk(side="left", name="head_color"):
    finger = stream("left_grip_state", lambda _, t: wire.message("HexGripState", ts_ns=t, jnt_pos=[0.04]), 100, 1)
    messages = [(topic.replace("left", side), *rest) for topic, *rest in robot() + finger]
    return messages + camera(name) + camera("side_color")


@pytest.fixture
def takes(tmp_path):
    write_episode(tmp_path / "desk/monday", desk(), task="cups")
    (tmp_path / "desk/robot.yml").write_text(FILE)
    return tmp_path / "desk/monday"


def test_columns_are_the_parts_and_the_stored_recipe_gives_them_anywhere(takes, tmp_path):
    summary = export(takes, tmp_path / "set", "lerobot-v2", jobs=1)
    arm = [f"arm.{joint}" for joint in JOINTS]
    assert summary["dimensions"] == {"observation.state": [*arm, "gripper"], "action": arm}
    info = read_json(tmp_path / "set/meta/info.json")
    assert info["robot_type"] == "my_desk" and [key for key in info["features"] if "images" in key] == [
        "observation.images.top"
    ]
    assert read_json(tmp_path / "set/meta/modality.json")["state"]["arm"] == {"start": 0, "end": 6}
    (takes.parent / "robot.yml").write_text("parts: {other: {state: left_grip_state}}")
    assert Samples(takes, tmp_path / "set/recipe.yml").names == summary["dimensions"]


def test_what_wins(takes, tmp_path):
    def named(name):
        return {"parts": {name: {"state": "left_grip_state", "command": "left_arm_ctrl.jnt_pos.0"}}}

    def state(recipe=None, **options):
        return export(takes, tmp_path / "set", "act", recipe=recipe, dry_run=True, jobs=1, **options)["dimensions"][
            "observation.state"
        ]

    (takes / "robot.yml").write_text(yaml.dump(named("nearest")))
    assert state() == ["nearest"]
    assert state({"robot": named("recipes")}) == ["recipes"]
    assert state({"robot": named("recipes")}, robot=named("given")) == ["given"]
    listed = {"features": {"observation.state": ["left_arm_state.jnt_pos.1"]}}
    assert state(listed, robot=named("given")) == ["left_arm_state.jnt_pos.1"]
    assert state(listed, sensors="left_grip_state") == ["left_grip_state.jnt_pos.0"]


def test_topics_merge_key_by_key(takes):
    told = {"topics": {"head_color": {"clock": "stamps", "delay_ms": 100}}}
    recipe = {"topics": {"head_color": {"hz": 30}}}
    assert Samples(takes, recipe, robot=told)[-1]["observation.state"][0] == pytest.approx(0.865, abs=0.003)
    recipe["topics"]["head_color"]["delay_ms"] = 0
    assert Samples(takes, recipe, robot=told)[-1]["observation.state"][0] == pytest.approx(0.965, abs=0.003)


def test_days_with_other_topics_make_one_set_and_an_append_takes_a_robot_that_agrees(takes, tmp_path):
    tuesday = write_episode(takes.with_name("tuesday"), desk("right", "top_color"), task="cups").parent
    (tuesday / "robot.yml").write_text(FILE.replace("left", "right").replace("head_color", "top_color"))
    assert export(takes.parent, tmp_path / "both", "lerobot", jobs=1)["frames"] == 60
    assert {episode["verdict"] for episode in cli("check", takes.parent, "--json").json["episodes"]} == {"fit"}
    export(takes, tmp_path / "set", "lerobot", jobs=1)
    assert len(Samples(takes.parent, tmp_path / "both/recipe.yml")) == 60
    (tmp_path / "odd.yml").write_text((tuesday / "robot.yml").read_text().replace("yaw]", "yaw]\n    unit: deg"))
    assert cli("export", tuesday, tmp_path / "set", "--append", "--robot", tmp_path / "odd.yml").is_refusal("unit deg")
    (tmp_path / "odd.yml").write_text((tuesday / "robot.yml").read_text().replace("yaw", "twist"))
    assert cli("export", tuesday, tmp_path / "set", "--append", "--robot", tmp_path / "odd.yml").is_refusal("arm.twist")
    assert cli("export", tuesday, tmp_path / "set", "--append", "--robot", tuesday / "robot.yml").code == 0
    for dataset in (tmp_path / "both", tmp_path / "set"):
        first, second = rows(dataset, 0), rows(dataset, 1)
        assert list(first) == list(second) and (first["action"] == second["action"]).all()


@pytest.mark.parametrize(
    "right, wrong, words",
    [
        ("parts:", "part:", "did you mean 'parts'"),
        ("    command:", "    comand:", "did you mean 'command'"),
        ("unit: m", "unit: degrees", "did you mean 'deg'"),
        ("unit: m", "kind: speed", "position, pose, velocity"),
        ("unit: m", "timeout_s: 1", "kind: velocity"),
        ("unit: m", "command: next_state", "did you mean 'next-state'"),
        ("unit: m", "initial: [1, 2]", "needs 1 values"),
        ("unit: m", "on_change: sometimes", "state, command"),
        ("left_arm_state.", "left_arm_stat.", "did you mean 'left_arm_state'"),
        ("ctrl.jnt_pos", "ctrl.joint_pos", "did you mean 'jnt_pos'"),
        (", yaw]", "]", "5 joints, but its state has 6 columns"),
        ("lift,", "pan,", "a name twice"),
        ("  arm:", "  my arm:", "cannot be a name"),
        ("    state: left_grip_state.jnt_pos\n", "", "needs a state or a command"),
        ("top: head_color", "top: head_colour", "did you mean 'head_color'"),
        ("top: head_color", "top: left_arm_state", "no camera"),
        ("  head_color: {", "  head_colour: {", "did you mean 'head_color'"),
        ("clock: stamps", "clock: stamp", "did you mean 'stamps'"),
        ("hz: 30", "hz: 0", "above 0"),
        pytest.param(FILE, "", "is empty", id="empty"),
    ],
)
def test_a_mistake_gets_one_line_with_the_nearest_right_name(takes, tmp_path, right, wrong, words):
    assert right in FILE
    (takes.parent / "robot.yml").write_text(FILE.replace(right, wrong))
    assert cli("export", takes, tmp_path / "set", "--format", "lerobot", "--jobs", 1).is_refusal(words)
    assert cli("check", takes, "--jobs", 1).is_refusal(words)


def test_a_copy_carries_the_file_along_and_a_draft_keeps_it(takes, tmp_path):
    export(takes, tmp_path / "copy", "mcap", jobs=1)
    assert (tmp_path / "copy/robot.yml").read_text() == FILE
    assert cli("robot", tmp_path / "copy").is_refusal("--overwrite")
    drafted = cli("robot", tmp_path / "copy", "--overwrite", "--json").json
    assert list(drafted["robot"]["parts"]) == ["left_arm", "left_gripper"]
    assert Samples(tmp_path / "copy").names["action"][0] == "left_arm.0"


@pytest.mark.parametrize("moves", [False, True])
def test_a_part_whose_command_never_speaks_has_its_state_if_it_stands_still(tmp_path, moves):
    right = stream(
        "right_arm_state", moving_state if moves else lambda _, t: wire.arm_state(t, jnt_pos=[2] * 6), 100, 1
    )
    path = write_episode(tmp_path, robot() + right + camera(), topics={"right_arm_ctrl": topic_counts(0)})
    parts = {side: {"state": f"{side}_arm_state", "command": f"{side}_arm_ctrl.jnt_pos"} for side in ("right", "left")}
    if moves:
        with pytest.raises(DataError, match="no message of right_arm_ctrl"):
            Samples(path, robot={"parts": parts})
    else:
        assert Samples(path, robot={"parts": parts})[29]["action"][:6].tolist() == [2] * 6


def test_moved_rad_reaches_the_check_of_a_lost_command(tmp_path):
    path = write_episode(
        tmp_path, stream("left_arm_state", moving_state, 50, 2) + stream("left_arm_ctrl", moving_command, 50, 1)
    )
    assert [cli("check", path, *options).code for options in ([], ["--moved-rad", 1], ["--max-hold-s", 2])] == [1, 0, 0]


def test_a_stored_recipe_reproduces_a_quaternion_that_flips_in_one_episode_only(tmp_path):
    for flips in (True, False):
        with record(tmp_path) as take:
            for number in range(40):
                half = (np.pi - 0.2 + number / 100) / 2 if flips else -1.4 + number / 1000
                quaternion = np.sign(np.cos(half)) * np.array([np.cos(half), np.sin(half), 0, 0])
                take.log("state", {"jnt_pos": [number / 100]}, 10**9 + number * 50_000_000)
                take.log("action", {"q": quaternion.tolist()}, 10**9 + number * 50_000_000)
    samples = Samples(tmp_path)
    actions = [[item["action"].tolist() for item in some] for some in (samples, Samples(tmp_path, samples.recipe))]
    assert actions[0] == actions[1] and min(action[1] for action in actions[0]) > 0.9


def test_with_no_camera_the_draft_takes_the_commands_rate_and_acts_feature_is_named(tmp_path):
    states = stream("left_arm_state", moving_state, 250, 1)
    folder = write_episode(tmp_path / "takes", states + stream("left_arm_ctrl", moving_command, 30, 1), task="t").parent
    told = cli("export", folder, tmp_path / "set", "--format", "lerobot", "--jobs", 1).err
    assert Samples(folder).fps == 30 and "observation.environment_state" in told
    printed = cli("recipe", folder).out
    assert yaml.safe_load(printed)["fps"] == 30 and "observation.environment_state" in printed
    cli("robot", folder)
    assert Samples(folder).fps == 30


def pose_command(_, ts_ns):
    return wire.message(
        "HexArmCtrl", ts_ns=ts_ns, ctrl_mode=3, pose_pos=[seconds_of(ts_ns)] * 3, pose_quat=[1, 0, 0, 0]
    )


REFUSED = {
    "another mode": lambda: robot(commands=False) + camera() + stream("left_arm_ctrl", pose_command, 50, 1),
    "no commands": lambda: robot(commands=False) + camera(),
    "a slow camera": lambda: robot(4) + camera(hz=1, seconds=4),
    "depth alone": lambda: robot() + stream("head_depth", lambda n, t: wire.image(t, wire.depths(n)), 30, 1),
}


@pytest.mark.parametrize("name", REFUSED)
def test_every_remedy_works_where_it_is_printed(tmp_path, name):
    path = write_episode(tmp_path, REFUSED[name]())
    with pytest.raises(DataError) as refusal:
        Samples(path)
    entries = re.findall(r"(\w+: (?:\{.*?\}|[\w-]+)) in a recipe", str(refusal.value))
    assert "`" not in str(refusal.value) and len(Samples(path, yaml.safe_load(entries[-1]))) > 0
    try:
        evaluate(path, lambda _: np.zeros(6))
    except DataError as error:
        assert set(re.findall(r"`(\w+)", str(error))) <= set(inspect.signature(evaluate).parameters)
    reason = cli("check", path, "--json").json["episodes"][0]["reason"]
    assert set(re.findall(r"--[a-z-]+", reason)) <= set(re.findall(r"--[a-z-]+", cli("check", "--help").out))
