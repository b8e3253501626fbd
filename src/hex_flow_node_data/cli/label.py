import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import DataError
from .common import Assignments, metadata_of, number_or_text, show

if TYPE_CHECKING:
    from ..episodes.labels.file import Direction
    from ..episodes.labels.values import Labels, Segment
    from ..jobs.places import Place
    from ..samples.recipe.settler import Settler

_AUTO = "auto"


def label(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Episodes or folders; may be fsspec URLs.")],
    outcome: Annotated[str | None, typer.Option(help="success, failure, or none to clear it.")] = None,
    task: Annotated[str | None, typer.Option(help="The language instruction.")] = None,
    quality: Annotated[str | None, typer.Option(help="A number or a word, on a scale of your own.")] = None,
    note: Annotated[str | None, typer.Option(help="Free text.")] = None,
    assignments: Assignments = None,
    discard: Annotated[bool, typer.Option("--discard", help="Move the episode to discarded/.")] = False,
    restore: Annotated[bool, typer.Option("--restore", help="Bring it back from discarded/.")] = False,
    trim: Annotated[
        str | None, typer.Option(metavar="A:B|auto|none", help="Train on these seconds only; auto cuts the still ends.")
    ] = None,
    subtask: Annotated[list[str] | None, typer.Option(metavar="A:B=TEXT", help="Name these seconds.")] = None,
    intervention: Annotated[list[str] | None, typer.Option(metavar="A:B", help="A person took over here.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last change to these episodes.")] = False,
    redo: Annotated[bool, typer.Option("--redo", help="Make again the change that was undone last.")] = False,
) -> int:
    """Label, trim, discard or restore episodes, or undo and redo that. The MCAP files are never changed."""
    from ..episodes.labels import edits
    from ..episodes.labels.file import Direction, new_change
    from ..episodes.labels.values import check_labels
    from ..jobs.progress import with_progress
    from ..samples.recipe.settler import Settler

    given = {"outcome": outcome, "task": task, "quality": quality and number_or_text(quality), "note": note}
    changes = check_labels(given | {"metadata": metadata_of(assignments) or None})
    segments = [_segment("subtask", text) for text in subtask or ()]
    segments += [_segment("intervention", text) for text in intervention or ()]
    if trim is not None:
        word = trim.strip().lower()
        changes["trim"] = {_AUTO: _AUTO, "none": None}[word] if word in (_AUTO, "none") else _span("--trim", trim)
    if discard and restore:
        raise DataError("--discard and --restore exclude each other")
    if undo and (changes or segments or discard or restore or redo):
        raise DataError("--undo goes alone: it takes back the last change, whatever that was")
    if redo and (changes or segments or discard or restore):
        raise DataError("--redo goes alone: it makes again the change that was undone last, whatever that was")
    if undo or redo:
        return _step(paths, Direction.UNDO if undo else Direction.REDO)
    if not (changes or segments or discard or restore):
        raise DataError(
            "nothing to do: give a label such as --outcome or --trim, or --discard, --restore, --undo or --redo"
        )

    # One wrong file must stop the command before anything changes.
    settle, targets = Settler(), _targets(paths, discard, restore)
    planned = [_edit_for(place, changes, segments, settle) for place in with_progress("reading", targets, len(targets))]
    change = new_change()
    for edit in planned:
        episode = edit.episode
        if discard or restore:
            episode = (edits.discard if discard else edits.restore)(episode, change)
            show([f"{'discarded' if discard else 'restored'} {episode}"])
        if edit.changes or edit.segments:
            edits.write_labels(episode, edit.changes, add=edit.segments, change=change)
            show([f"labelled {episode}{edit.remark}"])
        elif edit.remark:
            show([f"left {episode}{edit.remark}"])
    return 0


@dataclass(frozen=True)
class _Edit:
    episode: "Place"
    changes: "Labels"
    segments: "list[Segment]"
    remark: str


def _span(option: str, text: str) -> list[float]:
    """Without A it begins at the start, and without B it lasts until the end."""
    from ..episodes.labels.values import check_span

    try:
        start, end = (part.strip().removesuffix("s") for part in text.split(":"))
        start_s, end_s = float(start or 0), float(end or sys.float_info.max)
    except ValueError:
        raise DataError(f"{option} {text!r} is not valid: expected seconds as A:B, such as 1.5:12") from None
    return check_span(option, start_s, end_s)


def _segment(kind: str, text: str) -> "Segment":
    from ..episodes.labels.values import check_segment

    times, _, words = text.partition("=")
    start_s, end_s = _span(f"--{kind}", times)
    if kind == "subtask" and not words.strip():
        raise DataError(f"--subtask {text!r} is not valid: expected A:B=TEXT")
    return check_segment({"start_s": start_s, "end_s": end_s, "kind": kind, "text": words.strip()})


