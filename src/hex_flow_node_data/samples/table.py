"""The sample table: for each training row of an episode, its time, its numbers and the message of each topic."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..errors import DataError
from ..timing.pairing import Times
from .chosen import key_of
from .faults import RowFault
from .picking import Flags, Pick
from .quaternions import Quaternion, to_negate
from .recipe import STATE, CameraRecipe
from .vectors import Floats


@dataclass(frozen=True, eq=False)
class Feature:
    entries: tuple[str, ...]  # as a recipe would list them
    names: list[str]  # of its columns
    values: Floats  # (rows, names)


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
class Source:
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
    observed: dict[str, Source]  # by topic
    commands: dict[str, Source]
    action_rule: str | None  # linked, in_force, mixed or next_state
    modes: dict[str, str]  # of the commands
    quaternions: list[Quaternion]
    velocity: Floats | None  # the jnt_vel of each column of the state; NaN where none was recorded
    subtask: list[str]  # "" outside any
    intervention: Flags
    left_out: tuple[int, int]  # rows before the first and after the last: by the trim, or for a missing topic
    skipped: dict[str, str]  # topic → why a default leaves it out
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

    def refuse_if_wrong(self) -> None:
        if stopping := [fault for fault in self.faults if fault.stops_export]:
            raise DataError(stopping[0].detail)

    @property
    def held(self) -> dict[str, int]:
        return {name: int(source.pick.held.sum()) for name, source in self.observed.items() if source.pick.held.any()}

    def evidence(self) -> dict[str, Times | Flags]:
        """The columns that say which message each row took."""
        parts = {key_of(name): (source, "held") for name, source in self.observed.items()}
        parts |= {
            key_of(name) + ".action" * (name in self.observed): (s, "linked") for name, s in self.commands.items()
        }
        columns: dict[str, Times | Flags] = {}
        topics = {stem: source.topic for stem, (source, _) in parts.items()}
        for stem in sorted(parts, key=topics.__getitem__):
            source, flag = parts[stem]
            columns[f"source.{stem}.ts_ns"] = source.ts_ns
            columns[f"source.{stem}.residual_ns"] = source.pick.residual_ns
            columns[f"source.{stem}.{flag}"] = getattr(source.pick, flag)
        return columns

    def conformed(self, names: Mapping[str, list[str]], near: Mapping[str, tuple[float, ...]]) -> "SampleTable":
        """With the order of columns, and the signs of quaternions, that the other episodes of a set have."""
        negated = to_negate(self.quaternions, near)
        features, velocity = {}, self.velocity
        for key, wanted in names.items():
            feature = self.features[key]
            order = [feature.names.index(name) for name in wanted]
            signs = [-1.0 if name in negated else 1.0 for name in wanted]
            features[key] = Feature(feature.entries, wanted, feature.values[:, order] * signs)
            if key == STATE and velocity is not None:
                velocity = velocity[:, order]
        return replace(self, features=features, velocity=velocity)
