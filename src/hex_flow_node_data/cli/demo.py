from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError
from .record import Seconds, check_seconds
from .run import POLICY_HELP, RECIPE_HELP


class Scene(str, Enum):
    wave = "wave"
    push = "push"


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where episodes go.")] = Path("hex_record_data"),
    seconds: Seconds = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Foxglove's port; if busy, a free one.")] = 8765,
    scene: Annotated[Scene, typer.Option(help="Two waving arms, or a task that a policy can learn.")] = Scene.wave,
    takes: Annotated[int | None, typer.Option(min=1, metavar="N", help="Record N episodes, then exit.")] = None,
    policy: Annotated[str | None, typer.Option(metavar="P", help=f"Let it drive: {POLICY_HELP}")] = None,
    recipe: Annotated[Path | None, typer.Option(metavar="FILE", help=RECIPE_HELP)] = None,
) -> int:
    """Record a synthetic robot: no hardware, and a router of its own."""
    from ..nodes.demo.command import run_demo
    from ..nodes.desk.policy_process import PolicyProcess

    check_seconds(seconds)
    if (policy is None) != (recipe is None):
        raise DataError("--policy and --recipe go together")
    if policy is not None and scene is not Scene.push:
        raise DataError("--policy needs --scene push, since the waving arms obey no command")
    process = PolicyProcess(policy, recipe, send=True) if policy is not None and recipe else None
    return run_demo(out.expanduser().absolute(), seconds, port, scene.value, takes, process)
