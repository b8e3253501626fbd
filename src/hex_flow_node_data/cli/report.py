from pathlib import Path
from typing import Annotated

import typer

from ..settings.thresholds import Thresholds
from .check import tally
from .common import Jobs, Location, show
from .thresholds import EventsFile, read_events, with_thresholds


@with_thresholds
def report(
    path: Location,
    limits: Thresholds,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the page goes.")] = Path("report"),
    frames: Annotated[int, typer.Option(min=1, help="Pictures kept of each camera in each episode.")] = 150,
    events: EventsFile = None,
    jobs: Jobs = None,
) -> int:
    """Write a page with every episode's findings, cameras and plots. It opens from disk."""
    from ..episodes.finding import find_episodes
    from ..exporting.checking import report_all
    from ..importing.finding import refuse_bag
    from ..jobs.places import Place
    from ..jobs.runner import Runner
    from ..quality.report import finish

    place, out = Place.of(path), out.expanduser().absolute()
    episodes = [file.place for file in find_episodes(refuse_bag(place.local) if place.local else place.url)]
    with Runner(jobs) as runner:
        verdicts = report_all(episodes, runner, limits, read_events(events), out, frames)
    show([tally(verdicts), f"open {finish(out, place.name, verdicts, limits)}"])
    return 0
