"""One episode as rows: what each shows, and the action that answers it."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...episodes.columns import ShapeChangedError
from ...episodes.reader import Reader
from ...episodes.tracks import choose_commands, period_ns, slowest
from ...errors import DataError
from ..options import Job, Notes, Options
from ..sampling import Choice, account, choose_samples, ticks_of, usable_rows
from ..video import size_of
from .vectors import Vector, action_vector, state_vector

STATE, ACTION = "observation.state", "action"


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


@dataclass(frozen=True, eq=False)
class Rows:
    frames: dict[str, Choice]  # of each camera
    columns: dict[str, NDArray[Any]]
    notes: Notes


def key_of(topic: str) -> str:
    """A name that is safe as a feature and as a folder."""
    return re.sub(r"[^\w-]+", "_", topic.strip("/"))


class Material:
    """The topics of an episode that the dataset takes, on one clock."""

    def __init__(self, reader: Reader, job: Job, options: Options) -> None:
        self._reader, self._options = reader, options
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
        self.times = reader.timeline([*self.cameras, *self.states, *self.commands]).times_ns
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
        reader, named = self._reader, kind in self._options.topics.listed
        try:
            arrays = reader.arrays(name)
        except ShapeChangedError as error:
            if named or kind == "actions" or error.change.startswith("the length of jnt_"):
                raise DataError(f"{name}: {error.change}; discard the episode") from None
            self.skipped[name] = error.change
            return {}
        reader.stamps(name, arrays)
        if kind == "actions" and (named or len(arrays) > 2):
            self.commands[name] = action_vector(reader, name, arrays, self._options.action_field)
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
        options = self._options
        if not (self.cameras or self.states):
            raise DataError("it has no camera and no joints to observe; name topics with --video or --sensors")
        if options.action == "next-state" and not self.states:
            raise DataError("--action next-state needs a state, and it has none; name one with --sensors")
        if options.action == "command" and not self.commands and options.topics.listed.get("actions") != []:
            raise DataError(
                "it has no recorded commands; --action next-state takes the next frame's state as the action, "
                "and --actions names a topic that holds them"
            )
        keys = [key_of(name) for name in (*self.cameras, *self.states, *self.commands)]
        for key in (key for key in keys if keys.count(key) > 1):
            raise DataError(f"two topics would both be called {key}; choose one with --video, --sensors or --actions")

    @property
    def rate_hz(self) -> float:
        """Of the slowest camera, or else state; 0 if that is unknown."""
        return 1e9 / period if (period := period_ns(self.times[self.reference])) else 0.0

    def rows(self, fps: int, order: Shape) -> Rows:
        """With the dimensions in the order of `order`, since bags list joints in any."""
        reader, options = self._reader, self._options
        ticks = ticks_of(self.times[self.reference], fps)
        choices = {name: choose_samples(ticks, self.times[name], fps, options) for name in self.cameras}
        states = {name: self._sample_state(name, ticks, fps) for name in self.states}
        choices |= {name: choice for name, (choice, _) in states.items()}
        shown, next_ns = (
            {name: choice.index for name, choice in choices.items()},
            np.append(ticks[1:], ticks[-1] + 10**9 // fps),
        )
        commands = {name: choose_commands(reader, name, self.times[name], shown, next_ns) for name in self.commands}
        first = 0
        for name, (index, _) in commands.items():
            if index[-1] < 0:
                raise DataError(f"the first command of {name} comes after the last frame; leave it out with --actions")
            first = max(first, int(np.flatnonzero(index < 0).max(initial=-1)) + 1)
        rows = usable_rows(ticks, choices, options, first)
        vectors = {STATE: [values for _, values in states.values()]}
        vectors[ACTION] = [self.commands[name].values[index] for name, (index, _) in commands.items()]
        if options.action == "next-state":
            rows, vectors[ACTION] = slice(rows.start, rows.stop - 1), [values[1:] for values in vectors[STATE]]
            if rows.stop == rows.start:
                raise DataError("it has one usable frame, so no next state; discard the episode")
        columns: dict[str, NDArray[Any]] = {
            key: np.hstack(vectors[key])[rows][:, [names.index(name) for name in order.names[key]]].astype(np.float32)
            for key, names in self.shape.names.items()
        }
        choices = {name: choice[rows] for name, choice in choices.items()}
        for name in sorted(choices):
            choice = choices[name]
            columns |= self._evidence(name, choice.index, choice.residual_ns, held=choice.held)
        notes = account(ticks, rows, choices)
        for name, (index, linked) in sorted(commands.items()):
            columns |= self._evidence(
                name, index[rows], self.times[name][index[rows]] - ticks[rows], linked=linked[rows]
            )
        linked_count = sum(int(linked[rows].sum()) for _, linked in commands.values())
        rule = {0: "in_force", notes["frames"] * len(commands): "linked"}.get(linked_count, "mixed")
        notes["action_rule"] = "next_state" if options.action == "next-state" else rule if commands else None
        return Rows({name: choices[name] for name in self.cameras}, columns, notes | {"skipped_topics": self.skipped})

    def _evidence(self, topic: str, index: Any, residual_ns: Any, **flags: Any) -> dict[str, NDArray[Any]]:
        parts = {"ts_ns": self._reader.stamps(topic).ts_ns[index], "residual_ns": residual_ns, **flags}
        return {f"source.{key_of(topic)}.{name}": column for name, column in parts.items()}

    def _sample_state(self, topic: str, ticks: NDArray[np.int64], fps: int) -> tuple[Choice, NDArray[np.float64]]:
        """A value that is not finite counts as a missing message, for its own dimensions only.

        Several publishers may share a ROS topic, each with some joints. A row's stamp is then its worst.
        """
        vector, times = self.states[topic], self.times[topic]
        finite, groups = np.isfinite(vector.values), dict[bytes, list[int]]()
        for dimension in range(finite.shape[1]):
            groups.setdefault(finite[:, dimension].tobytes(), []).append(dimension)
        values, parts = np.empty((len(ticks), finite.shape[1])), []
        for dimensions in groups.values():
            if not (usable := np.flatnonzero(finite[:, dimensions[0]])).size:
                raise DataError(f"{vector.names[dimensions[0]]} is never a number; leave {topic} out with --sensors")
            choice = choose_samples(ticks, times[usable], fps, self._options)
            parts.append(Choice(usable[choice.index], choice.residual_ns, choice.held, choice.tolerance_ms))
            values[:, dimensions] = vector.values[parts[-1].index][:, dimensions]
        index, residual_ns, held = (np.array([getattr(p, n) for p in parts]) for n in ("index", "residual_ns", "held"))
        any_held = np.asarray(held.any(axis=0))
        worst = (np.abs(residual_ns).argmax(axis=0), np.arange(len(ticks)))
        return Choice(index[worst], residual_ns[worst], any_held, max(p.tolerance_ms for p in parts)), values
