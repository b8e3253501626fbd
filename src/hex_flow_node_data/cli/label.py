from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError
from .common import Assignments, EpisodePath, metadata_of, number_or_text, show


def label(
    path: EpisodePath,
    outcome: Annotated[str | None, typer.Option(help="success or failure.")] = None,
    task: Annotated[str | None, typer.Option(help="The language instruction.")] = None,
    quality: Annotated[str | None, typer.Option(help="A number or a word, on a scale of your own.")] = None,
    note: Annotated[str | None, typer.Option(help="Free text.")] = None,
    assignments: Assignments = None,
    discard: Annotated[bool, typer.Option("--discard", help="Move the episode to discarded/.")] = False,
    restore: Annotated[bool, typer.Option("--restore", help="Bring it back from discarded/.")] = False,
) -> int:
    """Label, discard or restore episodes. The MCAP files are never changed."""
    from ..episodes import labels
    from ..episodes.catalog import Catalog
    from ..importing.finding import refuse_bag

    changes = labels.check_labels(
        {
            "outcome": outcome and outcome.strip().lower(),
            "task": task,
            "quality": quality and number_or_text(quality),
            "note": note,
            "metadata": metadata_of(assignments) or None,
        }
    )
    if discard and restore:
        raise DataError("--discard and --restore exclude each other")
    if not (changes or discard or restore):
        raise DataError("nothing to do: give --outcome, --task, --quality, --note, --set, --discard or --restore")
    files = _targets(refuse_bag(path.expanduser()), discard, restore)
    for file in files:
        Catalog(file)  # one wrong file must stop the command before anything changes
    for file in files:
        if discard or restore:
            file = labels.discard(file) if discard else labels.restore(file)
            show([f"{'discarded' if discard else 'restored'} {file}"])
        if changes:
            labels.write_labels(file, changes)
            show([f"labelled {file}"])
    return 0


def _targets(path: Path, discard: bool, restore: bool) -> list[Path]:
    from ..episodes.folder import DISCARDED, PARTIAL, episode_paths

    if path.name.endswith(PARTIAL):
        raise DataError(f"{path} is unfinished; stop its take, or run hex-flow-data recover on it")
    if discard and path.is_dir():
        raise DataError(f"{path} is a folder; --discard takes one episode")
    if restore and path.is_dir() and path.resolve().name != DISCARDED:
        raise DataError(f"{path} is a folder; --restore takes one episode, or {path / DISCARDED} for all")
    aside = path.parent / DISCARDED / path.name
    if restore and not path.is_dir() and path.resolve().parent.name != DISCARDED:
        if not aside.exists():
            raise DataError(f"{path} is not discarded" if path.exists() else f"{path} does not exist")
        path = aside
    elif not path.exists() and aside.exists():
        raise DataError(f"{path} is discarded; it is now {aside}, and --restore brings it back")
    return episode_paths(path)
