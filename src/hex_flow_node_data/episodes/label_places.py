"""Labels of an episode that may be behind a URL. There no lock exists: of two edits at one moment, the later wins."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..errors import DataError
from ..jobs.places import Place
from . import labels
from .folder import DAMAGED, DISCARDED, is_episode_name, natural_order, stem_of
from .label_file import Direction, LabelFile, Step, ends_discarded, parse_file


def is_discarded(episode: Place) -> bool:
    return labels.is_discarded(episode.local) if episode.local else episode.parent.name == DISCARDED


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


def next_step(episode: Place, direction: Direction) -> Step | None:
    return labels.next_step(episode.local, direction) if episode.local else _read(episode).next_step(direction)


def write(episode: Place, changes: Mapping[str, Any], segments: Iterable[labels.Segment], change: str) -> None:
    if episode.local:
        labels.write_labels(episode.local, changes, add=segments, change=change)
    else:
        _store(episode, _read(episode).edited(changes, segments, (), change, {}))


def discard(episode: Place, change: str) -> Place:
    if episode.local:
        return Place.of(labels.discard(episode.local, change))
    return _move(episode, _aside(episode), _read(episode).after(Step(change, moved="discarded")))


def restore(episode: Place, change: str) -> Place:
    if episode.local:
        return Place.of(labels.restore(episode.local, change))
    return _move(episode, _back(episode), _read(episode).after(Step(change, moved="restored")))


def step(episode: Place, direction: Direction, change: str) -> tuple[Place, list[Step]]:
    """Undoes or redoes the change. Returns where the episode is now, and the steps that were taken."""
    if episode.local:
        path, steps = labels.step(episode.local, direction, change)
        return Place.of(path), steps
    file, steps = _read(episode).stepped(direction, change)
    if ends_discarded(steps, direction) is (not is_discarded(episode)):
        return _move(episode, _back(episode) if is_discarded(episode) else _aside(episode), file), steps
    _store(episode, file)
    return episode, steps


def labels_place(episode: Place) -> Place:
    return episode.parent / labels.labels_path(Path(episode.name)).name


def _read(episode: Place) -> LabelFile:
    return parse_file(labels_place(episode).read() or b"", str(labels_place(episode)))


def _store(episode: Place, file: LabelFile) -> None:
    if data := file.to_bytes():
        labels_place(episode).write(data)
    else:
        labels_place(episode).remove()


def _aside(episode: Place) -> Place:
    names = chain([episode.name], (f"{stem_of(Path(episode.name))}.{copy}.mcap" for copy in count(2)))
    return next(place for name in names if not (place := episode.parent / DISCARDED / name).exists())


def _back(episode: Place) -> Place:
    if (target := episode.parent.parent / episode.name).exists():
        raise DataError(f"{target} already exists; rename one of the two")
    return target


def _move(episode: Place, target: Place, file: LabelFile) -> Place:
    """A store has no rename, so the old one goes only when the new one is whole."""
    _store(target, file)
    episode.move_to(target)
    labels_place(episode).remove()
    return target
