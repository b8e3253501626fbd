from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import DataError, explain
from ..terminal import table
from .bags import show_bags
from .common import (
    Actions,
    AsJson,
    Locations,
    OutcomeFilter,
    Sensors,
    TaskFilter,
    Video,
    Where,
    complain,
    show,
    show_json,
)

if TYPE_CHECKING:
    from ..episodes.finding import Found
    from ..jobs.places import Place

Row = dict[str, Any]  # an episode as --json prints it


def info(
    paths: Locations,
    task: TaskFilter = None,
    outcome: OutcomeFilter = None,
    where: Where = None,
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    as_json: AsJson = False,
) -> int:
    """Show the topics of a file or a ROS 2 bag, or the episodes of folders."""
    from ..episodes.finding import places_of, search
    from ..episodes.opening import GoneError, open_catalog
    from ..episodes.selection import LabelFilter, TopicChoice
    from ..importing.finding import is_bag, refuse_bag

    places, choice = places_of(paths), TopicChoice.of(video, sensors, actions)
    if len(places) == 1 and places[0].local and is_bag(bag := Path(paths[0]).expanduser()):
        show_bags(bag, choice, as_json)
        return 0
    if choice.listed:
        raise DataError("--video, --sensors and --actions apply to a single ROS 2 bag")
    for folder in filter(None, (place.local for place in places)):
        refuse_bag(folder)
    wanted, found = LabelFilter(task, outcome, where), search(paths)
    is_one_file = [file.place for file in found.episodes] == places and len(places) == 1
    rows, unreadable = {}, []
    for file in found.episodes:
        try:
            with closing(open_catalog(file.place)) as catalog:
                if wanted.accepts(catalog.facts):
                    rows[file.name] = catalog.summary() | {"path": _as_typed(file.place, paths, places)}
        except GoneError:
            continue
        except DataError as error:
            if is_one_file:
                raise
            unreadable.append({"path": _as_typed(file.place, paths, places), "error": explain(error)})
    if as_json:
        show_json({"episodes": list(rows.values())} | ({"unreadable": unreadable} if unreadable else {}))
    elif is_one_file:
        show(_file_lines(*rows.values()) if rows else [f"{paths[0]} does not match the filter"])
    else:
        show(_folder_lines(rows, found))
    for entry in unreadable:
        complain(entry["error"])
    return 1 if unreadable else 0


def _as_typed(file: "Place", paths: list[str], places: "list[Place]") -> str:
    """Relative if the folder that it was found in was given so."""
    path, place = next(
        (path, place) for path, place in zip(paths, places, strict=True) if f"{file}/".startswith(f"{place / ''}")
    )
    return (
        str(Path(path).expanduser() / file.url[len(place.url) :].lstrip("/"))
        if file.local and "://" not in path
        else file.url
    )


def _total(row: Row, name: str) -> int:
    return sum(topic[name] for topic in row["topics"].values())


def _file_lines(row: Row) -> Iterator[str]:
    yield f"{row['path']}: {row['duration_s']:.2f} s, {_total(row, 'count')} messages, {row['size_mb']:.1f} MB"
    for name in ("task", "outcome", "quality", "note", "ended", "reason"):
        if row[name] is not None:
            yield f"{name}: {row[name]}"
    if row["metadata"]:
        yield "metadata: " + ", ".join(f"{key}={value}" for key, value in row["metadata"].items())
    if trim := row.get("trim"):
        start_s, end_s = trim
        yield f"trim: {start_s:g} s to {end_s:g} s"
    for segment in row.get("segments", ()):
        yield f"{segment['kind']}: {segment['start_s']:g} s to {segment['end_s']:g} s {segment['text'] or ''}".rstrip()
    if row["ended"] == "cut":
        yield "the file is unfinished or damaged; hex-flow-data recover makes it whole"
    columns = ("type", "count", "hz", "dropped", "malformed")
    yield from table(("topic", *columns), [(n, *(t[c] for c in columns)) for n, t in row["topics"].items()])


def _folder_lines(by_name: dict[str, Row], found: "Found") -> Iterator[str]:
    rows = list(by_name.values())
    labels = [
        "ended",
        "outcome",
        *(name for name in ("quality", "note") if any(row[name] is not None for row in rows)),
        "task",
    ]
    if rows:
        yield from table(
            ("episode", "seconds", "MB", "messages", "dropped", *labels),
            [
                (name, r["duration_s"], r["size_mb"], _total(r, "count"), _total(r, "dropped"), *(r[n] for n in labels))
                for name, r in by_name.items()
            ],
        )
    outcomes = Counter(row["outcome"] or "unlabelled" for row in rows)
    totals = [
        f"{len(rows)} episode{'' if len(rows) == 1 else 's'}",
        f"{sum(row['duration_s'] for row in rows):.1f} s",
        f"{sum(row['size_mb'] for row in rows):.1f} MB",
        *(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())),
    ]
    yield f"total: {', '.join(totals)}"
    if found.discarded:
        yield f"left out: {found.discarded} in discarded/"
    for place, what in found.passed_over.items():
        yield f"left out: {place} is {what}"
    for place in found.unfinished:
        yield f"unfinished: {place.name} is being recorded, or needs hex-flow-data recover"
