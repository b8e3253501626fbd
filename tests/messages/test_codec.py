import json
import math
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hex_flow_node_data.errors import DataError, MalformedError
from hex_flow_node_data.messages.flatbuffers.codec import Codec
from hex_flow_node_data.messages.flatbuffers.reflection import parse_schema
from hex_flow_node_data.messages.json.documents import from_json
from hex_flow_node_data.messages.stored import StateEncoder
from hex_flow_node_data.messages.topics import builtin_codec, builtin_table, resolve_topics, table_name_for
from tests.fuzz.targets import check_payload
from tests.support import wire
from tests.support.processes import DATA

PAYLOADS = {path.stem: path.read_bytes() for path in sorted((DATA / "payloads").glob("*.bin"))}
SMALL = [payload for payload in PAYLOADS.values() if len(payload) < 1000]
CUSTOM = parse_schema((DATA / "schemas/wrench.bfbs").read_bytes())
WRENCH = {
    "ts_ns": 5,
    "force": {"x": 1.0, "y": 2.0, "z": 3.0},
    "frame": "wrist é",
    "taxels": (0.5, 0.25),
    "contacts": [{"link": "tip", "at": {"x": 0.0, "y": 0.5, "z": 1.0}}],
    "path": [{"x": 4.0, "y": 5.0, "z": 6.0}],
    "tags": ["a", "b"],
    "gain": 1.5,
}


def as_json(table, payload):
    encoded = StateEncoder(builtin_table(table), "json").encode(payload)
    return json.loads(encoded.data), encoded.raw is None


def test_a_captured_command_decodes_to_the_test_nodes_constants():
    values = builtin_codec("HexArmCtrl").decode(PAYLOADS["left_arm_ctrl"])
    assert values["jnt_pos"] == (0, -1.5, 3.0, 0.07, 0, 0)
    assert (values["ctrl_mode"], values["lim_err"]) == (2, 0.03)
    assert "jnt_vel" not in values


@pytest.mark.parametrize("name", PAYLOADS)
def test_captured_payloads_survive_encoding_again(name):
    codec = builtin_codec(table_name_for(name))
    values = codec.decode(PAYLOADS[name])
    assert codec.decode(codec.encode(values)) == values
    assert codec.decode(codec.restamp(PAYLOADS[name], 77)) == values | {"ts_ns": 77}


def test_two_layouts_of_one_length_are_told_apart():
    codec = Codec(builtin_table("HexGripState"))
    a, b = (wire.message("HexGripState", jnt_pos=[1.0], **{name: [2.0]}) for name in ("jnt_vel", "jnt_eff"))
    b, a = b.ljust(len(a), b"\0"), a.ljust(len(b), b"\0")
    assert [set(codec.decode(payload)) - {"ts_ns", "jnt_pos"} for payload in (a, b, a)] == [
        {"jnt_vel"},
        {"jnt_eff"},
        {"jnt_vel"},
    ]


@pytest.mark.parametrize(
    ("payload", "table"),
    [
        ("obj_pose", "HexArmState"),
        ("left_arm_ctrl", "HexArmState"),
        ("head_color", "HexArmState"),
        ("record", "HexGripState"),
        ("left_arm_state", "HexPoseState"),
        ("left_arm_state", "HexArmCtrl"),
        ("left_grip_state", "HexGripCtrl"),
        ("left_arm_state", "HexBool"),
    ],
)
def test_a_message_of_another_table_is_malformed(payload, table):
    with pytest.raises(MalformedError, match=f"not a {table}"):
        builtin_codec(table).decode(PAYLOADS[payload])


def test_a_mit_command_is_no_state():
    with pytest.raises(MalformedError):
        mit = wire.message("HexArmCtrl", jnt_pos=[0.0] * 6, mit_kp=[1.0] * 6)
        builtin_codec("HexArmState").decode(mit)


def test_a_huge_length_is_refused_without_being_allocated():
    payload = wire.message("HexFloat64Array", data=[1.5]).replace(
        struct.pack("<Id", 1, 1.5), struct.pack("<Id", 2**31, 1.5)
    )
    with pytest.raises(MalformedError, match="claims 2147483648 elements"):
        builtin_codec("HexFloat64Array").decode(payload)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8), st.integers(-(2**63), 2**63 - 1)
)
def test_json_keeps_every_bit(values, ts_ns):
    encoded = StateEncoder(builtin_table("HexGripState"), "json").encode(
        wire.message("HexGripState", ts_ns=ts_ns, jnt_pos=values)
    )
    assert encoded.raw is None
    assert repr(from_json(encoded.data)) == repr({"jnt_pos": values, "ts_ns": ts_ns})


def test_absent_vectors_of_a_state_are_zero_filled_and_named():
    document, _ = as_json("HexArmState", wire.message("HexArmState", ts_ns=1_500_000_000, jnt_pos=[1.0, 2.0]))
    assert document["timestamp"] == {"sec": 1, "nsec": 500_000_000}
    assert (document["jnt_vel"], document["pose_quat"]) == ([0, 0], [0, 0, 0, 0])
    assert document["absent"] == ["jnt_vel", "jnt_eff", "pose_pos", "pose_quat"]


def test_nan_fits_json_but_infinity_and_unknown_fields_do_not():
    document, whole = as_json("HexGripState", wire.message("HexGripState", jnt_pos=[math.nan]))
    assert (document["jnt_pos"], whole) == ([None], True)
    assert not as_json("HexGripState", wire.message("HexGripState", jnt_pos=[math.inf]))[1]
    assert not as_json("HexGripState", PAYLOADS["left_arm_state"])[1]


def test_a_new_table_needs_no_code():
    codec = Codec(CUSTOM)
    assert codec.decode(codec.encode(WRENCH)) == WRENCH
    assert codec.decode(codec.encode({"ts_ns": 1})) == {"ts_ns": 1, "gain": 2.5}


@settings(max_examples=400)
@given(
    st.sampled_from([*SMALL, Codec(CUSTOM).encode(WRENCH)]),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4),
    st.integers(0, 600),
)
@pytest.mark.slow
def test_damaged_payloads_decode_or_are_malformed(payload, edits, length):
    damaged = bytearray(payload)
    for position, value in edits:
        damaged[position % len(damaged)] = value
    check_payload(bytes(damaged[:length]))


def test_names_choose_tables():
    expected = {
        "left_arm_state": "HexArmState",
        "arm_state_raw_state": "HexArmState",
        "grip_state": "HexGripState",
        "base_jnt_state": "HexJntState",
        "obj_state": "HexPoseState",
        "obj_pose": "HexPoseState",
        "arm_state_color": "HexImgSimple",
        "left_grip_ctrl": "HexGripCtrl",
        "keys": "HexTeleopKeyboard",
        "left_grip_joy": "HexTeleopHello",
        "joy": "HexTeleopJoy",
        "grip_led_ctrl": None,
    }
    assert {name: table_name_for(name) for name in expected} == expected


def test_topic_types_win_and_mistakes_are_named():
    topics = resolve_topics({"a_state": "a", "b": "b"}, {"a_state": "HexString", "b": "Wrench"}, DATA / "schemas")
    assert [topic.table.name for topic in topics] == ["HexString", "Wrench"]
    with pytest.raises(DataError, match="unknown table 'Nope'"):
        resolve_topics({"a": "a"}, {"a": "Nope"})
    with pytest.raises(DataError, match="reserved for a side channel"):
        resolve_topics({"a": "a", "a/raw": "b"})
