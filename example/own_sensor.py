"""Publishes two sensors of your own: joints as a hex-flow table, and a force as plain JSON.

TOPIC_TYPES='{"wrist_force": "json"}' hex-flow-data record takes     # in one terminal
python example/own_sensor.py                                         # in another
"""

import json
import math
import os
import time

import zenoh

from hex_flow_node_data import encode

router = os.environ.get("ZENOH_CONNECT", "tcp/127.0.0.1:7447")
config = zenoh.Config.from_json5(json.dumps({"mode": "client", "connect": {"endpoints": [router]}}))
config.insert_json5("scouting/multicast/enabled", "false")

with zenoh.open(config) as session:
    joints = session.declare_publisher("lab/turntable_jnt_state")  # the suffix tells the recorder its table
    force = session.declare_publisher("lab/wrist_force")
    while True:
        now = time.perf_counter_ns()  # the clock that hex-flow's nodes stamp with
        angle = math.sin(now / 1e9)
        joints.put(encode("HexJntState", ts_ns=now, jnt_pos=[angle]))
        force.put(json.dumps({"ts_ns": now, "force": [0.0, angle, 9.8], "contact": angle > 0}))
        time.sleep(0.01)
