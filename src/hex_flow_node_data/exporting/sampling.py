"""Rows at a steady rate, and the message of each topic that each row shows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..episodes.tracks import Indexes, period_ns
from ..errors import DataError
from ..timing.pairing import DEFAULT_TOLERANCE_MS, Times, pair
from .options import Notes, Options

_SAME_RATE = 0.02
_MISSING_PERIODS = 1.6
_NOTABLE_TRIM_S = 1.0
_HOLD_S = 0.25


@dataclass(frozen=True, eq=False)
class Choice:
    """One entry a row."""

    index: Indexes
    residual_ns: Times
    held: NDArray[np.bool_]
    tolerance_ms: float
    limit_s: float  # for holding a value

    def __getitem__(self, rows: slice) -> "Choice":
        return replace(self, index=self.index[rows], residual_ns=self.residual_ns[rows], held=self.held[rows])


def ticks_of(times_ns: Times, fps: float) -> Times:
    """The time of each row: that of a frame of the reference camera, wherever it has one.

    At about its own rate no frame is skipped or doubled. At another, a grid picks the frames.
    """
    times = np.unique(times_ns)
    own_ns, count = period_ns(times), len(times) - 1
    if not count or abs(own_ns - 1e9 / fps) * count > max(_SAME_RATE * count, 1) * 1e9 / fps:
        grid = times[0] + np.rint(np.arange(int((times[-1] - times[0]) * fps / 1e9 + 1.25)) * 1e9 / fps).astype(
            np.int64
        )
        nearest = pair(grid, times, np.inf).index
        mutual = pair(times, grid, np.inf).index[nearest] == np.arange(len(grid))
        return np.where(mutual, times[nearest], grid)
    intervals = np.diff(times)
    steps = np.where(intervals > _MISSING_PERIODS * own_ns, np.rint(intervals / own_ns), 1).astype(np.int64)
    within = np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps)
    return np.append(np.repeat(times[:-1], steps) + np.repeat(intervals // steps, steps) * within, times[-1])


def choose_samples(
    ticks: Times, times_ns: Times, fps: float, options: Options, *, is_reference: bool = False
) -> Choice:
    """Where nothing is within the tolerance, the last message before the row is held (-1: there is none)."""
    tolerance_ms, limit_s, own_ns = options.tolerance_ms, options.max_hold_s, period_ns(times_ns)
    if tolerance_ms is None:  # a free-running 30 Hz stream can be 16.7 ms off for ever, through no fault
        reach = 0 if is_reference else 0.55 if options.rule == "nearest" else 1.1
        tolerance_ms = max(DEFAULT_TOLERANCE_MS, round(reach * min(own_ns, 1e9 / fps) / 1e6, 1))
    if limit_s is None:
        limit_s = max(_HOLD_S, round(2.5 * own_ns / 1e9, 2) if len(times_ns) >= 5 else 0)
    paired = pair(ticks, times_ns, tolerance_ms * 1e6, options.rule)
    index = np.where(paired.matched, paired.index, pair(ticks, times_ns, np.inf, "previous").index)
    return Choice(index, times_ns[index] - ticks, ~paired.matched, tolerance_ms, limit_s)


def usable_rows(ticks: Times, choices: Mapping[str, Choice], first: int = 0) -> slice:
    """From the first row, not before `first`, in which every topic is matched, to the last."""
    complete = np.flatnonzero(~np.any([choice.held for choice in choices.values()], axis=0))
    if not (complete := complete[complete >= first]).size:
        name, worst = max(choices.items(), key=lambda item: item[1].held[first:].sum())
        raise DataError(
            f"no frame has every topic within the tolerance ({name} misses {worst.tolerance_ms:g} ms most often); "
            "raise --tolerance-ms, or choose topics with --video and --sensors"
        )
    rows = slice(int(complete[0]), int(complete[-1]) + 1)
    for name, choice in choices.items():
        age_s = np.where(choice.held, np.abs(choice.residual_ns), 0)[rows] / 1e9
        if age_s.max() > choice.limit_s:
            at_s = (ticks[rows][age_s.argmax()] - ticks[0]) / 1e9
            raise DataError(
                f"{name} would be held for {age_s.max():.2f} s, until {at_s:.2f} s, and the limit is "
                f"{choice.limit_s:g} s; raise --max-hold-s, or discard the episode"
            )
    return rows


def account(ticks: Times, rows: slice, choices: Mapping[str, Choice]) -> Notes:
    """`choices` are those of `rows` alone."""
    held = {name: int(choice.held.sum()) for name, choice in choices.items() if choice.held.any()}
    ends = {"start": ticks[rows.start] - ticks[0], "end": ticks[-1] - ticks[rows.stop - 1]}
    return {
        "frames": rows.stop - rows.start,
        "trimmed": {"start": rows.start, "end": len(ticks) - rows.stop},
        "held": held,
        "tolerance_ms": {name: choice.tolerance_ms for name, choice in choices.items()},
        "notices": [
            *(f"held the last value of {name} in {count} frames" for name, count in held.items()),
            *(
                f"trimmed {ns / 1e9:.1f} s at the {end}, where a topic is missing"
                for end, ns in ends.items()
                if ns > _NOTABLE_TRIM_S * 1e9
            ),
        ],
    }
