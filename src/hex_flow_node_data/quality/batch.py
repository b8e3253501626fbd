"""Checks many episodes, as jobs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..episodes.folder.cache import CacheEntry
from ..episodes.folder.locations import EpisodeFile
from ..episodes.folder.outline import Outline, outline_of, refuse_unknown_topics
from ..episodes.labels.values import Labels
from ..episodes.read.access import GoneError, opened
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.progress import with_progress_if_many
from ..jobs.runner import Runner
from ..samples.recipe.definition import Recipe, Settled
from ..samples.recipe.settler import Settler
from ..settings.entries import plain
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from .check import Judged, judge, unreadable
from .comparison import compare
from .verdicts import Verdict


@dataclass(frozen=True)
class _Checked:
    verdict: Any  # a `Verdict`, whose numbers come back from the cache as they went in; None if the episode is gone
    mismatch: str | None = None


def settle_each(files: Sequence[EpisodeFile], settle: Settler) -> list[Settled]:
    """An episode that cannot be opened gets a verdict of its own later, whatever it is given here."""
    outlines: dict[Place, Outline] = {}
    for file in with_progress_if_many("reading", files):
        with suppress(DataError):
            outlines[file.place] = outline_of(file, keep=True)
    settle.asked.refuse_misspelt_topics(outlines.values())
    return [settle(outlines[file.place]) if file.place in outlines else Settled(Recipe()) for file in files]


class KeptVerdict:
    """An episode's verdict in the cache, before it is compared with others. Make this before the episode is opened."""

    def __init__(self, episode: Place, settled: Settled, limits: Thresholds, events: Mapping[str, Events]) -> None:
        self._entry = CacheEntry(episode, "verdict", _Checked)
        self._inputs = os.fsencode(episode.url), settled, plain(limits), events

    def load(self, labels: Labels) -> _Checked | None:
        return self._entry.load(labels, *self._inputs)

    def store(self, judged: Judged, labels: Labels) -> None:
        if judged.episode:  # what kept it from being read may pass
            self._entry.store(_Checked(judged.verdict, judged.mismatch), labels, *self._inputs)


def _kept(episode: Place, settled: Settled, limits: Thresholds, events: Mapping[str, Events]) -> _Checked | None:
    if episode.local:
        with suppress(DataError):
            labels = outline_of(EpisodeFile(episode, episode.name)).labels
            return KeptVerdict(episode, settled, limits, events).load(labels)
    return None


def _check(episode: Place, settled: Settled, limits: Thresholds, events: Mapping[str, Events]) -> _Checked:
    kept = KeptVerdict(episode, settled, limits, events)
    try:
        with opened(episode) as reader:
            judged = judge(reader, str(episode), limits, events, settled)
            kept.store(judged, reader.facts)
            return _Checked(judged.verdict, judged.mismatch)
    except GoneError:
        return _Checked(None)
    except DataError as error:
        return _Checked(unreadable(str(episode), error))


def check_each(
    episodes: Sequence[tuple[Place, Settled]], runner: Runner, limits: Thresholds, events: Mapping[str, Events]
) -> list[Verdict | None]:
    """None for an episode that was discarded meanwhile."""
    results = runner.map_missing("checking", _check, [(*episode, limits, events) for episode in episodes], _kept)
    verdicts = [result.verdict for result in results if result.verdict]
    if (mismatches := [r.mismatch for r in results if r.verdict and r.verdict["topics"]]) and all(mismatches):
        raise DataError(mismatches[0])
    refuse_unknown_topics("`events`", events, (name for verdict in verdicts for name in verdict["topics"]))
    compare(verdicts, limits)
    return [result.verdict for result in results]
