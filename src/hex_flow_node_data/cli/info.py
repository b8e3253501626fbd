from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..episodes.labels.tally import Tally, tally_by
from ..errors import DataError, explain, suggest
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
    from ..episodes.folder.locations import Found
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
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Count outcomes for each value of task or of this metadata.")
    ] = None,
) -> int:
    """Show the topics of a file or a ROS 2 bag, or the episodes of folders."""
    from ..episodes.folder.filters import LabelFilter, TopicChoice
    from ..episodes.folder.locations import places_of, search
    from ..episodes.read.access import GoneError, open_catalog
    from ..importing import refuse_unimported
    from ..importing.ros2.locations import is_bag

    places, choice = places_of(paths), TopicChoice.of(video, sensors, actions)
    if len(places) == 1 and places[0].local and is_bag(bag := Path(paths[0]).expanduser()):
        if by is not None:
            raise DataError("--by counts the outcomes of episodes, and a ROS 2 bag has none")
        show_bags(bag, choice, as_json)
        return 0
    if choice.listed:
        raise DataError("--video, --sensors and --actions apply to a single ROS 2 bag")
    for folder in filter(None, (place.local for place in places)):
        refuse_unimported(folder)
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
    tallies = None if by is None else _tallies(list(rows.values()), by)
    if as_json:
        counted = {} if tallies is None else {"by": [_tally_row(value, tally) for value, tally in tallies.items()]}
        show_json({"episodes": list(rows.values())} | counted | ({"unreadable": unreadable} if unreadable else {}))
    elif by is not None and tallies:
        show(_tally_lines(by, tallies))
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


def _tallies(rows: list[Row], key: str) -> dict[str | None, Tally]:
    known = {"task", "quality", "note", "ended", "reason", *(name for row in rows for name in row["metadata"])}
    if rows and key not in known:
        raise DataError(f"--by names {key!r}, which no episode has; {suggest(key, sorted(known))}")
    return tally_by(rows, key)


def _tally_row(value: str | None, tally: Tally) -> Row:
    return {"value": value, **asdict(tally), "rate": tally.rate, "interval": tally.interval}


def _tally_lines(key: str, tallies: dict[str | None, Tally]) -> list[str]:
    def rate(tally: Tally) -> str | None:
        return tally.interval and f"{tally.rate:.0%} ({tally.interval[0]:.0%} to {tally.interval[1]:.0%})"

    header = (key, "success", "assisted", "failure", "unlabelled", "success without help (95% interval)")
    return table(header, [(value, *asdict(tally).values(), rate(tally)) for value, tally in tallies.items()])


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
