"""The robot that each episode of the console is judged and plotted by."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...episodes.folder.cache import stamp_of
from ...episodes.folder.locations import EpisodeFile
from ...episodes.folder.outline import outline_of
from ...errors import DataError, explain
from ...jobs.places import Place
from ...robot.description import Robot
from ...robot.draft.survey import MOST_TAKES
from ...robot.file import load_robot, nearest_file
from ...samples.recipe.definition import Asked, Settled
from ...samples.recipe.settler import Settler

_FOLDERS_KEPT = 32


class Basis(NamedTuple):
    """What a folder's robot rests on. While it stays the same, so does the robot."""

    file: str | None = None  # given with --robot
    digest: str = ""  # of the robot file, and of the takes that a draft would come from


def basis_of(episodes: list[Path], given: Path | None) -> Basis:
    """`episodes` are all those of one folder, in their order."""
    file = Place(str(given)) if given else nearest_file(Place(str(episodes[0].parent)))
    digest = hashlib.sha256()
    with suppress(OSError):  # whoever reads the file will say what is wrong with it
        digest.update(ascii([(path.name, stamp_of(path)) for path in episodes[:MOST_TAKES]]).encode())
        digest.update((file and file.read()) or b"")
    return Basis(str(given) if given else None, digest.hexdigest())


def settled_for(path: Path, basis: Basis) -> tuple[Settled, str | None]:
    """With the mistake in the robot file, if it has one. That is no fault of the episode, so a draft stands in."""
    outline = outline_of(EpisodeFile(Place(str(path)), path.name))
    try:
        return _settler(path.parent, basis)(outline), None
    except DataError as error:
        return replace(_settler(path.parent, basis, without_file=True)(outline), questions=()), explain(error)


def robot_of(path: Path, basis: Basis) -> Robot:
    return settled_for(path, basis)[0].recipe.whole_robot


@lru_cache(_FOLDERS_KEPT)
def _settler(_: Path, basis: Basis, *, without_file: bool = False) -> Settler:
    return Settler(Asked(robot=Robot() if without_file else load_robot(basis.file)))
