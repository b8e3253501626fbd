"""What a policy is shown of each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..episodes.read.columns import Arrays
from ..episodes.read.loader import LoadedTopic
from ..episodes.read.reader import Reader
from ..messages.spec import Decoding
from ..robot.episode import RobotEpisode
from ..samples.recipe.definition import is_action
from ..samples.sets import AlignedEpisode
from ..samples.table import SampleTable
from ..timing.clocks import Events
from ..timing.pairing import pair
from .observation import Observation


def observations_of(
    reader: Reader, episode: AlignedEpisode, names: list[str] | None, events: Mapping[str, Events]
) -> Iterator[Observation]:
    """By default of the rows' own topics and every other steady sensor, which gets its nearest message."""
    table, specs = episode.table, reader.specs
    sensors = [
        name
        for name in reader.filled
        if not (specs[name].is_command or name in table.commands) and specs[name].decoding is not Decoding.BYTES
    ]
    read = RobotEpisode(reader, episode.settled.recipe.whole_robot, events)
    loaded = {name: read.loaded[name] for name in [*table.observed, *(names or sensors)] if name in specs}
    indexes = {name: source.pick.index for name, source in table.observed.items() if name in (names or loaded)}
    for name, topic in loaded.items():
        if name not in table.observed and not topic.shape_change and (names or not read.is_on_change(name)):
            indexes[name] = pair(table.time_ns, read.times_ns(name), np.inf).index
    columns = {name: _feature_columns(table, loaded[name]) for name in indexes}

    for row in range(len(table)):
        shown = {name: _message(reader, loaded[name], int(indexes[name][row])) for name in sorted(indexes)}
        for name, fields in columns.items():
            for field, values in fields.items():
                shown[name][field] = values[row].copy()
        plain: dict[str, Any] = {
            key: f.values[row].astype(np.float32) for key, f in table.features.items() if not is_action(key)
        }
        plain |= {"task": episode.outline.task, "subtask": table.subtask[row]}
        yield Observation(shown, plain, {key: camera.recipe for key, camera in table.cameras.items()})


def _feature_columns(table: SampleTable, topic: LoadedTopic) -> Arrays:
    """The topic's fields as the rows have them: with a quaternion's sign, an initial value and every publisher."""
    found = {}
    observations = [feature for key, feature in table.features.items() if not is_action(key)]
    for feature in observations:
        for field, recorded in (topic.arrays if len(topic) else topic.before or {}).items():
            wanted = [(topic.spec.name, field, number) for number in range(int(np.prod(recorded.shape[1:])))]
            if wanted and set(wanted) <= set(feature.origins):
                values = feature.values[:, [feature.origins.index(origin) for origin in wanted]]
                found[field] = values.reshape(-1, *recorded.shape[1:]).astype(recorded.dtype)
    return found


def _message(reader: Reader, topic: LoadedTopic, index: int) -> Any:
    if topic.spec.is_image:
        return reader.images(topic.spec.name)[index]
    arrays = topic.arrays if index >= 0 else topic.before or {}
    return {name: column[index].copy() for name, column in arrays.items()}
