"""What a policy is shown of each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..episodes.columns import Arrays
from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..messages.spec import Decoding
from ..samples.chosen import is_action
from ..samples.on_change import is_on_change
from ..samples.pictures import shaped
from ..samples.sets import AlignedEpisode
from ..samples.table import SampleTable
from ..samples.vectors import stem_of
from ..timing.clocks import Events
from ..timing.pairing import Times, pair


class Observation(dict[str, Any]):
    """Topic → image or values. It also answers to the keys of `Samples`, such as "task", but does not list them."""

    def __init__(self, topics: Mapping[str, Any], others: Mapping[str, Any]) -> None:
        super().__init__(topics)
        self._others = others

    def __missing__(self, key: str) -> Any:
        return self._others[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._others

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, self._others.get(key, default))


def observations_of(
    reader: Reader, episode: AlignedEpisode, names: list[str] | None, events: Mapping[str, Events]
) -> Iterator[Observation]:
    """By default of the rows' own topics and every other steady sensor, which gets its nearest message."""
    table, specs = episode.table, reader.specs
    sensors = [
        name for name in reader.filled if not specs[name].is_command and specs[name].decoding is not Decoding.BYTES
    ]
    loaded = reader.load([name for name in dict.fromkeys([*table.observed, *(names or sensors)]) if name in specs])
    timeline = reader.timeline([name for name in {**loaded, **table.commands} if name in reader.filled], events)
    times = timeline.times_ns
    rows_ns = _rows_on(times, table)
    indexes = {name: source.pick.index for name, source in table.observed.items() if name in (names or loaded)}
    for name, topic in loaded.items():
        if name in table.observed or topic.shape_change:
            continue
        if names or not is_on_change(topic, times[name], timeline.origin_ns):
            indexes[name] = pair(rows_ns, times[name], np.inf).index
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
        plain |= {key: shaped(shown[camera.topic], camera.recipe) for key, camera in table.cameras.items()}
        yield Observation(shown, plain)


def _rows_on(times_ns: Mapping[str, Times], table: SampleTable) -> Times:
    """The rows on a timeline with more topics than the table's had, placed by a topic that is on both."""
    for source in (*table.observed.values(), *table.commands.values()):
        if (source.pick.index >= 0).all():
            return times_ns[source.topic][source.pick.index] - source.pick.residual_ns
    return table.time_ns


def _feature_columns(table: SampleTable, topic: LoadedTopic) -> Arrays:
    """The topic's fields as the rows have them: with a quaternion's sign, an initial value and every publisher."""
    found = {}
    observations = [feature for key, feature in table.features.items() if not is_action(key)]
    for feature in observations:
        for field, recorded in (topic.arrays if len(topic) else topic.before or {}).items():
            if (entry := f"{stem_of(topic.spec.name)}.{field}") in feature.entries:
                own = [f"{name}.".startswith(f"{entry}.") for name in feature.names]
                found[field] = feature.values[:, own].reshape(-1, *recorded.shape[1:]).astype(recorded.dtype)
    return found


def _message(reader: Reader, topic: LoadedTopic, index: int) -> Any:
    if topic.spec.is_image:
        return reader.images(topic.spec.name)[index]
    arrays = topic.arrays if index >= 0 else topic.before or {}
    return {name: column[index].copy() for name, column in arrays.items()}
