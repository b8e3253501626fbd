import os
from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError, require
from .common import RobotFile


def console(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder of episodes, or of such folders.")],
    host: Annotated[str, typer.Option(help="Where to listen. Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8770 or the next free one; 0 picks any.")
    ] = None,
    robot: RobotFile = None,
) -> int:
    """Serve a page on which to collect takes, and to review, trim and label them."""
    require("console", "aiohttp", "uplot")
    import asyncio

    from ..console.server import listen, serve
    from ..importing import refuse_unimported
    from ..jobs.own_process import keep_freed_memory
    from ..nodes.runtime import leave
    from ..robot.file import load_robot
    from ..settings.declare import load
    from ..settings.nodes import NodeSettings

    folder = folder.expanduser()
    if not folder.is_dir():
        raise DataError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    refuse_unimported(folder)
    load_robot(robot)  # a mistake in it is refused at once
    robot_file = Path(robot).expanduser().absolute() if robot else None
    keep_freed_memory()
    # The quick exit below leaves the checker's semaphores to multiprocessing's tracker, which would remark on it.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    serving = serve(
        folder, listen(host, port), load(NodeSettings), lambda url: print(f"Console: {url}", flush=True), robot_file
    )
    asyncio.new_event_loop().run_until_complete(serving)
    leave(0)  # a check that is under way would hold up an ordinary exit
