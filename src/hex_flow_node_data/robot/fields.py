"""A topic's numbers as columns, and which of them an entry such as `joint_states.jnt_pos.elbow` means."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Times
from ..episodes.read.columns import STAMPS
from ..episodes.read.loader import LoadedTopic
from ..errors import DataError, suggest
from .description import TopicFacts

EARLIER = -1  # the index of a topic's value before its first message
# These control modes drive by the fields that they are named for, and ignore jnt_pos even if it is sent.
FIELDS_OF_MODE = {
    "pose": ("pose_pos", "pose_quat"),
    "pose_plan": ("pose_pos", "pose_quat"),
    "tau": ("jnt_eff",),
    "force": ("grip_force",),
}
PLACES = ("jnt_pos", "pose_", "position", "orientation")  # how the names of fields that hold positions begin
SPEEDS = ("linear", "angular", "velocities", "jnt_vel")  # fields that hold velocities
_NOT_JOINTS = re.compile(r"pose_|quat|orientation|rotation|translation")
_WIDEST_POSES = 32  # two arms' poses, with their joints and grippers; a longer array is a scan or the like


class Track(NamedTuple):
    """The finite values of one column, in the order of time."""

    times_ns: Times
    values: Floats

    def between(self, start_ns: float, end_ns: float) -> Floats:
        return self.values[np.searchsorted(self.times_ns, start_ns) : np.searchsorted(self.times_ns, end_ns, "right")]

    def at(self, times_ns: Times) -> Floats:
        """Interpolated; NaN if it has no value."""
        if not len(self.values):
            return np.full(times_ns.shape, np.nan)
        return np.asarray(np.interp(times_ns - self.times_ns[0], self.times_ns - self.times_ns[0], self.values))


class Column(NamedTuple):
    fields: "Fields"
    field: str
    number: int

    @property
    def topic(self) -> str:
        return self.fields.name

    @property
    def joint(self) -> str | None:
        return self.fields.joint_names[self.number] if self.fields.holds_joints(self.field) else None

    @property
    def joint_like(self) -> bool:
        """Whether it holds a joint's position, and no pose or velocity."""
        return not (_NOT_JOINTS.search(self.field) or self.field in SPEEDS)

    @property
    def within_topic(self) -> str:
        return f"{self.field}.{self.joint or self.number}" if self.fields.shapes[self.field] else self.field

    @property
    def entry(self) -> str:
        return f"{stem_of(self.topic)}.{self.within_topic}"

    @property
    def values(self) -> Floats:
        """One a message, and a last one, EARLIER, that is NaN unless that value is known. It is no copy."""
        return self.fields.values(self.field)[:, self.number]

    @property
    def track(self) -> Track:
        order = self.fields.order[np.isfinite(self.values[self.fields.order])]
        return Track(self.fields.times_ns[order], self.values[order])


def stem_of(topic: str) -> str:
    return topic.strip("/")


def key_of(topic: str) -> str:
    """A name that is safe as a feature and as a folder."""
    return re.sub(r"[^\w-]+", "_", stem_of(topic))


def split_entry(entry: str, topics: Iterable[str]) -> tuple[str, str] | None:
    """The topic that an entry begins with, and what follows that."""
    topic = max((name for name in topics if f"{stem_of(entry)}.".startswith(f"{stem_of(name)}.")), key=len, default="")
    return (topic, stem_of(entry)[len(stem_of(topic)) + 1 :]) if topic else None


def gather(columns: Iterable[Column]) -> Floats:
    """A copy of the values of columns of one topic."""
    return np.stack([column.values for column in columns], axis=1)


