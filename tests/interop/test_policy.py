"""Policies on robots: the tutorial's loop, a server of openpi's protocol, a LeRobot checkpoint and a ROS 2 robot."""

import json
import os
import re
import signal
import sys
from contextlib import closing

import numpy as np
import pytest
import yaml

from hex_flow_node_data import Episode, Samples, export
from tests.support.manual import blocks
from tests.support.peers import Namespace, peer, run_python
from tests.support.processes import BIN, ROOT, Process, cli, until
from tests.support.rollouts import POLICIES, replay_to, turning_episode, write_recipe
from tests.support.ros import ENDPOINT, Ros


def commands_of(page):
    return [
        line
        for block in blocks(page)
        for line in block.commands
        if re.search("scene push|check pushes|push_policy|info attempts", line)
    ]


def test_in_the_tutorial_a_policy_learns_from_its_pictures_and_can_be_served(tmp_path):
    collect, check, train, attempt, train_shuffled, attempt_shuffled, count = commands_of("tutorial.md")
    assert [re.sub(r"\s+#.*", "", line) for line in commands_of("README.md")] == [collect, check, train, attempt, count]
    (tmp_path / "example").symlink_to(ROOT / "example")
    settings = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": ROOT}
    served = attempt.replace("example/push_policy.py:act", "ws://127.0.0.1:8000").replace("--takes 20", "--takes 4")
    with closing(Namespace()) as network:

        def start(line):
            return network.run("env", "-C", tmp_path, "bash", "-ec", line, **settings)

        def together(*lines):
            for process in [start(line) for line in lines]:
                assert process.wait(400) == 0, process.output[-3000:]

        together(collect)
        together(check, train, train_shuffled)
        start("python -m tests.support.openpi 8000 example/push_policy.py:act").expect("serving")
        together(f"{attempt}\n{served}", attempt_shuffled.replace("--out attempts", "--out attempts_shuffled"))
    learnt, blind, server = cli("info", *tmp_path.glob("attempts*"), "--by", "policy", "--json").json["by"]
    print(learnt, blind, server)
    assert learnt["success"] + learnt["failure"] == blind["success"] + blind["failure"] == 20
    assert learnt["rate"] >= 0.8 and blind["rate"] < 0.3
    assert server["value"] == "ws://127.0.0.1:8000" and server["success"] >= 2


TRAIN = (
    "--dataset.repo_id=local/x --dataset.video_backend=pyav --policy.type=act --policy.push_to_hub=false "
    "--trackio.enable=false --policy.device=cpu --policy.pretrained_backbone_weights=null --policy.dim_model=64 "
    "--policy.dim_feedforward=64 --policy.chunk_size=6 --policy.n_action_steps=4 --steps=2 --batch_size=2 "
    "--num_workers=0"
)
# LeRobot's own way to the first actions of each row, with none of this package.
THEIRS = """
import json, sys, numpy as np, torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors
policy, rows, answers = ACTPolicy.from_pretrained(sys.argv[1]), np.load(sys.argv[2]), []
before, after = make_pre_post_processors(policy.config, sys.argv[1])
for picture, state in zip(rows["pictures"], rows["states"]):
    policy.reset()
    picture, state = torch.tensor(picture).permute(2, 0, 1) / 255, torch.tensor(state)
    seen = {"observation.images.head": picture, "observation.state": state}
    answers.append([after(policy.select_action(before(dict(seen))))[0].tolist() for _ in range(4)])
print(json.dumps(answers))
"""
OURS = """
import json, sys
from hex_flow_node_data import DataError, evaluate
print(json.dumps(evaluate(sys.argv[1], sys.argv[2], recipe=sys.argv[3]).predicted.tolist()))
try:
    evaluate(sys.argv[1], sys.argv[2], recipe={"cameras": {"head": "head_color"}})
except DataError as error:
    print(error)
"""


def test_a_lerobot_checkpoint_gives_the_actions_that_lerobot_gives(desk, tmp_path):
    take, trained = turning_episode(tmp_path / "set_takes", 1), tmp_path / "trained"
    offline = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}  # for so small a model, more threads only spin
    camera = {"topic": "head_color", "crop": [8, 4, 40, 30], "size": [32, 32]}
    export(take, tmp_path / "set", "lerobot", recipe={"max_hold_s": 100, "cameras": {"head": camera}})
    options = *TRAIN.split(), f"--dataset.root={tmp_path}/set", f"--output_dir={trained}"
    with closing(Process(peer("lerobot") / "bin/lerobot-train", *options, **offline)) as training:
        assert training.wait(300) == 0, training.output[-3000:]
    recipe = tmp_path / "set/recipe.yml"
    rows = list(Samples(take, recipe))
    pictures, states = ([row[f"observation.{key}"] for row in rows] for key in ("images.head", "state"))
    np.savez(tmp_path / "rows.npz", pictures=pictures, states=states)
    model = trained / "checkpoints/last/pretrained_model"
    theirs = np.array(json.loads(run_python("lerobot", THEIRS, model, tmp_path / "rows.npz", **offline)))
    assert np.abs(np.diff(theirs[:, 0], axis=0)).max(axis=1).min() > 1e-4, "the rows cannot be told apart"

    ours = offline | {"PYTHONPATH": str(ROOT / "src")}
    evaluated, refusal = run_python("lerobot_beside", OURS, take, trained, recipe, **ours).splitlines()[-2:]
    np.testing.assert_allclose(json.loads(evaluated), theirs[:, 0], atol=1e-5)
    assert "shaped (3, 32, 32), but the recipe gives (3, 48, 64)" in refusal

    command = peer("lerobot_beside") / "bin/hex-flow-data", "run", desk.folder, "--policy", trained, "--recipe", recipe
    replay_to(desk, desk.run(*command, FOXGLOVE_ENABLE="no", POLICY_TIMEOUT_S=30, **ours), take)
    stamps = Episode(take).arrays("head_color")["ts_ns"].tolist()
    proposed = list(Episode(desk.episode().path).messages("arm_ctrl/proposed"))
    assert len(stamps) == len(rows) and len({message.lineage.source_ts_ns for message in proposed}) > 2
    for message in proposed:
        chunk = theirs[stamps.index(message.lineage.source_ts_ns)]
        assert np.abs(chunk - message.data["jnt_pos"]).max(axis=1).min() < 1e-5


