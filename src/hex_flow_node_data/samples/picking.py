"""Which message of a topic each row takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..episodes.reader import Reader
from ..timing.beats import Indexes
from ..timing.pairing import DEFAULT_TOLERANCE_MS, Times, pair
from ..timing.period import period_ns
from .on_change import PAUSE_NS
from .recipe import Recipe

Flags = NDArray[np.bool_]

_HOLD_PERIODS = 2.5  # two lost messages in a row
# Half a period, or a whole one where only earlier messages count, and a tenth more for jitter.
_REACH = {"nearest": 0.55, "previous": 1.1}


@dataclass(frozen=True, eq=False)
class Pick:
    """One entry a row."""

    index: Indexes  # -1: before the topic's first message
    residual_ns: Times  # the message's time minus the row's
    held: Flags  # a steady topic had no message near the row, so an earlier one stands in
    linked: Flags  # a command named this row's observation
    tolerance_ms: float | None = None  # None for topics that are taken as they stand: commands, and those on change
    hold_limit_s: float = np.inf

    def __getitem__(self, rows: slice) -> "Pick":
        parts = {name: getattr(self, name)[rows] for name in ("index", "residual_ns", "held", "linked")}
        return replace(self, **parts)


def hold_limit_s(times_ns: Times, recipe: Recipe) -> float:
    if recipe.max_hold_s is not None:
        return recipe.max_hold_s
    own_s = round(_HOLD_PERIODS * period_ns(times_ns) / 1e9, 2) if len(times_ns) >= 5 else 0  # fewer show no period
    return max(PAUSE_NS / 1e9, own_s)


def _pick(index: Indexes, rows_ns: Times, times_ns: Times) -> Pick:
    residual_ns = np.where(index >= 0, np.append(times_ns, 0)[index] - rows_ns, 0)
    return Pick(index, residual_ns, np.zeros(len(index), bool), np.zeros(len(index), bool))


def pick_in_force(rows_ns: Times, times_ns: Times, at_ns: Times | None = None) -> Pick:
    """The latest message at each row's time, or at `at_ns`."""
    return _pick(pair(rows_ns if at_ns is None else at_ns, times_ns, np.inf, "previous").index, rows_ns, times_ns)


def pick_steady(
    rows_ns: Times,
    times_ns: Times,
    fps: float,
    recipe: Recipe,
    *,
    is_reference: bool = False,
    own: Indexes | None = None,
) -> Pick:
    """By the recipe's rule, or, for the reference, by the message that each row was made for (`own`)."""
    tolerance_ms = recipe.tolerance_ms
    if tolerance_ms is None:  # a free-running 30 Hz stream can be 16.7 ms off for ever, through no fault
        reach_ms = 0 if is_reference else _REACH[recipe.rule] * min(period_ns(times_ns), 1e9 / fps) / 1e6
        tolerance_ms = max(DEFAULT_TOLERANCE_MS, round(reach_ms, 1))
    if own is None:
        matched = pair(rows_ns, times_ns, tolerance_ms * 1e6, recipe.rule).index
        index = np.where(matched >= 0, matched, pick_in_force(rows_ns, times_ns).index)
    else:
        matched, index = own, own[np.maximum.accumulate(np.where(own >= 0, np.arange(len(own)), 0))]
    pick = _pick(index, rows_ns, times_ns)
    return replace(pick, held=matched < 0, tolerance_ms=tolerance_ms, hold_limit_s=hold_limit_s(times_ns, recipe))


def among(pick: Pick, usable: NDArray[np.intp]) -> Pick:
    """For a pick that was made among the `usable` messages alone."""
    return replace(pick, index=np.append(usable, -1)[pick.index])


def worst_of(picks: list[Pick]) -> Pick:
    """For a topic that several publishers share: in each row, the message that is furthest from it."""
    index, residual_ns, held = (
        np.array([getattr(p, name) for p in picks]) for name in ("index", "residual_ns", "held")
    )
    worst = (np.abs(residual_ns).argmax(axis=0), np.arange(index.shape[1]))
    slowest = max(picks, key=lambda pick: (pick.hold_limit_s, pick.tolerance_ms or 0))
    return replace(slowest, index=index[worst], residual_ns=residual_ns[worst], held=np.asarray(held.any(axis=0)))


def pick_command(
    reader: Reader, topic: str, times_ns: Times, rows_ns: Times, next_ns: Times, shown: Mapping[str, Pick]
) -> Pick:
    """The command that names one of the row's observations, which are in `shown`.

    A row that no command names gets the one in force at the next row's time, and not the one whose effect it shows.
    """
    index, linked = pick_in_force(rows_ns, times_ns, next_ns).index, np.zeros(len(rows_ns), bool)
    named: dict[str, dict[int | None, int]] = {}
    for number, link in enumerate(reader.lineages(topic)):
        if link and (source := reader.topic_named(link.source)):
            named.setdefault(source, {}).setdefault(link.source_ts_ns, number)
    for source in sorted(named.keys() & shown.keys()):
        stamps = reader.stamps(source).ts_ns[shown[source].index].tolist()
        found = np.array([named[source].get(stamp, -1) for stamp in stamps], np.int64)
        fresh = (found >= 0) & (shown[source].index >= 0) & (~linked | (found < index))
        index[fresh], linked[fresh] = found[fresh], True
    return replace(_pick(index, rows_ns, times_ns), linked=linked)
