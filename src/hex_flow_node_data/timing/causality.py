"""Which observation a command came from, and how soon the joints answered it."""

import json
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ..arrays import Floats, Times
from ..errors import DataError

_REST_NS = 100_000_000  # a joint's resting level and noise are taken from this long before a command
_LONGEST_LAG_NS = 1_000_000_000  # a movement that begins later is not taken for the response
_LEAST_STEP = 1e-3  # in the joint's unit; a smaller change of a target is not taken for a new one


@dataclass(frozen=True)
class Lineage:
    source: str | None  # the observation's topic, or its Zenoh key
    source_ts_ns: int | None  # the observation's own stamp
    command_id: int | str | None


def lineage(source: str | None = None, ts_ns: int | None = None, command_id: int | str | None = None) -> bytes:
    """The Zenoh attachment by which a command names the observation it came from, and carries an id."""
    if not ((isinstance(source, str) and isinstance(ts_ns, Integral | int)) or (source is None and ts_ns is None)):
        raise DataError("lineage needs the observation's topic together with its ts_ns, a whole number")
    if not isinstance(command_id, Integral | int | str | None):
        raise DataError(f"command_id must be a whole number or text, not {command_id!r:.60}")
    entries = {
        "source": source,
        "source_ts_ns": None if ts_ns is None else int(ts_ns),
        "command_id": command_id if isinstance(command_id, str | None) else int(command_id),
    }
    return json.dumps({name: value for name, value in entries.items() if value is not None}).encode()


def parse_lineage(attachment: bytes | None) -> Lineage | None:
    """None for an attachment of another kind."""
    try:
        entries = json.loads(attachment or b"")
        found = Lineage(entries.get("source"), entries.get("source_ts_ns"), entries.get("command_id"))
        usable = lineage(found.source, found.source_ts_ns, found.command_id) != b"{}"
    except (ValueError, AttributeError, RecursionError):
        return None
    return found if usable and abs(found.source_ts_ns or 0) < 2**63 else None


def step_responses_ns(command_ns: Times, targets: Floats, state_ns: Times, positions: Floats) -> list[int]:
    """For each new target that finds its joint at rest: the time until that joint starts towards it.

    Both streams are in time order.
    """
    if not len(command_ns) or len(state_ns) < 3:
        return []
    start = positions[max(int(np.searchsorted(state_ns, command_ns[0], "right")) - 1, 0)]
    if _flowed_before(command_ns, targets, int(state_ns[0])):
        start = targets[0]
    changes = np.nan_to_num(np.diff(targets, axis=0, prepend=start[None]))
    lags = []
    for joint in range(targets.shape[1]):
        moved = np.flatnonzero(np.abs(changes[:, joint]) > _LEAST_STEP)
        calm = moved[np.diff(command_ns[moved], prepend=command_ns[0] - 10 * _REST_NS) > 2 * _REST_NS]
        for index in calm.tolist():
            lag = _onset_ns(int(command_ns[index]), float(changes[index, joint]), state_ns, positions[:, joint])
            if lag is not None:
                lags.append((index, lag))
    quickest: dict[int, int] = {}
    for index, lag in sorted(lags, reverse=True):
        quickest[index] = lag
    return [quickest[index] for index in sorted(quickest)]


def _flowed_before(command_ns: Times, targets: Floats, start_ns: int) -> bool:
    """Whether the first command only repeats one from before the take, and so is no new target."""
    repeated = len(command_ns) > 1 and np.array_equal(targets[0], targets[1], equal_nan=True)
    return bool(repeated and command_ns[0] - start_ns <= 2 * (command_ns[1] - command_ns[0]))


def _onset_ns(sent_ns: int, step: float, state_ns: Times, position: Floats) -> int | None:
    early, now, late = np.searchsorted(state_ns, (sent_ns - _REST_NS, sent_ns, sent_ns + _LONGEST_LAG_NS), "right")
    rest = position[max(min(early, now - 2), 0) : now]
    if len(rest) < 2 or not np.ptp(rest) < abs(step) / 10:
        return None
    travel = (position[now:late] - rest.mean()) * np.sign(step)
    beyond = np.flatnonzero(travel > max(1.5 * np.ptp(rest), abs(step) / 1000))
    if not beyond.size:
        return None
    first = int(beyond[0])
    seen_ns, still_ns = int(state_ns[now + first]), int(state_ns[now + first - 1])
    # It began between two samples: follow its first slope back to the resting level.
    if first + 1 < len(travel) and travel[first + 1] - travel[first] > travel[first] / 4:
        ahead_ns = int(state_ns[now + first + 1]) - seen_ns
        back_ns = round(ahead_ns * travel[first] / (travel[first + 1] - travel[first]))
        seen_ns -= back_ns if first and travel[first - 1] > 0 else min(back_ns, seen_ns - still_ns)
    return max(seen_ns - sent_ns, 0)


def tracking_lag_ns(command_ns: Times, targets: Floats, state_ns: Times, positions: Floats) -> int | None:
    """For a target that moves all the time: the shift that best lays the measured motion over it."""
    usable = np.flatnonzero((command_ns >= state_ns[0]) & (command_ns <= state_ns[-1] - _LONGEST_LAG_NS // 2))
    usable = usable[:: len(usable) // 1000 + 1]
    if len(usable) < 20 or not (np.isfinite(targets).all() and np.isfinite(positions).all()):
        return None
    wanted = targets[usable] - targets[usable].mean(0)
    if np.abs(wanted).max() < 10 * _LEAST_STEP:
        return None
    shifts = np.arange(0, _LONGEST_LAG_NS // 2, 1_000_000)
    when = ((command_ns[usable] - state_ns[0])[None] + shifts[:, None]).astype(float)
    errors = np.zeros(len(shifts))
    for joint in range(targets.shape[1]):
        measured = np.interp(when, (state_ns - state_ns[0]).astype(float), positions[:, joint])
        errors += ((measured - measured.mean(1, keepdims=True) - wanted[:, joint]) ** 2).mean(1)
    best = int(errors.argmin())
    follows = errors[best] < 0.25 * wanted.var(0).sum() and best < len(shifts) - 1
    return int(shifts[best]) if follows else None
