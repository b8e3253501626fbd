import inspect

import pytest

import hex_flow_node_data as api
from hex_flow_node_data.settings.declare import declared
from hex_flow_node_data.settings.nodes import GROUP_OF_COMMAND, RecordSettings, RecordTestSettings, ReplaySettings
from hex_flow_node_data.settings.spelling import read_settings

ORDINARY = """PATH HOME PWD OLDPWD SHELL TERM COLORTERM LS_COLORS NO_COLOR FORCE_COLOR LANG USER LOGNAME TMPDIR DISPLAY
PYTHONPATH LD_LIBRARY_PATH MANPATH XDG_DATA_DIRS XDG_RUNTIME_DIR SSH_AUTH_SOCK RUST_BACKTRACE RUST_LOG_STYLE RUSTUP_HOME
ZENOH_RUNTIME ZENOH_CONFIG_OVERRIDE ZENOH_SESSION_CONFIG_URI ROS_DISTRO ROS_DOMAIN_ID ROS_LOG_DIR AMENT_PREFIX_PATH
MUJOCO_GL HEADLESS HEAD_CAM_TYPE SEN_TS TASK_ID SLURM_TASK_PID START_TIME ARM_CLIENT_ID ALARM_MODE SWARM_MODE DEBUG_MODE
HISTCONTROL GSETTINGS_SCHEMA_DIR ECS_CONTAINER_METADATA_URI FOXGLOVE_API_KEY HEX_PEERS CI _ HOST PORT MODE ARM_IP
RECORD_PATH MCAP_PATH RATE_HZ""".split()  # noqa: SIM905


@pytest.mark.parametrize("group", GROUP_OF_COMMAND.values())
def test_ordinary_variables_and_other_nodes_settings_raise_no_alarm(group):
    reading = read_settings(group, dict.fromkeys(ORDINARY, "1"))
    assert reading.warnings == []
    assert getattr(reading.settings, "arm_ctrl_mode", "pos") == "pos"


@pytest.mark.parametrize(
    ("group", "typed", "meant"),
    [
        (RecordSettings, "PREROLL_S", "PRE_ROLL_S"),
        (RecordSettings, "PRE_ROLL_SECONDS", "PRE_ROLL_S"),
        (RecordSettings, "RECORD_DIR", "RECORD_PATH"),
        (RecordSettings, "record_path", "RECORD_PATH"),
        (RecordSettings, "RECROD_PATH", "RECORD_PATH"),
        (RecordSettings, "ENABLE_FOXGLOVE", "FOXGLOVE_ENABLE"),
        (RecordSettings, "START_COUNT", "START_CNT"),
        (RecordSettings, "Task", "TASK"),
        (RecordSettings, "ROS_TOPICS", "ROS2_TOPICS"),
        (ReplaySettings, "ENABLE_COLOUR", "ENABLE_COLOR"),
        (ReplaySettings, "MCAP_FILE", "MCAP_PATH"),
        (RecordTestSettings, "RATE", "RATE_HZ"),
    ],
)
def test_a_near_miss_is_named_with_the_right_name(group, typed, meant):
    assert read_settings(group, {typed: "1"}).warnings == [
        f"{typed} is not a setting and is ignored; did you mean {meant}?"
    ]


@pytest.mark.parametrize(
    "environ",
    [{"GRIP_CTRL_MODE": value} for value in ("", " ", "~", "null", "NULL")]
    + [{"ARM_CTRL_MODE": "pos", "HEX_FLOW_REMAP": '{"ARM_CTRL_MODE": "none"}'}]
    + [{"env": '{"ARM_CTRL_MODE": "none"}'}, {"settings": '{"rate": 5, "test": {"grip_ctrl_mode": null}}'}]
    + [
        {"ARM_CTRL_MODE": "pos", name: "none"}
        for name in (
            *("arm_ctrl_mode", "armCtrlMode", "arm-ctrl-mode", "ARM_CTRL_MODE ", "ARM_CTRL_MODE:none", "ARM_CRTL_MDOE"),
            *(
                "ARM_CONTROL_MODE",
                "ARM_MODE",
                "ARM_CTRL",
                "CTRL_MODE",
                "LEFT_ARM_CTRL_MODE",
                "GRIPPER_MODE",
                "\u0410RM_CTRL_MODE",
            ),
        )
    ],
    ids=str,
)
def test_any_doubt_about_a_control_mode_turns_all_commands_off(environ):
    reading = read_settings(RecordTestSettings, environ)
    assert (reading.settings.arm_ctrl_mode, reading.settings.grip_ctrl_mode) == ("none", "none")
    (warning,) = reading.warnings
    assert "_CTRL_MODE" in warning and "no command" in warning


@pytest.mark.parametrize(
    "helper", [api.default_data_record_node, api.default_data_record_test_node, api.default_data_replay_node]
)
def test_a_helper_hands_on_each_of_its_settings(helper, monkeypatch):
    monkeypatch.setattr("hex_flow_node_data.settings.declare.load", lambda *_: None)
    names = declared(GROUP_OF_COMMAND[helper().to_dict()["run"]]).keys() & inspect.signature(helper).parameters
    assert helper(**{name: name for name in names}).get_env_dict() == {name.upper(): name for name in names}
