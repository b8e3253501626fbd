import numpy as np
import pytest

from hex_flow_node_data import DataError, Samples, evaluate
from tests.support.arm import demonstrate
from tests.support.openpi import serving
from tests.support.processes import free_port

MEMORY = """
class Policy:
    def reset(self):
        self.rows = 0
    def __call__(self, observation):
        self.rows += 1
        return [self.rows] * 4
policy = Policy()
"""


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    demonstrate(folder, 1), demonstrate(folder, 1.2)
    return folder


def test_a_policy_in_a_file_is_reset_for_each_episode(takes, tmp_path):
    (tmp_path / "with_memory.py").write_text(MEMORY)
    result = evaluate(takes, f"{tmp_path}/with_memory.py:policy")
    assert result.predicted[:, 0].tolist() == [
        n + 1 for count in np.bincount(result.episode_index) for n in range(count)
    ]


def test_a_server_gets_the_rows_under_its_own_names(takes):
    requests, row = [], Samples(takes)[0]
    keys = {"observation/state": "observation.state", "images.cam_high": "observation.images.head_color:chw"}
    with serving(lambda request: requests.append(request) or [request["observation/state"]] * 2) as url:
        result = evaluate(takes, url, keys=keys)
    assert requests[0].keys() == {"observation/state", "images", "prompt"}
    assert np.array_equal(requests[0]["images"]["cam_high"], row["observation.images.head_color"].transpose(2, 0, 1))
    assert np.array_equal(result.predicted[0], row["observation.state"]) and result.chunk_error.shape[1] == 2


def test_the_error_of_a_server_is_one_line(takes):
    with serving(lambda request: request["state"]) as url:
        with pytest.raises(DataError, match=r"^the policy's server failed: KeyError: 'state'$"):
            evaluate(takes, url)
        with pytest.raises(DataError, match=r"did you mean 'observation\.state'"):
            evaluate(takes, url, keys={"state": "observation.stat"})


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("act", "expected FILE.py:NAME"),
        ("absent.py:act", "does not exist"),
        ("absent_module:act", "is not installed"),
        ("tests.support.policies:STEPS", "must be a function"),
        ("tests.support.policies:Act", "must be a function"),
        ("{takes}", "no LeRobot checkpoint"),
        ("ws://127.0.0.1:{port}", "does not answer"),
    ],
)
def test_a_policy_that_cannot_be_loaded_is_named(takes, policy, words):
    with pytest.raises(DataError, match=words):
        evaluate(takes, policy.format(takes=takes, port=free_port()))
