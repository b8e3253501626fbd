"""The latest messages of the topics that a policy observes, and the numbers and frames that they give."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from statistics import median
from typing import Any

import numpy as np

from ..arrays import Floats
from ..contract.definition import Slot
from ..episodes.read.columns import Arrays, flatten
from ..errors import DataError, MalformedError, suggest
from ..messages.flatbuffers.codec import Values
from ..messages.images.frames import Frame
from .chunks import Link
from .observation import Snapshot
from .plan import ObservedTopic, RunPlan

_KEPT_STATES = 256  # a quarter of a second at 1 kHz, which is more than a camera lags
_KEPT_FRAMES = 6  # enough to tell a camera's period
_ON_TIME_S = 0.1
_SAME_CLOCK_S = 0.25  # two topics whose stamps lag their arrivals by amounts further apart than this share no clock


@dataclass(slots=True)
class Heard:
    time_s: float
    payload: Any
    values: Values | None = None  # once somebody has asked; empty if it is malformed


class LiveTopic:
    """Its source calls `put`, from any thread. A message is decoded only if it is used."""

    def __init__(
        self,
        name: str,
        expected: ObservedTopic,
        decode: Callable[[Any], Any],
        joints: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        """`decode` gives a Frame for a camera, and else Values."""
        self.name, self.expected = name, expected
        self.on_arrival: Callable[[], None] | None = None
        self._decode, self._joints = decode, joints
        self._arrivals: deque[Heard] = deque(maxlen=_KEPT_FRAMES if expected.wire.size else _KEPT_STATES)

    def put(self, payload: Any) -> None:
        self._arrivals.append(Heard(time.monotonic(), payload))
        if self.on_arrival:
            self.on_arrival()

    @property
    def heard_s(self) -> float:
        return self._arrivals[-1].time_s if self._arrivals else -math.inf

    @property
    def period_s(self) -> float:
        return median([b.time_s - a.time_s for a, b in pairwise(self._arrivals.copy())] or [0.0])

    def is_stale(self, time_s: float, now_s: float) -> bool:
        return self.expected.stale_s is not None and now_s - time_s > self.expected.stale_s

    def is_on_time(self, now_s: float) -> bool:
        return self.expected.stale_s is None or now_s - self.heard_s <= max(2 * self.period_s, _ON_TIME_S)

    def frame(self) -> tuple[Frame, float]:
        """The latest, and when it came."""
        arrival = self._arrivals[-1]
        try:
            frame: Frame = self._decode(arrival.payload)
        except MalformedError as error:
            raise DataError(f"{self.name}: {error}") from None
        if frame.format == "h264":
            raise DataError(f"{self.name} is H.264, of which a single frame cannot be decoded; send it raw or as JPEG")
        if (frame.width, frame.height) != self.expected.wire.size:
            sizes = frame.width, frame.height, *(self.expected.wire.size or ())
            raise DataError(self.name + " is {}×{}, but the set was recorded at {}×{}".format(*sizes))
        return replace(frame, data=bytes(frame.data)), arrival.time_s

    def newest_first(self) -> Iterator[tuple[Values, float]]:
        """The messages that can be read and are not stale, each with when it came."""
        now_s = time.monotonic()
        for arrival in reversed(self._arrivals.copy()):
            if self.is_stale(arrival.time_s, now_s):
                return
            if arrival.values is None:
                values: Values = {}
                with suppress(MalformedError):
                    values = dict(flatten(self._decode(arrival.payload)))
                arrival.values = values
            if arrival.values:
                yield arrival.values, arrival.time_s

    def number(self, values: Values, slot: Slot) -> float:
        """NaN if this message lacks it, as that of another publisher on the topic does."""
        if (value := values.get(slot.field)) is None:
            return math.nan
        try:
            numbers = np.asarray(value, float).ravel()
        except (TypeError, ValueError):  # JSON may hold anything
            return math.nan
        if joint := self.expected.wire.joint_at(slot):
            joints = self._joints()
            place = joints.index(joint) if joint in joints else len(numbers)
            return float(numbers[place]) if place < len(numbers) else math.nan
        if len(numbers) != (width := self.expected.wire.widths[slot.field]):
            raise DataError(f"{self.name}.{slot.field} has {len(numbers)} values, but the set's has {width}")
        return float(numbers[slot.number])

    def lack(self, slot: Slot) -> str:
        """Why no message gives this number."""
        fields = {name: None for values, _ in self.newest_first() for name in values if name != "ts_ns"}
        if not fields:
            return f"{self.name} has sent nothing that can be read as {self.expected.wire.type}"
        if slot.field not in fields:
            return f"{self.name} has no field {slot.field!r}; {suggest(slot.field, fields)}"
        if (joint := self.expected.wire.joint_at(slot)) and joint not in self._joints():
            return f"{self.name} has no joint {joint!r}; {suggest(joint, self._joints())}"
        return f"{self.name}.{slot.field}.{joint or slot.number} is missing or not finite"


@dataclass(frozen=True)
class _Moment:
    """When the frame that an observation is made for was acquired."""

    by_arrival_s: float
    by_stamp_s: float | None

    def offset_s(self, topic: LiveTopic, values: Values, arrival_s: float) -> float:
        """How much later a message was acquired."""
        by_arrival_s = arrival_s - topic.expected.delay_s - self.by_arrival_s
        if self.by_stamp_s is None or topic.expected.by_arrival or "ts_ns" not in values:
            return by_arrival_s
        by_stamp_s: float = values["ts_ns"] / 1e9 - topic.expected.delay_s - self.by_stamp_s
        return by_stamp_s if abs(by_stamp_s - by_arrival_s) < _SAME_CLOCK_S else by_arrival_s


class Feed:
    def __init__(self, plan: RunPlan, topics: Sequence[LiveTopic]) -> None:
        self.topics = {topic.name: topic for topic in topics}
        self.cameras = [self.topics[name] for name in dict.fromkeys(c.topic for c in plan.cameras.values())]
        self._plan = plan
        self._sides: list[Floats] = []  # each quaternion as it was last read
        self.begin_take()

    def begin_take(self) -> None:
        self._sides = [np.array(rotation.near) for rotation in self._plan.contract.rotations]

    def silent(self, now_s: float) -> list[str]:
        return [name for name, topic in self.topics.items() if topic.is_stale(topic.heard_s, now_s)]

    def unheard(self, now_s: float) -> list[str]:
        """Also those that are sent on change, and have neither a message nor an initial value."""
        mute = [name for name, t in self.topics.items() if t.heard_s == -math.inf and not t.expected.initial]
        return list(dict.fromkeys([*self.silent(now_s), *mute]))

    def has_matching_frames(self, now_s: float) -> bool:
        """Whether the cameras' latest frames are as close together as they get, as those of a row are."""
        share = 1.05 - 1 / max(len(self.cameras), 2)
        return all(now_s - camera.heard_s <= share * camera.period_s for camera in self.cameras)

    def latest_stamp_ns(self) -> int:
        """On the robot's own clock; 0 if no state has a stamp."""
        states = (topic for topic in self.topics.values() if topic not in self.cameras)
        return max((int(v.get("ts_ns", 0)) for topic in states for v, _ in islice(topic.newest_first(), 1)), default=0)

    def measured(self) -> Floats:
        """The latest state of each column of the action, or NaN."""
        states = [column.state for column in self._plan.action]
        numbers = self._numbers([slot for slot in states if slot], None)
        return np.array([numbers[slot] if slot else math.nan for slot in states])

    def just_measured(self) -> Floats:
        """NaN also for a state that is overdue: to hold an arm there would pull it back."""
        now_s, states = time.monotonic(), [column.state for column in self._plan.action]
        on_time = [slot is not None and self.topics[slot.topic].is_on_time(now_s) for slot in states]
        try:
            return np.where(on_time, self.measured(), np.nan)
        except Exception:  # whatever has ended the take must not prevent its hold
            return np.full(len(states), np.nan)

    def snapshot(self, task: str, subtask: str) -> Snapshot:
        """Like a row, it has the states of the moment of its frame. Raises DataError if it lacks one."""
        frames = {camera.name: camera.frame() for camera in self.cameras}
        link: Link | None = None
        moment = None
        if frames:
            reference = max(frames, key=lambda name: frames[name][1])
            (frame, arrival_s), expected = frames[reference], self.topics[reference].expected
            stamp_s = None if expected.by_arrival else frame.ts_ns / 1e9 - expected.delay_s
            link, moment = (reference, frame.ts_ns), _Moment(arrival_s - expected.delay_s, stamp_s)
        features = self._plan.contract.observed
        numbers = self._numbers([slot for slots in features.values() for slot in slots], moment)
        if lacking := [slot for slot, number in numbers.items() if not math.isfinite(number)]:
            raise DataError(self.topics[lacking[0].topic].lack(lacking[0]))
        messages = {name: self._message(name, moment, numbers) for name in dict.fromkeys(s.topic for s in numbers)}
        link = link or next(
            ((name, int(values["ts_ns"])) for name, values in messages.items() if "ts_ns" in values), None
        )
        others: dict[str, Any] = {key: np.array([numbers[s] for s in slots], "f4") for key, slots in features.items()}
        return Snapshot(
            {name: frame for name, (frame, _) in frames.items()},
            messages,
            others | {"task": task, "subtask": subtask},
            self._plan.cameras,
            link,
        )

    def _numbers(self, slots: Sequence[Slot], moment: _Moment | None) -> dict[Slot, float]:
        rotations = [
            (n, r.slots) for n, r in enumerate(self._plan.contract.rotations) if not set(r.slots).isdisjoint(slots)
        ]
        wanted = dict.fromkeys([*slots, *(slot for _, own in rotations for slot in own)])
        numbers: dict[Slot, float] = {}
        for name in dict.fromkeys(slot.topic for slot in wanted):
            numbers |= self._numbers_of(self.topics[name], [slot for slot in wanted if slot.topic == name], moment)
        for number, own in rotations:
            quaternion = np.array([numbers[slot] for slot in own])
            if np.isfinite(quaternion).all() and quaternion.any():
                quaternion *= -1 if quaternion @ self._sides[number] < 0 else 1
                self._sides[number] = quaternion
                numbers.update(zip(own, quaternion.tolist(), strict=True))
        return numbers

    def _numbers_of(self, topic: LiveTopic, slots: list[Slot], moment: _Moment | None) -> dict[Slot, float]:
        """Each from the best message that has it."""
        found: dict[Slot, float] = {}
        for values in self._best_first(topic, moment):
            numbers = {slot: topic.number(values, slot) for slot in slots if slot not in found}
            found |= {slot: number for slot, number in numbers.items() if math.isfinite(number)}
            if len(found) == len(slots):
                break
        return {slot: found.get(slot, math.nan) for slot in slots}

    def _best_first(self, topic: LiveTopic, moment: _Moment | None) -> Iterator[Values]:
        """The message that a row would take, then those before it, then those after it, then the initial value."""
        messages, later = topic.newest_first(), list[tuple[float, Values]]()
        takes_nearest = self._plan.rule == "nearest" and topic.expected.stale_s is not None
        for values, arrival_s in messages:
            offset_s = moment.offset_s(topic, values, arrival_s) if moment else 0.0
            if offset_s > 0:
                later.append((offset_s, values))
                continue
            if later and takes_nearest and later[-1][0] < -offset_s:
                yield later.pop()[1]
            yield values
            yield from (values for values, _ in messages)
        yield from (values for _, values in reversed(later))
        yield dict(topic.expected.initial)

    def _message(self, name: str, moment: _Moment | None, numbers: dict[Slot, float]) -> Arrays:
        """With a quaternion's sign as the features have it."""
        values = next(self._best_first(self.topics[name], moment))
        arrays = {field: np.array(value) for field, value in values.items()}
        for slot in (slot for rotation in self._plan.contract.rotations for slot in rotation.slots):
            if slot.topic == name and slot in numbers and slot.field in arrays:
                arrays[slot.field].flat[slot.number] = numbers[slot]
        return arrays