def _edit_for(episode: "Place", changes: dict[str, Any], segments: "list[Segment]", settle: "Settler") -> _Edit:
    """Fits the times to this episode."""
    from ..episodes.folder.locations import EpisodeFile
    from ..episodes.folder.outline import outline_of
    from ..episodes.labels.values import check_span
    from ..episodes.read.access import opened
    from ..robot.episode import RobotEpisode
    from ..samples.stillness import auto_trim

    changes, fitted, remark = dict(changes), [], ""
    with opened(episode, whole=False) as reader:
        for segment in segments:
            title = f"{episode}: the {segment['kind']}"
            _, end_s = check_span(title, segment["start_s"], segment["end_s"], reader.duration_s)
            fitted.append(segment | {"end_s": end_s})
        if changes.get("trim") == _AUTO:
            kept = list(reader.facts.get("trim") or (0.0, reader.duration_s))
            robot = settle(outline_of(EpisodeFile(episode, episode.name))).recipe.whole_robot
            moving = auto_trim(RobotEpisode(reader, robot)) or (0.0, 0.0)
            start_s, end_s = changes["trim"] = [max(kept[0], moving[0]), min(kept[1], moving[1])]  # it only narrows
            if start_s >= end_s or changes["trim"] == kept:
                del changes["trim"]
                why = "no state or command moves" if start_s >= end_s else "no still end is left to cut"
                remark = f": not trimmed, since {why}"
        if changes.get("trim"):
            start_s, end_s = changes["trim"]
            start_s, end_s = changes["trim"] = check_span(f"{episode}: the trim", start_s, end_s, reader.duration_s)
            remark = f": keeps {start_s:.2f} to {end_s:.2f} of {reader.duration_s:.2f} s"
    return _Edit(episode, changes, fitted, remark)


def _targets(paths: list[str], discard: bool, restore: bool) -> "list[Place]":
    from ..episodes.folder.locations import find_episodes, places_of
    from ..episodes.labels.places import is_discarded

    places = [_target(place, discard, restore) for place in places_of(paths)]
    episodes = [episode.place for episode in find_episodes(place.url for place in places)]
    if discard and (already := next(filter(is_discarded, episodes), None)):
        raise DataError(f"{already} is already discarded")
    return episodes


def _target(place: "Place", discard: bool, restore: bool) -> "Place":
    from ..episodes.folder.names import DISCARDED, PARTIAL
    from ..episodes.labels.places import is_discarded
    from ..importing import refuse_unimported

    if place.local:
        refuse_unimported(place.local)
    if place.name.endswith(PARTIAL):
        raise DataError(f"{place} is unfinished; stop its take, or run hex-flow-data recover on it")
    if place.is_folder():
        if discard:
            raise DataError(f"{place} is a folder; --discard takes episodes")
        if restore and not is_discarded(place / "episode"):
            raise DataError(f"{place} is a folder; --restore takes episodes, or {place / DISCARDED} for all")
        return place
    aside = place.parent / DISCARDED / place.name
    if restore and not is_discarded(place):
        if not aside.exists():
            raise DataError(f"{place} is not discarded" if place.exists() else f"{place} does not exist")
        return aside
    if not place.exists() and aside.exists():
        raise DataError(f"{place} is discarded; it is now {aside}, and --restore brings it back")
    return place


def _step(paths: list[str], direction: "Direction") -> int:
    """Undoes the latest change to these episodes, or redoes the one undone last, in each that it touched."""
    from ..episodes.folder.locations import discarded_below, places_of, search
    from ..episodes.folder.names import DISCARDED
    from ..episodes.labels import edits
    from ..episodes.labels.file import Direction

    episodes: dict[str, Place] = {}
    for place in places_of(paths):
        aside = place.parent / DISCARDED / place.name
        place = aside if not place.exists() and aside.exists() else place
        found = [episode.place for episode in search(place.url).episodes]
        for episode in [*found, *(discarded_below(place) if place.is_folder() else ())]:
            episodes.setdefault(episode.resolved(), episode)
    next_steps = {episode: step for episode in episodes.values() if (step := edits.next_step(episode, direction))}
    if not next_steps:
        raise DataError(f"there is no change to {direction.value} in {', '.join(paths)}")
    latest = max(next_steps.values(), key=lambda step: step.undone_at or step.change).change
    for episode in episodes.values() if direction is Direction.UNDO else ():
        if episode.local and (edits.unnoted_discard(episode.local) or "") > latest:
            raise DataError(
                f"{episode} was discarded last, but its history lacks that; --restore brings it back. "
                "To undo the change before, name its episodes"
            )
    done = {"undo": "undid", "redo": "redid"}[direction.value]
    for episode in [episode for episode, step in next_steps.items() if step.change == latest]:
        episode, steps = edits.step(episode, direction, latest)
        names = [name for step in steps for name in (*step.before, *step.added)]
        names += [
            {"discarded": "discard", "restored": "restore"}.get(step.moved, "move") for step in steps if step.moved
        ]
        show([f"{done} {', '.join(names)}: {episode}"])
    return 0
