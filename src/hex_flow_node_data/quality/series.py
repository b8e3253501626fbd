"""The messages of a topic, or of one of the publishers that share it, on the common clock."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Times
from ..episodes.read.columns import STAMPS
from ..episodes.read.loader import LoadedTopic
from ..messages.spec import Origin, TopicSpec
from ..robot.fields import Column, Fields, sent_together
from ..timing.rhythm import FEWEST_FOR_PERIOD, period_ns
from .findings import some_of

_NEARLY_ALL = 0.9  # a column that is in this share of the messages has a few bad values, and no publisher of its own
_SIGMA_PER_MAD = 1.48  # for a normal distribution


@dataclass(frozen=True, eq=False)
class Series:
    topic: LoadedTopic
    times_ns: Times
    on_change: bool
    is_command: bool
    hz: float | None  # as declared
    columns: tuple[str, ...] = ()  # its joints or fields, if it is one publisher's part of a topic

    def __len__(self) -> int:
        return len(self.times_ns)

    @property
    def spec(self) -> TopicSpec:
        return self.topic.spec

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def prefix(self) -> str:
        """Begins the detail of a finding, to say which part of the topic is meant."""
        return f"({some_of(list(self.columns))}) " if self.columns else ""

    @cached_property
    def period_ns(self) -> float:
        return period_ns(self.times_ns, self.hz)

    @property
    def sure_period_ns(self) -> float:
        return self.period_ns if len(self) >= FEWEST_FOR_PERIOD else 0.0

    @cached_property
    def jitter_ns(self) -> float:
        """The standard deviation of the intervals, as it would be without their outliers."""
        beats = np.diff(np.unique(self.times_ns)).astype(float) / (self.period_ns or 1)
        deviation = float(np.median(np.abs(beats - np.rint(beats).clip(1)))) if len(beats) else 0.0
        return _SIGMA_PER_MAD * self.period_ns * deviation


def by_publisher(whole: Series, fields: Fields | None) -> Iterator[tuple[Series, list[Column]]]:
    """In ROS, several nodes send their own joints or frames on one topic. Gives nothing for a topic of one."""
    if not fields or whole.spec.origin is not Origin.ROS2:
        return
    has_joints, arrays = "jnt_pos" in fields, whole.topic.arrays
    columns = fields.columns("jnt_pos") if has_joints else [Column(fields, field, 0) for field in fields]
    groups = [(group, messages) for group, messages in sent_together(columns) if len(messages)]
    if len(groups) < 2 or all(len(messages) >= _NEARLY_ALL * len(whole) for _, messages in groups):
        return
    for group, messages in groups:
        own = {name: arrays[name][messages] for name in (*STAMPS, *(column.field for column in group))}
        if has_joints:
            own["jnt_pos"] = own["jnt_pos"][:, [column.number for column in group]]
        names = dict.fromkeys((c.joint or str(c.number)) if has_joints else c.field.partition(".")[0] for c in group)
        topic, times_ns = LoadedTopic(whole.spec, own), whole.times_ns[messages]
        yield replace(whole, topic=topic, times_ns=times_ns, columns=tuple(names)), group
