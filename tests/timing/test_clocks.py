import numpy as np
import pytest

from hex_flow_node_data.timing.clocks import fit_clock
from hex_flow_node_data.timing.timeline import Stamps, common_timeline

MS, S = 10**6, 10**9


def camera(seconds=60, seed=0):
    """True acquisition times, and arrivals 2 ms or more later."""
    true = 100 * S + (np.arange(seconds * 30) * S) // 30
    return true, true + 2 * MS + np.random.default_rng(seed).exponential(4 * MS, len(true)).astype(np.int64)


@pytest.mark.parametrize("seed", range(5))
def test_stamps_of_the_recorders_clock_are_left_alone(seed):
    true, arrival = camera(seed=seed)
    fit = fit_clock(true, arrival)
    assert fit.clock == "recorder"
    assert (fit.convert(true, arrival) == true).all()


@pytest.mark.parametrize("rate", [1 + 1e-4, 1 - 1e-4, 0.3, 2])
def test_another_clock_is_converted_to_within_the_least_delay(rate):
    true, arrival = camera()
    stamps = ((true - true[0]) * rate).astype(np.int64) + 7 * S
    fit = fit_clock(stamps, arrival)
    assert (fit.clock, fit.steps) == ("other", ())
    assert np.abs(fit.convert(stamps, arrival) - true - 2 * MS).max() < MS
    assert "includes the least transport delay" in fit.describe()


@pytest.mark.parametrize("jump", [-90 * S, -100 * MS, 100 * MS, 5 * S])
def test_a_step_is_found_and_converted_away(jump):
    true, arrival = camera()
    stamps = true + np.where(np.arange(len(true)) >= 900, jump, 0)
    fit = fit_clock(stamps, arrival)
    assert [(step.index, round(step.jump_ns, -7)) for step in fit.steps] == [(900, jump)]
    assert np.abs(fit.convert(stamps, arrival) - true).max() < 3 * MS


def test_a_gap_a_stall_and_one_wild_stamp_are_no_steps():
    true, arrival = camera()
    arrival[300:320] = arrival[320]
    true[700] += 5 * S
    kept = np.r_[0:1000, 1100 : len(true)]
    fit = fit_clock(true[kept], arrival[kept])
    assert (fit.clock, fit.steps) == ("recorder", ())


def test_a_topic_without_stamps_falls_back_to_arrival_and_is_degraded():
    true, arrival = camera()
    timeline = common_timeline({"a": Stamps(0 * true, arrival), "b": Stamps(true, arrival)}, int(arrival[0]))
    assert timeline.degraded == ["a"]
    assert (timeline.times_ns["a"] == arrival).all()


def test_topics_of_one_simulator_are_not_shifted_by_their_different_delays():
    true, arrival = camera()
    topics = {
        "state": Stamps(true // 2, true + MS, False, "sim"),
        "image": Stamps(true // 2, arrival + 300 * MS, False, "sim"),
    }
    times = common_timeline(topics | {"command": Stamps(true, true + MS)}, int(true[0])).times_ns
    assert (times["state"] == times["image"]).all()


@pytest.mark.parametrize("jump, events", [(100 * MS, False), (-90 * S, False), (0, True)])
def test_topics_of_one_clock_stay_together_through_a_step_and_with_events_for_one(jump, events):
    true, arrival = camera()
    stamps = true + 999 * S + np.where(np.arange(len(true)) >= 900, jump, 0)
    topics = {"state": Stamps(stamps, true + MS, False, "a"), "image": Stamps(stamps, arrival + 60 * MS, False, "a")}
    moments = {"image": [(stamps[0], true[0])]} if events else {}
    times = common_timeline(topics | {"command": Stamps(true, true + MS)}, int(true[0]), 0, moments).times_ns
    assert (times["state"] == times["image"]).all()
    assert np.abs(times["state"] - true).max() <= 1.1 * MS


def test_a_topic_without_stamps_is_placed_on_a_fast_simulators_clock():
    true, _ = camera()
    topics = {"state": Stamps(true, true // 50), "note": Stamps(true[[600]] // 50, true[[600]] // 50, True)}
    times = common_timeline(topics, 0).times_ns
    assert (times["state"] == true).all() and times["note"] == true[600]


def test_a_simulator_that_pauses_stays_in_step_with_the_recorders_clock():
    stamps, arrival = camera()
    arrival[900:] += 2 * S
    fit = fit_clock(stamps + 999 * S, arrival)
    assert (fit.steps, fit.speed()) == ((), "ran at 96.8% of real speed on average")
    assert (arrival - fit.convert(stamps + 999 * S, arrival)).max() < 60 * MS


def test_latency_is_not_taken_for_an_offset_because_it_creeps_or_the_clock_steps_later():
    true, arrival = camera(20)
    assert fit_clock(true, arrival + 60 * MS + np.arange(600) * 8000).clock == "recorder"
    stamps = true + np.where(np.arange(600) >= 450, 50 * MS, 0)
    assert np.abs(fit_clock(stamps, arrival + 60 * MS).convert(stamps, arrival) - true).max() < MS
