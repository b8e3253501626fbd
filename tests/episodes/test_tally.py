import pytest

from hex_flow_node_data.episodes.labels.tally import Tally
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import cli


@pytest.mark.parametrize(("successes", "attempts"), [(81, 263), (1, 29), (0, 20), (20, 20)])
def test_from_each_end_of_the_interval_the_count_lies_two_deviations_away(successes, attempts):
    low, high = Tally(success=successes, failure=attempts - successes).interval
    assert 0 <= low < high <= 1
    for rate in (low, high):
        variance = attempts * rate * (1 - rate)
        assert (successes - attempts * rate) ** 2 == pytest.approx(1.96**2 * variance, rel=1e-3, abs=1e-9)


def test_info_counts_a_rescued_take_apart_from_the_successes(tmp_path):
    takes = [("a", "success"), ("a", "success"), ("a", "failure"), ("a", None), ("b", "failure"), (None, None)]
    paths = [
        write_episode(tmp_path, desk_messages(0.2), outcome=outcome, metadata={"policy": policy} if policy else {})
        for policy, outcome in takes
    ]
    for rescued in paths[1:3]:
        assert cli("label", rescued, "--intervention", "0:0.1").code == 0

    a, b, other = cli("info", tmp_path, "--by", "policy", "--json").json["by"]
    assert [a[name] for name in ("value", "success", "assisted", "failure", "unlabelled")] == ["a", 1, 1, 1, 1]
    assert (a["rate"], b["rate"], other["value"], other["interval"]) == (1 / 3, 0, None, None)
    assert "33% (6% to 79%)" in cli("info", tmp_path, "--by", "policy").out
    assert cli("info", tmp_path, "--by", "polcy").is_refusal("did you mean 'policy'")
