import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hex_flow_node_data import DataError
from hex_flow_node_data.policy.guard import Bounds, Guard, Hold, refuse_other_units

FPS = 20
TINY = 1e-9
places = st.floats(-10, 10)
wishes = st.one_of(places, st.floats(allow_nan=False, allow_infinity=False))
readings = st.one_of(places, st.sampled_from([np.nan, np.inf]))


@st.composite
def joints(draw, **fixed):
    low = draw(places)
    entries = {"min": low, "max": low + draw(st.floats(0, 5)), "speed": draw(st.floats(0, 50))}
    return Bounds("joint", **(entries | {"distance": draw(st.floats(0, 2))} | fixed))


def one(value):
    return np.array([value], float)


@given(joints(), places, st.lists(st.tuples(wishes, readings), max_size=30))
def test_whatever_is_wished_and_measured_a_target_keeps_to_all_its_bounds(joint, start, steps):
    guard, last = Guard([joint], [], FPS, one(start)), start
    for wish, measured in steps:
        (target,) = guard.step(one(wish), one(measured))
        assert abs(target - last) <= joint.speed / FPS + TINY
        assert min(joint.min, last) <= target <= max(joint.max, last)
        if np.isfinite(measured):
            assert abs(target - measured) <= max(joint.distance, abs(last - measured)) + TINY
        else:
            assert target == last
        allowed = np.clip(wish, joint.min, joint.max)
        assert min(last, allowed) <= target <= max(last, allowed), "it moved where nobody asked it to"
        last = target


@given(joints(speed=4.0, distance=0.3), st.floats(0, 1), st.lists(st.floats(-0.19, 0.19), max_size=30))
def test_a_wish_within_the_bounds_passes_unchanged(joint, share, moves):
    last = min(joint.min + share * (joint.max - joint.min), joint.max)
    guard = Guard([joint], [], FPS, one(last))
    for move in moves:
        wish = np.clip(last + move, joint.min, joint.max)
        assert guard.step(one(wish), one(last)) == wish
        last = wish


@given(joints(speed=5.0, distance=0.5), places)
def test_an_arm_that_follows_is_led_into_its_range(joint, start):
    guard, place = Guard([joint], [], FPS, one(start)), one(start)
    for _ in range(120):
        place = guard.step(one(1e9), place)
    assert place == joint.max


@given(st.lists(st.lists(wishes, min_size=4, max_size=4), max_size=20), st.floats(0.01, 2))
def test_a_quaternion_stays_a_rotation_and_turns_slowly(steps, speed):
    last = np.array([0.5, -0.5, 0.5, 0.5])
    guard = Guard([Bounds("q", -1, 1, speed, 1.0)] * 4, [range(4)], FPS, last)
    for wish in steps:
        target = guard.step(np.array(wish), last)
        assert np.linalg.norm(target) == pytest.approx(1)
        assert np.linalg.norm(target - last) <= 2.05 * speed / FPS  # all four columns at their speed
        last = target


def test_the_negative_of_the_present_rotation_moves_nothing():
    now = np.array([0.6, 0, 0.8, 0])
    assert Guard([Bounds("q", -1, 1, 1, 1)] * 4, [range(4)], FPS, now).step(-now, now) == pytest.approx(now)


ARM = Bounds("arm", -1, 1, 2, 0.5)
GRIPPER = Bounds("gripper", 0, 1, 2, 0.5, is_gripper=True)
BASE = Bounds("base", -1, 1, 2, is_velocity=True)
BLIND = Bounds("valve", 0, 1, 2, initial=0.3)


def test_a_hold_stops_the_arm_where_it_is_and_keeps_the_grip():
    guard = Guard([ARM, GRIPPER, BASE, BLIND], [], FPS, np.array([0.2, 0.2, 0.7, np.nan]))
    measured = np.array([0.21, 0.21, 0.7, np.nan])
    assert guard.step(np.ones(4), measured) == pytest.approx([0.3, 0.3, 0.1, 0.4])
    assert guard.pause() == pytest.approx([0.3, 0.3, 0, 0.4])
    assert guard.hold(np.full(4, np.nan)) == pytest.approx([0.3, 0.3, 0, 0.4])
    assert guard.hold(measured) == pytest.approx([0.21, 0.3, 0, 0.4])


def test_a_wild_reading_is_no_place_to_hold_or_to_start_from():
    assert Guard([ARM], [], FPS, one(0.2)).hold(one(3)) == one(0.2)
    with pytest.raises(DataError, match="another unit"):
        refuse_other_units([ARM], one(25))


def test_a_velocity_gains_slowly_and_stops_at_once():
    guard, unknown = Guard([BASE], [], FPS, one(np.nan)), one(np.nan)
    assert [guard.step(one(wish), unknown)[0] for wish in (9, 9, 9, -9, -9)] == pytest.approx([0.1, 0.2, 0.3, 0, -0.1])


@pytest.mark.parametrize("wish", [[np.nan], [np.inf], [0, 0], [], [[0]]])
def test_a_wish_that_is_no_action_is_refused_and_changes_nothing(wish):
    guard = Guard([ARM], [], FPS, one(0.2))
    with pytest.raises(DataError, match="1 finite"):
        guard.step(np.array(wish, float), one(0.2))
    assert guard.pause() == 0.2


def test_after_a_takeover_only_a_gripper_goes_on_without_a_state():
    with pytest.raises(DataError, match="position of valve is not known"):
        Guard([BLIND], [], FPS, one(np.nan), is_resumed=True)
    guard = Guard([Bounds("gripper", 0, 1, 2, initial=0, is_gripper=True)], [], FPS, one(np.nan), is_resumed=True)
    assert [guard.step(one(wish), one(np.nan))[0] for wish in (5, 0)] == pytest.approx([1, 0.9])


def test_an_arm_whose_position_is_not_known_is_not_started():
    with pytest.raises(DataError, match="position of arm is not known"):
        Guard([ARM], [], FPS, one(np.nan))


@pytest.mark.parametrize(
    ("is_gripper", "held", "was_at", "first"),
    [
        (True, 0.1, 0.5, 0.1),
        (True, 0.1, 0.4, 0.1),
        (True, -1, 0.5, 0.45),
        (True, 0.1, 0.1, 0.45),
        (False, 0.1, 0.5, 0.45),
    ],
)
def test_a_gripper_goes_on_squeezing_after_an_intervention_unless_it_was_opened(is_gripper, held, was_at, first):
    joint = Bounds("joint", 0, 1, speed=1, distance=0.4, is_gripper=is_gripper)
    guard = Guard([joint], [], FPS, one(0.5), is_resumed=True, held=Hold(one(held), one(was_at)))
    assert guard.step(one(0.1), one(0.5)) == pytest.approx([first])
