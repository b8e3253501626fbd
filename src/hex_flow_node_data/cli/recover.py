from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError, explain
from .common import EpisodePath, complain, show


def recover(
    path: EpisodePath,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write new files here and leave the originals in place.")
    ] = None,
) -> int:
    """Make whole files of cut or damaged ones. Originals are kept, in damaged/."""
    from ..episodes.folder.names import episode_paths, unfinished_paths
    from ..episodes.folder.staging import remove_leftovers
    from ..episodes.recovery import repair

    path = path.expanduser()
    if path.is_dir() and not out:
        show(f"{file.name}: finished a recovery that was interrupted" for file in repair.uncover_hidden(path))
    if was_importing := path.is_dir() and not out and remove_leftovers(path):
        show([f"{path}: removed what an interrupted import had left; run that import again"])
    files = episode_paths(path, allow_empty=True) + (unfinished_paths(path) if path.is_dir() else [])
    if not (files or was_importing):
        raise DataError(f"{path} holds no .mcap or .mcap.partial file")
    problems = 0
    for file in files:
        try:
            result = repair.recover(file, out and out.expanduser())
        except (DataError, OSError) as error:
            if not path.is_dir():
                raise
            complain(explain(error))
            problems += 1
            continue
        show(result.lines())
        problems += result.status == "empty" or (result.status == "in_use" and not path.is_dir())
    return 1 if problems else 0
