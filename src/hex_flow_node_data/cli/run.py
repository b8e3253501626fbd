from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError
from .record import Folder, Ros2, Seconds, Task, check_seconds, pairs_of, ros2_topics

POLICY_HELP = "FILE.py:NAME, MODULE:NAME, ws://HOST:PORT, or the folder of a LeRobot checkpoint."
RECIPE_HELP = "The recipe.yml of the set that the policy was trained on."
_MISSPELT = 0.85  # so alike are two names that differ by a letter. Its key would leave commands to another robot.


def run_(
    folder: Folder,
    policy: Annotated[str, typer.Option(metavar="P", help=POLICY_HELP)],
    recipe: Annotated[Path, typer.Option(metavar="FILE", help=RECIPE_HELP)],
    send: Annotated[bool, typer.Option("--send", help="Command the robot; else only record the answers.")] = False,
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use this many steps of each chunk.")] = None,
    key: Annotated[
        list[str] | None, typer.Option(metavar="WIRE=FEATURE", help="A ws:// server's name for a feature; dots nest.")
    ] = None,
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=KEY", help="Record this Zenoh key too, or find a topic of the recipe there."),
    ] = None,
    ros2: Ros2 = None,
    task: Task = None,
    seconds: Seconds = None,
) -> int:
    """Run a policy during each take, and record its attempts. With --send it moves the robot."""
    from ..nodes.desk.command import DeskRequest, run_record
    from ..nodes.desk.policy_process import PolicyProcess
    from ..policy.plan import refuse_other_limits

    check_seconds(seconds)
    folder = folder.expanduser().absolute()
    process = PolicyProcess(policy, recipe, send=send, steps=steps, keys=pairs_of("--key", key))
    if send:
        refuse_other_limits(recipe, folder)
    given = pairs_of("--topic", topic)
    for name in given.keys() - process.remap.keys() if send else ():
        if meant := get_close_matches(name, process.remap.keys() - given.keys(), 1, _MISSPELT):
            raise DataError(f"--topic names {name!r}; did you mean {meant[0]!r}? If not, give that its key too")
    remap, on_ros = process.remap | given, [*process.ros2_topics, *ros2_topics(ros2)]
    return run_record(DeskRequest(folder, remap, on_ros, task, seconds, process))
