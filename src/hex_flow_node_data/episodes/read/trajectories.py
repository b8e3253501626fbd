"""The setpoints that a joint trajectory controller went through, given the paths that it was sent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...arrays import Floats, Times
from ...messages.spec import TopicSpec
from ...ros.mapping import TARGET_DUE_S
from ...timing.clocks import carried
from .loader import LoadedTopic

_OTHER_CLOCK_S = 60.0  # a start that is further than this from its message's arrival is on another clock
_DERIVATIVES = ("jnt_pos", "jnt_vel", "jnt_acc")
_SLOPE_STEP_NS = 20_000_000  # over which the arm's velocity is taken: two readings or more


class Arm(NamedTuple):
    """What was measured of the joints that paths move."""

    positions: Callable[[Times], Floats]  # of each joint of the topic; NaN for one that was not recorded
    times_ns: Times  # some rising moments, on the timeline's clock…
    stamps_ns: Times  # …and on that of the arm's stamps, by which paths run: in a simulation it may be slow

    def seconds(self, at_ns: Times) -> Floats:
        return np.asarray((carried(at_ns, self.times_ns, self.stamps_ns) - self.stamps_ns[0]) / 1e9)


class _Path(NamedTuple):
    times_s: Floats  # the first is when the controller took it up
    knots: Floats  # (times, derivatives, joints): positions, and velocities and accelerations if they were given

    def at(self, times_s: Floats) -> Floats:
        """Linear, cubic or quintic between points, by the derivatives given, as joint_trajectory_controller does."""
        if len(self.times_s) == 1:
            return np.tile(self.knots[0, 0], (len(times_s), 1))
        after = np.searchsorted(self.times_s, times_s, "right").clip(1, len(self.times_s) - 1)
        span_s = (self.times_s[after] - self.times_s[after - 1])[:, None]
        share = ((times_s - self.times_s[after - 1])[:, None] / span_s).clip(0, 1)
        ends = ((self.knots[after - 1], share, span_s), (self.knots[after], 1 - share, -span_s))
        return np.asarray(
            sum(
                weight * signed_s**order * knot[:, order]
                for knot, away, signed_s in ends
                for order, weight in enumerate(_hermite(away, self.knots.shape[1]))
            )
        )


def _hermite(away: Floats, derivatives: int) -> list[Floats]:
    """The weights of a point's position, velocity and acceleration, at a share of the way to its neighbour."""
    near = 1 - away
    if derivatives == 1:
        return [near]
    if derivatives == 2:
        return [near**2 * (1 + 2 * away), near**2 * away]
    return [near**3 * (1 + 3 * away + 6 * away**2), near**3 * away * (1 + 3 * away), near**3 * away**2 / 2]


def is_trajectory(spec: TopicSpec) -> bool:
    return spec.ros.is_trajectory and bool(spec.joint_names)


def setpoints(topic: LoadedTopic, sent_ns: Times, arm: Arm, at_ns: Times, *, may_end_moving: bool = False) -> Floats:
    """The setpoint of each of the topic's joints. Until the first path, that is the joints' state.

    A path replaces the one before. It starts at once, from the measured state, and its points are due after its stamp,
    or after its arrival if that is 0. Joints that it does not name stay where they are. The controller rejects a path
    that is empty or over, and unless `may_end_moving`, one whose last velocity is not zero.
    """
    joints, arrays, result = topic.spec.joint_names, topic.arrays, arm.positions(at_ns)
    if "jnt_pos" not in arrays:
        return result
    if (arrays["time_from_start"] <= TARGET_DUE_S).all():  # the same as below, without a step for each message
        order = np.argsort(sent_ns, kind="stable")
        for joint, targets in enumerate(arrays["jnt_pos"][order].T):
            known = ~np.isnan(targets)
            latest = np.searchsorted(sent_ns[order][known], at_ns, "right") - 1
            result[latest >= 0, joint] = targets[known][latest[latest >= 0]]
        return result
    path, at_s, states = None, arm.seconds(at_ns), arm.positions(sent_ns)
    slopes = np.nan_to_num(states - arm.positions(sent_ns - _SLOPE_STEP_NS)) * 1e9 / _SLOPE_STEP_NS
    for sent_s, state, slope, text in zip(arm.seconds(sent_ns), states, slopes, arrays["path"], strict=True):
        message = orjson.loads(str(text))
        ends_moving = "jnt_vel" in message and np.abs(message["jnt_vel"][-1]).max() > np.finfo(np.float32).eps
        if "jnt_pos" not in message or not message["joints"] or (ends_moving and not may_end_moving):
            continue
        start_s = (message["start_ns"] - arm.stamps_ns[0]) / 1e9
        if not message["start_ns"] or abs(start_s - sent_s) > _OTHER_CLOCK_S:
            start_s = sent_s
        position = np.where(np.isnan(state), path.at(np.array([sent_s]))[0], state) if path else state
        if following := _take_up(message, joints, sent_s, start_s, np.stack([position, slope, 0 * slope])):
            path = following
            later = at_s >= path.times_s[0]
            moving = later & (at_s < path.times_s[-1])
            result[later] = path.knots[-1, 0]
            result[moving] = path.at(at_s[moving])
    return result


def _take_up(
    message: dict[str, Any], joints: tuple[str, ...], now_s: float, start_s: float, here: Floats
) -> _Path | None:
    """The path from `now_s` on, when the joints have the derivatives `here`. None for one that ended in the past."""
    given = next((count for count, name in enumerate(_DERIVATIVES) if name not in message), len(_DERIVATIVES))
    named = [joints.index(joint) for joint in message["joints"]]
    points = np.zeros((len(message["after_s"]), given, len(joints)))
    points[:, 0] = here[0]
    points[:, :, named] = np.array([message[name] for name in _DERIVATIVES[:given]], float).swapaxes(0, 1)
    if max(message["after_s"]) <= TARGET_DUE_S and start_s <= now_s:
        return _Path(np.array([now_s]), points[-1:, :1])
    times_s, unique = np.unique(start_s + np.array(message["after_s"]), return_index=True)
    if not (ahead := times_s > now_s).any():
        return None
    here[1, np.setdiff1d(np.arange(len(joints)), named)] = 0
    first = points[0] if not ahead[0] and times_s[0] == now_s else here[:given]  # a point that is due at once
    first = np.where(np.isnan(first), points[0], first)
    return _Path(np.append(now_s, times_s[ahead]), np.concatenate([first[None], points[unique][ahead]]))
