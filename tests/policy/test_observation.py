"""What a policy sees live is what it was trained on."""

import numpy as np
import pytest

from hex_flow_node_data import Samples
from tests.support.rollouts import POLICIES, load_all, replay_to, start_run, turning_episode, write_recipe

RECIPE = {
    "max_hold_s": 100,  # the replay ends, and the take goes on
    "cameras": {"head": {"topic": "head_color", "crop": [8, 4, 40, 30], "size": [16, 12]}},
    "features": {"observation.state": ["arm_state.jnt_pos.2", "arm_state.jnt_pos.0", "arm_state.pose_quat"]},
}


@pytest.mark.slow
def test_a_replayed_episode_gives_the_observations_of_its_rows(desk, tmp_path):
    takes = [turning_episode(tmp_path / "set", sign) for sign in (1, -1)]
    samples, recipe = Samples(takes, RECIPE), write_recipe(tmp_path / "recipe.yml", takes, RECIPE)
    rows = [samples[index] for index in range(samples.episode_ends[0], len(samples))]
    assert rows[0]["observation.state"][2] > 0.9 > 0 > rows[-1]["observation.state"][2], "it turns past the set's side"
    run = start_run(desk, recipe, "--task", "turn", policy=f"{POLICIES}:keep", SEEN=tmp_path / "seen", WIDTH=6)
    replay_to(desk, run, takes[1])

    _, _, *seen = load_all(tmp_path / "seen")  # two calls warm it up
    by_picture = {row["observation.images.head"].tobytes(): row for row in rows}
    assert len(by_picture) == len(rows) and len(seen) > len(rows) / 4
    for topics, features in seen:
        row = by_picture[features["observation.images.head"].tobytes()]
        assert features["observation.state"].dtype == np.float32 and features["task"] == "turn"
        assert features["observation.state"].tolist() == row["observation.state"].tolist()
        assert np.allclose(topics["arm_state"]["pose_quat"], row["observation.state"][2:])
        assert topics["head_color"].shape == (48, 64, 3)
    assert seen[-1][1]["observation.state"][2] < 0
