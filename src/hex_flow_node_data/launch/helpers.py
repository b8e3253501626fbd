"""Node configurations for launch scripts. An argument left at None keeps the node's own default."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from hex_flow_core import NodeConfig

from ..settings.declare import declared, to_environment
from ..settings.nodes import RecordSettings, RecordTestSettings, ReplaySettings

_SIDES = ("left", "right")
_STATES = (*(f"{side}_{part}_state" for part in ("arm", "grip") for side in _SIDES), "obj_pose")
_COMMANDS = tuple(f"{side}_{part}_ctrl" for part in ("arm", "grip") for side in _SIDES)
_CAMERAS = tuple(f"{place}_{kind}" for place in ("head", *_SIDES) for kind in ("color", "depth"))

PathText = str | PathLike[str]


def _node(command: str, group: type[Any], arguments: Mapping[str, Any], remap: dict[str, str]) -> NodeConfig:
    # No build command: installing this project by name would fetch the package that it replaces.
    return NodeConfig(
        name=arguments["name"],
        run_cmd=command,
        required=arguments["required"],
        hidden=arguments["hidden"],
        remap_dict=remap if arguments["remap_dict"] is None else arguments["remap_dict"],
        env_dict=to_environment(group, {name: arguments[name] for name in declared(group) if name in arguments}),
    )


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
    return _node("hex-flow-data-record", RecordSettings, locals(), remap)


def default_data_record_test_node(
    name: str = "data_record_test",
    rate_hz: float = 10.0,
    arm_ctrl_mode: str = "pos",
    grip_ctrl_mode: str = "pos",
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
) -> NodeConfig:
    """Turns S into the record toggle and, unless the modes are "none", commands both arms to a fixed pose."""
    remap = _under(sensor_source, _COMMANDS) | {"record": f"{name}/record", "keys": f"{keys_source}/teleop_keyboard"}
    return _node("hex-flow-data-record-test", RecordTestSettings, locals(), remap)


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
    return _node("hex-flow-data-replay", ReplaySettings, locals(), _under(name, topics))
