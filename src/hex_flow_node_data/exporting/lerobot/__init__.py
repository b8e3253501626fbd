"""LeRobot's format v3.0, with one data file and one video a camera for each episode."""

from .episode import targets, write
from .meta import finish
from .planning import plan

__all__ = ["finish", "plan", "targets", "write"]
