"""Node configurations for launch scripts. An argument left at None keeps the node's own default."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from hex_flow_core import NodeConfig

from ..settings.declare import to_environment
from ..settings.nodes import GROUP_OF_COMMAND

_SIDES = ("left", "right")
_STATES = (*(f"{side}_{part}_state" for part in ("arm", "grip") for side in _SIDES), "obj_pose")
_COMMANDS = tuple(f"{side}_{part}_ctrl" for part in ("arm", "grip") for side in _SIDES)
_CAMERAS = tuple(f"{place}_{kind}" for place in ("head", *_SIDES) for kind in ("color", "depth"))

PathText = str | PathLike[str]


def _node(
    command: str, name: str, required: bool, hidden: bool, remap: dict[str, str], **settings: object
) -> NodeConfig:
    env = to_environment(GROUP_OF_COMMAND[command], settings)
    # No build command: installing this project by name would fetch the package that it replaces.
    return NodeConfig(name=name, run_cmd=command, required=required, hidden=hidden, remap_dict=remap, env_dict=env)


def _under(source: str, topics: Sequence[str]) -> dict[str, str]:
    return {topic: f"{source}/{topic}" for topic in topics}


def default_data_record_node(
    name: str = "data_record",
    record_path: PathText = "./hex_record_data",
    foxglove_host: str = "127.0.0.1",
    foxglove_port: int = 8765,
    start_cnt: int = 0,
    required: bool = True,
    hidden: bool = False,
    remap_dict: dict[str, str] | None = None,
    sensor_source: str = "mujoco_e3_desktop",
    foxglove_enable: bool | None = None,
    state_format: str | None = None,
    color_codec: str | None = None,
    jpeg_quality: int | None = None,
    depth_codec: str | None = None,
    topic_types: dict[str, str] | None = None,
    schema_path: PathText | None = None,
    queue_mb: float | None = None,
    min_free_mb: float | None = None,
    task: str | None = None,
    metadata: dict[str, Any] | None = None,
    pre_roll_s: float | None = None,
    max_episode_s: float | None = None,
    required_topics: Sequence[str] | None = None,
    rust_log: str | None = None,
    hex_ptp_clock: PathText | None = None,
    zenoh_connect: str | Sequence[str] | None = None,
    zenoh_config: PathText | None = None,
    ros2_topics: Sequence[str] | None = None,
    foxglove_origins: Sequence[str] | None = None,
) -> NodeConfig:
    """The recorder. By default it takes every state, pose, command and camera of `sensor_source`."""
    remap = _under(sensor_source, (*_STATES, *_COMMANDS, *_CAMERAS)) | {"record": "data_record_test/record"}
    return _node(
        "hex-flow-data-record",
        name,
        required,
        hidden,
        remap if remap_dict is None else remap_dict,
        record_path=record_path,
        foxglove_host=foxglove_host,
        foxglove_port=foxglove_port,
        start_cnt=start_cnt,
        foxglove_enable=foxglove_enable,
        state_format=state_format,
        color_codec=color_codec,
        jpeg_quality=jpeg_quality,
        depth_codec=depth_codec,
        topic_types=topic_types,
        schema_path=schema_path,
        queue_mb=queue_mb,
        min_free_mb=min_free_mb,
        task=task,
        metadata=metadata,
        pre_roll_s=pre_roll_s,
        max_episode_s=max_episode_s,
        required_topics=required_topics,
        rust_log=rust_log,
        hex_ptp_clock=hex_ptp_clock,
        zenoh_connect=zenoh_connect,
        zenoh_config=zenoh_config,
        ros2_topics=ros2_topics,
        foxglove_origins=foxglove_origins,
    )


def default_data_record_test_node(
    name: str = "data_record_test",
    rate_hz: float = 10.0,
    arm_ctrl_mode: str | None = "pos",
    grip_ctrl_mode: str | None = "pos",
    required: bool = False,
    hidden: bool = False,
    remap_dict: dict[str, str] | None = None,
    sensor_source: str = "mujoco_e3_desktop",
    keys_source: str = "teleop_keyboard",
    key_success: str | None = None,
    key_failure: str | None = None,
    key_discard: str | None = None,
    rust_log: str | None = None,
    hex_ptp_clock: PathText | None = None,
    zenoh_connect: str | Sequence[str] | None = None,
    zenoh_config: PathText | None = None,
    key_mark: str | None = None,
    key_intervene: str | None = None,
) -> NodeConfig:
    """Turns S into the record toggle and, unless the modes are "none", commands both arms to a fixed pose.

    None for either mode turns all commands off.
    """
    if arm_ctrl_mode is None or grip_ctrl_mode is None:
        arm_ctrl_mode = grip_ctrl_mode = "none"
    remap = _under(sensor_source, _COMMANDS) | {"record": f"{name}/record", "keys": f"{keys_source}/teleop_keyboard"}
    return _node(
        "hex-flow-data-record-test",
        name,
        required,
        hidden,
        remap if remap_dict is None else remap_dict,
        rate_hz=rate_hz,
        arm_ctrl_mode=arm_ctrl_mode,
        grip_ctrl_mode=grip_ctrl_mode,
        key_success=key_success,
        key_failure=key_failure,
        key_discard=key_discard,
        key_mark=key_mark,
        key_intervene=key_intervene,
        rust_log=rust_log,
        hex_ptp_clock=hex_ptp_clock,
        zenoh_connect=zenoh_connect,
        zenoh_config=zenoh_config,
    )


def default_data_replay_node(
    name: str = "data_replay",
    mcap_path: PathText = "~/hex_record_data",
    enable_color: bool = False,
    enable_depth: bool = False,
    color_encoding: str = "bgr8",
    depth_encoding: str = "mono16",
    rate_hz: float = 500.0,
    state_topics: Sequence[str] = list(_STATES),
    color_topics: Sequence[str] = ["head_color"],
    depth_topics: Sequence[str] = ["head_depth"],
    required: bool = True,
    hidden: bool = False,
    remap_dict: dict[str, str] | None = None,
    speed: float | None = None,
    loop: bool | None = None,
    start_s: float | None = None,
    end_s: float | None = None,
    restamp: bool | None = None,
    wait_for_subscribers_s: float | None = None,
    allow_jumps: bool | None = None,
    rust_log: str | None = None,
    hex_ptp_clock: PathText | None = None,
    zenoh_connect: str | Sequence[str] | None = None,
    zenoh_config: PathText | None = None,
) -> NodeConfig:
    """Replay. By default it publishes the listed topics as `<name>/<topic>`."""
    topics = [*state_topics, *(color_topics if enable_color else ()), *(depth_topics if enable_depth else ())]
    remap = _under(name, topics)
    return _node(
        "hex-flow-data-replay",
        name,
        required,
        hidden,
        remap if remap_dict is None else remap_dict,
        mcap_path=mcap_path,
        enable_color=enable_color,
        enable_depth=enable_depth,
        color_encoding=color_encoding,
        depth_encoding=depth_encoding,
        rate_hz=rate_hz,
        speed=speed,
        loop=loop,
        start_s=start_s,
        end_s=end_s,
        restamp=restamp,
        wait_for_subscribers_s=wait_for_subscribers_s,
        allow_jumps=allow_jumps,
        rust_log=rust_log,
        hex_ptp_clock=hex_ptp_clock,
        zenoh_connect=zenoh_connect,
        zenoh_config=zenoh_config,
    )
