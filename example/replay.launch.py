"""Replays states and the head camera as data_replay/<topic>: hex-flow-data launch example/replay.launch.py

MCAP_PATH names an episode or a folder. No command is published.
"""

import os
import tempfile

from hex_flow_core import LaunchConfig

from hex_flow_node_data import default_data_replay_node

node = default_data_replay_node(
    mcap_path=os.environ.get("MCAP_PATH", "./hex_record_data"), enable_color=True, enable_depth=True
)

config = LaunchConfig(local_only=True, save_path=f"{tempfile.mkdtemp()}/replay.launch.yml")
config.set_node(node.get_name(), node)
print(config.export())