def joints(*names):
    return {"state": "joint_states.jnt_pos", "joints": list(names)}


ROS_ROBOT = {
    "parts": {
        "arm": joints("shoulder", "elbow") | {"command": "arm/command.jnt_pos"},
        "gripper": joints("finger") | {"command": "gripper/command.data"},
        "head": joints("pan") | {"command": "head/trajectory.jnt_pos"},
        "tool": {"kind": "pose", "state": "tool/pose", "command": "tool/command"},
        "base": {"kind": "velocity", "command": ["cmd_vel.linear.0", "cmd_vel.angular.2"], "timeout_s": 0.5},
    }
}
ROS_COMMANDS = ("/arm/command", "/gripper/command", "/head/trajectory", "/tool/command", "/cmd_vel")
ASK = """
import sys, zenoh
from tests.support.desk import config
with zenoh.open(zenoh.Config.from_json5(config("client", sys.argv[1]))) as session:
    assert list(session.get("record/cmd", payload='{"op": "start", "task": "far"}'))
"""


@pytest.mark.parametrize(("distro", "has_rival"), [("kilted", True), ("jazzy", False)])
def test_a_ros_robot_is_driven_through_five_kinds_of_command(distro, has_rival, tmp_path):
    with closing(Ros(distro, tmp_path / "takes")) as ros:

        def stand_in(*role):
            process = ros.run(ros.bin / "python", "-m", "tests.support.ros_arm", *role)
            process.expect("publishing")
            return process

        def received(topic):
            lines = robot.output[heard:].split("\n")[1:-1]
            return [said for name, said in map(json.loads, lines) if name == topic]

        robot, operator = stand_in(), stand_in("operator")
        topics = ",".join(("/joint_states", "/tool/pose", "/cam/image_raw", *ROS_COMMANDS))
        recorder = ros.command("record", ros.folder, "--ros2", topics, "--seconds", 4)
        assert recorder.wait() == 0, recorder.output
        recipe = write_recipe(tmp_path / "recipe.yml", ros.folder, {"max_hold_s": 2, "robot": ROS_ROBOT})
        if not has_rival:  # so the commands have no publisher when `run` starts
            operator.stop(signal.SIGINT)
        run = ros.command("run", tmp_path / "rollouts", "--policy", f"{POLICIES}:far", "--recipe", recipe, "--send")
        run.expect("ready: there is no terminal", 60)
        assert ros.run(sys.executable, "-c", ASK, ENDPOINT).wait() == 0
        if has_rival:
            run.expect("another program commands")
            operator.stop(signal.SIGKILL)
        before = until(lambda: (size := len(robot.output)) and robot.output.endswith("\n") and size)
        heard = before - 1
        until(lambda: len(received("/cmd_vel")) > 50, what=lambda: run.output)
        assert run.stop(signal.SIGINT) == 0, run.output
        until(lambda: not received("/cmd_vel")[-1]["forward"])
        last = {topic: received(topic)[-2] for topic in ROS_COMMANDS}
        shoulder = [said["shoulder"] for said in received("/arm/command")]

    assert last["/arm/command"] == pytest.approx({"shoulder": 0.3, "elbow": 0.6}, abs=0.01)
    assert last["/gripper/command"] == pytest.approx({"finger": 0.15}, abs=0.01)
    assert last["/head/trajectory"] == pytest.approx({"pan": 0.1}, abs=0.01)
    assert last["/tool/command"] == {"x": pytest.approx(0.075, abs=0.01), "frame": "base"}
    assert last["/cmd_vel"] == pytest.approx({"forward": 0.3, "turn": 0.15, "sideways": 0}, abs=0.01)
    limits = yaml.safe_load(recipe.read_text())["contract"]["action"]["arm.shoulder"]
    assert np.abs(np.diff(shoulder)).max() <= 1.01 * limits["speed"] / 20
    episode = Episode(tmp_path / "rollouts/episode_000001.mcap")
    assert episode.topics["/arm/command"].count >= episode.topics["arm/command/proposed"].count > 50
    assert next(episode.messages("cmd_vel/proposed")).lineage.source == "/cam/image_raw"
