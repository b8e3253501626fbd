import json

import numpy as np
import pytest

from hex_flow_node_data import DataError, encode
from hex_flow_node_data.messages.json.topics import JsonEncoder, to_wire
from hex_flow_node_data.messages.topics import builtin_codec, resolve_topics


def test_arrays_and_the_names_of_enums_are_taken():
    payload = encode("HexArmCtrl", ts_ns=np.int64(7), ctrl_mode="pos", jnt_pos=np.float32([0.5, 2]), jnt_vel=None)
    values = builtin_codec("HexArmCtrl").decode(payload)
    assert values == {"ts_ns": 7, "ctrl_mode": 2, "jnt_pos": (0.5, 2.0), "lim_err": 0.0}
    depth = np.arange(6, dtype=np.uint16).reshape(2, 3) * 1000
    image = encode("HexImgSimple", encoding="mono16", width=3, height=2, data=depth)
    assert builtin_codec("HexImgSimple").decode(image)["data"] == depth.tobytes()


@pytest.mark.parametrize(
    ("table", "values", "words"),
    [
        ("HexArmStat", {}, "did you mean 'HexArmState'"),
        ("HexArmState", {"joint_pos": [1]}, "did you mean 'jnt_pos'"),
        ("HexArmState", {"jnt_pos": 1.0}, "jnt_pos must be a list of numbers, not 1.0"),
        ("HexArmState", {"jnt_pos": ["1"]}, "jnt_pos must be a list of numbers"),
        ("HexArmState", {"jnt_pos": [[1], [2, 3]]}, "jnt_pos must be a list of numbers"),
        ("HexArmState", {"jnt_pos": [1], "ts_ns": 1.5}, "ts_ns must be a whole number"),
        ("HexArmState", {"jnt_pos": [1], "ts_ns": 2**63}, "ts_ns must be a whole number"),
        ("HexArmState", {"jnt_pos": [1], "pose_quat": [1, 0, 0]}, "pose_quat has 3 values, not 4"),
        ("HexArmState", {"ts_ns": 1}, "it has no jnt_pos"),
        ("HexArmCtrl", {"jnt_pos": [1]}, "needs a ctrl_mode: one of mit, comp, pos"),
        ("HexArmCtrl", {"ctrl_mode": "position"}, "ctrl_mode must be one of mit"),
        ("HexArmCtrl", {"ctrl_mode": False}, "ctrl_mode must be one of mit"),
        ("HexArmCtrl", {"ctrl_mode": 9}, "ctrl_mode cannot be 9"),
        ("HexBool", {"data": "no"}, "true or false"),
        ("HexString", {"data": 5}, "must be text"),
        ("HexImgSimple", {"width": 2, "height": 2, "data": bytes(5)}, "needs 12 bytes"),
    ],
)
def test_a_mistake_is_named(table, values, words):
    with pytest.raises(DataError, match=words):
        encode(table, **values)


@pytest.mark.parametrize("document", [{"ts_ns": 5, "a": {"b": [1.5]}}, {"timestamp": 1.5}, [1, 2], 3.5, "text"])
def test_a_json_topic_gives_its_documents_back(document):
    (spec,) = resolve_topics({"force": "force"}, {"force": "json"})
    encoder = JsonEncoder(spec)
    assert json.loads(to_wire(encoder.encode(json.dumps(document).encode()).data)) == document
    assert encoder.spec.stamped == ("ts_ns" in str(document))
