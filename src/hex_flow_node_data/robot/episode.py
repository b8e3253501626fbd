"""An episode as a robot's description reads it: its topics on one timeline, and the columns of each part."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from ..arrays import Times
from ..episodes.read.loader import LoadedTopic
from ..episodes.read.reader import Reader
from ..errors import DataError, nearest, suggest
from ..messages.spec import Decoding, Role, TopicSpec, role_of
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from ..timing.rhythm import period_ns
from ..timing.timeline import Timeline
from .description import NEXT_STATE, Part, Robot, TopicFacts
from .fields import Column, Fields, split_entry
from .limb import Limb

_NO_TIMES = np.empty(0, np.int64)
_EVENT_TABLES = ("HexTeleopKeyboard", "HexTeleopJoy", "HexTeleopHello", "HexBool", "HexString")


class MismatchError(DataError):
    """The robot or the recipe names what an episode does not have. If none has it, that is a mistake in the file."""


class _EpisodeFaultError(DataError):
    """A topic is named rightly, but this episode has nothing usable of it."""


def timeline_of(reader: Reader, robot: Robot, events: Mapping[str, Events], step_ms: float) -> Timeline:
    told = {name: (robot.topic(name).clock, robot.topic(name).delay_ms) for name in reader.filled}
    return reader.timeline(events, step_ms, told)


class RobotEpisode:
    """It reads stamps and numbers, once, and no picture."""

    def __init__(
        self, reader: Reader, robot: Robot, events: Mapping[str, Events] | None = None, limits: Thresholds | None = None
    ) -> None:
        self.reader, self.robot, self.limits = reader, robot, limits or Thresholds()
        self.loaded = reader.load(reader.specs)
        self.timeline = timeline_of(reader, robot, events or {}, self.limits.step_ms)
        for name, facts in robot.topics.items():  # one that never spoke may have its value from the user
            if facts.initial and not {name, f"/{name}"} & self.loaded.keys():
                self.loaded[name] = _without_messages(name)
        self.fields = {
            name: Fields(topic, robot.topic(name), self.times_ns(name))
            for name, topic in sorted(self.loaded.items())
            if topic.spec.decoding in (Decoding.TABLE, Decoding.JSON)
        }
        for name, fields in self.fields.items():
            fields.make_quaternions_continuous()
            if name.endswith("ctrl") and not fields.joint_names:  # left_arm_ctrl has the `names` of left_arm_state
                fields.joint_names = robot.topic(name.removesuffix("ctrl") + "state").names
        self.limbs: list[Limb] = []
        self.misfits: list[DataError] = []  # why each of the other parts is not in this episode
        for name, part in robot.parts.items():
            try:
                self.limbs.append(self._limb(name, part))
            except DataError as error:
                kind = DataError if isinstance(error, _EpisodeFaultError) else MismatchError
                self.misfits.append(kind(f"the robot's {name}: {error}"))

    def times_ns(self, topic: str) -> Times:
        """Empty for one that spoke only before the take."""
        return self.timeline.times_ns.get(topic, _NO_TIMES)

    def period_ns(self, topic: str, times_ns: Times | None = None) -> float:
        return period_ns(self.times_ns(topic) if times_ns is None else times_ns, self.robot.topic(topic).hz)

    def is_on_change(self, topic: str, *columns: Column) -> bool:
        """Whether a topic, or these columns of it, are sent only when they change. All else is steady."""
        if (told := self.robot.topic(topic).on_change) is not None:
            return told
        if columns and all(any(column in limb.on_change for limb in self.limbs) for column in columns):
            return True
        spec = self.loaded[topic].spec if topic in self.loaded else None
        return not spec or bool(spec.on_change or (spec.table and spec.table.name in _EVENT_TABLES))

    def is_steady(self, topic: str, *, is_listed: bool = False) -> bool:
        """Whether its silence is known to be a fault: it is a camera, a state, or a topic that the user speaks of."""
        spec, facts = self.loaded[topic].spec, self.robot.topic(topic)
        columns = [column for limb in self.limbs for column in limb.tracks if column.topic == topic]
        is_known = (
            columns or is_listed or spec.is_image or spec.role is Role.STATE or facts.hz or facts.on_change is False
        )
        return bool(is_known) and not self.is_on_change(topic, *columns)

    def split(self, entry: str) -> tuple[Fields, str]:
        """The topic that an entry names, and what follows that."""
        if not (found := split_entry(entry, self.loaded)):
            if silent := split_entry(entry, self.reader.silent):
                raise _EpisodeFaultError(f"no message of {silent[0]} arrived")
            wrong = entry.partition(".")[0]
            raise DataError(f"{wrong!r} is not a topic here; {suggest(wrong, [*self.loaded, NEXT_STATE])}")
        topic, text = found
        if change := self.loaded[topic].shape_change:
            raise _EpisodeFaultError(f"{topic}: {change.change}; discard the episode")
        if topic not in self.fields or not any(self.fields[topic]):
            raise DataError(f"{topic} holds no numbers; leave it out")
        return self.fields[topic], text

    def columns(self, entries: tuple[str, ...], *, as_command: bool = False) -> list[Column]:
        found = []
        for fields, text in map(self.split, entries):
            found += [
                c for name in ([text] if text else fields.usual(as_command=as_command)) for c in fields.named(name)
            ]
        return found

    def _limb(self, name: str, part: Part) -> Limb:
        entries = () if part.is_next_state else part.command
        try:
            state = _of_joints(self.columns(part.state), part.joints, "state")
        except DataError:
            if entries or not part.initial or not part.on_change:
                raise
            state = self._stand_ins(part.state, len(part.initial))
        joints = part.joints or tuple(filter(None, (column.joint for column in state)))
        joints = joints if len(set(joints)) == len(state) or not state else ()
        try:
            command = self.columns(entries, as_command=True)
            if part.kind == "position" and len(command) > 1:
                command = _of_joints(command, joints, "command")
        except DataError as error:  # a part may rest for a whole take, in which its command then never speaks
            if not (part.initial or all(self._never_spoke(entry) for entry in entries)):
                names = [*self.loaded, NEXT_STATE]
                if any(split_entry(e, self.loaded) or nearest(e.partition(".")[0], names) for e in entries):
                    raise
                raise DataError(f"{error} (a part that only rests in this take needs an initial)") from None
            command = self._stand_ins(entries, len(part.initial or state or joints) or 1)
        if part.initial and len(part.initial) != len(command or state):
            raise DataError(f"its initial needs {len(command or state)} values, not {len(part.initial)}")
        if part.kind == "position":
            if state and len(command) not in (0, 1, len(state)):
                raise DataError(f"its state has {len(state)} columns and its command {len(command)}; give its joints")
            named = [_named(name, columns, joints) for columns in (state, command)]
        else:
            named = [_named(name, state, joints) if joints else _by_field(name, state), _by_field(name, command)]
        return Limb(name, part, named[0], named[1], self.limits.moved_rad)

    def _never_spoke(self, entry: str) -> bool:
        return not split_entry(entry, self.loaded) and bool(split_entry(entry, self.reader.silent))

    def _stand_ins(self, entries: tuple[str, ...], width: int) -> list[Column]:
        """Columns with no message, for entries of which the episode has nothing."""
        columns = []
        for entry in entries:
            topic, text = split_entry(entry, [*self.loaded, *self.reader.silent]) or entry.partition(".")[::2]
            field, count, first = text or "jnt_pos", width if len(entries) == 1 else 1, 0
            with suppress(ValueError):  # one column by its number
                field, count, first = text.rpartition(".")[0], 1, int(text.rpartition(".")[2])
            facts = TopicFacts(initial={field: (np.nan,) * (first + count)})
            columns += Fields(_without_messages(topic), facts, _NO_TIMES).columns(field)[first:]
        return columns


def _without_messages(name: str) -> LoadedTopic:
    spec = TopicSpec(name, role_of(name, ""), Decoding.JSON, on_change=True)
    return LoadedTopic(spec, {"ts_ns": _NO_TIMES, "arrival_ns": _NO_TIMES})


def _of_joints(columns: list[Column], joints: tuple[str, ...], side: str) -> list[Column]:
    """Picks by name where a topic has names. Otherwise column i is joint i."""
    by_name = {column.joint: column for column in reversed(columns)}
    if not (joints and columns):
        return columns
    picked = [by_name[joint] for joint in joints if joint in by_name]
    if len(picked) == len(joints) or (side == "command" and len(picked) == 1):
        return picked
    if None not in by_name and (side == "state" or picked or len(columns) != len(joints)):
        wrong = next(joint for joint in joints if joint not in by_name)
        hint = suggest(wrong, [column.joint or "" for column in columns])
        raise DataError(f"{columns[0].topic} has no joint {wrong!r}; {hint}")
    if len(columns) != len(joints):
        raise DataError(f"it has {len(joints)} joints, but its {side} has {len(columns)} columns with no names")
    return columns


def _named(part: str, columns: list[Column], joints: tuple[str, ...]) -> dict[str, Column]:
    own = list(filter(None, dict.fromkeys(column.joint for column in columns)))
    words = next((names for names in (joints, own) if len(names) == len(columns)), None)
    if len(columns) == 1 and (words is None or len(joints) > 1):
        return {part: columns[0]}
    return {f"{part}.{word}": column for word, column in zip(words or range(len(columns)), columns, strict=True)}


def _by_field(part: str, columns: list[Column]) -> dict[str, Column]:
    named = {f"{part}.{column.within_topic}": column for column in columns}
    return named if len(named) == len(columns) else {f"{part}.{column.entry}": column for column in columns}
