"""`Samples`: training rows straight from episodes, with no conversion."""

import operator
from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Indexes
from ..episodes.folder.filters import NONE_MATCHES, LabelFilter, Where
from ..episodes.folder.locations import find_episodes
from ..episodes.folder.outline import choose_episodes, with_interventions, without_copies
from ..episodes.read.access import GoneError, open_images
from ..episodes.read.dataset import Episodes, paths_of
from ..episodes.read.images import FrameAddresses, Images
from ..errors import DataError, MalformedError
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..robot.description import ACTION
from ..robot.file import RobotSource, load_robot
from ..timing.clocks import Events, checked_events
from .pictures import shaped
from .recipe.definition import Asked, CameraRecipe
from .recipe.file import RecipeSource, load_recipe, to_document
from .recipe.remedies import in_words_of
from .recipe.settler import Settler
from .sets import AlignedEpisode, align_episodes, make_set, warn_once
from .statistics import SAMPLED_FRAMES, Stats, count_pixels, picture_stats, row_stats, sampled_rows

_OPEN_CAMERAS = 16  # in each process; one that is not among them costs only the opening of its file
_EPISODES_A_WORKER = 8  # with fewer, starting a worker takes longer than its work
_STATS_FRAMES = 10 * SAMPLED_FRAMES  # of each camera, in all episodes together
_MAX_HORIZON = 10_000  # minutes of actions, of which each item holds a copy
_SINCE = "since these Samples were made; put it back, or make them anew"


class _CameraRows(NamedTuple):
    recipe: CameraRecipe
    addresses: FrameAddresses
    frames: Indexes


class _EpisodeRows(NamedTuple):
    place: Place
    task: str
    cameras: dict[str, _CameraRows]


