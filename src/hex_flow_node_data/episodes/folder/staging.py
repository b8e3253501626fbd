"""Episodes that are made from data that stays on disk, such as imports.

One has a hidden name until it is whole. So what a kill leaves is no take to recover, and no twin of the next attempt.
"""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..labels.file import LabelFile
from ..labels.places import labels_path, store
from ..labels.values import Labels
from ..writer import Output, create, raise_write_error
from .names import ASIDE, PARTIAL, episode_name, highest_number, hold, locked, sync_folder

_HIDDEN = ".importing"


@contextmanager
def staged(folder: Path) -> Iterator[Output]:
    """A file that is removed unless `publish` has named it."""
    with locked(folder):  # `remove_leftovers` must not find it before it is held
        output = create(path := folder / f".{uuid.uuid4().hex}{_HIDDEN}")
        output.hold()
    try:
        yield output
    finally:
        path.unlink(missing_ok=True)
        output.close()


def publish(output: Output, number: int | None = None, labels: Labels | None = None) -> Path:
    """Makes it the episode of that number, or else the next. Raises FileExistsError with the number's holder."""
    output.sync()
    raise_write_error(output)
    with locked(folder := output.path.parent):
        path = folder / episode_name(number or highest_number(folder) + 1)
        if holder := _holder_of(path):
            raise FileExistsError(errno.EEXIST, "it has that number", str(holder))
        if labels and not labels_path(path).exists():  # first, so that the episode is never without them
            store(labels_path(path), LabelFile(labels).to_bytes())
        output.path.rename(path)
    sync_folder(folder)
    return path


def _holder_of(path: Path) -> Path | None:
    """The file that has this episode's number, be it unfinished or put aside."""
    homes = (path.parent, *(path.parent / aside for aside in ASIDE))
    return next(filter(os.path.lexists, (home / f"{path.name}{end}" for home in homes for end in ("", PARTIAL))), None)


def remove_leftovers(folder: Path) -> int:
    """Of imports that were killed; a running one holds its file. Returns how many there were."""
    count = 0
    with locked(folder):
        for path in folder.glob(f".*{_HIDDEN}"):
            with suppress(OSError), path.open("rb") as file:
                if hold(file.fileno()):
                    path.unlink()
                    count += 1
    return count
