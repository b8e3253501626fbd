"""The last step of importing a set: importers write episodes, and the folder's robot file is drafted from those."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..episodes.folder.filters import Names
from ..episodes.folder.locations import EpisodeFile
from ..episodes.folder.outline import outline_of
from ..episodes.labels.places import store
from ..importing import IMPORTERS
from ..importing.base import Imported
from ..jobs.places import Place
from .description import Robot
from .draft.imported import draft_imported, is_from_set
from .draft.survey import Survey, sample_for
from .file import ROBOT_FILE


def import_lerobot(
    source: str | PathLike[str],
    dest: str | PathLike[str],
    *,
    task: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    video: Names = None,
    color_codec: str = "jpeg",
    jobs: int | None = None,
) -> list[Path]:
    """Writes an episode in the folder `dest` for each of a LeRobot set's that it lacks, and its robot file.

    Returns the paths of all of the set's episodes. If some have a fault, the others are written before it is raised.
    """
    folder = Path(dest).expanduser()
    imported = IMPORTERS["lerobot"].run(
        Path(source).expanduser(), folder, task=task, metadata=metadata, video=video, color_codec=color_codec, jobs=jobs
    )
    write_robot_file(folder, imported)
    imported.refuse_if_incomplete()
    return imported.episodes


def write_robot_file(folder: Path, imported: Imported) -> Path | None:
    """Only for episodes of a set, which leave nothing to ask. A file that is there may hold the user's changes."""
    first = next((path for path in imported.episodes if path.parent == folder), None)
    if first is None or (file := folder / ROBOT_FILE).exists():
        return None
    if not is_from_set((outline := outline_of(EpisodeFile(Place.of(first), first.name))).specs.values()):
        return None
    store(file, draft_imported(Survey(sample_for(outline), Robot(), {})).to_yaml().encode())
    return file
