import itertools

import numpy as np
import pytest

from hex_flow_node_data.timing.rhythm import nominal_rate, period_ns, row_times

PERIOD = 1e9 / 30


def untidy_camera(seed):
    """The beats of the frames that were not lost, their times, and the true period."""
    random = np.random.default_rng(seed)
    count, period = random.integers(60, 900), PERIOD * random.uniform(0.985, 1.03)
    times = np.arange(count) + random.uniform(-1, 1, count) * random.uniform(0, 0.12)
    inner = np.arange(5, count - 15)
    times[inner] += (random.random(len(inner)) < random.uniform(0, 0.2)) * random.uniform(0.3, 0.75, len(inner))
    kept = np.ones(count, bool)
    kept[inner] = random.random(len(inner)) > random.choice([0, 0.02, 0.1])
    for start in random.choice(inner, random.integers(0, 3)):  # a stall, after which the frames come at once
        stalled = slice(start, start + random.integers(2, 8))
        times[stalled] = np.maximum(times[stalled], stalled.stop - 1)
        kept[start - 2 : stalled.stop + 2] = True
    times = np.maximum.accumulate(times) + np.arange(count) * 1e-5
    return np.flatnonzero(kept), np.rint(times[kept] * period).astype(np.int64) + 10**18, period


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_late_and_bunched_frames_add_no_row_and_lose_none_and_a_lost_frame_keeps_its_row(first_seed):
    for seed in range(first_seed, first_seed + 100):
        beats, times, period = untidy_camera(seed)
        assert nominal_rate(1e9 / period_ns(times)) == 30, seed
        rows = row_times(times, 30)
        assert len(rows.time_ns) == beats[-1] + 1, seed
        assert rows.message[rows.message >= 0].tolist() == list(range(len(times))), seed
        assert (np.diff(rows.time_ns) > 0).all(), seed
        assert np.abs(rows.time_ns - rows.time_ns[0] - np.arange(len(rows.time_ns)) * period).max() < 1.15 * period, (
            seed
        )


@pytest.mark.parametrize("overhead_ms", [0.2, 0.6, 1.2])
def test_a_loop_that_sleeps_a_thirtieth_of_a_second_has_30_fps_and_a_row_a_frame(overhead_ms):
    intervals = PERIOD + np.random.default_rng(1).exponential(overhead_ms * 1e6, 600)
    times = np.cumsum(intervals).astype(np.int64)
    assert nominal_rate(1e9 / period_ns(times)) == 30
    assert row_times(times, 30).time_ns.tolist() == times.tolist()


