"""Labels beside an episode, discarding, and undoing and redoing both. The MCAP file itself is never changed.

Each edit reads, merges and writes under its folder's lock, so that two people who label at once lose nothing.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DataError, writing_to
from ..jobs.interruptions import uninterrupted
from .folder import DISCARDED, PARTIAL, free_name, is_episode_name, locked, stem_of, sync_folder
from .label_file import Direction as Direction
from .label_file import LabelFile, Step, Unfinished, ends_discarded, parse_file
from .label_file import new_change as new_change
from .label_values import Labels as Labels
from .label_values import Segment as Segment
from .label_values import check_labels as check_labels
from .label_values import check_span as check_span
from .label_values import merge_labels as merge_labels


class ConflictError(DataError):
    """The labels are no longer as a change expects them, so trying again would not help."""


class Stepped(NamedTuple):
    path: Path  # where the episode is now
    steps: list[Step]  # in the order in which they were taken


def labels_path(episode: Path) -> Path:
    """The name of the file beside the episode."""
    return episode.with_name(f"{stem_of(episode)}.labels.json")


def labels_paths(episode: Path) -> list[Path]:
    """The files that hold an episode's labels. The last wins, and takes the edits.

    A link shares the labels of the episode that it leads to. A file beside the link is used as well if there is one
    already, or if the other folder is read-only.
    """
    own = labels_path(episode)
    if not episode.is_symlink() or not is_episode_name((target := Path(os.path.realpath(episode))).name):
        return [own]
    shared = labels_path(target)
    return [shared, own] if own.exists() or not os.access(target.parent, os.W_OK) else [shared]


def read_labels(episode: Path) -> Labels:
    """Without the history."""
    return _merged(labels_paths(episode))


def parse_labels(data: bytes, path: str) -> Labels:
    return merge_labels({}, parse_file(data, path).labels)


def write_labels(
    episode: Path,
    changes: Mapping[str, Any],
    *,
    add: Iterable[Mapping[str, Any]] = (),
    remove: Iterable[Mapping[str, Any]] = (),
    change: str | None = None,
) -> Labels:
    """Merges `changes`, in which None clears a label, and adds and removes segments. Returns all its labels.

    Edits with the same `change`, from `new_change`, are undone together.
    """
    with editing(episode) as (path, file):
        below = _merged(labels_paths(episode)[:-1])
        file = file.edited(changes, add, remove, change or new_change(), below)
        store(path, file.to_bytes())
    return merge_labels(below, file.labels)


def save_take(take: Path, labels: Mapping[str, Any], *, discarded: bool = False) -> None:
    """Puts all that is known of a running take on the disk, in place of what was there, for recovery to find.

    A segment whose `end_s` is None lasts until the end. With nothing to save, no file is left.
    """
    segments = labels.get("segments") or []
    still_open = [dict(segment) for segment in segments if segment["end_s"] is None]
    closed = [segment for segment in segments if segment["end_s"] is not None and segment["end_s"] > segment["start_s"]]
    unfinished = Unfinished(discarded, still_open) if discarded or still_open else None
    store(labels_path(take), LabelFile(merge_labels(labels, {"segments": closed}), [], unfinished).to_bytes())


def is_discarded(episode: Path) -> bool:
    return episode.parent.resolve().name == DISCARDED


def discard(episode: Path, change: str | None = None) -> Path:
    """A take whose file is complete may still have its `.partial` name, which it loses in the same step.

    A `change` is refused if the history cannot take it. Without one, as from the recorder, the move comes first.
    """
    if is_discarded(episode):
        raise DataError(f"{episode} is already discarded")
    return _move_with_history(episode, _move_aside, "discarded", change)


def restore(episode: Path, change: str | None = None) -> Path:
    """`episode` is the file in `discarded/`."""
    if not is_discarded(episode):
        raise DataError(f"{episode} is not discarded")
    return _move_with_history(episode, _move_back, "restored", change)


def next_step(episode: Path, direction: Direction) -> Step | None:
    """What would be undone, or redone."""
    return read_file(labels_paths(episode)[-1]).next_step(direction)


def unnoted_discard(episode: Path) -> str | None:
    """When an episode came into `discarded/`, as the id of a change, if its history does not tell that it did."""
    moves = [step.moved for step in read_file(labels_paths(episode)[-1]).history if step.moved]
    if not is_discarded(episode) or moves[-1:] == ["discarded"]:
        return None
    return new_change(episode.lstat().st_ctime_ns)  # a move sets this time


@uninterrupted()
def step(episode: Path, direction: Direction, change: str | None = None) -> Stepped:
    """Undoes the episode's last change, or redoes the one undone last. With `change`, only if it is that one."""
    _, steps = read_file(labels_paths(episode)[-1]).stepped(direction, change)
    if not steps:
        raise ConflictError(
            f"{episode} has {'been changed again since' if change else f'no change to {direction.value}'}"
        )

    def stepped(file: LabelFile) -> LabelFile:
        file, taken = file.stepped(direction, steps[0].change)
        if not taken:
            raise ConflictError(f"{episode} has been changed again since")
        return file

    if ends_discarded(steps, direction) is (not is_discarded(episode)):
        move = _move_back if is_discarded(episode) else _move_aside
        if direction is Direction.REDO:
            return Stepped(_edit_then_move(episode, stepped, move), steps)
        episode = move(episode)  # while a move stands, the history must have it
    _edit(episode, stepped)
    return Stepped(episode, steps)


