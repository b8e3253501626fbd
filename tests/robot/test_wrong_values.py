"""Messages that arrive on time, and that still would make rows wrong; and look-alikes that are healthy."""

import numpy as np
import pytest

from hex_flow_node_data import DataError, Samples, import_bag
from tests.support.cases import floats, point, ticks, write
from tests.support.processes import cli
from tests.support.rigs import NO_STAMP, SIX, T, arm, camera, grip, path_of, state, target

pytestmark = pytest.mark.slow


@pytest.fixture
def takes(tmp_path):
    def takes(*bags):
        for number, messages in enumerate(bags):
            write(tmp_path / f"bag{number}", messages)
            import_bag(tmp_path / f"bag{number}", tmp_path / "takes", task="t")
        return tmp_path / "takes"

    return takes


def late(messages, by):
    return [(t + by(t), *rest) for t, *rest in messages]


def ramp(t):
    return arm(0) + 0.12 * np.clip(t - 0.5, 0, 5)


WRONG = {
    "a camera's queue grows": (lambda: late(camera(), lambda t: 0.04 * t) + state() + target(), "after its stamps"),
    "a state's queue grows": (
        lambda: camera() + late(state(), lambda t: 0.1 * max(t - 4, 0)) + target(),
        "after its stamps",
    ),
    "a camera is over a second late": (lambda: camera(delay=1.2) + state() + target(), "after its stamps"),
    "a leader hangs": (
        lambda: camera() + state() + state("/joint_command", at=lambda t: arm(min(t, 4))),
        "repeats one value from 4.00 s",
    ),
    "zeros in between": (lambda: camera() + target() + state(at=lambda t: arm(t - 0.06) * (not 3 < t < 3.4)), "zeros"),
    "zeros at first": (lambda: camera() + target() + state(at=lambda t: arm(t - 0.06) * (t > 0.3)), "zeros"),
    "a path at 85% of its speed": (
        lambda: [
            *camera(),
            *state(at=lambda t: ramp(0.5 + 0.85 * (t - 0.5))),
            (0.5, "/arm_controller/joint_trajectory", path_of(NO_STAMP, SIX, [point(ramp(6), 5)])),
        ],
        "does not follow",
    ),
}


@pytest.mark.parametrize("case", WRONG)
def test_wrong_rows_stop_an_export(takes, case):
    messages, words = WRONG[case]
    with pytest.raises(DataError, match=words):
        Samples(takes(messages()))


def test_the_draft_believes_stamps_whose_lag_grows(takes):
    folder = takes(WRONG["a state's queue grows"][0]())
    cli("robot", folder)
    states = np.array([row["observation.state"] for row in Samples(folder)])
    np.testing.assert_allclose(states, [arm(t - 0.06) for t in ticks(30, T)], atol=0.01)


def test_a_take_whose_commands_have_another_order_than_the_first_is_refused(takes):
    def take(order):
        return camera() + state() + [floats(t, "/arm/commands", arm(t)[::order]) for t in ticks(50, T)]

    with pytest.raises(DataError, match=r"000002.*follows arm/commands.data.5, and not arm/commands.data.0"):
        Samples(takes(take(1), take(-1)))


def test_a_gripper_that_first_moves_after_the_drafts_takes_needs_a_command(takes):
    def take(closes):
        return camera() + target() + state(names=[*SIX, "finger"], at=lambda t: [*arm(t - 0.06), closes * grip(t)])

    with pytest.raises(DataError, match=r"000006.*no command explains it"):
        Samples(takes(*[take(0)] * 5, take(0.04)))


def wrapping(t):
    return [*arm(t, 5), (0.3 * np.sin(t) * (t < np.pi) + 0.001 * np.sin(90 * t)) % (2 * np.pi) - np.pi]


def from_zero(t):
    return arm(max(t, 1)) - arm(1)


def paused(t):
    return arm(t - np.clip(t - 3, 0, 2))


HEALTHY = {
    "an endless joint rests where it wraps": (wrapping, wrapping),
    "an arm starts at exactly zero": (from_zero, from_zero),
    "a leader rests while contact bends its follower": (lambda t: paused(t) + 0.1 * grip(t) - 0.1, paused),
    "a leader in degrees, with its own zero": (arm, lambda t: np.degrees(arm(t)) + 90),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_look_alike_is_fit(takes, case):
    measured, asked = HEALTHY[case]
    folder = takes(camera() + state(at=lambda t: measured(t - 0.06)) + state("/joint_command", at=asked))
    [verdict] = cli("check", folder, "--json").json["episodes"]
    assert verdict["verdict"] == "fit", verdict["reason"]
