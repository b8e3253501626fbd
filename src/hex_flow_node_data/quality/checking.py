"""Checks many episodes, as jobs."""

from collections.abc import Mapping, Sequence

from ..episodes.opening import GoneError, opened
from ..episodes.outline import refuse_unknown_topics
from ..errors import DataError
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..samples.recipe import Recipe
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from .check import check_episode, unreadable
from .comparing import compare
from .verdicts import Verdict


def _check(episode: Place, limits: Thresholds, events: Mapping[str, Events], recipe: Recipe | None) -> Verdict | None:
    try:
        with opened(episode) as reader:
            return check_episode(reader, str(episode), limits, events, recipe)
    except GoneError:
        return None
    except DataError as error:
        return unreadable(str(episode), error)


def check_each(
    episodes: Sequence[Place],
    runner: Runner,
    limits: Thresholds,
    events: Mapping[str, Events],
    recipe: Recipe | None = None,
) -> list[Verdict | None]:
    """Rows are judged by `recipe`, or else by the default one. None for an episode that was discarded meanwhile."""
    results = runner.map("checking", _check, [(episode, limits, events, recipe) for episode in episodes])
    verdicts = list(filter(None, results))
    refuse_unknown_topics("`events`", events, (name for verdict in verdicts for name in verdict["topics"]))
    compare(verdicts, limits)
    return results
