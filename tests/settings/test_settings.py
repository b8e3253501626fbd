import inspect
import json
from pathlib import Path

import pytest
from hex_flow_core import NodeConfig

import hex_flow_node_data as api
from hex_flow_node_data.settings.declare import declared, load
from hex_flow_node_data.settings.nodes import RecordSettings, RecordTestSettings, ReplaySettings

HELPERS = {
    RecordSettings: api.default_data_record_node,
    RecordTestSettings: api.default_data_record_test_node,
    ReplaySettings: api.default_data_replay_node,
}


def test_values_are_read_as_people_type_them():
    typed = {
        "FOXGLOVE_ENABLE": " OFF ",
        "START_CNT": "",
        "RECORD_PATH": "~/x",
        "COLOR_CODEC": "PNG",
        "REQUIRED_TOPICS": "a, b",
    }
    settings = load(RecordSettings, typed | {"RUST_LOG": "zenoh=debug,warn"})
    assert (settings.foxglove_enable, settings.start_cnt, settings.color_codec) == (False, 0, "png")
    assert (settings.record_path, settings.required_topics, settings.rust_log) == (Path.home() / "x", ("a", "b"), 30)


@pytest.mark.parametrize(
    ("variable", "value", "allowed"),
    [
        ("QUEUE_MB", "nan", "above 0"),
        ("JPEG_QUALITY", "101", "1 to 100"),
        ("METADATA", "[1]", "object"),
        ("FOXGLOVE_ENABLE", "2", "true or false"),
    ],
)
def test_a_bad_value_names_the_variable_the_value_and_what_is_allowed(variable, value, allowed):
    with pytest.raises(api.DataError) as error:
        load(RecordSettings, {variable: value})
    assert all(part in str(error.value) for part in (variable, value, allowed))


@pytest.mark.parametrize("group", HELPERS)
def test_every_setting_is_an_argument_of_its_helper(group):
    arguments = inspect.signature(HELPERS[group]).parameters
    assert declared(group).keys() - arguments.keys() == {"hex_flow_node_name", "hex_flow_remap"}
    node = HELPERS[group]()
    assert isinstance(node, NodeConfig)
    assert "build" not in node.to_dict()


def test_helpers_keep_the_published_argument_order_and_pass_new_settings():
    node = api.default_data_record_node(
        "r", "/x", "0.0.0.0", 1, 7, False, True, {"a": "b"}, metadata={"é": 1}, foxglove_enable=False
    )
    assert (node.get_required(), node.get_hidden(), node.get_remap_dict()) == (False, True, {"a": "b"})
    env = node.get_env_dict()
    assert json.loads(env.pop("METADATA")) == {"é": 1}
    assert env == {
        "RECORD_PATH": "/x",
        "FOXGLOVE_HOST": "0.0.0.0",
        "FOXGLOVE_PORT": "1",
        "START_CNT": "7",
        "FOXGLOVE_ENABLE": "false",
    }


def test_the_default_nodes_fit_together():
    recorder, test = (
        api.default_data_record_node().get_remap_dict(),
        api.default_data_record_test_node().get_remap_dict(),
    )
    assert test.pop("keys") == "teleop_keyboard/teleop_keyboard"
    assert test.items() < recorder.items()
    assert recorder["head_depth"] == "mujoco_e3_desktop/head_depth"
    assert api.default_data_replay_node(enable_color=True).get_remap_dict()["head_color"] == "data_replay/head_color"
