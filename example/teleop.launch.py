"""A day of collecting: hex-flow-data launch example/teleop.launch.py

Start the robot, the cameras and your teleoperation first. This adds the keys and the recorder, and
sends no command. Change the keys on the right to those that your nodes publish.
"""

import getpass
import os
import tempfile

from hex_flow_core import LaunchConfig, NodeConfig

from hex_flow_node_data import default_data_record_node, default_data_record_test_node

topics = {
    "left_arm_state": "robot_archer_y6/arm_state",
    "left_grip_state": "robot_archer_y6/grip_state",
    "left_arm_ctrl": "robot_archer_y6/arm_ctrl",
    "left_grip_ctrl": "robot_archer_y6/grip_ctrl",
    "head_color": "cam_berxel/color",
    "head_depth": "cam_berxel/depth",
}

nodes = [
    NodeConfig(
        "teleop_keyboard",
        run_cmd="hex-flow-data-keyboard",
        remap_dict={"teleop_keyboard": "teleop_keyboard/teleop_keyboard"},
    ),
    default_data_record_test_node(
        arm_ctrl_mode="none", grip_ctrl_mode="none", key_success="y", key_failure="n", key_discard="d"
    ),
    default_data_record_node(
        record_path="takes",
        remap_dict=topics | {"record": "data_record_test/record"},
        task=os.environ.get("TASK", "stack the cups"),
        metadata={"operator": getpass.getuser(), "scene": os.environ.get("SCENE", "desk")},
        required_topics=["left_arm_state", "head_color"],
        pre_roll_s=0.5,
        max_episode_s=120,
    ),
]

config = LaunchConfig(save_path=f"{tempfile.mkdtemp()}/teleop.launch.yml")
config.set_nodes({node.get_name(): node for node in nodes})
print(config.export())
