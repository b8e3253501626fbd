import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError, explain


def view(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="An episode, or a folder to take the newest of.")
    ] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    host: Annotated[str, typer.Option(help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
) -> None:
    """Play an episode to Foxglove. No router is needed."""
    from ..episodes.folder.names import episode_paths
    from ..importing import refuse_unimported
    from ..launch.signals import Stop
    from ..nodes.runtime import leave, start_logging
    from ..nodes.view import run_view
    from ..settings.declare import load
    from ..settings.nodes import RecordSettings

    file = episode_paths(refuse_unimported(path.expanduser()) if path else _usual_folder())[-1]
    origins = load(RecordSettings, {"FOXGLOVE_ORIGINS": os.environ.get("FOXGLOVE_ORIGINS", "")}).foxglove_origins
    start_logging(logging.INFO)
    try:
        run_view(file, host, port, loop, Stop.on_signals(suspendable=True), origins)
    except (DataError, OSError) as error:
        leave(2, explain(error))
    leave(0)


def _usual_folder() -> Path:
    """Of the places where recorders write by default, the one with the newest episode."""
    from ..episodes.folder.names import episode_paths

    places = [
        os.environ.get("RECORD_PATH", "").strip(),
        ".",
        "takes",
        "hex_record_data",
        "../hex_record_data",
        "~/hex_record_data",
    ]
    folders = [Path(place).expanduser() for place in places if place]
    newest = {f: files[-1] for f in folders if f.is_dir() and (files := episode_paths(f, allow_empty=True))}
    if not newest:
        raise DataError(f"found no episode in {', '.join(filter(None, places))}; give a PATH")
    return max(newest, key=lambda folder: newest[folder].stat().st_mtime)
