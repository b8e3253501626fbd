"""A policy's predictions against the recorded commands, on the rows that an export would write."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..episodes.folder.filters import LabelFilter, TopicChoice, find_topic, words_of
from ..episodes.folder.locations import find_episodes
from ..episodes.folder.outline import Outline, choose_episodes, without_copies
from ..episodes.read.access import opened
from ..episodes.read.dataset import Episodes, paths_of
from ..errors import DataError
from ..jobs.runner import Runner
from ..messages.spec import Decoding, Role
from ..robot.description import ACTION
from ..robot.file import RobotSource, load_robot
from ..samples.recipe.definition import Asked
from ..samples.recipe.file import RecipeSource, load_recipe
from ..samples.recipe.remedies import in_words_of
from ..samples.recipe.settler import Settler
from ..samples.sets import AlignedSet, align_episodes, make_set
from ..timing.clocks import Events, checked_events
from .adapters import load_policy, reset
from .answers import answered_columns, as_chunk
from .recorded_rows import observations_of

_OWN_WORDS = {"action_field": "field", "sensors": "observations", "video": "observations"} | {
    name: name for name in ("actions", "tolerance_ms", "rule", "max_hold_s", "reference", "observations")
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    names: list[str]  # of the action's columns
    time_s: Floats  # of each row, from the first frame of its episode
    predicted: Floats  # (rows, columns); of a chunk, its first step
    recorded: Floats
    left_out: int  # frames at the ends that are no rows
    episode_index: NDArray[np.int64]  # of each row
    chunk_error: Floats  # (rows, steps, columns): predicted minus recorded, and NaN past the end of an episode

    @property
    def error(self) -> Floats:
        """Predicted minus recorded, for each row and column."""
        return self.predicted - self.recorded

    @property
    def mae(self) -> Floats:
        """The mean absolute error of each column."""
        return np.asarray(np.abs(self.error).mean(axis=0))

    @property
    def rmse(self) -> Floats:
        return np.asarray(np.sqrt((self.error**2).mean(axis=0)))

    @property
    def mae_by_step(self) -> Floats:
        """(steps, columns): the mean absolute error of each step of a chunk."""
        return np.asarray(np.ma.masked_invalid(np.abs(self.chunk_error)).mean(axis=0).filled(np.nan))


def evaluate(
    episode: Episodes,
    policy: Callable[[dict[str, Any]], Any] | str | PathLike[str],
    *,
    reference: str | float | None = None,
    observations: Iterable[str] | None = None,
    actions: Iterable[str] | None = None,
    field: str | None = None,
    tolerance_ms: float | None = None,
    rule: str | None = None,
    events: Mapping[str, Events] | None = None,
    recipe: RecipeSource = None,
    max_hold_s: float | None = None,
    robot: RobotSource = None,
    keys: Mapping[str, str] | None = None,
) -> Evaluation:
    """Calls `policy` for each row of one or several episodes or folders, or of a `Dataset`.

    It is given a dict of topic → image or values, which also answers to "task" and the other keys of `Samples`. It
    returns the action, or a dict of command topic → its part of that. Either may be a chunk, with a row for each step.
    `policy` and `keys` may also be what `hex-flow-data run` takes as --policy and --key.
    """
    if keys and callable(policy):
        raise DataError("`keys` rename observations for a ws:// server, and the policy is a function")
    outlines = without_copies(choose_episodes(find_episodes(paths_of(episode)), LabelFilter()))
    observed = None if observations is None else words_of(observations)
    told = load_recipe(recipe).with_arguments(tolerance_ms=tolerance_ms, rule=rule, max_hold_s=max_hold_s)
    with in_words_of(_OWN_WORDS), Runner(1, progress=False) as runner:
        asked = Asked(told, load_robot(robot), action_field=tuple(words_of(field or ())))
        settle = Settler(_with_topics(asked, outlines, reference, observed, actions), checked_events(events))
        whole = make_set(align_episodes(outlines, settle, runner))
    if ACTION not in whole.shape.dimensions:
        raise DataError("there are no recorded commands to evaluate with")
    answers, columns = [], None
    act = policy if callable(policy) else load_policy(policy, keys)
    for aligned in whole.episodes:
        reset(act)
        with opened(aligned.outline.place) as reader:
            shown = observed and [find_topic("`observations`", name, reader.specs) for name in observed]
            for observation in observations_of(reader, aligned, shown, settle.events):
                answer = act(observation)
                columns = columns or answered_columns(answer, [o[0] for o in aligned.table.features[ACTION].origins])
                answers.append(as_chunk(answer, columns))
    assert columns
    if len(steps := {len(answer) for answer in answers}) > 1:
        raise DataError(f"the policy returned chunks of {min(steps)} and of {max(steps)} steps; keep to one length")
    return _score(whole, np.array(answers), [column for part in columns.values() for column in part])


def _with_topics(
    asked: Asked, outlines: list[Outline], reference: str | float | None, observed: list[str] | None, actions: Any
) -> Asked:
    recipe = asked.recipe
    specs = {name: spec for outline in outlines for name, spec in outline.specs.items()}
    video = sensors = None
    if observed is not None:
        observed = [find_topic("`observations`", name, specs) for name in observed]
        video = [name for name in observed if specs[name].is_image]
        is_text = {name for name in observed if (table := specs[name].table) and table.name == "HexString"}
        numeric = (name for name in observed if specs[name].decoding in (Decoding.TABLE, Decoding.JSON))
        sensors = [name for name in numeric if name not in is_text and not specs[name].is_command]
    elif recipe.cameras is None and not any(spec.role is Role.COLOR for spec in specs.values()):
        video = [name for name, spec in specs.items() if spec.is_image]
    if isinstance(reference, str):
        recipe = replace(recipe, reference=find_topic("`reference`", reference, specs))
    elif reference is not None and not 0 < reference < 1e6:
        raise DataError(f"the rate must be above 0 and below a million, not {reference}")
    else:
        recipe = replace(recipe, fps=reference or recipe.fps)
    return replace(asked, recipe=recipe, choice=TopicChoice.of(video, sensors, actions))


def _score(whole: AlignedSet, chunks: Floats, columns: list[int]) -> Evaluation:
    tables = [episode.table for episode in whole.episodes]
    recorded = np.concatenate([table.features[ACTION].values[:, columns] for table in tables])
    episode_index = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    ends = np.cumsum([len(table) for table in tables])[episode_index]
    steps = np.arange(len(recorded))[:, None] + np.arange(chunks.shape[1])
    chunk_error = chunks - recorded[np.minimum(steps, len(recorded) - 1)]
    chunk_error[steps >= ends[:, None]] = np.nan
    return Evaluation(
        names=[whole.shape.dimensions[ACTION][column] for column in columns],
        time_s=np.concatenate([table.elapsed_s for table in tables]),
        predicted=chunks[:, 0],
        recorded=recorded,
        left_out=sum(sum(table.left_out) for table in tables),
        episode_index=episode_index,
        chunk_error=chunk_error,
    )
