"""`check` and `report` as jobs."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..episodes.opening import opened
from ..errors import DataError, suggest
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..quality import report
from ..quality.check import Verdict, check_episode, compare, unreadable
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events


def _on_episode(episode: Place, work: Callable[..., Verdict], *arguments: Any) -> Verdict:
    try:
        with opened(episode) as reader:
            return work(reader, str(episode), *arguments)
    except DataError as error:
        return unreadable(str(episode), error)


def refuse_unknown_events(events: Mapping[str, Events], topics: Iterable[str]) -> None:
    known = dict.fromkeys(topics)
    for name in events.keys() - known.keys():
        raise DataError(f"--events names {name!r}, which no episode has; {suggest(name, known)}")


def _checked(verdicts: list[Verdict], limits: Thresholds, events: Mapping[str, Events]) -> list[Verdict]:
    refuse_unknown_events(events, (name for verdict in verdicts for name in verdict["topics"]))
    compare(verdicts, limits)
    return verdicts


def check_all(episodes: list[Place], runner: Runner, limits: Thresholds, events: Mapping[str, Events]) -> list[Verdict]:
    calls = [(episode, check_episode, limits, events) for episode in episodes]
    return _checked(runner.map("checking", _on_episode, calls), limits, events)


def report_all(
    episodes: list[Place], runner: Runner, limits: Thresholds, events: Mapping[str, Events], out: Path, frames: int
) -> list[Verdict]:
    report.prepare(out)
    calls = [(episode, report.report_episode, limits, events, out, n, frames) for n, episode in enumerate(episodes)]
    return _checked(runner.map("drawing", _on_episode, calls), limits, events)
