"""The setpoints that a joint trajectory controller went through, given the paths that it was sent."""

from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ..messages.spec import Role, TopicSpec
from ..ros.mapping import TARGET_DUE_S
from ..timing.pairing import Times
from ..timing.timeline import Timeline
from .joint_order import positions_at
from .reader import Reader

Floats = NDArray[np.float64]

_RESTED_S = 0.5  # this long after a path's end, something else may have moved the arm
_OTHER_CLOCK_S = 60.0  # a start that is further than this from its message's arrival is on another clock
_DERIVATIVES = ("jnt_pos", "jnt_vel", "jnt_acc")
_SLOPE_STEP_S = 1e-4  # over which a path's velocity is taken; far below any control period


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
    return spec.details.get("path") == "true" and bool(spec.joint_names)


def setpoints(reader: Reader, topic: str, timeline: Timeline, at_ns: Times) -> Floats:
    """The setpoint of each of the topic's joints, at times on the timeline's clock.

    A path starts at its stamp, or on arrival if that is 0, and replaces the one before. Joints that it does not name
    stay where they were. Until the first path, the setpoint is the joints' state, or NaN if none was recorded.
    """
    joints, arrays = reader.topic(topic).spec.joint_names, reader.arrays(topic)
    robot = _Robot(reader, joints, timeline)
    sent_ns, at_s = timeline.times_ns[topic], robot.seconds(at_ns)
    result = robot.positions(at_ns)
    if "jnt_pos" not in arrays:
        return result
    if (arrays["time_from_start"] <= TARGET_DUE_S).all():  # the same as below, without a step for each message
        order = np.argsort(sent_ns, kind="stable")
        for joint, targets in enumerate(arrays["jnt_pos"][order].T):
            known = ~np.isnan(targets)
            latest = np.searchsorted(sent_ns[order][known], at_ns, "right") - 1
            result[latest >= 0, joint] = targets[known][latest[latest >= 0]]
        return result
    path = None
    for sent_s, state, text in zip(robot.seconds(sent_ns), robot.positions(sent_ns), arrays["path"], strict=True):
        message = orjson.loads(str(text))
        start_s = (message["start_ns"] - robot.origin_ns) / 1e9
        if not message["start_ns"] or abs(start_s - sent_s) > _OTHER_CLOCK_S:
            start_s = sent_s
        if following := _take_up(message, joints, max(start_s, sent_s), start_s, path, state):
            path = following
            later = at_s >= path.times_s[0]
            moving = later & (at_s < path.times_s[-1])
            result[later] = path.knots[-1, 0]
            result[moving] = path.at(at_s[moving])
    return result


def _take_up(
    message: dict[str, Any], joints: tuple[str, ...], now_s: float, start_s: float, old: _Path | None, state: Floats
) -> _Path | None:
    """The path from `now_s` on. None for one that ended in the past, which the controller refuses."""
    here = np.zeros((len(_DERIVATIVES), len(joints)))
    position, velocity, _ = here  # views of its rows
    position[:] = state
    if old:
        before, setpoint = old.at(np.array([now_s - _SLOPE_STEP_S, now_s]))
        rested = now_s > old.times_s[-1] + _RESTED_S
        position[:] = np.where(np.isnan(setpoint) | (rested & ~np.isnan(state)), state, setpoint)
        velocity[:] = np.nan_to_num(setpoint - before) / _SLOPE_STEP_S
    if "jnt_pos" not in message or not message["joints"]:  # an empty path means stop
        return _Path(np.array([now_s]), here[None, :1])
    given = next((count for count, name in enumerate(_DERIVATIVES) if name not in message), len(_DERIVATIVES))
    named = [joints.index(joint) for joint in message["joints"]]
    points = np.zeros((len(message["after_s"]), given, len(joints)))
    points[:, 0] = here[0]
    points[:, :, named] = np.array([message[name] for name in _DERIVATIVES[:given]], float).swapaxes(0, 1)
    if max(message["after_s"]) <= TARGET_DUE_S:
        return _Path(np.array([now_s]), points[-1:, :1])
    times_s, unique = np.unique(start_s + np.array(message["after_s"]), return_index=True)
    if not (ahead := times_s > now_s).any():
        return None
    here[1, np.setdiff1d(np.arange(len(joints)), named)] = 0
    first = points[0] if not ahead[0] and times_s[0] == now_s else here[:given]  # a point that is due at once
    first = np.where(np.isnan(first), points[0], first)
    return _Path(np.append(now_s, times_s[ahead]), np.concatenate([first[None], points[unique][ahead]]))


class _Robot:
    """The joints' recorded state, and the clock of its stamps, on which paths run: in a simulation it may be slow."""

    def __init__(self, reader: Reader, joints: tuple[str, ...], timeline: Timeline) -> None:
        specs = [topic.spec for topic in reader.filled.values() if topic.spec.role is Role.STATE]
        self._joints = joints
        self._states = []
        self._clock: tuple[Times, Times] | None = None  # the timeline's times, and the stamps
        self.origin_ns = timeline.origin_ns
        for spec in specs:
            if set(spec.joint_names).isdisjoint(joints) or "jnt_pos" not in (arrays := reader.arrays(spec.name)):
                continue
            times_ns = timeline.times_ns.get(spec.name)
            times_ns = timeline.place(arrays["arrival_ns"]) if times_ns is None else times_ns
            self._states.append((spec.joint_names, times_ns, arrays["jnt_pos"]))
            order = np.argsort(times_ns, kind="stable")
            stamps_ns = arrays["ts_ns"][order]
            if not self._clock and stamps_ns[-1] > stamps_ns[0] and (np.diff(stamps_ns) >= 0).all():
                self._clock, self.origin_ns = (times_ns[order], stamps_ns), int(stamps_ns[0])

    def seconds(self, at_ns: Times) -> Floats:
        """Since `origin_ns` on the robot's clock."""
        if self._clock is None:
            return (at_ns - self.origin_ns) / 1e9
        times_ns, stamps_ns = self._clock
        since_ns, known_ns = at_ns - times_ns[0], times_ns - times_ns[0]
        return np.asarray((since_ns + np.interp(since_ns, known_ns, stamps_ns - self.origin_ns - known_ns)) / 1e9)

    def positions(self, at_ns: Times) -> Floats:
        result = np.full((len(at_ns), len(self._joints)), np.nan)
        for names, times_ns, positions in reversed(self._states):
            for name, column in zip(names, positions_at(at_ns, times_ns, positions).T, strict=False):
                if name in self._joints:
                    result[:, self._joints.index(name)] = column
        return result
