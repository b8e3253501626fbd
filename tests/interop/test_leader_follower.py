"""From real ROS 2 nodes to a trained policy, as a new user goes: record, draft, check, export, train."""

import json
import re
from contextlib import closing

from tests.support.datasets import read_json
from tests.support.peers import train_act
from tests.support.processes import cli
from tests.support.ros import Ros

PAIR = """
from collections import deque
names, heard = ["pan", "lift", "elbow", "jaw"], deque(maxlen=4)
leader, follower = (node.create_publisher(JointState, f"/{n}/joint_states", RELIABLE) for n in ("leader", "follower"))
camera = node.create_publisher(Image, "/cam/image_raw", RELIABLE)
def lead():
    now_ns = time.time_ns()
    leader.publish(joints(now_ns, **{name: 0.5 * np.sin((1 + n / 2) * angle(now_ns)) for n, name in enumerate(names)}))
def follow():
    if heard:
        follower.publish(joints(time.time_ns(), **dict(zip(names, heard[0].position))))
node.create_subscription(JointState, "/leader/joint_states", lambda sent: heard.append(sent), RELIABLE)
for hz, act in ((50, lead), (100, follow), (30, lambda: camera.publish(picture(time.time_ns())))):
    node.create_timer(1 / hz, act)
print("publishing", flush=True)
rclpy.spin(node)
"""


def test_a_leader_and_its_follower_become_a_policy_with_no_edit(tmp_path):
    takes, dataset = tmp_path / "takes", tmp_path / "set"
    with closing(Ros("kilted", takes)) as ros:
        ros.start(PAIR).expect("publishing")
        topics = "/leader/joint_states,/follower/joint_states,/cam/image_raw"
        recorder = ros.command("record", takes, "--ros2", topics, "--seconds", 4, "--task", "wave")
        assert recorder.wait() == 0, recorder.output
    assert "Is leader/joint_states a leader" in recorder.output
    assert cli("export", takes, dataset, "--format", "lerobot").is_refusal("hex-flow-data robot")

    assert re.search(r"arm: follows leader/joint_states by \d+ ms", cli("robot", takes).out)
    checked = cli("check", takes, "--json")
    assert (checked.code, checked.json["findings"]) == (0, [])
    assert cli("export", takes, dataset, "--format", "lerobot").code == 0
    features, summary = read_json(dataset / "meta/info.json")["features"], read_json(dataset / "export.json")
    assert features["observation.state"]["names"] == features["action"]["names"] == [
        "arm.pan", "arm.lift", "arm.elbow", "gripper.jaw"
    ]  # fmt: skip
    assert summary["episodes"][0]["topics"]["/leader/joint_states"] == "actions", json.dumps(summary["recipe"])
    assert all("follower" in part["state"] for part in summary["recipe"]["robot"]["parts"].values())
    train_act(dataset, tmp_path)
