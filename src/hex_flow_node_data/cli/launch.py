import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from .common import show_json


def launch(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .yml, .yaml or .launch.py file.")],
    listen: Annotated[
        list[str] | None,
        typer.Option(metavar="ENDPOINT", help="Start a router here, such as tcp/0.0.0.0:7447 for other hosts."),
    ] = None,
    multicast: Annotated[bool, typer.Option(help="Let nodes find the router by scouting.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and print the nodes; start nothing.")] = False,
) -> int:
    """Run a launch file, on the running Zenoh router or on one of its own."""
    from ..launch.files import load
    from ..launch.launcher import Launcher, print_line
    from ..launch.routing import provide_router
    from ..launch.signals import Stop
    from ..launch.validation import check_settings, without_doubtful_commands
    from ..nodes.desk.status_display import following, recorder_among, without_status_of

    plan = load(file.expanduser())
    plan = replace(plan, nodes=[without_doubtful_commands(node) for node in plan.nodes])
    for node in plan.nodes:
        if dry_run or node.hidden:  # any other node speaks for itself
            check_settings(node, os.environ)
    if dry_run:
        show_json(asdict(plan))
        return 0
    recorder = recorder_among(plan.nodes)
    launcher = Launcher(plan.nodes, os.environ, without_status_of(recorder) if recorder else print_line)
    stop = Stop.on_signals()
    with ExitStack() as stack:
        routing = stack.enter_context(provide_router(plan, listen or [], multicast=multicast))
        launcher.say(routing.description)
        launcher.environment.update(routing.environment)
        stack.enter_context(launcher)
        if recorder:
            stack.enter_context(following(recorder, launcher.environment))
        while not (stop.wait(0.1) or launcher.is_over()):
            pass
    return 1 if launcher.failed else 0
