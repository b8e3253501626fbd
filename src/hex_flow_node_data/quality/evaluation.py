"""A policy's predictions against the recorded commands."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..episodes.aligned import Frames
from ..episodes.episode import Episode, reader_of
from ..episodes.selection import words_of
from ..episodes.tracks import choose_commands, is_event_like, period_ns, slowest
from ..errors import DataError
from ..timing.clocks import Events
from ..timing.pairing import DEFAULT_TOLERANCE_MS

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Evaluation:
    names: list[str]  # of the joints
    time_s: Floats  # of each frame that was used, from the first frame of the episode
    predicted: Floats  # (frames, joints)
    recorded: Floats
    left_out: int  # frames with an unmatched observation, or no command yet

    @property
    def error(self) -> Floats:
        """Predicted minus recorded, for each frame and joint."""
        return self.predicted - self.recorded

    @property
    def mae(self) -> Floats:
        """The mean absolute error of each joint."""
        return np.asarray(np.abs(self.error).mean(axis=0))

    @property
    def rmse(self) -> Floats:
        return np.asarray(np.sqrt((self.error**2).mean(axis=0)))


def _copied(answer: Any) -> Any:
    if isinstance(answer, Mapping):
        return {name: _copied(values) for name, values in answer.items()}
    return np.array(answer, float)


def evaluate(
    episode: Episode | str | PathLike[str],
    policy: Callable[[dict[str, Any]], Any],
    *,
    reference: str | float | None = None,
    observations: Iterable[str] | None = None,
    actions: Iterable[str] | None = None,
    field: str = "jnt_pos",
    tolerance_ms: float = DEFAULT_TOLERANCE_MS,
    rule: str = "nearest",
    events: Mapping[str, Events] | None = None,
) -> Evaluation:
    """Calls `policy` with a dict of topic → image or values for each frame of the slowest camera.

    It returns a dict of command topic → vector, or one vector with the topics joined in the order of `actions`
    (by default alphabetical). The recorded command is the one that the LeRobot export would take.
    """
    reader = reader_of(episode)
    commands = (
        [name for name, topic in reader.filled.items() if topic.kind == "actions"]
        if actions is None
        else words_of(actions)
    )
    if observations is None:
        usable = {name: topic for name, topic in reader.filled.items() if topic.kind != "actions" and not topic.opaque}
        observations = [name for name, topic in usable.items() if not is_event_like(topic, reader.stamps(name).ts_ns)]
    observed = words_of(observations)
    if not (commands and observed):
        raise DataError(
            f"{reader.path.name} has no {'observations' if commands else 'recorded commands'} to evaluate with"
        )
    targets = {name: reader.arrays(name).get(field) for name in commands}
    for name in (name for name, values in targets.items() if values is None):
        raise DataError(f"{name} has no {field}; pick another with field= or actions=")
    times = reader.timeline([*observed, *commands], events).times_ns
    if reference is None:
        reference = slowest([name for name in observed if reader.topics[name].kind == "video"] or observed, times)
    frames = Frames(reader, reference, [*observed, *commands], tolerance_ms, rule, events)
    ticks = frames.time_ns
    next_ns = np.append(ticks[1:], ticks[-1:] + round(period_ns(ticks)))
    shown = {name: pairing.index for name, pairing in frames.pairings.items() if name in (*observed, reference)}
    chosen = {name: choose_commands(reader, name, frames.times_ns[name], shown, next_ns)[0] for name in commands}
    columns = {
        name: values.reshape(len(values), -1)[chosen[name]] for name, values in targets.items() if values is not None
    }
    complete = np.all([index >= 0 for index in (*shown.values(), *chosen.values())], axis=0)
    rows = np.flatnonzero(complete & np.isfinite(np.hstack(list(columns.values()))).all(axis=1))
    if not rows.size:
        raise DataError(f"no frame has all of {', '.join(shown)} within {tolerance_ms:g} ms, and a command")

    # Copied, since a policy may answer in the same array each time.
    answers = [_copied(policy({name: frames[row][name] for name in observed})) for row in rows.tolist()]
    if isinstance(answers[0], Mapping):
        if not answers[0] or answers[0].keys() - columns.keys():
            raise DataError(f"the policy answered for {', '.join(answers[0])}; the commands are {', '.join(columns)}")
        columns = {name: column for name, column in columns.items() if name in answers[0]}
        answers = [np.concatenate([np.ravel(answer[name]) for name in columns]) for answer in answers]
    names = [f"{name}.{field}.{joint}" for name, column in columns.items() for joint in range(column.shape[1])]
    for size in {np.size(answer) for answer in answers} - {len(names)}:
        raise DataError(f"the policy returned {size} values, but {', '.join(columns)} have {len(names)}")
    predicted = np.array([np.ravel(answer) for answer in answers], float)
    recorded = np.hstack(list(columns.values()))[rows].astype(float)
    return Evaluation(names, (ticks[rows] - ticks[0]) / 1e9, predicted, recorded, len(ticks) - len(rows))