def read_file(path: Path) -> LabelFile:
    try:
        return parse_file(path.read_bytes(), str(path))
    except FileNotFoundError:
        return LabelFile()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def store(path: Path, data: bytes) -> None:
    """Replaces a small file in one step, which survives a power loss. Without data it is removed."""
    if data:
        scratch = path.with_name(f".{path.name}.new")
        try:
            with writing_to(path), scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
    else:
        path.unlink(missing_ok=True)
    sync_folder(path.parent)


def _merged(paths: Iterable[Path]) -> Labels:
    labels: Labels = {}
    for path in paths:
        labels = merge_labels(labels, read_file(path).labels)
    return labels


def _lock_for(file: Path) -> AbstractContextManager[None]:
    """One lock serves a folder and its `discarded/`, since files move between them."""
    return locked(file.parent.resolve().parent if is_discarded(file) else file.parent)


@contextmanager
def editing(episode: Path) -> Iterator[tuple[Path, LabelFile]]:
    """The file that takes the episode's edits and what it holds, under the lock."""
    path = labels_paths(episode)[-1]
    with _lock_for(path):
        if not episode.is_file():
            raise DataError(f"{episode} does not exist")
        yield path, read_file(path)


def _edit(episode: Path, edit: Callable[[LabelFile], LabelFile]) -> LabelFile:
    """Returns the file as it was."""
    with editing(episode) as (path, file):
        store(path, edit(file).to_bytes())
    return file


def _move_with_history(episode: Path, move: Callable[[Path], Path], moved: str, change: str | None) -> Path:
    def noted(file: LabelFile) -> LabelFile:
        return replace(file, unfinished=None).after(Step(change or new_change(), moved=moved))

    if change and _has_history(episode):
        return _edit_then_move(episode, noted, move)
    episode = move(episode)
    with suppress(DataError, OSError):  # a broken labels file or a full disk costs only its undo
        _edit(episode, noted)
    return episode


def _has_history(episode: Path) -> bool:
    """A broken labels file has none, and must not keep its episode from being discarded."""
    try:
        read_file(labels_paths(episode)[-1])
    except DataError:
        return False
    return True


@uninterrupted()
def _edit_then_move(episode: Path, edit: Callable[[LabelFile], LabelFile], move: Callable[[Path], Path]) -> Path:
    """In this order, since after a move that the history lacks, an undo would take back an earlier change."""
    before = _edit(episode, edit)
    try:
        return move(episode)
    except (DataError, OSError):
        with suppress(DataError, OSError):  # to undo a move that was never made does nothing
            _edit(episode, lambda _: before)
        raise


def _move_aside(episode: Path) -> Path:
    (episode.parent / DISCARDED).mkdir(exist_ok=True)
    with _lock_for(episode):
        return _move(episode, free_name(episode.parent / DISCARDED / episode.name.removesuffix(PARTIAL)))


def _move_back(episode: Path) -> Path:
    target = episode.parent.resolve().parent / episode.name
    with _lock_for(episode):
        if os.path.lexists(target):
            raise DataError(f"{target} already exists; rename one of the two")
        return _move(episode, target)


def _move(episode: Path, target: Path) -> Path:
    """The labels are in both places while the episode moves, so that a kill cannot part them."""
    if not os.path.lexists(episode):
        raise DataError(f"{episode} does not exist")
    old, new = labels_path(episode), labels_path(target)
    if new.exists():  # of an episode that is gone; keep it all the same
        new.rename(free_name(new))
    if old.exists():
        try:
            os.link(old, new)  # needs no free space
        except OSError:  # FAT has no links
            store(new, old.read_bytes())
    if episode.is_symlink() and not episode.readlink().is_absolute():
        target.symlink_to(os.path.relpath(os.path.realpath(episode), target.parent.resolve()))
        episode.unlink()
    else:
        episode.rename(target)
    old.unlink(missing_ok=True)
    sync_folder(target.parent)
    return target
