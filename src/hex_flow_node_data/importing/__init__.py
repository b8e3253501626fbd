"""Other tools' recordings as episodes. A new kind is a package with an `Importer`, and a line in this table."""

from pathlib import Path

from .base import Importer
from .lerobot import LeRobotImporter
from .ros2 import BagImporter

IMPORTERS: dict[str, Importer] = {"lerobot": LeRobotImporter(), "ros2": BagImporter()}


def importer_for(source: Path) -> Importer:
    """That of bags takes what none knows, since it can tell most about a file that is cut or of another kind."""
    return next((importer for importer in IMPORTERS.values() if importer.holds(source)), IMPORTERS["ros2"])


def refuse_unimported(path: Path) -> Path:
    """For commands that take episodes alone."""
    for importer in IMPORTERS.values():
        importer.refuse(path)
    return path
