from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import DataError, explain
from ..terminal import table
from .bags import show_bags
from .common import (
    Actions,
    AsJson,
    EpisodePath,
    OutcomeFilter,
    Sensors,
    TaskFilter,
    Video,
    Where,
    complain,
    conditions_of,
    show,
    show_json,
)

Row = dict[str, Any]


def info(
    path: EpisodePath,
    task: TaskFilter = None,
    outcome: OutcomeFilter = None,
    where: Where = None,
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    as_json: AsJson = False,
) -> int:
    """Show the topics of a file or a ROS 2 bag, or the episodes of a folder."""
    from ..episodes.catalog import Catalog
    from ..episodes.folder import episode_paths
    from ..episodes.selection import LabelFilter, TopicChoice
    from ..importing.finding import is_bag, refuse_bag

    path, choice = path.expanduser(), TopicChoice.of(video, sensors, actions)
    if is_bag(path):
        show_bags(path, choice, as_json)
        return 0
    if choice.listed:
        raise DataError(f"--video, --sensors and --actions apply to a ROS 2 bag, which {path} is not")
    wanted = LabelFilter(task, outcome, conditions_of(where))
    rows, unreadable = [], []
    for file in episode_paths(refuse_bag(path), allow_empty=True):
        try:
            catalog = Catalog(file)
        except DataError as error:
            if not path.is_dir():
                raise
            unreadable.append({"path": str(file), "error": explain(error)})
            continue
        if wanted.accepts(catalog.facts):
            rows.append(catalog.summary())
    if as_json:
        show_json({"episodes": rows} | ({"unreadable": unreadable} if unreadable else {}))
    elif path.is_dir():
        show(_folder_lines(path, rows))
    else:
        show(_file_lines(rows[0]) if rows else [f"{path} does not match the filter"])
    for entry in unreadable:
        complain(entry["error"])
    return 1 if unreadable else 0


def _total(row: Row, name: str) -> int:
    return sum(topic[name] for topic in row["topics"].values())


def _file_lines(row: Row) -> Iterator[str]:
    yield f"{row['path']}: {row['duration_s']:.2f} s, {_total(row, 'count')} messages, {row['size_mb']:.1f} MB"
    for name in ("task", "outcome", "quality", "note", "ended", "reason"):
        if row[name] is not None:
            yield f"{name}: {row[name]}"
    if row["metadata"]:
        yield "metadata: " + ", ".join(f"{key}={value}" for key, value in row["metadata"].items())
    if row["ended"] == "cut":
        yield "the file is unfinished or damaged; hex-flow-data recover makes it whole"
    columns = ("type", "count", "hz", "dropped", "malformed")
    yield from table(("topic", *columns), [(n, *(t[c] for c in columns)) for n, t in row["topics"].items()])


def _folder_lines(folder: Path, rows: list[Row]) -> Iterator[str]:
    from ..episodes.folder import DISCARDED, episode_paths, unfinished_paths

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
                (
                    Path(r["path"]).name,
                    r["duration_s"],
                    r["size_mb"],
                    _total(r, "count"),
                    _total(r, "dropped"),
                    *(r[n] for n in labels),
                )
                for r in rows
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
    if (folder / DISCARDED).is_dir() and (aside := episode_paths(folder / DISCARDED, allow_empty=True)):
        yield f"left out: {len(aside)} in {DISCARDED}/"
    for file in unfinished_paths(folder):
        yield f"unfinished: {file.name} is being recorded, or needs hex-flow-data recover"
