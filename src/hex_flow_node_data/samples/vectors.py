"""A topic's numbers as named columns, and which of them an entry of the recipe means."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..episodes.columns import STAMPS, Arrays
from ..episodes.loading import LoadedTopic
from ..errors import DataError, suggest
from .recipe import TopicRecipe

Floats = NDArray[np.float64]

EARLIER = -1  # the index of a topic's value before its first message
_NOT_JOINTS = re.compile(r"pose_|quat|orientation|rotation|translation")
_POSE_WIDTH = 7  # a position, and then a quaternion
_UNIT_SLACK = 2e-3  # what is left of a unit length in numbers that are rounded to three places


class Column(NamedTuple):
    field: str
    number: int


@dataclass(frozen=True, eq=False)
class Vector:
    """Some columns of one field."""

    topic: str
    field: str
    entry: str  # as a recipe would name it
    names: list[str]
    values: Floats  # a row a message, and a last one, EARLIER, that is NaN unless that value is known


def stem_of(topic: str) -> str:
    return topic.strip("/")


def state_named_for(command: str) -> str:
    """left_arm_state for left_arm_ctrl."""
    return command.removesuffix("ctrl") + "state"


class Fields:
    """The fields of one topic that hold numbers."""

    def __init__(self, topic: LoadedTopic, recipe: TopicRecipe) -> None:
        self.topic, self.name = topic, topic.spec.name
        self.joint_names = recipe.names or topic.spec.joint_names
        self._recipe = recipe
        sources = {**(topic.before or {}), **topic.arrays} if not len(topic) else topic.arrays
        shapes = {n: c.shape[1:] for n, c in sources.items() if c.dtype.kind in "fiub" and c.size and n not in STAMPS}
        if not len(topic):
            shapes = {name: (len(values),) for name, values in recipe.initial.items()} | shapes
        self._shapes = shapes
        self._values: dict[str, Floats] = {}
        self._check_recipe()

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def width(self, field: str) -> int:
        return int(np.prod(self._shapes[field]))

    def _check_recipe(self) -> None:
        for field, values in self._recipe.initial.items():
            if field not in self:
                raise DataError(f"the recipe gives {self.name} an initial {field!r}; {suggest(field, self)}")
            if len(values) != self.width(field):
                raise DataError(
                    f"the initial {field} of {self.name} needs {self.width(field)} values, not {len(values)}"
                )
        if len(self.topic) and (unknown := [name for name in self._recipe.near if name not in self.quaternions]):
            hint = suggest(min(unknown), self.quaternions)
            raise DataError(f"the recipe's near names {min(unknown)!r}, which is no quaternion of {self.name}; {hint}")
        if (names := self._recipe.names) and self._shapes and not any(map(self._holds_joints, self)):
            field = "jnt_pos" if "jnt_pos" in self else next(iter(self))
            raise DataError(f"the recipe has {len(names)} names for {self.name}, whose {field} has {self.width(field)}")

    def _holds_joints(self, field: str) -> bool:
        return self.width(field) == len(self.joint_names) and not _NOT_JOINTS.search(field)

    def values(self, field: str) -> Floats:
        if field not in self._values:
            values = np.full((len(self.topic) + 1, self.width(field)), np.nan)
            if len(self.topic):
                values[:EARLIER] = self.topic.arrays[field].reshape(len(self.topic), -1)
            before = self._before().get(field)
            if before is not None and before.size == self.width(field) and before.dtype.kind in "fiub":
                values[EARLIER] = before.ravel()
            if initial := self._recipe.initial.get(field):
                values[EARLIER] = np.where(np.isnan(values[EARLIER]), initial, values[EARLIER])
            self._values[field] = values
        return self._values[field]

    def _before(self) -> Arrays:
        """The message from before the take, unless it is in another control mode, where fields mean something else."""
        before, modes = self.topic.before or {}, self.topic.arrays.get("ctrl_mode", np.empty(0))
        return {} if len(modes) and "ctrl_mode" in before and before["ctrl_mode"][0] != modes[0] else before

    def vector(self, field: str) -> Vector:
        entry = f"{stem_of(self.name)}.{field}"
        parts = self.joint_names if self._holds_joints(field) else range(self.width(field))
        names = [f"{entry}.{part}" for part in parts] if self._shapes[field] else [entry]
        return Vector(self.name, field, entry, names, self.values(field))

    def columns_of(self, part: Vector) -> list[int]:
        """Where the columns of a vector lie in its whole field."""
        return [self.vector(part.field).names.index(name) for name in part.names]

    def named(self, text: str) -> list[Vector]:
        """`text` is a field, all fields under one (`tip` for `tip.x`), or one column by its joint or its number."""
        if fields := [field for field in self if field == text or field.startswith(f"{text}.")]:
            return [self.vector(field) for field in fields]
        if (field := next((field for field in self if text.startswith(f"{field}.")), None)) is not None:
            whole, part = self.vector(field), text[len(field) + 1 :]
            parts = [name[len(whole.entry) + 1 :] for name in whole.names]
            if part not in parts and not (part.isdecimal() and int(part) < len(parts)):
                raise DataError(f"{whole.entry} has no column {part!r}; {suggest(part, parts)}")
            at = parts.index(part) if part in parts else int(part)
            return [Vector(self.name, field, whole.names[at], [whole.names[at]], whole.values[:, at : at + 1])]
        raise DataError(f"{self.name} has no field {text!r} with numbers; {suggest(text, self)}")

    @cached_property
    def quaternions(self) -> dict[str, list[Column]]:
        """Each quaternion's columns: those that the spec or the recipe names, and any four of unit length."""
        declared = {*self.topic.spec.quaternions, *self._recipe.near}
        candidates: dict[str, list[Column]] = {}
        for field in self:
            if (width := self.width(field)) in (4, _POSE_WIDTH) and not field.startswith("jnt_"):
                candidates[field] = [Column(field, number) for number in range(width - 4, width)]
            elif width == 1 and field.endswith(("x", "y", "z", "w")):  # as in tip.x, qx and rot_x
                candidates.setdefault(field[:-1].rstrip("._"), []).append(Column(field, 0))
        return {
            name: columns
            for name, columns in candidates.items()
            if len(columns) == 4
            and ({name, re.sub(r"\.\d+", "", name)} & declared or _has_unit_length(self.gather(columns)))
        }

    def gather(self, columns: list[Column]) -> Floats:
        """A copy."""
        return np.stack([self.values(field)[:, number] for field, number in columns], axis=1)


def _has_unit_length(rows: Floats) -> bool:
    """Zeros stand for no reading."""
    lengths = np.linalg.norm(rows, axis=1)
    lengths = lengths[lengths > 0]
    return len(lengths) > 0 and bool((np.abs(lengths - 1) < _UNIT_SLACK).all())


def present_together(values: Floats) -> list[tuple[list[int], NDArray[np.intp]]]:
    """Groups of columns with the rows in which they are finite. Each publisher on a shared topic makes one group."""
    finite, groups = np.isfinite(values), dict[bytes, list[int]]()
    for column in range(values.shape[1]):
        groups.setdefault(finite[:, column].tobytes(), []).append(column)
    return [(columns, np.flatnonzero(finite[:, columns[0]])) for columns in groups.values()]
