"""The robot that each episode of the console is judged and plotted by."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..episodes.finding import EpisodeFile
from ..episodes.outline import outline_of
from ..jobs.places import Place
from ..robot.draft.survey import MOST_TAKES
from ..robot.file import load_robot, nearest_file
from ..samples.recipe.definition import Asked, Settled
from ..samples.recipe.settling import Settler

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
        digest.update(ascii([(path.name, path.stat().st_size) for path in episodes[:MOST_TAKES]]).encode())
        digest.update((file and file.read()) or b"")
    return Basis(str(given) if given else None, digest.hexdigest())


def settled_for(path: Path, basis: Basis) -> Settled:
    return _settler(path.parent, basis)(outline_of(EpisodeFile(Place(str(path)), path.name)))


@lru_cache(_FOLDERS_KEPT)
def _settler(_: Path, basis: Basis) -> Settler:
    return Settler(Asked(robot=load_robot(basis.file)))
