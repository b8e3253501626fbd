"""The parts of live ROS 2 recording that need no ROS."""

from importlib.util import find_spec

import pytest

from hex_flow_node_data import DataError, record
from hex_flow_node_data.ros.loss import LossCounter


def lost(numbers, publishers=(1, 1), named=False):
    """`numbers` are words such as a3: the third message of the publisher a."""
    counter = LossCounter(lambda: publishers)
    for word in numbers.split():
        counter.note(int(word[1:]), word[0] if named else None, 0)
    return counter.settle(0)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    "numbers, publishers, expected",
    [
        ("a70 a71 a75 a76 a78", (1, 1), 4),
        ("a5 b900 a6 b901 a9 b905", (2, 2), 5),
        ("a5 b5 a6 a7 b6 b7 b8 a8", (2, 2), 0),
        ("a900 a901 b1 b2 b4", (1, 2), 1),
        ("a1 a2 a5 a3 a6", (1, 1), 1),
    ],
    ids=["joined late", "two publishers", "two that cross", "a restart", "one that is only late"],
)
def test_holes_are_counted_whether_or_not_messages_name_their_publisher(numbers, publishers, expected, named):
    assert lost(numbers, publishers, named) == expected


@pytest.mark.skipif(bool(find_spec("rclpy")), reason="this Python has rclpy")
def test_without_rclpy_one_line_says_to_source_the_set_up(tmp_path):
    with pytest.raises(DataError, match="source your ROS set-up"), record(tmp_path, ros2_topics=["/joint_states"]):
        pass
    assert not list(tmp_path.glob("episode*"))
