"""A ROS 2 bag as an episode."""

from pathlib import Path
from typing import Any

from ...episodes.folder.filters import TopicChoice
from ...errors import DataError
from ..base import Imported, Importer, Scan
from .locations import is_bag, refuse_bag


class BagImporter(Importer):
    title = "a ROS 2 bag"
    takes = ("rename", "joints", "sensors", "actions")

    def holds(self, path: Path) -> bool:
        return is_bag(path)

    def refuse(self, path: Path) -> None:
        refuse_bag(path)

    def scan(self, source: Path, **options: Any) -> Scan:
        from .convert import open_bag
        from .plan import plan_import

        choice = TopicChoice.of(*map(options.get, ("video", "sensors", "actions")))
        with open_bag(source) as bag:
            summary = bag.summary(choice)
            try:
                routes, skipped = plan_import(bag, choice, options.get("rename", {}))
            except DataError as error:
                return Scan(summary, error)
        for name, row in summary["topics"].items():
            if name in routes and routes[name].spec.kind != row["kind"]:
                row |= {"kind": routes[name].spec.kind, "rule": "--rename"}
            row |= {"becomes": routes[name].spec.name if name in routes else None, "skipped": skipped.get(name)}
        return Scan(summary)

    def run(self, source: Path, folder: Path, **options: Any) -> Imported:
        from .convert import import_bag

        return Imported([import_bag(source, folder, **options)])
