"""Labelling and discarding an episode, and undoing and redoing both. The MCAP file itself is never changed.

Each edit reads, merges and writes under its folder's lock, so that two people who label at once lose nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from ...errors import DataError
from ...jobs.interruptions import uninterrupted
from ...jobs.places import Place
from .file import Direction, LabelFile, Step, Unfinished, ends_discarded, new_change
from .places import Home, home_of, labels_path, store
from .values import Labels, merge_labels

Where = TypeVar("Where", bound=Path | Place)  # an episode that is moved comes back as the same of the two


class ConflictError(DataError):
    """The labels are no longer as a change expects them, so trying again would not help."""


def write_labels(
    episode: Path | Place,
    changes: Mapping[str, Any],
    *,
    add: Iterable[Mapping[str, Any]] = (),
    remove: Iterable[Mapping[str, Any]] = (),
    change: str | None = None,
) -> Labels:
    """Merges `changes`, in which None clears a label, and adds and removes segments. Returns all its labels.

    Edits with the same `change`, from `new_change`, are undone together.
    """
    with (home := home_of(episode)).locked():
        below = home.inherited()
        home.write(file := home.read().edited(changes, add, remove, change or new_change(), below))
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


def discard(episode: Where, change: str | None = None) -> Where:
    """A take whose file is complete may still have its `.partial` name, which it loses in the same step.

    A `change` is refused if the history cannot take it. Without one, as from the recorder, the move comes first.
    """
    if (home := home_of(episode)).is_discarded:
        raise DataError(f"{episode} is already discarded")
    return _like(episode, _move_with_history(home, "discarded", change))


def restore(episode: Where, change: str | None = None) -> Where:
    """`episode` is the file in `discarded/`."""
    if not (home := home_of(episode)).is_discarded:
        raise DataError(f"{episode} is not discarded")
    return _like(episode, _move_with_history(home, "restored", change))


def next_step(episode: Path | Place, direction: Direction) -> Step | None:
    """What would be undone, or redone."""
    return home_of(episode).read().next_step(direction)


def unnoted_discard(episode: Path) -> str | None:
    """When an episode came into `discarded/`, as the id of a change, if its history does not tell that it did."""
    home = home_of(episode)
    moves = [step.moved for step in home.read().history if step.moved]
    if not home.is_discarded or moves[-1:] == ["discarded"]:
        return None
    return new_change(episode.lstat().st_ctime_ns)  # a move sets this time


@uninterrupted()
def step(episode: Where, direction: Direction, change: str | None = None) -> tuple[Where, list[Step]]:
    """Undoes the episode's last change, or redoes the one undone last. With `change`, only if it is that one.

    Returns where the episode is now, and the steps in the order in which they were taken.
    """
    _, steps = (home := home_of(episode)).read().stepped(direction, change)
    if not steps:
        raise ConflictError(
            f"{episode} has {'been changed again since' if change else f'no change to {direction.value}'}"
        )

    def stepped(file: LabelFile) -> LabelFile:
        file, taken = file.stepped(direction, steps[0].change)
        if not taken:
            raise ConflictError(f"{episode} has been changed again since")
        return file

    if ends_discarded(steps, direction) is (not home.is_discarded):
        if direction is Direction.REDO:
            return _like(episode, _edit_then_move(home, stepped)), steps
        home = home.moved()  # while a move stands, the history must have it
    _edit(home, stepped)
    return _like(episode, home), steps


def _like(given: Where, home: Home) -> Where:
    return cast(Where, home.episode if isinstance(given, Path) else Place.of(str(home.episode)))


def _edit(home: Home, edit: Callable[[LabelFile], LabelFile]) -> LabelFile:
    """Returns the file as it was."""
    with home.locked():
        home.write(edit(file := home.read()))
    return file


def _move_with_history(home: Home, moved: str, change: str | None) -> Home:
    def noted(file: LabelFile) -> LabelFile:
        return replace(file, unfinished=None).after(Step(change or new_change(), moved=moved))

    if change and _has_history(home):
        return _edit_then_move(home, noted)
    home = home.moved()
    with suppress(DataError, OSError):  # a broken labels file or a full disk costs only its undo
        _edit(home, noted)
    return home


def _has_history(home: Home) -> bool:
    """A broken labels file has none, and must not keep its episode from being discarded."""
    try:
        home.read()
    except DataError:
        return False
    return True


@uninterrupted()
def _edit_then_move(home: Home, edit: Callable[[LabelFile], LabelFile]) -> Home:
    """In this order, since after a move that the history lacks, an undo would take back an earlier change."""
    before = _edit(home, edit)
    try:
        return home.moved()
    except (DataError, OSError):
        with suppress(DataError, OSError):  # to undo a move that was never made does nothing
            _edit(home, lambda _: before)
        raise
