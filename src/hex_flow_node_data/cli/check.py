from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ..jobs.own_process import tune_for_episodes
from ..settings.thresholds import Thresholds
from ..terminal import table
from .common import Actions, AsJson, Jobs, Locations, RobotFile, Scheduler, Sensors, Video, find, show, show_json
from .thresholds import EventsFile, read_events, with_thresholds

if TYPE_CHECKING:
    from ..quality.measurements import Spread
    from ..quality.verdicts import Verdict

_INCIDENTS_SHOWN = 6  # of a single episode, so that its measurements fit on the screen too
_AS_IN_EXPORT = "Judge the rows that export writes with this option."
_FIT_SHOWN = 10  # more fit episodes than this are only counted


@with_thresholds
def check(
    paths: Locations,
    limits: Thresholds,
    events: EventsFile = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="FILE", help="Judge the rows of this recipe, as given to export.")
    ] = None,
    robot: RobotFile = None,
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    fps: Annotated[int | None, typer.Option(help=_AS_IN_EXPORT)] = None,
    action: Annotated[str | None, typer.Option(help=_AS_IN_EXPORT)] = None,
    action_field: Annotated[list[str] | None, typer.Option(metavar="[TOPIC=]FIELD", help=_AS_IN_EXPORT)] = None,
    depth: Annotated[bool, typer.Option("--depth", help=_AS_IN_EXPORT)] = False,
    max_hold_s: Annotated[float | None, typer.Option(help=_AS_IN_EXPORT)] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every episode with all its findings and measurements.")
    ] = False,
    as_json: AsJson = False,
) -> int:
    """Say whether each episode is fit to train on, doubtful or unfit, and why. Only an unfit one exits 1."""
    tune_for_episodes()
    from ..episodes.folder.filters import TopicChoice, words_of
    from ..episodes.read.access import opened
    from ..jobs.places import Place
    from ..jobs.runner import Runner
    from ..quality.batch import check_each, settle_each
    from ..quality.comparison import check_set
    from ..robot.file import load_robot
    from ..samples.recipe.definition import Asked
    from ..samples.recipe.file import load_recipe
    from ..samples.recipe.settler import Settler

    entries = {"fps": fps, "action": action, "depth": depth or None, "max_hold_s": max_hold_s}
    entries["tolerance_ms"] = limits.tolerance_ms if limits.tolerance_ms != Thresholds.tolerance_ms else None
    files, rows = find(paths), load_recipe(recipe).with_arguments(**entries)
    asked = Asked(rows, load_robot(robot), TopicChoice.of(video, sensors, actions), tuple(words_of(action_field or ())))
    if len(paths) == 1 and [file.place for file in files] == [Place.of(paths[0])]:
        with opened(files[0].place, whole=False):
            pass  # a single file that is no episode is bad input, not a finding
    settle = Settler(asked, read_events(events))
    episodes = list(zip((file.place for file in files), settle_each(files, settle), strict=True))
    with Runner(jobs, scheduler) as runner:
        results = check_each(episodes, runner, limits, settle.events)
    named = [(file.name, verdict) for file, verdict in zip(files, results, strict=True) if verdict]
    verdicts = [verdict for _, verdict in named]
    of_set = [finding.to_json() for finding in check_set(verdicts)]
    if as_json:
        show_json({"episodes": verdicts, "findings": of_set})
    else:
        show(_in_full(named, verbose) if verbose or len(named) == 1 else _in_short(named))
        show(
            [
                *(f"{'question' if f['kind'] == 'question' else f['severity']}: {f['detail']}" for f in of_set),
                tally(verdicts),
            ]
        )
    return 0 if all(verdict["ok"] for verdict in verdicts) else 1


def tally(verdicts: "Sequence[Verdict]") -> str:
    counts = Counter(verdict["verdict"] for verdict in verdicts)
    passed = f"{counts['fit'] + counts['doubtful']} of {len(verdicts)} episodes pass"
    return f"{passed}: {counts['fit']} fit, {counts['doubtful']} doubtful, {counts['unfit']} unfit"


def _headline(name: str, verdict: "Verdict") -> str:
    return f"{name}: {verdict['verdict']}. {verdict['reason']}"


def _in_short(named: "list[tuple[str, Verdict]]") -> Iterator[str]:
    shows_fit = sum(verdict["verdict"] == "fit" for _, verdict in named) <= _FIT_SHOWN
    return (_headline(name, verdict) for name, verdict in named if shows_fit or verdict["verdict"] != "fit")


def _in_full(named: "list[tuple[str, Verdict]]", verbose: bool) -> Iterator[str]:
    from ..quality.verdicts import subject_of

    for name, verdict in named:
        yield _headline(name, verdict)
        shown = verdict["incidents"][: None if verbose else _INCIDENTS_SHOWN]
        for incident in shown:
            parts = f"{incident['severity']} {incident['kind']}", subject_of(incident), incident["detail"]
            yield "  " + ": ".join(filter(None, parts))
        if rest := len(verdict["incidents"]) - len(shown):
            yield f"  and {rest} more, which --verbose shows"
        if verdict["topics"]:
            yield from (f"  {line}" for line in _measurements(verdict))


def _typical(spread: "Spread", which: str = "median") -> float | None:
    return spread[which] if spread else None


def _measurements(verdict: "Verdict") -> Iterator[str]:
    topics = verdict["topics"]
    header = ("topic", "Hz", "jitter ms", "delay ms", "clock", "paired", "unmatched", "residual p95 ms")
    rows = []
    for name, topic in topics.items():
        rhythm = topic["hz"], topic["jitter_ms"], _typical(topic["delay_ms"])
        pairing = topic["paired"], topic["unmatched"], _typical(topic["residual_ms"], "p95")
        rows.append((name, *rhythm, topic["clock"], *pairing))
    yield from table(header, rows)
    if verdict["reference"]:
        yield f"paired against {verdict['reference']}"
    for name, topic in topics.items():
        if "lineage" in topic:
            lag_ms, response_ms = _typical(topic["lag_ms"]), _typical(topic["response_ms"])
            lag = "lineage unknown" if lag_ms is None else f"{topic['linked']} linked, lag {lag_ms:.1f} ms"
            response = "no response to measure"
            if response_ms is not None:
                response = f"{topic['response_in']} responds in {response_ms:.1f} ms ({topic['response_method']})"
            yield f"{name}: {lag}; {response}"
