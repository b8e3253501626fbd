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
from .rotations import is_rotation, length_error

Floats = NDArray[np.float64]

EARLIER = -1  # the index of a topic's value before its first message
_NOT_JOINTS = re.compile(r"pose_|quat|orientation|rotation|translation")
_WIDEST_POSES = 32  # two arms' poses, with their joints and grippers; a longer array is a scan or the like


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
        near = self._recipe.near if len(self.topic) and self._recipe.quaternions is not False else {}
        if unknown := [name for name in near if name not in self.quaternions]:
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
        """Each one's columns: those that the spec or the recipe declares, and those that behave as a quaternion."""
        if self._recipe.quaternions is False:
            return {}
        found: dict[str, list[Column]] = {}
        inferred = []
        for name, columns, is_whole in self._runs_of_four():
            in_spec = is_whole and {name, re.sub(r"\.\d+", "", name)} & set(self.topic.spec.quaternions)
            if in_spec or name in self._recipe.near:
                found[name] = columns
            elif is_rotation(rows := self.gather(columns)[:EARLIER]):
                inferred.append((length_error(rows), name, columns))
        for _, name, columns in sorted(inferred):  # of runs that overlap, the one that fits best
            if all(set(columns).isdisjoint(taken) for taken in found.values()):
                found[name] = columns
        return found

    def _runs_of_four(self) -> Iterator[tuple[str, list[Column], bool]]:
        """With its name, and whether it is all that has that name. `pose.3` is the part of `pose` from column 3."""
        singles: dict[str, list[Column]] = {}
        for field in self:
            if (width := self.width(field)) == 1 and field.endswith(("x", "y", "z", "w")):  # tip.x, qx or rot_x
                singles.setdefault(field[:-1].rstrip("._"), []).append(Column(field, 0))
            for first in range(width - 3) if width <= _WIDEST_POSES and not field.startswith("jnt_") else ():
                columns = [Column(field, number) for number in range(first, first + 4)]
                yield field if width == 4 else f"{field}.{first}", columns, width == 4
        yield from ((name, columns, True) for name, columns in singles.items() if len(columns) == 4)

    def gather(self, columns: list[Column]) -> Floats:
        """A copy."""
        return np.stack([self.values(field)[:, number] for field, number in columns], axis=1)


def present_together(values: Floats) -> list[tuple[list[int], NDArray[np.intp]]]:
    """Groups of columns with the rows in which they are finite. Each publisher on a shared topic makes one group."""
    finite, groups = np.isfinite(values), dict[bytes, list[int]]()
    for column in range(values.shape[1]):
        groups.setdefault(finite[:, column].tobytes(), []).append(column)
    return [(columns, np.flatnonzero(finite[:, columns[0]])) for columns in groups.values()]
