"""Records the MuJoCo E3 Desktop simulator: hex-flow-data launch example/sim_record_test.launch.py

Needs `pip install --pre hex-flow-node-mujoco`. Press S in this terminal to start and stop a take.
HEADLESS=true runs without a window; with no display at all, also set MUJOCO_GL=osmesa (from libosmesa6).
"""

import os
import tempfile

from hex_flow_core import LaunchConfig, NodeConfig
from hex_flow_node_mujoco import default_mujoco_e3_desktop_node

from hex_flow_node_data import default_data_record_node, default_data_record_test_node

nodes = [
    default_mujoco_e3_desktop_node(
        headless=os.environ.get("HEADLESS", "").lower() in ("1", "true"),
        head_cam_type="realsense",
        left_cam_type="usb",
        right_cam_type="usb",
    ),
    NodeConfig(
        name="teleop_keyboard",
        run_cmd="hex-flow-data-keyboard",
        required=False,
        remap_dict={"teleop_keyboard": "teleop_keyboard/teleop_keyboard"},
    ),
    default_data_record_test_node(),
    # Last, so that it is stopped first, while its topics still flow.
    default_data_record_node(),
]

config = LaunchConfig(local_only=True, save_path=f"{tempfile.mkdtemp()}/sim_record_test.launch.yml")
config.set_nodes({node.get_name(): node for node in nodes})
print(config.export())
