import numpy as np
import pytest

from hex_flow_node_data.recording.status import loss
from hex_flow_node_data.recording.status.loss import LossEstimate

STATE_HZ, CAMERA_HZ = 500, 30


def estimates(periods, *, is_camera=False, hz=None):
    """After each second of the stream, and at its end. `periods` are its stamps."""
    rate, running, seen = CAMERA_HZ if is_camera else STATE_HZ, LossEstimate(is_camera=is_camera, hz=hz), []
    stamps = (np.asarray(periods) * 1e9 / rate).astype(np.int64).tolist()
    for first in range(0, len(stamps), rate):
        running.stamps += stamps[first : first + rate]
        running.update()
        assert len(running.stamps) < 2300
        seen.append(running.missing)
    running.update(is_final=True)
    return [*seen, running.missing]


def missing(periods, **options):
    return estimates(periods, **options)[-1]


@pytest.mark.parametrize("seed", range(3))
def test_lost_messages_of_a_steady_topic_are_counted(seed):
    random = np.random.default_rng(seed)
    stamps = np.arange(5000) + random.normal(0, 0.03, 5000)
    lost = {*random.choice(np.arange(1, 4999), 100), *range(2000, 2020)}
    assert missing(np.delete(stamps, list(lost))) == len(lost)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("count", "is_camera"), [(600, True), (5000, False)])
def test_twenty_that_are_lost_under_jitter_are_twenty(seed, count, is_camera):
    random = np.random.default_rng(seed)
    stamps = np.arange(count) + random.uniform(-0.3, 0.3, count)
    lost = random.choice(np.arange(10, count - 10), 20, replace=False)
    assert missing(np.delete(stamps, lost), is_camera=is_camera) == 20


def test_a_gap_at_the_seam_of_two_windows_counts_once():
    assert {missing(np.delete(np.arange(4500), lost)) for lost in (*range(1997, 2004), *range(3997, 4004))} == {1}


@pytest.mark.parametrize("seed", range(2))
def test_jitter_bursts_and_pauses_are_at_no_time_taken_for_loss(seed):
    random = np.random.default_rng(seed)
    grid = np.arange(5000.0)
    late = grid + (random.random(5000) < 0.03) * random.uniform(0.5, 4, 5000)
    pauses = np.cumsum((random.random(5000) < 0.02) * random.uniform(60, 300, 5000))
    rhythms = {
        "slight jitter": grid + random.normal(0, 0.08, 5000),
        "heavy jitter": np.sort(grid + random.uniform(-0.45, 0.45, 5000)),
        "a loop that sleeps": np.cumsum(random.uniform(1, 1.7, 5000)),
        "late, then catching up": np.maximum.accumulate(late),
        "in pairs": grid // 2 * 2 + grid % 2 * 0.01,
        "in twenties": grid // 20 * 20 + grid % 20 * 0.01,
        "at random": np.cumsum(random.exponential(1, 5000)),
        "only while it moves": grid + grid // 100 * 300,
        "pauses that end off the beat": grid + pauses + random.normal(0, 0.1, 5000),
        "a clock that starts again": grid % 1700,
        "one stamp": grid * 0,
        "half the rate": np.cumsum(np.where(grid < 2900, 1, 2)),
        "two thirds of the rate": np.cumsum(np.where(grid < 1500, 1, 1.5)),
    }
    assert [name for name, periods in rhythms.items() if any(estimates(periods))] == []


def test_stamps_with_no_rhythm_give_no_estimate_rather_than_zero():
    at_random = np.cumsum(np.random.default_rng(0).exponential(1, 1000))
    assert [missing(periods) for periods in (np.zeros(100), np.arange(5), at_random)] == [None] * 3
    assert missing(np.arange(100)) == 0


def test_a_camera_has_no_reason_to_pause_but_its_clock_may_be_set():
    grid = np.arange(300)
    paused = np.delete(grid, range(100, 160))
    assert (missing(paused, is_camera=True), missing(paused)) == (60, 0)
    assert missing(grid + (grid > 100) * CAMERA_HZ * 86_400, is_camera=True) == 0


def test_a_declared_rate_shows_loss_that_looks_like_a_slower_stream():
    every_other = np.arange(0, 601, 2)
    assert (missing(every_other, is_camera=True), missing(every_other, is_camera=True, hz=CAMERA_HZ)) == (0, 300)
    few = np.flatnonzero(np.random.default_rng(0).random(600) < 0.3)
    assert missing(few, is_camera=True, hz=CAMERA_HZ) == np.ptp(few) + 1 - len(few)


def test_the_period_is_worked_out_rarely_even_while_messages_are_lost(monkeypatch):
    calls, period_ns = [], loss.period_ns
    monkeypatch.setattr(loss, "period_ns", lambda *arguments: calls.append(1) or period_ns(*arguments))
    minute = np.arange(60 * STATE_HZ)
    assert missing(minute[minute % 100 != 50]) == 300
    assert len(calls) <= 5
