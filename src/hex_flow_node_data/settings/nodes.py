"""The settings of every node. A group's docstring heads its node's --help."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import DataError, suggest
from . import kinds as k
from .declare import setting

_CTRL_MODE = k.choice("pos", "mit", "none")
NO_COMMANDS = {"ARM_CTRL_MODE": "none", "GRIP_CTRL_MODE": "none"}

COLOR_CODECS = ("jpeg", "h264", "png", "raw")


@dataclass(frozen=True)
class NodeSettings:
    """A node of hex-flow-data."""

    hex_flow_node_name: str | None = setting(k.TEXT, None, "The node's name; set by the launcher.")
    hex_flow_remap: dict[str, str] = setting(k.TEXT_MAP, "{}", "Topic → Zenoh key; set by the launcher.")
    rust_log: int = setting(k.LOG_LEVEL, "info", "Log level.")
    hex_ptp_clock: Path | None = setting(k.PATH, None, "A PTP device to read instead of the monotonic clock.")
    zenoh_connect: tuple[str, ...] | None = setting(k.NAMES, None, "Router endpoints, as `tcp/HOST:PORT`.")
    zenoh_config: Path | None = setting(k.PATH, None, "A Zenoh configuration file.")

    def key(self, topic: str) -> str:
        """A topic that is missing from the remap is its own key."""
        return self.hex_flow_remap.get(topic, topic)


@dataclass(frozen=True)
class RecordSettings(NodeSettings):
    """hex-flow-data-record: records the topics of its remap into numbered episodes, and shows them live."""

    record_path: Path = setting(k.PATH, "../hex_record_data", "The folder of episodes.")
    foxglove_host: str = setting(k.TEXT, "127.0.0.1", "Where the live view listens.")
    foxglove_port: int = setting(k.integer(0, 65535), "8765", "Its port; 0 picks a free one.")
    start_cnt: int = setting(k.integer(0, 999_999_999), "0", "Numbers start above this.")
    foxglove_enable: bool = setting(k.BOOLEAN, "true", "Serve the live view.")
    state_format: str = setting(k.choice("json", "flatbuffer"), "json", "How non-image messages are stored.")
    color_codec: str = setting(k.choice(*COLOR_CODECS), "jpeg", "How raw colour is stored.")
    jpeg_quality: int = setting(k.integer(1, 100), "90", "JPEG quality.")
    depth_codec: str = setting(k.choice("png", "raw"), "png", "How raw depth is stored; both are exact.")
    topic_types: dict[str, str] = setting(k.TEXT_MAP, "{}", "Topic → table, where the suffix does not tell.")
    schema_path: Path | None = setting(k.PATH, None, "A `.bfbs` file, or a folder of them, with more tables.")
    queue_mb: float = setting(k.POSITIVE, "512", "Memory for messages that wait to be written.")
    min_free_mb: float = setting(k.NOT_NEGATIVE, "512", "With less free disk, takes are refused or ended.")
    task: str | None = setting(k.TEXT, None, "The language instruction of every take.")
    metadata: dict[str, Any] = setting(k.OBJECT, "{}", "Stored with every take: operator, scene, commit.")
    pre_roll_s: float = setting(k.NOT_NEGATIVE, "0", "Seconds kept from before the start.")
    max_episode_s: float | None = setting(k.POSITIVE, None, "A take ends by itself after this long.")
    required_topics: tuple[str, ...] = setting(k.NAMES, "[]", "A start is refused while one is silent.")
    ros2_topics: tuple[str, ...] = setting(k.NAMES, "[]", "ROS 2 topics to record too, such as `/joint_states`.")
    foxglove_origins: tuple[str, ...] = setting(k.NAMES, "[]", "More web origins that may open the live view.")

    @property
    def recorded_remap(self) -> dict[str, str]:
        """Without the toggle."""
        return {name: key for name, key in self.hex_flow_remap.items() if name != "record"}

    def check_required_topics(self, recorded: Collection[str]) -> None:
        if unknown := set(self.required_topics).difference(recorded):
            name = min(unknown)
            raise DataError(f"REQUIRED_TOPICS names {name!r}, which is not recorded; {suggest(name, recorded)}")


@dataclass(frozen=True)
class RecordTestSettings(NodeSettings):
    """hex-flow-data-record-test: turns keys into record commands, and holds both arms in a fixed pose."""

    rate_hz: float = setting(k.POSITIVE, "10", "How often the constant commands are sent.")
    arm_ctrl_mode: str = setting(_CTRL_MODE, "pos", "The arms' control mode; `none` sends no command.")
    grip_ctrl_mode: str = setting(_CTRL_MODE, "pos", "The grippers' control mode; `none` sends no command.")
    key_success: str | None = setting(k.LETTER, None, "Ends the take as a success, or labels the last one.")
    key_failure: str | None = setting(k.LETTER, None, "Ends the take as a failure, or labels the last one.")
    key_discard: str | None = setting(k.LETTER, None, "Discards the running take, or the last one.")
    key_mark: str | None = setting(k.LETTER, None, "Begins the next subtask of the running take.")
    key_intervene: str | None = setting(k.LETTER, None, "Begins or ends an intervention in the running take.")

    def __post_init__(self) -> None:
        self.key_meanings()

    def key_meanings(self) -> dict[str, str]:
        """Letter → what it does."""
        keys = {
            "success": self.key_success,
            "failure": self.key_failure,
            "discard": self.key_discard,
            "mark": self.key_mark,
            "intervene": self.key_intervene,
        }
        meanings = {"s": "start/stop"}
        for meaning, letter in keys.items():
            if letter in meanings:
                taken = meanings[letter]
                raise DataError(f"KEY_{meaning.upper()}={letter!r} is already the key for {taken}; pick another")
            if letter:
                meanings[letter] = meaning
        return meanings


@dataclass(frozen=True)
class ReplaySettings(NodeSettings):
    """hex-flow-data-replay: publishes recorded episodes as the robot did."""

    mcap_path: Path = setting(k.PATH, "~/hex_record_data", "An episode, or a folder played in order.")
    enable_color: bool = setting(k.BOOLEAN, "false", "Publish colour.")
    enable_depth: bool = setting(k.BOOLEAN, "false", "Publish depth.")
    color_encoding: str = setting(k.choice("bgr8", "jpg"), "bgr8", "Wire encoding of colour.")
    depth_encoding: str = setting(k.choice("mono16", "png"), "mono16", "Wire encoding of depth.")
    rate_hz: float = setting(k.NOT_NEGATIVE, "500", "How often to publish what is due; 0, or 500 and up: at once.")
    speed: float = setting(k.NOT_NEGATIVE, "1", "Playback speed; 0: as fast as subscribers take it.")
    loop: bool = setting(k.BOOLEAN, "false", "Start again at the end.")
    start_s: float | None = setting(k.NOT_NEGATIVE, None, "Begin this far into each episode.")
    end_s: float | None = setting(k.POSITIVE, None, "Stop this far into each episode.")
    restamp: bool = setting(k.BOOLEAN, "false", "Replace `ts_ns` by the time of publishing.")
    wait_for_subscribers_s: float = setting(k.NOT_NEGATIVE, "0", "Wait this long for every topic to have one.")
    allow_jumps: bool = setting(k.BOOLEAN, "false", "Allow what makes a commanded target jump.")

    def __post_init__(self) -> None:
        if self.end_s is not None and self.end_s <= (self.start_s or 0):
            raise DataError(f"END_S={self.end_s:g} must be above START_S={self.start_s:g}")


@dataclass(frozen=True)
class KeyboardSettings(NodeSettings):
    """hex-flow-data-keyboard: publishes the letters typed in its terminal on `teleop_keyboard`."""

    rate_hz: float = setting(k.POSITIVE, "100", "How often the state of the keys is published.")


@dataclass(frozen=True)
class PolicySettings(NodeSettings):
    """hex-flow-data-policy: runs a policy during each take of a recorder."""

    policy: str | None = setting(k.TEXT, None, "`FILE.py:NAME`, `MODULE:NAME`, `ws://HOST:PORT` or a LeRobot folder.")
    policy_recipe: Path | None = setting(k.PATH, None, "The `recipe.yml` of the set that it was trained on.")
    policy_send: bool = setting(k.BOOLEAN, "false", "Command the robot; else only propose.")
    policy_steps: int | None = setting(k.integer(1, 1_000_000), None, "Use this many steps of each chunk.")
    policy_keys: dict[str, str] = setting(k.TEXT_MAP, "{}", "A `ws://` server's name → the feature that it gets.")
    policy_timeout_s: float = setting(k.POSITIVE, "2", "An answer that takes longer fails the take.")


GROUP_OF_COMMAND: dict[str, type[NodeSettings]] = {
    "hex-flow-data-record": RecordSettings,
    "hex-flow-data-record-test": RecordTestSettings,
    "hex-flow-data-replay": ReplaySettings,
    "hex-flow-data-keyboard": KeyboardSettings,
    "hex-flow-data-policy": PolicySettings,
}
