"""The scan of a ROS 2 bag or a set, as `info` and `import --dry-run` show it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..terminal import table
from .common import show, show_json

if TYPE_CHECKING:
    from ..episodes.folder.filters import TopicChoice


def show_bags(path: Path, choice: "TopicChoice", as_json: bool) -> None:
    from ..importing.ros2 import BagImporter
    from ..importing.ros2.bag import Bag
    from ..importing.ros2.locations import find_bags

    rows = []
    for found in find_bags(path):
        with Bag(found) as bag:
            rows.append(bag.summary(choice))
    show_scans(rows, BagImporter.title, as_json)


def show_scans(rows: list[dict[str, Any]], title: str, as_json: bool) -> None:
    if as_json:
        show_json({"episodes": rows})
    else:
        show(line for row in rows for line in _lines(row, title))


def _lines(row: dict[str, Any], title: str) -> Iterator[str]:
    topics = row["topics"]
    size = (
        f"{row['episodes']} episodes" if "episodes" in row else f"{sum(t['count'] for t in topics.values())} messages"
    )
    yield f"{row['path']}: {title}, {row['duration_s']:.2f} s, {size}"
    columns = [name for name in next(iter(topics.values()), ()) if name != "dropped"]
    yield from table(("topic", *columns), [(name, *(t[c] for c in columns)) for name, t in topics.items()])
