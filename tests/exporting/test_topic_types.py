import numpy as np
import pytest

from hex_flow_node_data import Episode
from tests.support import wire
from tests.support.datasets import number_in, painted
from tests.support.processes import cli


@pytest.fixture
def source(desk):
    """A camera that is recorded as opaque bytes, a gripper as a pose, and JSON as bytes."""
    desk.recorder(("side_rgb", "gripper_state", "wrist"))
    desk.toggle(True)
    for number in range(5):
        desk.put("side_rgb", wire.image(number + 1, painted(number)))
        desk.put("gripper_state", wire.message("HexGripState", ts_ns=number + 1, jnt_pos=[number], jnt_vel=[0]))
        desk.put("wrist", b'{"force": [%d, 2, 3]}' % number)
    desk.put("side_rgb", b"noise")
    desk.toggle(False)
    return desk.episode().path


def test_topics_that_were_recorded_under_a_wrong_type_are_decoded_afterwards(source, tmp_path):
    def run(types):
        return cli("export", source, tmp_path / "set", "--format", "mcap", "--topic-types", types)

    assert run("side_rbg=HexImgSimple").is_refusal("did you mean 'side_rgb'")
    assert run("side_rgb=HexImage").is_refusal("--topic-types", "HexImgSimple")
    assert run("gripper_state=HexGripState,wrist=HexArmState").is_refusal("no message of wrist")
    assert (
        "1 messages of side_rgb stay malformed"
        in run("side_rgb=HexImgSimple,gripper_state=HexGripState,wrist=json").err
    )
    episode = Episode(tmp_path / "set" / source.name)
    assert [number_in(pixels) for pixels in episode.images("side_rgb")] == list(range(5))
    assert episode.arrays("gripper_state")["jnt_pos"].ravel().tolist() == list(range(5))
    assert np.array_equal(episode.arrays("wrist")["force"][4], [4, 2, 3])
    assert {name: (topic.count, topic.malformed) for name, topic in episode.topics.items()} == {
        "gripper_state": (5, 0),
        "side_rgb": (5, 1),
        "wrist": (5, 0),
    }
