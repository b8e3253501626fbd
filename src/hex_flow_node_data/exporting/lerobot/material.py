"""The topics of an episode that a dataset takes, on one clock."""

import re
from dataclasses import dataclass

from ...episodes.columns import ShapeChangedError
from ...episodes.reader import Reader
from ...episodes.tracks import period_ns, slowest
from ...errors import DataError
from ..options import Job, Options
from ..video import size_of
from .vectors import Vector, action_vector, state_vector

STATE, ACTION = "observation.state", "action"
_LEAST_DEPTH_SIDE = 16


@dataclass(frozen=True)
class Shape:
    """What all episodes of a set must share."""

    cameras: dict[str, tuple[int, int, bool]]  # topic → height, width, and whether it is depth
    names: dict[str, list[str]]  # of the dimensions of the state and the action
    modes: dict[str, str]  # of the command topics

    def traits(self) -> set[str]:
        return {
            *(f"{topic} at {width}×{height}" for topic, (height, width, _) in self.cameras.items()),
            *(name for names in self.names.values() for name in names),
            *(f"{topic} in the mode {mode}" for topic, mode in self.modes.items()),
        }


def key_of(topic: str) -> str:
    """A name that is safe as a feature and as a folder."""
    return re.sub(r"[^\w-]+", "_", topic.strip("/"))


class Material:
    def __init__(self, reader: Reader, job: Job, options: Options) -> None:
        self.reader, self.options = reader, options
        self.skipped: dict[str, str] = {}
        self.cameras: list[str] = []
        self.states: dict[str, Vector] = {}
        self.commands: dict[str, Vector] = {}
        listed, poses = options.topics.listed, dict[str, Vector]()
        for name, kind in job.kinds.items():
            if kind == "video":
                if reader.is_depth(name) and not (options.depth or "video" in listed):
                    self.skipped[name] = "depth is exported with --depth"
                else:
                    self.cameras.append(name)
            elif kind == "actions" and options.action == "next-state":
                self.skipped[name] = "the action is the next state"
            elif reader.topics[name].opaque and kind not in listed:
                self.skipped[name] = "its bytes cannot be decoded"
            else:
                poses |= self._read(name, kind)
        if not self.states:  # a robot without joints, such as a mobile base
            self.states = poses
        self.skipped = {name: reason for name, reason in self.skipped.items() if name not in self.states}
        self._refuse_if_lacking()
        self.times = reader.timeline([*self.cameras, *self.states, *self.commands], options.events).times_ns
        self.reference = slowest(self.cameras or list(self.states), self.times)
        names = {STATE: self.states, ACTION: self.states if options.action == "next-state" else self.commands}
        self.shape = Shape(
            {name: (*size_of(reader, name), reader.is_depth(name)) for name in self.cameras},
            {
                key: [name for vector in vectors.values() for name in vector.names]
                for key, vectors in names.items()
                if vectors
            },
            {name: vector.mode for name, vector in self.commands.items() if vector.mode},
        )

    def _read(self, name: str, kind: str) -> dict[str, Vector]:
        """Takes or skips a topic that is no camera. Returns it if it is a pose that was skipped."""
        reader, named = self.reader, kind in self.options.topics.listed
        try:
            arrays = reader.arrays(name)
        except ShapeChangedError as error:
            if named or kind == "actions" or error.change.startswith("the length of jnt_"):
                raise DataError(f"{name}: {error.change}; discard the episode") from None
            self.skipped[name] = error.change
            return {}
        reader.stamps(name, arrays)
        if kind == "actions" and (named or len(arrays) > 2):
            self.commands[name] = action_vector(reader, name, arrays, self.options.action_field)
        elif named or "jnt_pos" in arrays:
            self.states[name] = state_vector(reader, name, arrays)
        else:
            self.skipped[name] = (
                "it holds no joints, and --sensors does not name it" if len(arrays) > 2 else "it holds no numbers"
            )
            if "pose_pos" in arrays or {"position", "orientation"} <= arrays.keys():
                return {name: state_vector(reader, name, arrays)}
        return {}

    def _refuse_if_lacking(self) -> None:
        options = self.options
        if not (self.cameras or self.states):
            raise DataError("it has no camera and no joints to observe; name topics with --video or --sensors")
        if options.action == "next-state" and not self.states:
            raise DataError("--action next-state needs a state, and it has none; name one with --sensors")
        if options.action == "command" and not self.commands and options.topics.listed.get("actions") != []:
            raise DataError(
                "it has no recorded commands; --action next-state takes the next frame's state as the action, "
                "and --actions names a topic that holds them"
            )
        depths = [name for name in self.cameras if self.reader.is_depth(name)]
        if options.depth and not depths:
            raise DataError("--depth is given, but no chosen camera has depth")
        for name in (name for name in depths if min(size_of(self.reader, name)) < _LEAST_DEPTH_SIDE):
            raise DataError(
                f"{name} is too small for HEVC, which needs {_LEAST_DEPTH_SIDE} pixels a side; leave it out"
            )
        keys = [key_of(name) for name in (*self.cameras, *self.states, *self.commands)]
        for key in (key for key in keys if keys.count(key) > 1):
            raise DataError(f"two topics would both be called {key}; choose one with --video, --sensors or --actions")

    @property
    def rate_hz(self) -> float:
        """Of the slowest camera, or else state; 0 if that is unknown."""
        return 1e9 / period if (period := period_ns(self.times[self.reference])) else 0.0
