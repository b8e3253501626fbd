from pathlib import Path
from typing import Annotated

import typer

from ..settings.thresholds import Thresholds
from .check import tally
from .common import Jobs, RobotFile, find, show
from .thresholds import EventsFile, read_events, with_thresholds


@with_thresholds
def report(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Episodes or folders; may be fsspec URLs.")],
    limits: Thresholds,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the page goes.")] = Path("report"),
    frames: Annotated[int, typer.Option(min=1, help="Pictures kept of each camera in each episode.")] = 150,
    events: EventsFile = None,
    robot: RobotFile = None,
    jobs: Jobs = None,
) -> int:
    """Write the console's Review and Overview screens as a read-only page that opens from disk."""
    from ..console.report import ReportOptions, write_report
    from ..episodes.folder.locations import places_of
    from ..errors import writing_to
    from ..jobs.places import Place
    from ..jobs.runner import Runner

    sources, episodes = places_of(paths), find(paths)
    robot_file = str(Place.of(robot)) if robot else None
    options = ReportOptions(out.expanduser().absolute(), frames, limits, read_events(events), robot_file)
    with Runner(jobs) as runner, writing_to(options.out):
        verdicts = write_report(sources, episodes, runner, options)
    show([tally(verdicts), f"open {options.out / 'index.html'}"])
    return 0