@pytest.mark.parametrize("size", [2, 3, 5])
def test_frames_that_always_come_in_bunches_keep_their_rate_and_their_rows(size):
    numbers = np.arange(300)
    times = ((numbers // size * size) * PERIOD + numbers % size * 1e5).astype(np.int64)
    assert period_ns(times) == pytest.approx(PERIOD, rel=0.005)
    assert row_times(times, 30).message.tolist() == numbers.tolist()


@pytest.mark.parametrize("count", [20, 31, 60, 120])
@pytest.mark.parametrize("every", [2, 3, 7])
def test_frames_that_are_late_in_a_pattern_keep_their_rate_and_their_rows(count, every):
    numbers = np.arange(count)
    for late, first in itertools.product((0.3, 0.5, 0.7, 0.8), (0, 1)):
        times = np.rint((numbers + late * (numbers % every == first)) * PERIOD).astype(np.int64)
        assert nominal_rate(1e9 / period_ns(times)) == 30, (late, first)
        assert row_times(times, 30).message.tolist() == numbers.tolist(), (late, first)


def rows_of(periods):
    times = np.rint(periods * PERIOD).astype(np.int64)
    assert nominal_rate(1e9 / period_ns(times)) == 30
    return row_times(times, 30).message.tolist()


@pytest.mark.parametrize("late", [0.5, 0.85, 0.95])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_late_frames_at_an_end_add_no_row_and_a_loss_there_is_still_seen(late, count):
    numbers = np.arange(60)
    assert rows_of(numbers + late * (numbers >= 60 - count)) == numbers.tolist()
    assert rows_of(numbers + late * (numbers < count)) == numbers.tolist()
    jitter = np.random.default_rng(count).uniform(-0.08, 0.08, 59)
    assert rows_of(np.delete(numbers, -1 - count) + jitter).index(-1) == 59 - count


@pytest.mark.parametrize("size", [2, 3, 4, 6])
@pytest.mark.parametrize("count", [31, 45, 121])
def test_a_take_may_begin_and_end_within_a_bunch_and_lose_a_frame_of_one(size, count):
    for offset in range(size):
        numbers = np.arange(count) + offset
        periods = numbers // size * size + numbers % size * 0.003
        assert rows_of(periods) == list(range(count)), offset
        shown = rows_of(np.delete(periods, count // 2))
        assert (len(shown), shown.count(-1)) == (count, 1), offset


@pytest.mark.parametrize("seed", range(20))
def test_bunches_of_any_size_and_heavy_loss_keep_the_rate(seed):
    random, numbers = np.random.default_rng(seed), np.arange(120)
    ends = np.append(np.flatnonzero(random.random(119) < 0.45), 119)
    assert rows_of(ends[np.searchsorted(ends, numbers)] + numbers * 1e-4) == numbers.tolist()
    kept = (random.random(120) > 0.3) | (numbers % 119 == 0)
    shown = np.array(rows_of((numbers + random.uniform(-0.08, 0.08, 120))[kept]))
    assert (shown >= 0).tolist() == kept.tolist()


@pytest.mark.parametrize(("late", "of"), [(12, 30), (20, 60), (25, 60), (19, 20), (45, 100)])
def test_spells_of_lateness_add_no_row(late, of):
    numbers, random = np.arange(300), np.random.default_rng(late)
    for offset in range(0, of, 7):
        lateness = 0.8 * ((numbers + offset) % of < late) + random.uniform(0, 0.05, 300)
        assert rows_of(numbers + lateness) == numbers.tolist(), offset


@pytest.mark.parametrize("hz", [33.3, 40, 50, 100])
def test_frames_that_a_quicker_loop_stamps_keep_their_rate(hz):
    assert rows_of(np.ceil(np.arange(300) * hz / 30) * 30 / hz) == list(range(300))


@pytest.mark.parametrize("every", [3, 4, 6, 10])
def test_frames_that_are_lost_in_a_pattern_keep_their_rows(every):
    kept = np.arange(120) % every != 1
    assert (np.array(rows_of(np.flatnonzero(kept) * 1.0)) >= 0).tolist() == kept.tolist()


def test_a_camera_at_24_hz_has_24_fps_whatever_its_jitter():
    takes = np.arange(200) * 1e9 / 24 + np.random.default_rng(0).normal(0, 2e5, (20, 200))
    assert {nominal_rate(1e9 / period_ns(times.astype(np.int64))) for times in takes} == {24}


def test_a_frame_that_is_sent_twice_is_one_row():
    times = np.rint(np.arange(90) * PERIOD).astype(np.int64)
    for twice in (3, 40):
        assert row_times(np.insert(times, twice, times[twice]), 30).time_ns.tolist() == times.tolist()


def test_a_camera_that_slows_down_does_not_stretch_time():
    times = np.cumsum([PERIOD] * 900 + [PERIOD * 1.25] * 100).astype(np.int64)
    rows = row_times(times, 30)
    assert len(rows.time_ns) == pytest.approx((times[-1] - times[0]) / PERIOD + 1, abs=1)
    assert np.abs(rows.time_ns - times[0] - np.arange(len(rows.time_ns)) * PERIOD).max() <= 1.001 * PERIOD


@pytest.mark.parametrize("hz, nominal", [(29.0, 30), (31.1, 30), (28.4, 28), (14.6, 15), (7.4, 7), (97, 100), (0.3, 1)])
def test_a_rate_within_4_percent_of_a_usual_one_is_that_rate(hz, nominal):
    assert nominal_rate(hz) == nominal
