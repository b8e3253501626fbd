import numpy as np
import pytest

from hex_flow_node_data.samples.stillness import auto_trim, moving_span
from tests.support import wire
from tests.support.datasets import as_drafted
from tests.support.episodes import START_NS, colour, stream, write_episode


def reach(seconds):
    """Still until 2 s, and again from 5 s."""
    return (1 - np.cos(np.pi * np.clip((seconds - 2) / 3, 0, 1))) / 2


def arm(disturb=lambda *_: 0, travel=reach, hz=100, **fields):
    random = np.random.default_rng(0)

    def state(number, ts_ns):
        joints = np.array([1.0, 0.3, 0, 0, 0, 0]) * travel((ts_ns - START_NS) / 1e9) + disturb(number, random)
        extra = {name: make(number) for name, make in fields.items()}
        return wire.message("HexArmState", ts_ns=ts_ns, jnt_pos=joints, jnt_eff=random.normal(0, 1, 6), **extra)

    return stream("left_arm_state", state, hz, 8)


def grip(*moments):
    times = [(START_NS + round(seconds * 1e9), value) for seconds, value in moments]
    return [("left_grip_ctrl", t, wire.message("HexGripCtrl", ts_ns=t, jnt_pos=[value])) for t, value in times]


DISTURBANCES = {
    "clean": lambda *_: 0,
    "noise": lambda _, random: random.normal(0, 0.005, 6),
    "encoder flicker": lambda _, random: 0.0015 * (random.random(6) < 0.05),
    "glitches": lambda number, _: 0.5 * (number % 90 == 0),
    "unknown values": lambda number, _: np.nan if number % 50 == 0 else 0,
}


@pytest.mark.parametrize("name", DISTURBANCES)
def test_the_trim_keeps_all_of_the_movement_and_little_else(tmp_path, name):
    start_s, end_s = auto_trim(as_drafted(write_episode(tmp_path, arm(DISTURBANCES[name]))))
    assert 1.5 <= start_s <= 2 and 5 <= end_s <= 5.5


@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_still_arm_has_no_span(tmp_path, name):
    messages = arm(DISTURBANCES[name], lambda _: 0, pose_quat=lambda number: [(-1.0) ** (number // 70), 0, 0, 0])
    assert moving_span(as_drafted(write_episode(tmp_path, messages + grip((0.1, 0.04), (6, 0.04))))) is None


def test_a_command_that_is_sent_on_change_counts_when_it_is_sent(tmp_path):
    span = moving_span(as_drafted(write_episode(tmp_path, arm() + grip((0, 0.04), (1, 0.0), (6.5, 0.04)))))
    assert span == pytest.approx((1, 6.5), abs=0.01)
    assert moving_span(as_drafted(write_episode(tmp_path, arm() + grip((7, 0.0))))).end_s == pytest.approx(7, abs=0.01)


@pytest.mark.parametrize("travel", [lambda s: 0.05 * s, lambda s: np.sin(3 * s)], ids=["slow", "swinging"])
def test_an_arm_that_never_rests_loses_nothing(tmp_path, travel):
    episode = as_drafted(write_episode(tmp_path, arm(travel=travel, hz=30)))
    assert auto_trim(episode) == [0, episode.reader.duration_s]


def test_cameras_alone_tell_nothing(tmp_path):
    assert moving_span(as_drafted(write_episode(tmp_path, stream("head_color", colour, 10, 1)))) is None
