"""Tells a steady topic, whose silence is a fault, from one that is sent on change."""

import numpy as np

from ..episodes.loading import LoadedTopic
from ..messages.spec import Role
from ..timing.pairing import Times

PAUSE_NS = 250e6  # no control loop is slower, and no hiccup is longer
_EVENT_TABLES = ("HexTeleopKeyboard", "HexTeleopJoy", "HexTeleopHello", "HexBool", "HexString")
_FEW = 10  # fewer messages show no rhythm


def names_a_gripper(topic: str) -> bool:
    return any(word in topic.lower() for word in ("grip", "finger"))


def commands_an_arm(topic: LoadedTopic) -> bool:
    """Rather than a gripper or a switch, which have one value or are named for it."""
    if not topic.spec.is_command or names_a_gripper(topic.spec.name):
        return False
    arrays = topic.arrays if len(topic) else topic.before or {}
    return any(column.ndim > 1 and column.shape[1] > 1 for column in arrays.values())


def is_on_change(topic: LoadedTopic, times_ns: Times, start_ns: int) -> bool:
    """`times_ns` are its messages' times, and `start_ns` the episode's start on that clock."""
    spec = topic.spec
    if spec.on_change is not None:
        return spec.on_change
    if spec.is_image or spec.role is Role.STATE:
        return False
    if spec.table and spec.table.name in _EVENT_TABLES:
        return True
    intervals = np.diff(np.sort(times_ns)).astype(float)
    if commands_an_arm(topic) and len(times_ns) != 1 and (not len(intervals) or np.median(intervals) <= PAUSE_NS):
        return False  # a stream of targets, however it is bunched and however soon it stops
    if len(times_ns) < _FEW:
        return True
    quick, usual, slow = np.quantile(intervals, (0.2, 0.5, 0.8))
    silences = np.append(intervals, times_ns.min() - start_ns) if spec.is_command else intervals
    if slow - quick > usual and silences.max() > PAUSE_NS:
        return True
    # A gripper that follows a trigger sends in bursts, and never the same value twice.
    in_bursts = silences[silences > max(5 * usual, PAUSE_NS)].sum() > silences.sum() / 3
    return bool(spec.is_command and in_bursts and not _mostly_repeats(topic))


def _mostly_repeats(topic: LoadedTopic) -> bool:
    fields = [column.reshape(len(topic), -1) for name, column in topic.arrays.items() if not name.endswith("_ns")]
    changes = [(column[1:] != column[:-1]).any(axis=1) for column in fields]
    return bool(changes) and bool(np.any(changes, axis=0).mean() < 0.5)
