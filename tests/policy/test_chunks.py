import numpy as np
import pytest

from hex_flow_node_data.policy.chunks import Chunks

FPS = 20


def simulate(length, answer_ms, steps=None, stall=(0, 0)):
    """A policy that counts on from the steps sent so far. Gives (time in ms, action, chunk) of each step."""
    chunks, sent, answer = Chunks(FPS, steps, answer_ms / 1000, 0), [], None
    for now_ms in (ms for ms in range(5000) if not stall[0] <= ms < stall[1]):
        if answer and now_ms >= answer[0]:
            chunks.add(answer[1], ("camera", answer[0]), now_ms / 1000)
            answer = None
        if step := chunks.pop(now_ms / 1000 + 1e-9):
            sent.append((now_ms, step.action[0], step.link[1]))
            chunks.sent(now_ms / 1000)
        if now_ms / 1000 >= chunks.ask_s:
            chunks.ask(now_ms / 1000)
            answer = now_ms + answer_ms, len(sent) + np.arange(length)[:, None]
    return np.array(sent).T


@pytest.mark.parametrize(("length", "answer_ms", "steps"), [(1, 10, None), (20, 200, None), (50, 200, 8), (10, 5, 1)])
def test_chunks_follow_each_other_with_no_pause_and_no_step_back(length, answer_ms, steps):
    times, actions, links = simulate(length, answer_ms, steps)
    assert set(np.diff(times)) == {1000 / FPS} and len(times) > 90
    assert actions.tolist() == list(range(len(actions)))
    if steps:
        assert set(np.unique(links, return_counts=True)[1][:-1]) == {steps}


@pytest.mark.parametrize(("length", "answer_ms"), [(1, 120), (4, 400)])
def test_a_slow_policy_makes_pauses_but_loses_no_step(length, answer_ms):
    times, actions, _ = simulate(length, answer_ms)
    assert np.diff(times).min() >= 1000 / FPS and np.diff(times).max() > 1000 / FPS
    assert actions.tolist() == list(range(len(actions)))


def test_a_stall_is_not_made_up_in_a_burst():
    times, _, _ = simulate(40, 10, stall=(500, 900))
    assert np.diff(times).min() == pytest.approx(1000 / FPS, abs=1)


def test_a_step_that_was_held_up_on_its_way_is_not_followed_at_once():
    chunks = Chunks(FPS, None, 0.01, 0)
    chunks.ask(0)
    chunks.add(np.zeros((4, 1)), None, 0)
    assert chunks.pop(0)
    chunks.sent(0.2)
    assert not chunks.pop(0.24) and chunks.pop(0.25)
