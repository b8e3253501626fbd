import numpy as np
import pytest

from hex_flow_node_data import DataError, Episode, evaluate, lineage
from tests.support import wire
from tests.support.episodes import START_NS, colour, desk_messages, moving_state, stream, write_episode


def numbered_commands(link):
    """Command n is sent 50 ms after frame n, so after frame n + 1, and holds the value n."""
    items = stream("left_arm_ctrl", lambda n, t: wire.arm_ctrl(t, n), 30, 1, start_s=0.05)
    return (
        [(*item, lineage("head_color", START_NS + round(n / 30 * 1e9))) for n, item in enumerate(items)]
        if link
        else items
    )


def test_frames_keep_residuals_and_show_what_is_unmatched(tmp_path):
    states = stream("left_arm_state", moving_state, 100, 1)
    episode = Episode(write_episode(tmp_path, states[:45] + states[56:] + stream("head_color", colour, 30, 1)))
    frames = episode.frames("head_color")
    assert frames[1].residual_ns == {"head_color": 0, "left_arm_state": -3_333_333}
    assert wire.close_to(frames[1]["head_color"], wire.picture(1))
    assert frames[2]["left_arm_state"]["ts_ns"] == START_NS + 70_000_000
    assert episode.frames("head_color", rule="previous")[2]["left_arm_state"]["ts_ns"] == START_NS + 60_000_000
    assert (frames[15]["left_arm_state"], frames[15].unmatched) == (None, {"left_arm_state": "too_far"})
    assert np.diff(episode.frames(10).time_ns).tolist() == [100_000_000] * 9
    assert "recorder's clock" in frames.conversions["head_color"] and not frames.degraded


def test_the_error_is_given_for_each_joint_and_frame(tmp_path):
    states = stream("left_arm_state", moving_state, 100, 1)
    messages = states[9:] + stream("head_color", colour, 30, 1) + numbered_commands(link=True)

    def policy(observation):
        assert observation.keys() == {"head_color", "left_arm_state"}
        return round((observation["left_arm_state"]["ts_ns"] - START_NS) * 30e-9) + np.arange(6) / 10

    result = evaluate(write_episode(tmp_path, messages), policy)
    assert (result.left_out, result.error.shape, len(result.time_s)) == (3, (27, 6), 27)
    assert result.mae == pytest.approx(np.arange(6) / 10) and result.rmse == pytest.approx(result.mae)
    assert result.names[5] == "left_arm_ctrl.jnt_pos.5"


def test_without_lineage_the_command_is_the_one_in_force_at_the_next_frame(tmp_path):
    path = write_episode(tmp_path, stream("head_color", colour, 30, 1) + numbered_commands(link=False))
    result = evaluate(path, lambda _: {"left_arm_ctrl": np.zeros(6)})
    assert (result.left_out, result.recorded[:, 0].tolist()) == (1, list(range(29)))


def test_a_wrong_answer_or_no_commands_is_one_clear_error(tmp_path):
    with pytest.raises(DataError, match="returned 2 values"):
        evaluate(write_episode(tmp_path, desk_messages()), lambda _: [1, 2])
    with pytest.raises(DataError, match="no recorded commands"):
        evaluate(write_episode(tmp_path, stream("head_color", colour, 30, 1)), lambda _: [1])


def test_a_policy_may_answer_in_the_same_array_each_time(episode_path):
    answer = np.zeros(6)

    def policy(observation):
        answer[:] = observation["left_arm_state"]["jnt_pos"]
        return answer

    assert evaluate(episode_path, policy, actions="left_arm_ctrl").mae.max() < 0.06
