"""The episodes that paths and URLs stand for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from os import PathLike

from ...errors import DataError
from ...jobs.places import Place
from ...terminal import log
from .names import DAMAGED, DISCARDED, PARTIAL, is_episode_name, natural_order

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]

EXPORT_MARKER = "export.json"  # in a finished export
EXPORT_WORK = "INCOMPLETE"  # the subfolder of one that is being written
# A subfolder with one of these holds .mcap files that are not takes of the folder above.
_FOREIGN_MARKS = {"metadata.yaml": "a ROS 2 bag", EXPORT_MARKER: "an exported set", EXPORT_WORK: "an unfinished export"}


@dataclass(frozen=True)
class EpisodeFile:
    place: Place
    name: str  # its file name, after as many folders as tell it from the others: "monday/episode_000001.mcap"
    imported_from: str | None = None  # the bag, if this is only its temporary copy


@dataclass
class Found:
    episodes: list[EpisodeFile] = field(default_factory=list)
    unfinished: list[Place] = field(default_factory=list)  # being recorded, or waiting to be recovered
    discarded: int = 0
    passed_over: dict[Place, str] = field(default_factory=dict)  # subfolder → what it is


def places_of(paths: Paths) -> list[Place]:
    places = [Place.of(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if not places:
        raise DataError("give at least one episode or folder")
    return places


def search(paths: Paths) -> Found:
    """In the order given, each file once. A folder with no episode of its own stands for its subfolders."""
    found, seen = Found(), set[str]()
    files: dict[str, Place] = {}
    for place in places_of(paths):
        if not place.exists():
            raise DataError(f"{place} does not exist")
        for file in _below(place, found, seen) if place.is_folder() else [place]:
            files.setdefault(file.resolved(), file)
    root = _common_folder(list(files.values()))
    found.episodes = [EpisodeFile(file, file.url.removeprefix(root).replace("://", "/")) for file in files.values()]
    return found


def find_episodes(paths: Paths) -> list[EpisodeFile]:
    """As `search`, but it warns of what is left out, and raises if nothing is left."""
    places = places_of(paths)
    found = search(place.url for place in places)
    if not found.episodes:
        advice = "; hex-flow-data recover restores its unfinished ones" if found.unfinished else ""
        verb = "holds" if len(places) == 1 else "hold"
        raise DataError(f"{', '.join(map(str, places))} {verb} no episode (*.mcap){advice}")
    for place in found.unfinished:
        log.warning("left out %s: it is being recorded, or needs hex-flow-data recover", place.name)
    for place, what in found.passed_over.items():
        log.warning("left out %s: it is %s", place, what)
    return found.episodes


def _below(folder: Place, found: Found, seen: set[str]) -> Iterator[Place]:
    if folder.resolved() in seen:  # given twice, or reached again through a link
        return
    seen.add(folder.resolved())
    files, subfolders = folder.listing()
    found.unfinished += [
        folder / name
        for name in sorted(files)
        if is_episode_name(name.removesuffix(PARTIAL)) and name.endswith(PARTIAL)
    ]
    if DISCARDED in subfolders:
        found.discarded += sum(map(is_episode_name, (folder / DISCARDED).listing().files))
    names = sorted(filter(is_episode_name, files), key=natural_order)
    kept = [folder / name for name in names if not _links_to_discarded(folder / name)]
    found.discarded += len(names) - len(kept)
    yield from kept
    if names and EXPORT_MARKER not in files:  # an export that was appended to may have later days in subfolders
        return
    for name in sorted(subfolders, key=natural_order):
        if name.startswith(".") or name in (DISCARDED, DAMAGED, EXPORT_WORK):
            continue
        if marks := [what for mark, what in _FOREIGN_MARKS.items() if (folder / name / mark).exists()]:
            found.passed_over[folder / name] = marks[0]
        else:
            yield from _below(folder / name, found, seen)


def _links_to_discarded(file: Place) -> bool:
    if not file.local or file.local.exists():
        return False
    target = Place(file.resolved())
    return (target.parent / DISCARDED / target.name).exists()


def _common_folder(files: list[Place]) -> str:
    """With its closing slash."""
    levels = zip(*(file.parent.url.split("/") for file in files), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, levels))


def discarded_below(folder: Place) -> Iterator[Place]:
    """The discarded episodes of a folder, and of the subfolders that it stands for if it has no episode."""
    files, subfolders = folder.listing()
    if DISCARDED in subfolders:
        names = filter(is_episode_name, (folder / DISCARDED).listing().files)
        yield from (folder / DISCARDED / name for name in sorted(names, key=natural_order))
    if not any(map(is_episode_name, files)):
        for name in sorted(subfolders, key=natural_order):
            if name not in (DISCARDED, DAMAGED) and not name.startswith(".") and not folder.is_within(folder / name):
                yield from discarded_below(folder / name)
