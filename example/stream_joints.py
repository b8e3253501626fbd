"""The same code on a recording and on the robot.

python example/stream_joints.py hex_record_data/episode_000001.mcap
python example/stream_joints.py live
"""

import sys

from hex_flow_node_data import stream

TOPICS = {"left_arm_state": "mujoco_e3_desktop/left_arm_state"}

for message in stream(sys.argv[1], TOPICS, timeout_s=5):
    print(message.ts_ns, message.data["jnt_pos"].round(3))
