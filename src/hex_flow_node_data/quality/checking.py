"""Checks many episodes, as jobs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..episodes.finding import EpisodeFile
from ..episodes.opening import GoneError, opened
from ..episodes.outline import Outline, outline_of, refuse_unknown_topics
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..samples.recipe.definition import Recipe, Settled
from ..samples.recipe.settling import Settler
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from .check import judge, unreadable
from .comparing import compare
from .verdicts import Verdict


def settle_each(files: Sequence[EpisodeFile], settle: Settler) -> list[Settled]:
    """An episode that cannot be opened gets a verdict of its own later, whatever it is given here."""
    outlines: dict[Place, Outline] = {}
    for file in files:
        with suppress(DataError):
            outlines[file.place] = outline_of(file)
    settle.asked.refuse_misspelt_topics(outlines.values())
    return [settle(outlines[file.place]) if file.place in outlines else Settled(Recipe()) for file in files]


def _check(
    episode: Place, settled: Settled, limits: Thresholds, events: Mapping[str, Events]
) -> tuple[Verdict | None, str | None]:
    try:
        with opened(episode) as reader:
            judged = judge(reader, str(episode), limits, events, settled)
            return judged.verdict, judged.mismatch
    except GoneError:
        return None, None
    except DataError as error:
        return unreadable(str(episode), error), None


def check_each(
    episodes: Sequence[tuple[Place, Settled]], runner: Runner, limits: Thresholds, events: Mapping[str, Events]
) -> list[Verdict | None]:
    """None for an episode that was discarded meanwhile."""
    results = runner.map("checking", _check, [(*episode, limits, events) for episode in episodes])
    verdicts = [verdict for verdict, _ in results if verdict]
    if (mismatches := [why for verdict, why in results if verdict and verdict["topics"]]) and all(mismatches):
        raise DataError(mismatches[0])
    refuse_unknown_topics("`events`", events, (name for verdict in verdicts for name in verdict["topics"]))
    compare(verdicts, limits)
    return [verdict for verdict, _ in results]
