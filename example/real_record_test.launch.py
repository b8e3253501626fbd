"""Records two Archer Y6 arms, a Berxel head camera and a USB camera.

THIS MOVES BOTH ARMS to the test node's fixed pose as soon as it starts. Clear their workspace.
Needs hex-flow-node-robot and hex-flow-node-camera. Set the addresses below to your desk's.
"""

import sys
import tempfile

from hex_flow_core import LaunchConfig, NodeConfig
from hex_flow_node_camera import default_cam_berxel_node, default_cam_usb_node
from hex_flow_node_robot import default_robot_archer_y6_node

from hex_flow_node_data import default_data_record_node, default_data_record_test_node

ARMS = {"left": ("192.168.1.100", 8439), "right": ("192.168.1.100", 9439)}
BERXEL_SERIAL = "b0"
USB_CAMERA = "/dev/video0"

print("WARNING: this launch moves both arms to a fixed pose. Keep their workspace clear.", file=sys.stderr)


def of_arms(*topics: str) -> dict[str, str]:
    return {f"{side}_{topic}": f"{side}_arm/{topic}" for side in ARMS for topic in topics}


commands = of_arms("arm_ctrl", "grip_ctrl")
cameras = {"head_color": "head_cam/color", "head_depth": "head_cam/depth", "left_color": "left_cam/color"}
record = {"record": "data_record_test/record"}
keys = "teleop_keyboard/teleop_keyboard"

nodes = [
    *(default_robot_archer_y6_node(f"{side}_arm", host, port) for side, (host, port) in ARMS.items()),
    default_cam_berxel_node("head_cam", serial_number=BERXEL_SERIAL),
    default_cam_usb_node("left_cam", cam_path=USB_CAMERA),
    NodeConfig("teleop_keyboard", run_cmd="hex-flow-data-keyboard", remap_dict={"teleop_keyboard": keys}),
    default_data_record_test_node(remap_dict=commands | record | {"keys": keys}),
    default_data_record_node(remap_dict=of_arms("arm_state", "grip_state") | commands | cameras | record),
]

config = LaunchConfig(local_only=True, save_path=f"{tempfile.mkdtemp()}/real_record_test.launch.yml")
config.set_nodes({node.get_name(): node for node in nodes})
print(config.export())
