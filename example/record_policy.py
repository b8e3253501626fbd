"""Records a made-up policy run with no Zenoh at all: python example/record_policy.py takes"""

import sys
import time

import numpy as np

from hex_flow_node_data import record

random = np.random.default_rng()
with record(sys.argv[1], task="reach the cup", metadata={"policy": "v3"}) as take:
    take.poll("wrist_force", lambda: {"force": random.normal(size=3)}, hz=500)
    for step in range(60):
        seen_ns = time.perf_counter_ns()
        joints = np.full(6, step / 100)
        take.log("head_color", random.integers(0, 255, (120, 160, 3), np.uint8), seen_ns)
        take.log("left_arm_state", {"jnt_pos": joints}, seen_ns)
        command = {"ctrl_mode": 2, "jnt_pos": joints + 0.01}
        take.log("left_arm_ctrl", command, time.perf_counter_ns(), source=("head_color", seen_ns), command_id=step)
        time.sleep(1 / 30)
    take.label("success")
print(take.path)