class Samples:
    """A map-style dataset, for a `DataLoader` or on its own. Its rows are those that `export` would write."""

    def __init__(
        self,
        path: Episodes,
        recipe: RecipeSource = None,
        *,
        task: str | None = None,
        outcome: str | None = None,
        where: Where = None,
        action_horizon: int | None = None,
        events: Mapping[str, Events] | None = None,
        jobs: int | None = None,
        robot: RobotSource = None,
        interventions: str | None = None,
    ) -> None:
        """Reads every episode's numbers once, on up to `jobs` processes. Pictures are read when they are asked for."""
        is_horizon = isinstance(action_horizon, int | np.integer) and 1 <= action_horizon <= _MAX_HORIZON
        if action_horizon is not None and not is_horizon:
            raise DataError(f"`action_horizon` must be a whole number from 1 to {_MAX_HORIZON}, not {action_horizon!r}")
        asked, wanted = Asked(load_recipe(recipe), load_robot(robot)), LabelFilter(task, outcome, where)
        outlines = without_copies(choose_episodes(find_episodes(paths_of(path)), wanted))
        if not (outlines := with_interventions(outlines, interventions)):
            raise DataError(NONE_MATCHES)
        with Runner(1 if jobs is None and len(outlines) < 2 * _EPISODES_A_WORKER else jobs) as runner, in_words_of({}):
            settle = Settler(asked, checked_events(events))
            whole = make_set(align_episodes(outlines, settle, runner, with_addresses=True))
            warn_once({e.outline.name: [*e.outline.warnings(), *e.table.notices] for e in whole.episodes})
        tables = [episode.table for episode in whole.episodes]
        if action_horizon and ACTION not in whole.shape.dimensions:
            raise DataError("`action_horizon` needs an action, and these rows have none")

        self.fps = int(tables[0].fps)
        self.names = whole.shape.dimensions  # of each feature's columns
        self.recipe = to_document(whole.recipe)  # gives other episodes rows like these
        self.episode_ends = np.cumsum([len(table) for table in tables])  # the index after each episode's last row
        self._horizon = action_horizon
        self._episodes = [_rows_of(episode) for episode in whole.episodes]
        self._tasks = {task: n for n, task in enumerate(dict.fromkeys(episode.task for episode in self._episodes))}
        # A few large arrays, which forked workers share without copying them.
        self._features = {
            key: np.concatenate([table.features[key].values for table in tables], dtype=np.float32)
            for key in self.names
        }
        helped = np.concatenate([table.intervention for table in tables])
        self._interventions = helped if helped.any() else None
        subtasks = {"": 0}
        numbers = [subtasks.setdefault(text, len(subtasks)) for table in tables for text in table.subtask]
        self._subtasks, self._subtask_numbers = list(subtasks), np.array(numbers, np.int32)
        self._open: OrderedDict[tuple[int, str], Images] = OrderedDict()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_open": OrderedDict()}

    def __len__(self) -> int:
        return int(self.episode_ends[-1])

    def __repr__(self) -> str:
        return f"<Samples: {len(self)} rows of {len(self._episodes)} episodes at {self.fps} fps>"

    def _locate(self, index: int) -> tuple[int, int]:
        """The episode of a row, and its number there."""
        episode = int(np.searchsorted(self.episode_ends, index, "right"))
        return episode, index - (int(self.episode_ends[episode - 1]) if episode else 0)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"there are {len(self)} rows, so none at {index}")
        index %= len(self)
        number, row = self._locate(index)
        episode = self._episodes[number]
        item: dict[str, Any] = {key: self._picture(number, key, row) for key in episode.cameras}
        item |= {key: values[index].copy() for key, values in self._features.items()}
        if self._horizon:  # past its episode's end the last action repeats, as in LeRobot
            steps, end = index + np.arange(self._horizon), self.episode_ends[number]
            item[ACTION], item["action_is_pad"] = self._features[ACTION][np.minimum(steps, end - 1)], steps >= end
        if self._interventions is not None:
            item["intervention"] = np.array(self._interventions[index])  # torch 2.7 cannot collate the scalar
        if len(self._subtasks) > 1:
            item["subtask"] = self._subtasks[self._subtask_numbers[index]]
        numbers = {"frame_index": row, "episode_index": number, "index": index, "task_index": self._tasks[episode.task]}
        item |= {key: np.int64(value) for key, value in numbers.items()}
        return item | {"timestamp": np.float32(row / self.fps), "task": episode.task}

    def _picture(self, number: int, key: str, row: int) -> NDArray[Any]:
        episode = self._episodes[number]
        camera = episode.cameras[key]
        known = self._open.pop((number, key), None)
        try:
            images = known or open_images(episode.place, camera.addresses)
            if episode.place.local or not known:  # behind a URL this costs a request
                _refuse_if_replaced(episode.place, images)
            try:
                pixels = shaped(images[int(camera.frames[row])], camera.recipe)
            except MalformedError:
                _refuse_if_replaced(episode.place, images)
                raise
        except (FileNotFoundError, NotADirectoryError):
            raise GoneError(f"{episode.place} has been moved, discarded or deleted {_SINCE}") from None
        self._open[number, key] = images
        for stale in list(self._open)[:-_OPEN_CAMERAS]:
            self._open.pop(stale, None)
        return pixels if pixels.ndim == 3 else pixels[..., None]

    @cached_property
    def stats(self) -> dict[str, Stats]:
        """As in LeRobot's stats.json: colour from 0 to 1 and depth in millimetres, from a sample of the pictures."""
        stats = {key: row_stats(values) for key, values in self._features.items()}
        for key in self._episodes[0].cameras:
            is_depth = self._picture(0, key, 0).shape[2] == 1
            histograms = np.zeros((1, 2**16) if is_depth else (3, 256), np.int64)
            for number, row in map(self._locate, sampled_rows(len(self), _STATS_FRAMES)):
                count_pixels(histograms, self._picture(number, key, row))
            stats[key] = picture_stats(histograms, 2**16 - 1 if is_depth else 1, len(self))
        return stats


def _refuse_if_replaced(episode: Place, images: Images) -> None:
    if not images.is_current():
        raise DataError(f"{episode} has been replaced or changed {_SINCE}")


def _rows_of(episode: AlignedEpisode) -> _EpisodeRows:
    table = episode.table
    cameras = {
        key: _CameraRows(camera.recipe, episode.addresses[camera.topic], table.observed[camera.topic].pick.index)
        for key, camera in table.cameras.items()
    }
    return _EpisodeRows(episode.outline.place, episode.outline.task, cameras)
