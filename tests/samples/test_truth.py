"""Seeded episodes from a known truth, with untidy clocks: every row is right, or the export is refused."""

import numpy as np
import pytest

from hex_flow_node_data import DataError, Samples, lineage
from tests.support import wire
from tests.support.datasets import number_in, painted
from tests.support.episodes import START_NS, write_episode
from tests.support.processes import cli

SECONDS, FPS = 5, 30
CLOCKS = ("own", "offset", "drift", "step", "milliseconds", "microseconds", "slow", "uneven", "fast", "behind")


def episode_from(seed):
    """States and commands hold their time in the robot's world, and a picture its number.

    Also says whether the export must go through, and by how much a right row may be off.
    """
    random, clock = np.random.default_rng(seed), CLOCKS[seed % len(CLOCKS)]
    world_s = np.arange(0, SECONDS + 1, 0.001)
    pace = {"slow": 0.5, "fast": 2}.get(clock, 1) * np.ones(len(world_s))
    if clock == "uneven":
        pace = np.repeat(random.uniform(0.2, 1.2, 20), 300)
        pace[random.integers(len(pace), size=6)] = 0.005  # it stalls for 0.2 s
    host_s = np.cumsum(0.001 / pace)
    is_simulated, behind_s = (pace != 1).any(), random.uniform(0, 0.4)
    offset_s, step_s = random.choice([-1, 1]) * random.uniform(2, 400), random.choice([-30, -0.2, 0.3, 50])
    odd = random.choice(["head_color", "left_arm_state", "left_arm_ctrl"])  # the topic with the untidy clock

    def stamp_ns(name, t):
        host = float(np.interp(t, world_s, host_s))
        if is_simulated:
            return START_NS + round((host if name == "left_arm_ctrl" else t - behind_s) * 1e9)
        seconds = {"offset": host + offset_s, "drift": offset_s + host * 1.0002, "behind": host - 0.25}
        seconds["step"] = host + step_s * (t > 2.4)
        unit = {"milliseconds": 10**6, "microseconds": 10**3}.get(clock, 1) if name == odd else 1
        return (START_NS + round((seconds.get(clock, host) if name == odd else host) * 1e9)) // unit

    def arrival_ns(t, latency_s):
        return START_NS + round((np.interp(t, world_s, host_s) + latency_s + random.exponential(0.0005)) * 1e9)

    loss, hole = random.choice([0, 0.03]), random.choice([None, None, None, "head_color", "left_arm_ctrl"])
    latency_s, linking = random.uniform(0.002, 0.06), random.choice(["none", "single", "chunks"])
    frames_s, messages = np.arange(0, SECONDS, 1 / FPS), []

    def add(name, t, latency_s, make, *link):
        if not (0.3 < t < SECONDS - 0.3 and random.random() < loss) and not (name == hole and 1 < t < 1.8):
            messages.append((name, arrival_ns(t, latency_s), make(stamp_ns(name, t)), *link))

    for number, t in enumerate(frames_s):
        add("head_color", t, latency_s, lambda ts, number=number: wire.image(ts, painted(number)))
    for t in np.arange(0, SECONDS, 0.005):
        add("left_arm_state", t, 0.001, lambda ts, t=t: wire.arm_state(ts, jnt_pos=[t] * 6))
    # A row's action is the time of the next row: a stream has reached it by then, and a policy aims at it.
    if linking == "none":
        for t in np.arange(0, SECONDS + 0.05, 0.005):
            add("left_arm_ctrl", t, 0.001, lambda ts, t=t: wire.arm_ctrl(ts, t))
    for number, t in enumerate(frames_s if linking != "none" else ()):
        seen_s, late_s = (t, 0.045) if linking == "single" else (frames_s[max(number // 5 * 5 - 3, 0)], 0.016)
        link = lineage("head_color", stamp_ns("head_color", seen_s))
        add("left_arm_ctrl", t + late_s, 0.001, lambda ts, t=t: wire.arm_ctrl(ts, t + 1 / FPS), link)
    messages.append(("keys", arrival_ns(1, 0), wire.message("HexTeleopKeyboard", ts_ns=arrival_ns(1, 0))))

    # A camera on another clock is placed by its quickest arrivals, which include its latency. That may
    # shift an action by one of a policy's steps.
    unseen_s = latency_s + 1 / FPS if odd == "head_color" and clock in ("offset", "drift") else 0
    return messages, not hole and clock != "behind", 0.012 + unseen_s, loss


@pytest.mark.parametrize("seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 90))])
def test_every_row_is_right_or_the_export_is_refused_and_check_agrees(tmp_path, seed):
    messages, is_healthy, slack_s, loss = episode_from(seed)
    path = write_episode(tmp_path, messages)
    (verdict,) = cli("check", path, "--json").json["episodes"]
    if not is_healthy:
        with pytest.raises(DataError):
            Samples(path)
        assert verdict["verdict"] != "fit" or verdict["questions"]
        return
    samples = Samples(path)
    assert (verdict["rows"]["count"], verdict["rows"]["fps"], verdict["ok"]) == (len(samples), FPS, True)
    assert len(samples) >= SECONDS * FPS - 3
    items = list(samples)
    frames = np.array([number_in(item["observation.images.head_color"]) for item in items])
    rows_s = (frames[0] + np.arange(len(items))) / FPS
    states, actions = (np.array([item[key][0] for item in items]) for key in ("observation.state", "action"))
    assert np.abs(states - rows_s).max() < slack_s
    # What is lost is stood in for by the message before it.
    for behind_s in (rows_s - frames / FPS, rows_s + 1 / FPS - actions):
        assert np.mean(np.abs(behind_s) > slack_s) <= 4 * loss + 0.01 and np.abs(behind_s).max() < slack_s + 3 / FPS
