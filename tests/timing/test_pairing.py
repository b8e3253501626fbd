import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hex_flow_node_data import DataError, pair

MS = 1_000_000


def test_a_frame_pairs_with_the_nearer_state():
    result = pair([10_040 * MS], [10_028 * MS, 10_061 * MS], 15 * MS)
    assert (result.index[0], result.residual_ns[0], result.candidates[0]) == (0, -12 * MS, 1)


def test_the_tolerance_is_inclusive_and_a_tie_goes_to_the_earlier():
    assert pair([100], [115, 85], 15).index.tolist() == [1]
    assert pair([100], [115, 85], 14).index.tolist() == [-1]


def test_an_unmatched_sample_keeps_its_reason():
    assert pair([0, 150, 200, 900], [100, 200], 10).reason.tolist() == ["before_first", "too_far", "", "after_last"]
    assert pair([1], [], 10).reason.tolist() == ["no_samples"]


def test_nanoseconds_of_unix_time_stay_exact():
    now = 1_800_000_000_123_456_789
    assert pair([now], [now - 2, now + 1], 1).residual_ns.tolist() == [1]


times = st.lists(st.integers(-60, 60), max_size=12)


@given(times, times, st.integers(0, 20), st.sampled_from(["nearest", "previous"]))
def test_every_decision_is_that_of_a_plain_search(reference, other, tolerance, rule):
    result = pair(reference, other, tolerance, rule)
    for row, time in enumerate(reference):
        allowed = [t for t in other if abs(t - time) <= tolerance and (rule == "nearest" or t <= time)]
        assert result.candidates[row] == len(allowed)
        if allowed:
            best = min(allowed, key=lambda t: (abs(t - time), t))
            assert (other[result.index[row]], result.residual_ns[row]) == (best, best - time)
        else:
            assert result.index[row] == -1 and result.reason[row]


@pytest.mark.parametrize("arguments", [([1], [1], -1), ([1], [1], 1, "next"), ([np.nan], [1], 1), ([[1]], [1], 1)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(DataError):
        pair(*arguments)
