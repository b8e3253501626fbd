"""Messages that arrive on time, and that still would make rows wrong; and look-alikes that are healthy."""

import numpy as np
import pytest

from hex_flow_node_data import DataError, Samples, import_bag
from tests.support.cases import floats, header, point, ticks, write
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


def finger(at, hz=50, stamp=lambda t: t):
    """A second publisher on /joint_states."""
    messages = state(names=["finger"], hz=hz, at=lambda t: [at(t)])
    for t, _, message in messages:
        message.header = header(stamp(t - 0.001))
    return messages


def sent(topic, *commands):
    return [floats(t, topic, [value]) for t, value in commands]


WRONG = {
    "one joint reads zero": (
        lambda: camera() + target() + state(at=lambda t: arm(t - 0.06) * [1, 1, 1, 1, 1, not 4.4 < t < 4.6]),
        "zeros",
    ),
    "zeros between a finger's metres": (
        lambda: [
            *camera(),
            *state() + target(),
            *finger(lambda t: 0.04 * grip(t)) + finger(lambda t: 0, 9),
            *sent("/gripper/command", (0, 0.04), (3, 0), (6, 0.04)),
        ],
        "leaps away and back",
    ),
    "the arm's driver hangs": (
        lambda: camera() + target() + state(at=lambda t: arm(min(t, 4) - 0.06)),
        "/joint_states repeats one value from 4.00 s",
    ),
    "the arm's driver hangs for a while": (
        lambda: camera() + state("/joint_command", at=ramp) + state(at=lambda t: ramp(2 if 2 < t < 5 else t - 0.06)),
        "/joint_states repeats one value from 2.0",
    ),
    "the arm's driver hangs in a reach": (
        lambda: camera() + state("/joint_command", at=ramp) + state(at=lambda t: ramp(min(t, 2) - 0.06)),
        "/joint_states repeats one value from 2.0",
    ),
    "something else moves a resting joint": (
        lambda: [
            *camera(),
            *state("/joint_command", at=lambda t: [*arm(t, 5), 0.2]),
            *state(at=lambda t: [*arm(t - 0.06, 5), 0.2 + np.clip(t - 4, 0, 1)]),
        ],
        "does not ask for what /joint_states does",
    ),
    "a resting joint reads zero": (
        lambda: [
            *camera(),
            *state("/joint_command", at=lambda t: [*arm(t, 5), 1.2]),
            *state(at=lambda t: [*arm(t - 0.06, 5), 1.2 * (not 3 < t < 3.6)]),
        ],
        "zeros",
    ),
    "something else moves the arm": (
        lambda: camera() + target() + state(at=lambda t: arm(min(t, 8 - t) - 0.06)),
        "does not ask for what /joint_states does",
    ),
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
        Samples(folder := takes(*[take(0)] * 5, take(0.04)))
    assert "What commands finger" in cli("robot", folder).out
    assert Samples(folder).names["action"][-1] == "gripper.finger"


@pytest.mark.parametrize("ahead_s", [0.1, 0.4, -0.4, -1e9, None])
def test_a_publisher_on_a_shared_topic_may_have_a_clock_of_its_own(takes, ahead_s):
    gripper = finger(lambda t: 0.8 * grip(t), 30, lambda t: NO_STAMP if ahead_s is None else t + ahead_s)
    commands = state("/joint_command", [*SIX, "finger"], 50, at=lambda t: [*arm(t), 0.8 * grip(t + 0.06)])
    folder = takes(camera() + state() + gripper + commands)
    if ahead_s == -0.4:
        with pytest.raises(DataError, match=r"\d ms after its stamps"):
            Samples(folder)
        cli("robot", folder)
    states = np.array([row["observation.state"] for row in Samples(folder)])
    np.testing.assert_allclose(states, [[*arm(t - 0.06), 0.8 * grip(t)] for t in ticks(30, T)], atol=0.01)


def test_the_busiest_publisher_may_repeat_one_old_stamp(takes):
    commands = state("/joint_command", [*SIX, "finger"], 50, at=lambda t: [*arm(t), 0.8 * grip(t + 0.06)])
    samples = Samples(takes(camera() + state() + finger(lambda t: 0.8 * grip(t), 200, lambda t: 0) + commands))
    order = [name.rpartition(".")[2] for name in samples.names["observation.state"]]
    states = np.array([row["observation.state"] for row in samples])[:, [order.index(n) for n in (*SIX, "finger")]]
    np.testing.assert_allclose(states, [[*arm(t - 0.06), 0.8 * grip(t)] for t in ticks(30, T)], atol=0.02)


@pytest.mark.parametrize("speaks", [lambda t: t > 5, lambda t: t < 3])
def test_publishers_on_a_slow_simulators_clock_keep_their_stamps_however_long_each_speaks(takes, speaks):
    wheels = [message for message in state(names=["wheel"], hz=400, at=lambda t: [t]) if speaks(message[0])]
    folder = takes(late(camera() + state() + wheels + target(), lambda t: t))
    robot = {"parts": {"arm": {"state": "joint_states.jnt_pos", "joints": SIX, "command": "joint_command.jnt_pos"}}}
    states = np.array([row["observation.state"] for row in Samples(folder, robot=robot)])
    np.testing.assert_allclose(states, [arm(t - 0.06) for t in ticks(30, T)], atol=0.01)


def test_a_slow_publisher_whose_joints_are_in_no_row_raises_no_question(takes):
    folder = takes(camera() + state() + late(finger(grip), lambda t: 0.1) + target())
    robot = {"parts": {"arm": {"state": "joint_states.jnt_pos", "joints": SIX, "command": "joint_command.jnt_pos"}}}
    assert len(Samples(folder, robot=robot)) == 240


@pytest.mark.parametrize("hz", [15, 20, 25])
def test_a_camera_that_is_quicker_than_declared_keeps_each_picture_with_its_state(takes, hz):
    robot = {"topics": {"cam/image_raw/compressed": {"hz": hz}}}
    samples = Samples(takes(camera() + state() + target()), robot=robot)
    for row in samples:
        frame = np.argmax(row["observation.images.cam_image_raw_compressed"][8, :, 0] > 170)  # where its square is
        frames = [number for number in range(240) if abs(int(number / 30 * 30) % 56 - frame) <= 1]
        assert min(np.abs(arm(number / 30 - 0.06) - row["observation.state"]).max() for number in frames) < 0.01
    assert (samples.fps, len(samples)) == (hz, pytest.approx(8 * hz, abs=1))


# A joint that stands until its first command → its name, its readings, the commands, and the action before them
FIRST_COMMANDS = {
    "a grasp in metres": ("finger", lambda t: max(0.04 * grip(t), 0.025), [(3, 0), (6, 0.04)], 0.04),
    "a grasp from zero": ("finger", lambda t: min(0.8 - 0.8 * grip(min(t, 5)), 0.4), [(3, 0.8)], 0),
    "a slow lift": ("lift", lambda t: 0.1 + 0.1 * np.clip(t - 2.05, 0, 4), [(2, 0.5)], 0.1),
    "a trigger": ("finger", lambda t: 0.04 * grip(t), [(3, 0), (6, 1)], None),
    "a trigger that only closes": ("finger", lambda t: 0.04 * grip(min(t, 5)), [(3, 0)], None),
    "a command of 1 or -1": ("finger", lambda t: 0.8 - 0.8 * grip(t), [(3, 1), (6, -1)], None),
    "a pulse width": ("finger", lambda t: 0.8 - 0.8 * grip(t), [(3, 2000), (6, 1000)], None),
    "a pulse width that only closes": ("finger", lambda t: 0.8 - 0.8 * grip(min(t, 5)), [(3, 2000)], None),
    "a trigger that is 0 when open": ("finger", lambda t: 0.04 - 0.04 * grip(t), [(3, 1), (6, 0)], 0),
    "a wide grasp from zero": ("finger", lambda t: min(0.8 - 0.8 * grip(min(t, 5)), 0.18), [(3, 0.8)], 0),
    "an angle that is sent a width": ("finger", lambda t: 0.6 - 0.6 * grip(min(t, 5)), [(3, 0.02)], None),
    "an inverted trigger": ("finger", lambda t: 0.8 - 0.8 * grip(t), [(3, 0), (6, 1)], None),
}


@pytest.mark.parametrize("case", FIRST_COMMANDS)
def test_a_state_stands_in_for_its_first_command_only_if_they_are_one_quantity(takes, case):
    joint, at, commands, before = FIRST_COMMANDS[case]
    states = state(names=[*SIX, joint], at=lambda t: [*arm(t - 0.06), at(t - 0.05)])
    folder = takes(camera() + states + target() + sent(f"/{joint}_controller/commands", *commands))
    assert "question" not in cli("robot", folder).out
    [verdict], samples = cli("check", folder, "--json").json["episodes"], Samples(folder)
    if before is None:
        assert "give its initial value" in verdict["reason"] and samples[0]["action"][6] == commands[0][1]
    else:
        assert (verdict["verdict"], len(samples), samples[0]["action"][6]) == ("fit", 240, pytest.approx(before))


def test_a_take_that_never_uses_its_gripper_is_told_of_initial(takes):
    def take(*commands):
        fingers = finger(lambda t: 0.04 * (grip(t) if commands else 1))
        return camera() + state() + target() + fingers + sent("/gripper/command", *commands)

    folder = takes(take((3, 0), (6, 0.04)), take(), take((3, 0), (6, 0.04)))
    for _ in ("with no file", "with the draft"):
        assert "an initial" in cli("check", folder, "--json").json["episodes"][1]["reason"]
        cli("robot", folder)
    (folder / "robot.yml").write_text(
        (folder / "robot.yml").read_text().replace("unit: m", "unit: m\n    initial: 0.04")
    )
    assert len(Samples(folder)) == 3 * 240


def test_a_gripper_that_only_tells_open_from_closed_does_not_jump(takes):
    states = state("/hand/joint_states", ["hand_joint"], 20, at=lambda t: [not 3.06 < t < 5.06])
    folder = takes(camera() + state() + target() + states + sent("/hand/command", (0, 1), (3, 0), (5, 1)))
    assert "gripper:" in cli("robot", folder).out
    assert cli("check", folder, "--json").json["episodes"][0]["verdict"] == "fit"


def test_a_tap_of_a_slowly_read_gripper_is_no_false_value(takes):
    states = state("/gripper/joint_states", ["finger"], 5, at=lambda t: [0.04 * (not 3.1 < t < 3.3)])
    folder = takes(camera() + state() + target() + states + sent("/gripper/command", (0, 0.04), (3, 0), (3.2, 0.04)))
    cli("robot", folder)
    finger = (samples := Samples(folder)).names["observation.state"].index("gripper.finger")
    assert min(row["observation.state"][finger] for row in samples) == 0


@pytest.mark.parametrize("leader_has_a_button", [True, False])
def test_a_joint_may_step_to_exactly_zero(takes, leader_has_a_button):
    def pressed(t):
        return [*arm(t, 5), not 3 < t < 5]

    part = {"state": "joint_states.jnt_pos", "command": "next-state"}
    messages = camera() + state(at=lambda t: [*arm(t, 5), 0.5 * (t // 1 % 3 - 1)])
    if leader_has_a_button:
        part["command"] = "leader/joint_states.jnt_pos"
        follower = state(at=lambda t: [*arm(t - 0.06, 5), 0.3 + 0.5 * np.clip(min(t - 3, 5.4 - t) / 0.4, 0, 1)])
        messages = camera() + follower + state("/leader/joint_states", at=pressed)
    assert 0 in [row["action"][5] for row in Samples(takes(messages), robot={"parts": {"arm": part}})]


def test_a_leaders_false_zeros_are_refused_though_the_follower_obeys(takes):
    leader = state("/leader/joint_states", at=lambda t: arm(t) * (not 3 < t < 3.8))
    follower = state(at=lambda t: arm(t - 0.06) * (1 - np.clip(min(t - 3, 4.2 - t) / 0.4, 0, 1)))
    part = {"state": "joint_states.jnt_pos", "command": "leader/joint_states.jnt_pos"}
    with pytest.raises(DataError, match="zeros"):
        Samples(takes(camera() + leader + follower), robot={"parts": {"arm": part}})


def wrapping(t):
    return [*arm(t, 5), (0.3 * np.sin(t) * (t < np.pi) + 0.001 * np.sin(90 * t)) % (2 * np.pi) - np.pi]


def from_zero(t):
    return arm(max(t, 1)) - arm(1)


def paused(t):
    return arm(t - np.clip(t - 3, 0, 2))


def stepping(t):
    return arm(t) * [1, 1, 1, 1, 1, 0] + [0, 0, 0, 0, 0, 0.19 * (t // 1.5 % 2)]


def one_joint(at):
    """The other joints rest after 3 s."""
    return lambda t: [*arm(min(t, 3), 5), at(t)]


def beyond_a_limit(t):
    return 0.8 * np.sin(np.clip(t - 3, 0, 5) * np.pi / 5)


HEALTHY = {
    "one joint on another scale": (one_joint(beyond_a_limit), one_joint(lambda t: beyond_a_limit(t) / 4)),
    "an endless joint rests where it wraps": (wrapping, wrapping),
    "an arm starts at exactly zero": (from_zero, from_zero),
    "a leader rests while contact bends its follower": (lambda t: paused(t) + 0.1 * grip(t) - 0.1, paused),
    "a leader with another zero": (arm, lambda t: arm(t) + 0.5),
    "an arm that stops at an obstacle": (lambda t: np.minimum(arm(t), arm(0) + 0.1), arm),
    "an ideal arm that steps from zero and back": (stepping, stepping),
    "a leader in degrees, with its own zero": (arm, lambda t: np.degrees(arm(t)) + 90),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_look_alike_is_fit(takes, case):
    measured, asked = HEALTHY[case]
    folder = takes(camera() + state(at=lambda t: measured(t - 0.06)) + state("/joint_command", at=asked))
    [verdict] = cli("check", folder, "--json").json["episodes"]
    assert verdict["verdict"] == "fit", verdict["reason"]


# `check` warns of these, since a person should look. Their rows are right.
ODD = {
    "a joint at its limit, with counted readings": (
        one_joint(lambda t: round(min(beyond_a_limit(t), 0.1), 3)),
        one_joint(beyond_a_limit),
    ),
    "an arm that presses on until the end": (one_joint(lambda t: min(0.1 * t, 0.35)), one_joint(lambda t: 0.1 * t)),
    "an endless joint takes the short way": (
        lambda t: [*arm(t, 5), 0.3 * np.sin(2 * min(t, np.pi)) - 2.283 * np.clip((t - 4) / 3, 0, 1)],
        lambda t: [*arm(t, 5), 0.3 * np.sin(2 * min(t, np.pi)) + 4 * (t > 4)],
    ),
    "steps that the arm overshoots": (
        lambda t: [*arm(min(t, 2), 5), (t > 4) * (1.5 - 1.5 * np.exp(2 * (4 - t)) * np.cos(4 * (t - 4)))],
        lambda t: [*arm(min(t, 2), 5), 1.5 * (t > 4)],
    ),
}


@pytest.mark.parametrize("case", ODD)
def test_an_odd_take_stops_no_export(takes, case):
    measured, asked = ODD[case]
    folder = takes(camera() + state(at=lambda t: measured(t - 0.06)) + state("/joint_command", at=asked))
    assert len(Samples(folder)) == 240