class Fields:
    """The fields of one topic that hold numbers."""

    def __init__(self, topic: LoadedTopic, facts: TopicFacts, times_ns: Times) -> None:
        self.topic, self.facts, self.times_ns = topic, facts, times_ns
        self.name, self.spec = topic.spec.name, topic.spec
        self.joint_names = facts.names or topic.spec.joint_names
        sources = topic.arrays if len(topic) else topic.before or {}
        shapes = {n: c.shape[1:] for n, c in sources.items() if c.dtype.kind in "fiub" and c.size and n not in STAMPS}
        self.shapes = {name: (len(values),) for name, values in facts.initial.items() if not len(topic)} | shapes
        self._values: dict[str, Floats] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    @cached_property
    def order(self) -> NDArray[np.intp]:
        return np.argsort(self.times_ns, kind="stable")

    def width(self, field: str) -> int:
        return int(np.prod(self.shapes[field]))

    def holds_joints(self, field: str) -> bool:
        return self.width(field) == len(self.joint_names) and not _NOT_JOINTS.search(field)

    def refuse_wrong_facts(self) -> None:
        for field, values in self.facts.initial.items():
            if field not in self:
                raise DataError(f"the entry topics gives {self.name} an initial {field!r}; {suggest(field, self)}")
            if len(values) != (width := self.width(field)):
                raise DataError(f"the initial {field} of {self.name} needs {width} values, not {len(values)}")
        declared = self._declared() if len(self.topic) and self.facts.quaternions is not False else ()
        if unknown := sorted(name for name in declared if name not in self.quaternions):
            hint = suggest(unknown[0], dict(self.runs_of_four()))
            raise DataError(f"the entry topics names {unknown[0]!r}, which is no quaternion of {self.name}; {hint}")
        if (names := self.facts.names) and self.shapes and not any(map(self.holds_joints, self)):
            field = "jnt_pos" if "jnt_pos" in self else next(iter(self))
            raise DataError(
                f"the entry topics has {len(names)} names for {self.name}, whose {field} has {self.width(field)}"
            )

    def values(self, field: str) -> Floats:
        if field not in self._values:
            values = np.full((len(self.topic) + 1, self.width(field)), np.nan)
            if len(self.topic):
                values[:EARLIER] = self.topic.arrays[field].reshape(len(self.topic), -1)
            before, modes = self.topic.before or {}, self.topic.arrays.get("ctrl_mode", np.empty(0))
            # In another control mode, the fields of the message from before the take mean something else.
            is_same_mode = not len(modes) or before.get("ctrl_mode", modes)[0] == modes[0]
            earlier = before.get(field, np.empty(0))
            if is_same_mode and earlier.size == self.width(field) and earlier.dtype.kind in "fiub":
                values[EARLIER] = earlier.ravel()
            if initial := self.facts.initial.get(field):
                values[EARLIER] = np.where(np.isnan(values[EARLIER]), initial, values[EARLIER])
            self._values[field] = values
        return self._values[field]

    def columns(self, field: str) -> list[Column]:
        return [Column(self, field, number) for number in range(self.width(field))]

    def usual(self, *, as_command: bool) -> list[str]:
        """The fields that the topic's name alone stands for: its joints, or else all its numbers."""
        has_joints = "jnt_pos" in self or (as_command and ("ctrl_mode" in self or self.spec.joint_names))
        return list(self.spec.default_fields or (["jnt_pos"] if has_joints else self))

    def modes(self) -> list[str]:
        """The control mode of each message, or of the one from before the take if there is no other."""
        if "ctrl_mode" not in self:
            return []
        table, values = self.spec.table, self.values("ctrl_mode")[: EARLIER if len(self.topic) else None, 0]
        enums = [item.enum for item in table.fields if item.name == "ctrl_mode"] if table else []
        names = {float(value): name for enum in enums for name, value in enum.items()}
        return [names.get(value) or f"{value:g}" for value in values.tolist()]

    def named(self, text: str) -> list[Column]:
        """`text` is a field, all fields under one (`tip` for `tip.x`), or one column by its joint or its number.

        A `*` stands for each item of a list, as in `motor_state.*.q`.
        """
        pattern = re.compile(re.escape(text).replace(r"\*", r"[^.]+") + r"(\.|$)")
        if fields := [field for field in self if pattern.match(field)]:
            return [column for field in fields for column in self.columns(field)]
        if (field := next((field for field in self if text.startswith(f"{field}.")), None)) is None:
            raise DataError(f"{self.name} has no field {text!r} with numbers; {suggest(text, self)}")
        columns, part = self.columns(field), text[len(field) + 1 :]
        parts = [column.joint or str(column.number) for column in columns]
        if part in parts or (part.isdecimal() and int(part) < len(parts)):
            return [columns[parts.index(part) if part in parts else int(part)]]
        if part != "*":
            raise DataError(f"{stem_of(self.name)}.{field} has no column {part!r}; {suggest(part, parts)}")
        return columns

    def _declared(self) -> set[str]:
        listed = self.facts.quaternions
        return {*self.facts.near, *(listed if isinstance(listed, tuple) else ())}

    @cached_property
    def quaternions(self) -> dict[str, list[Column]]:
        """The columns of each one that the topic's type or the user declares."""
        declared, typed = self._declared(), set(self.spec.quaternions)
        return {
            name: columns
            for name, columns in (self.runs_of_four() if self.facts.quaternions is not False else ())
            if name in declared or name in typed or (re.sub(r"\.\d+", "", name) in typed and name[-1:].isalpha())
        }

    def make_quaternions_continuous(self) -> None:
        """A quaternion and its negative are one rotation. Each message is put on the side of the one before it."""
        for columns in self.quaternions.values():
            values, order = gather(columns), np.append(EARLIER, self.order)
            order = order[np.isfinite(values[order]).all(axis=1) & values[order].any(axis=1)]
            turns = np.where((values[order[1:]] * values[order[:-1]]).sum(axis=1) < 0, -1.0, 1.0)
            signs = np.cumprod(np.append(1.0, turns))[: len(order)]
            if len(order) > 1 and order[0] == EARLIER:  # the take's first message keeps the sign that it came with
                signs *= signs[1]
            for column in columns:
                column.values[order] *= signs

    def runs_of_four(self) -> Iterator[tuple[str, list[Column]]]:
        """All that could be a quaternion, with its name. `pose.3` is the part of `pose` from column 3."""
        singles: dict[str, list[Column]] = {}
        for field in self:
            if (width := self.width(field)) == 1 and field.endswith(("x", "y", "z", "w")):  # tip.x, qx or rot_x
                singles.setdefault(field[:-1].rstrip("._"), []).append(Column(self, field, 0))
            for first in range(width - 3) if width <= _WIDEST_POSES and not field.startswith("jnt_") else ():
                yield field if width == 4 else f"{field}.{first}", self.columns(field)[first : first + 4]
        yield from ((name, columns) for name, columns in singles.items() if len(columns) == 4)


def sent_together(columns: Iterable[Column]) -> list[tuple[list[Column], NDArray[np.intp]]]:
    """Groups of columns, with the messages in which they are finite. Each publisher on a shared topic makes one."""
    groups: dict[tuple[Fields, bytes], list[Column]] = {}
    for column in columns:
        groups.setdefault((column.fields, np.isfinite(column.values[:EARLIER]).tobytes()), []).append(column)
    return [(group, np.flatnonzero(np.isfinite(group[0].values[:EARLIER]))) for group in groups.values()]
