"""Untidy bags, as far as their checks and their training rows."""

import numpy as np
import pytest

from hex_flow_node_data import export, import_bag
from tests.support import cases
from tests.support.datasets import rows
from tests.support.processes import cli


@pytest.fixture
def takes(tmp_path):
    def takes(case):
        case(tmp_path / "bag") if callable(case) else cases.write(tmp_path / "bag", case)
        return import_bag(tmp_path / "bag", tmp_path / "takes", task="wave").parent

    return takes


def findings(folder):
    (checked,) = cli("check", folder, "--json").json["episodes"]
    return [finding for finding in checked["findings"] if finding["severity"] != "note"]


def exported(folder, feature, **options):
    summary = export(folder, folder.parent / "set", "lerobot", jobs=1, **options)
    return summary["dimensions"][feature], np.stack(rows(folder.parent / "set")[feature])


def test_two_publishers_leave_no_gap_and_no_nan(takes):
    folder = takes(cases.two_publishers)
    names, states = exported(folder, "observation.state")
    assert not findings(folder) and names[-1] == "joint_states.jnt_pos.finger"
    np.testing.assert_allclose(states[30], [0.1, 1.1, 2.1, 0.02], atol=2e-3)


def test_an_arm_that_dies_on_a_shared_topic_is_an_error(takes):
    assert ("error", "/joint_states") in [(f["severity"], f["topic"]) for f in findings(takes(cases.arm_dies))]


def test_frames_of_tf_are_columns_that_keep_their_values(takes):
    folder = takes(cases.two_frames_on_tf)
    names, states = exported(folder, "observation.state", sensors="/tf")
    assert not [finding for finding in findings(folder) if finding["severity"] == "error"] and len(names) == 14
    assert set(states[:, names.index("tf.tool.translation.0")]) == {0.5}
    assert set(states[:, names.index("tf.marker.translation.0")]) == {2}


def test_a_jog_is_an_action_for_every_joint(takes):
    names, actions = exported(takes(cases.joint_jog), "action")
    assert [name[-2:] for name in names] == cases.NAMES and actions[[10, 50]].tolist() == [[1, 0, 0], [0, 1, 0]]


def test_actions_follow_a_trajectory(takes):
    folder = takes(cases.trajectory)
    _, actions = exported(folder, "action")
    assert not findings(folder)
    np.testing.assert_allclose(actions, cases.pose_at(np.arange(1, 61) / 30).T, atol=1e-3)


def test_messages_with_neither_a_time_nor_a_stamp_add_no_rows(takes):
    zero = -cases.START_NS / 1e9
    early = [(zero, *row[1:]) for row in cases.joints([zero] * 3, at=lambda t: cases.pose_at(0))]
    folder = takes(early + cases.camera() + cases.joints() + cases.commands())
    assert cli("check", folder).code == 0 and len(exported(folder, "action")[1]) == 60
