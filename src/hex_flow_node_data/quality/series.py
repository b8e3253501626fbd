"""The messages of a topic, or of one of the publishers that share it, on the common clock."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..episodes.columns import STAMPS
from ..episodes.loading import LoadedTopic
from ..messages.spec import Origin, TopicSpec
from ..samples.vectors import Floats, present_together
from ..timing.beats import Indexes
from ..timing.pairing import Times
from ..timing.period import period_ns
from .findings import some_of

_NEARLY_ALL = 0.9  # a column that is in this share of the messages has a few bad values, and no publisher of its own
_FEWEST_FOR_PERIOD = 5
_SIGMA_PER_MAD = 1.48  # for a normal distribution


@dataclass(frozen=True, eq=False)
class Series:
    topic: LoadedTopic
    times_ns: Times
    on_change: bool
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
        return period_ns(self.times_ns)

    @property
    def sure_period_ns(self) -> float:
        """A camera that gave two frames a minute apart has died, and has no period of a minute."""
        return self.period_ns if len(self) >= _FEWEST_FOR_PERIOD else 0.0

    @cached_property
    def jitter_ns(self) -> float:
        """The standard deviation of the intervals, as it would be without their outliers."""
        beats = np.diff(np.unique(self.times_ns)).astype(float) / (self.period_ns or 1)
        deviation = float(np.median(np.abs(beats - np.rint(beats).clip(1)))) if len(beats) else 0.0
        return _SIGMA_PER_MAD * self.period_ns * deviation

    @cached_property
    def joints(self) -> Floats | None:
        positions = self.topic.arrays.get("jnt_pos")
        usable = positions is not None and positions.ndim == 2 and positions.dtype.kind in "fiu" and positions.size
        return positions.astype(float, copy=False) if positions is not None and usable else None


def by_publisher(whole: Series) -> list[Series]:
    """In ROS, several nodes send their own joints or frames on one topic. What a message lacks reads as NaN."""
    if whole.spec.origin is not Origin.ROS2:
        return [whole]
    arrays = whole.topic.arrays
    fields = [name for name, column in arrays.items() if column.dtype.kind == "f" and column.size]
    if (values := whole.joints) is None:
        if not fields:
            return [whole]
        lacks = np.stack([np.isnan(arrays[name]).reshape(len(whole), -1).all(axis=1) for name in fields], axis=1)
        values = np.where(lacks, np.nan, 0.0)
    groups = [(columns, messages) for columns, messages in present_together(values) if len(messages)]
    if len(groups) < 2 or all(len(messages) >= _NEARLY_ALL * len(whole) for _, messages in groups):
        return [whole]
    if whole.joints is None:
        return [_of_fields(whole, [fields[column] for column in columns], messages) for columns, messages in groups]
    return [_of_joints(whole, columns, messages) for columns, messages in groups]


def _of_fields(whole: Series, fields: list[str], messages: Indexes) -> Series:
    arrays = {name: whole.topic.arrays[name][messages] for name in (*STAMPS, *fields)}
    outermost = dict.fromkeys(name.partition(".")[0] for name in fields)
    return Series(LoadedTopic(whole.spec, arrays), whole.times_ns[messages], whole.on_change, tuple(outermost))


def _of_joints(whole: Series, columns: list[int], messages: Indexes) -> Series:
    width = whole.topic.arrays["jnt_pos"].shape[1]
    names = tuple(joint_name(whole.spec, column) for column in columns)
    arrays: dict[str, NDArray[np.generic]] = {name: whole.topic.arrays[name][messages] for name in STAMPS}
    for name, column in whole.topic.arrays.items():
        if name.startswith("jnt_") and column.shape[1:] == (width,):
            own = column[messages][:, columns]
            if np.isfinite(own).any():  # one publisher may send efforts, and another none
                arrays[name] = own
    topic = LoadedTopic(replace(whole.spec, joint_names=names), arrays)
    return Series(topic, whole.times_ns[messages], whole.on_change, names)


def joint_name(spec: TopicSpec, column: int) -> str:
    return spec.joint_names[column] if column < len(spec.joint_names) else str(column)
