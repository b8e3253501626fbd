"""The sample table: for each training row of an episode, its time, its numbers and the message of each topic."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Flags, Floats, Times
from ..errors import DataError
from ..robot.description import STATE
from .faults import RowFault
from .picks import Pick
from .quaternions import Quaternion
from .recipe.definition import CameraRecipe


@dataclass(frozen=True, eq=False)
class Feature:
    names: list[str]  # of its columns
    values: Floats  # (rows, names)
    origins: list[tuple[str, str, int]]  # of each column: its topic, its field and its number there


@dataclass(frozen=True)
class Camera:
    recipe: CameraRecipe
    is_depth: bool
    recorded_size: tuple[int, int]  # width, height

    @property
    def topic(self) -> str:
        return self.recipe.topic

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in a row."""
        return self.recipe.size or (self.recipe.crop[2:] if self.recipe.crop else self.recorded_size)

    @property
    def is_as_recorded(self) -> bool:
        return self.recipe.crop is None and self.size == self.recorded_size


@dataclass(frozen=True, eq=False)
class Provenance:
    """What each row took from one topic."""

    topic: str
    pick: Pick
    ts_ns: Times  # the message's own stamp; 0 for the recipe's initial value


@dataclass(frozen=True, eq=False)
class SampleTable:
    fps: float
    reference: str  # the topic that the rows follow
    time_ns: Times  # on the common clock
    elapsed_s: Floats  # since the reference's first message
    recording_s: Floats  # by arrival, as in labels
    cameras: dict[str, Camera]  # by feature key
    features: dict[str, Feature]
    entries: dict[str, tuple[str, ...]]  # of the features that the recipe lists, each with its field
    observed: dict[str, Provenance]  # by topic
    commands: dict[str, Provenance]
    stems: dict[str, tuple[str, bool]]  # of the columns `source.*`: each one's topic, and whether that is a command
    action_rule: str | None  # linked, in_force, mixed or next_state
    modes: dict[str, str]  # of the commands
    units: dict[str, str]  # of the robot's parts
    quaternions: list[Quaternion]
    velocity: Floats | None  # the jnt_vel of each column of the state; NaN where none was recorded
    subtask: list[str]  # "" outside any
    intervention: Flags
    left_out: tuple[int, int]  # rows before the first and after the last: by the trim, or for a missing topic
    needs: str | None  # why an export needs an option, which the table was made with
    notices: list[str]
    faults: list[RowFault]

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def topics(self) -> list[str]:
        return list({**self.observed, **self.commands})

    @property
    def kinds(self) -> dict[str, str]:
        kinds = dict.fromkeys(self.observed, "sensors") | dict.fromkeys(self.commands, "actions")
        return kinds | {camera.topic: "video" for camera in self.cameras.values()}

    @property
    def refusal(self) -> str | None:
        return next((fault.detail for fault in self.faults if fault.stops_export), None)

    def refuse_if_wrong(self) -> None:
        if reason := self.needs or self.refusal:
            raise DataError(reason)

    @property
    def held(self) -> dict[str, int]:
        return {name: int(source.pick.held.sum()) for name, source in self.observed.items() if source.pick.held.any()}

    def evidence(self) -> dict[str, Times | Flags]:
        """The columns that say which message each row took."""
        columns: dict[str, Times | Flags] = {}
        for stem, (topic, is_command) in self.stems.items():
            source, flag = (self.commands[topic], "linked") if is_command else (self.observed[topic], "held")
            columns[f"source.{stem}.ts_ns"] = source.ts_ns
            columns[f"source.{stem}.residual_ns"] = source.pick.residual_ns
            columns[f"source.{stem}.{flag}"] = getattr(source.pick, flag)
        return columns

    def conformed(self, names: Mapping[str, list[str]], sides: Mapping[str, list[float]]) -> "SampleTable":
        """With the order of columns, and the signs of quaternions, that the other episodes of a set have."""
        negated = set()
        for quaternion in self.quaternions:
            leader = quaternion.follows or quaternion
            if np.dot(leader.first, sides.get(leader.key) or leader.near or leader.first) < 0:
                negated.update(quaternion.places)
        features, velocity = {}, self.velocity
        for key, wanted in names.items():
            feature = self.features[key]
            order = [feature.names.index(name) for name in wanted]
            signs = [-1.0 if (key, name) in negated else 1.0 for name in wanted]
            features[key] = Feature(wanted, feature.values[:, order] * signs, [feature.origins[n] for n in order])
            if key == STATE and velocity is not None:
                velocity = velocity[:, order]
        return replace(self, features=features, velocity=velocity)
