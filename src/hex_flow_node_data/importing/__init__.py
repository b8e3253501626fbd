"""Other tools' recordings as episodes. A new kind is a package with an `Importer`, and a line in this table."""

from pathlib import Path

from ..errors import DataError
from .base import Importer
from .lerobot import LeRobotImporter
from .ros2 import BagImporter
from .ros2.finding import refuse_bag

IMPORTERS: dict[str, Importer] = {"lerobot": LeRobotImporter(), "ros2": BagImporter()}


def importer_for(source: Path) -> Importer:
    """That of bags takes what none knows, since it can tell most about a file that is cut or of another kind."""
    return next((importer for importer in IMPORTERS.values() if importer.holds(source)), IMPORTERS["ros2"])


def refuse_unimported(path: Path) -> Path:
    """For commands that take episodes alone."""
    refuse_bag(path)
    for importer in IMPORTERS.values():
        if importer.holds(path) and not any(path.glob("*.mcap")):
            raise DataError(f"{path} is {importer.title}; turn it into episodes first, with hex-flow-data import")
    return path
