"""Which message of a topic each row takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Indexes, Times
from ..robot.episode import RobotEpisode
from ..robot.limb import PAUSE_NS
from ..timing.pairing import DEFAULT_TOLERANCE_MS, pair
from ..timing.rhythm import FEWEST_FOR_PERIOD, period_ns
from .recipe.definition import Recipe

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


def hold_limit_s(times_ns: Times, max_hold_s: float | None, hz: float | None = None) -> float:
    if max_hold_s is not None:
        return max_hold_s
    own_s = round(_HOLD_PERIODS * period_ns(times_ns, hz) / 1e9, 2) if hz or len(times_ns) >= FEWEST_FOR_PERIOD else 0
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
    hz: float | None,
    *,
    is_reference: bool = False,
    own: Indexes | None = None,
) -> Pick:
    """By the recipe's rule, or, for the reference, by the message that each row was made for (`own`)."""
    tolerance_ms = recipe.tolerance_ms
    if tolerance_ms is None:  # a free-running 30 Hz stream can be 16.7 ms off for ever, through no fault
        reach_ms = 0 if is_reference else _REACH[recipe.rule] * min(period_ns(times_ns, hz), 1e9 / fps) / 1e6
        tolerance_ms = max(DEFAULT_TOLERANCE_MS, round(reach_ms, 1))
    if own is None:
        matched = pair(rows_ns, times_ns, tolerance_ms * 1e6, recipe.rule).index
        index = np.where(matched >= 0, matched, pick_in_force(rows_ns, times_ns).index)
    else:
        matched, index = own, own[np.maximum.accumulate(np.where(own >= 0, np.arange(len(own)), 0))]
    limit_s = hold_limit_s(times_ns, recipe.max_hold_s, hz)
    return replace(_pick(index, rows_ns, times_ns), held=matched < 0, tolerance_ms=tolerance_ms, hold_limit_s=limit_s)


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


def pick_command(episode: RobotEpisode, topic: str, rows_ns: Times, next_ns: Times, shown: Mapping[str, Pick]) -> Pick:
    """The one command that answers the row's observation, if it says so; `shown` are the rows' observations.

    Any other row gets the command in force at the next row's time, and not the one whose effect it shows.
    """
    times_ns, answers = episode.times_ns(topic), dict[tuple[str, int | None], list[int]]()
    for number, link in enumerate(episode.reader.lineages(topic)):
        if link and (source := episode.reader.topic_named(link.source)):
            answers.setdefault((source, link.source_ts_ns), []).append(number)
    if not answers:
        return pick_in_force(rows_ns, times_ns, next_ns)
    index = pick_in_force(rows_ns, times_ns, next_ns - 1).index  # one with the next frame's stamp belongs to that
    single = {named: numbers[0] for named, numbers in answers.items() if len(numbers) == 1}
    answer = _answers_by_row(episode, single, rows_ns, next_ns, shown)
    # Commands that name one frame are a chunk. A row in which the robot went on with such keeps what it did.
    others_ns = np.sort(np.delete(times_ns, list(single.values())))
    linked = (answer >= 0) & (np.searchsorted(others_ns, times_ns[answer]) <= np.searchsorted(others_ns, next_ns))
    latest = np.maximum.accumulate(np.where(linked, answer, -1))  # a late answer must not be followed by an older one
    return replace(_pick(np.where(linked, answer, np.maximum(index, latest)), rows_ns, times_ns), linked=linked)


def _answers_by_row(
    episode: RobotEpisode,
    answers: Mapping[tuple[str, int | None], int],
    rows_ns: Times,
    next_ns: Times,
    shown: Mapping[str, Pick],
) -> Indexes:
    """The first command that names what a row shows; else the one that names the nearest within half a row; or -1."""
    exact, near = np.full(len(rows_ns), -1), np.full(len(rows_ns), -1)
    for source in sorted({source for source, _ in answers}):
        stamps = episode.loaded[source].arrays["ts_ns"].tolist()
        of_message = np.array([*(answers.get((source, stamp), -1) for stamp in stamps), -1])
        named = np.flatnonzero(of_message >= 0)
        nearest = pair(rows_ns, episode.times_ns(source)[named], float(np.median(next_ns - rows_ns)) / 2).index
        near = np.maximum(near, np.append(of_message[named], -1)[nearest])
        if source in shown:  # a message that is shown in place of an unusable one does not bring its own command
            found = np.where(shown[source].held & (nearest >= 0), -1, of_message[shown[source].index])
            exact = np.where((found >= 0) & ((exact < 0) | (found < exact)), found, exact)
    return np.where(exact >= 0, exact, np.where(np.isin(near, exact), -1, near))
