"""One episode's rows in a Parquet file: its numbers, its task and its segments."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...episodes.labels.values import Segment, check_segments
from ...errors import DataError
from .features import INTERVENTIONS, LANGUAGE, SUBTASK_INDEX, TASK_INDEX, SetFeature
from .meta import SetEpisode, SetMeta, reading

_BATCH_ROWS, _BUFFER_BYTES = 16, 2**20  # of a column of pictures, of which a row group may hold gigabytes
_FLOAT32_SLACK = 0.1  # of a row, by which a stored time may be off


class SetRows:
    def __init__(self, layout: SetMeta, episode: SetEpisode) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._episode, self._layout, path = episode, layout, episode.data
        numeric = [feature for feature in layout.features if feature.width]
        with reading(path), pq.ParquetFile(path) as file:
            self._own = np.arange(file.metadata.num_rows)  # the numbers of its rows in the file
            if layout.shares_files:
                indexes = _flat(file.read(["episode_index"], use_threads=False)["episode_index"])
                self._own = np.flatnonzero(indexes == episode.index)
            if len(self._own) != episode.length or not episode.length:
                raise DataError(
                    f"{path} has {len(self._own)} rows of episode {episode.index}, whose length is {episode.length}"
                )
            present = set(file.schema_arrow.names)
            if lacking := [f.key for f in layout.features if f.dtype != "video" and f.key not in present]:
                raise DataError(f"{path} has no column {lacking[0]!r}, which info.json lists")
            labels = present & {"frame_index", TASK_INDEX, SUBTASK_INDEX, LANGUAGE, *INTERVENTIONS}
            self._table = pa.Table.from_batches(self._batches(file, [*labels.union(f.key for f in numeric)], 1024))
            self.numbers = {feature.key: self._numbers(feature) for feature in numeric}
            if (np.diff(self._column("frame_index")) != 1).any():
                raise DataError(f"{path} has rows of episode {episode.index} that are missing or out of order")

    def _batches(self, file: Any, columns: list[str], size: int) -> Iterator[Any]:
        """Reads only the row groups that hold the episode."""
        start = 0
        for group in range(file.num_row_groups):
            at, start = start, start + file.metadata.row_group(group).num_rows
            if start <= self._own[0]:
                continue
            for batch in file.iter_batches(size, [group], columns, use_threads=False):
                first, end = np.searchsorted(self._own, (at, at + len(batch)))
                if first < end:
                    yield batch.take(self._own[first:end] - at)
                if end == len(self._own):
                    return
                at += len(batch)

    def _numbers(self, feature: SetFeature) -> NDArray[Any]:
        values = _flat(self._table[feature.key])
        if values.dtype.kind not in "fiub" or len(values) != self._episode.length * feature.width:
            raise DataError(f"{self._episode.data} does not have {feature.width} numbers of {feature.key} in each row")
        return values.astype(np.uint8 if values.dtype == bool else values.dtype).reshape(-1, feature.width)

    def _column(self, name: str) -> list[Any]:
        """One value a row; none if the file lacks the column."""
        values = _flat(self._table[name]).tolist() if name in self._table.column_names else []
        return values if len(values) == self._episode.length else []

    def cells(self, key: str) -> Iterator[Any]:
        """Of a column of pictures, a few at a time."""
        import pyarrow.parquet as pq

        with (
            reading(path := self._episode.data),
            pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            for batch in self._batches(file, [key], _BATCH_ROWS):
                yield from batch[key].to_pylist()

    def labels(self, tasks: Mapping[int, str], subtasks: Mapping[int, str]) -> tuple[list[str], list[Segment]]:
        """Its tasks, and its segments. If the task changes and there are no subtasks, each stretch is one."""
        with reading(self._episode.data):
            own = [tasks.get(number, "") for number in self._column(TASK_INDEX)]
            texts = self._spoken_subtasks() or [subtasks.get(number, "") for number in self._column(SUBTASK_INDEX)]
            segments = list(self._segments("subtask", texts if any(texts) or len(set(own)) < 2 else own))
            for name in INTERVENTIONS:
                segments += self._segments("intervention", [flag > 0 for flag in self._column(name)])
            return list(filter(None, dict.fromkeys(own if any(own) else [self._episode.task]))), check_segments(
                segments
            )

    def _spoken_subtasks(self) -> list[str]:
        """Every row lists all of them, and each lasts until the next."""
        listed = self._table[LANGUAGE][0].as_py() if LANGUAGE in self._table.column_names else None
        entries = sorted((e for e in listed or () if e["style"] == "subtask"), key=lambda entry: entry["timestamp"])
        starts = [entry["timestamp"] * self._layout.fps - _FLOAT32_SLACK for entry in entries]
        texts = ["", *(entry["content"] or "" for entry in entries)]
        return [texts[at] for at in np.searchsorted(starts, np.arange(self._episode.length))] if entries else []

    def _segments(self, kind: str, values: Sequence[str | bool]) -> Iterator[Segment]:
        """They begin and end between two rows, so that no rounding can move a row across."""
        end = 0
        for value, run in groupby(values):
            start, end = end, end + len(list(run))
            text = value if isinstance(value, str) else ""
            if value is True or text.strip():
                rows = max(start - 0.5, 0), min(end - 0.5, max(len(values) - 1, 0.5))
                start_s, end_s = (self._layout.elapsed_ns(row) / 1e9 for row in rows)
                yield Segment(start_s=start_s, end_s=end_s, kind=kind, text=text)


def _flat(column: Any) -> NDArray[Any]:
    """All numbers of a column, however deep its lists are."""
    import pyarrow as pa

    values = column.combine_chunks()
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while hasattr(values.type, "value_type") and hasattr(values, "flatten"):
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False))
