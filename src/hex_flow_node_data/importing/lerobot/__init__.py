"""A LeRobot set as episodes, one for each of its own."""

import os
from pathlib import Path
from typing import Any

from ..base import Imported, Importer, Scan

INFO = "meta/info.json"


class LeRobotImporter(Importer):
    title = "a LeRobot set"
    takes = ("jobs",)

    def holds(self, path: Path) -> bool:
        is_info = path.parts[-2:] == Path(INFO).parts
        return is_info or os.path.lexists(path / INFO) or any(path.glob("data/chunk-*/*.parquet"))

    def scan(self, source: Path, **options: Any) -> Scan:
        from .meta import read_set

        return Scan(read_set(source, options.get("video")).summary())

    def run(self, source: Path, folder: Path, **options: Any) -> Imported:
        from .convert import import_episodes

        return import_episodes(source, folder, **options)
