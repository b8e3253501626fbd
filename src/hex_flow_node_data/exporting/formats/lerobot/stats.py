"""The statistics of a set and of its episodes. An append goes on from totals, and reads no older episode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....samples.statistics import Stats, Totals, picture_stats, row_stats
from ...plan import EpisodeRecord, WholeSet

Numbers = dict[str, NDArray[Any]]  # an episode's columns, each (rows, width)
Listed = dict[str, dict[str, Any]]  # feature → statistic → its values as lists


class SetStats:
    """Give `add` each episode that it is `lacking`, then ask for `of_training`."""

    def __init__(self, whole: WholeSet) -> None:
        self._layout, self._carried = layout, carried = whole.layout, whole.carried
        self._training = {episode.episode_index: episode.frames for episode in whole.training}
        self._rows: list[Numbers] = []
        optional_columns = [layout.has_interventions, layout.has_subtasks]
        # Else the set is new, or an older release wrote it, or all its episodes gain a column.
        self.goes_on = carried.get("optional_columns") == optional_columns
        if not self.goes_on:
            carried |= {"optional_columns": optional_columns, "totals": {}}
        self.lacking = [job.record for job in whole.jobs] if self.goes_on else whole.episodes

    def add(self, episode: EpisodeRecord, numbers: Numbers) -> Listed:
        """Returns the episode's own."""
        if histograms := episode.private.pop("histograms", None):  # they are large, so only their sum is kept
            episode.private["pictures"] = self._of_pictures(histograms, episode.frames)
            sums = self._carried.setdefault("histograms", {})
            for key in histograms if episode.episode_index in self._training else ():
                sums[key] = np.add(sums.get(key, 0), histograms[key]).tolist()
        if episode.episode_index in self._training:
            self._rows.append(without_evidence(numbers))
        own = _listed({name: row_stats(column) for name, column in numbers.items()})
        return own | dict(episode.private.get("pictures", {}))

    def of_training(self) -> Listed:
        totals = {name: Totals.from_json(stored) for name, stored in self._carried["totals"].items()}
        stats = {name: own.stats() for name, own in totals.items()}
        for name in self._rows[0] if self._rows else ():
            rows = np.concatenate([numbers[name] for numbers in self._rows])
            totals[name] = totals[name].joined(Totals.of(rows)) if self.goes_on else Totals.of(rows)
            stats[name] = totals[name].stats() if self.goes_on else row_stats(rows)
        self._carried["totals"] = {name: own.to_json() for name, own in totals.items()}
        return _listed(stats) | self._of_pictures(self._carried.get("histograms", {}), sum(self._training.values()))

    def _of_pictures(self, histograms: dict[str, Any], rows: int) -> Listed:
        """Colour is on a scale from 0 to 1, and depth in millimetres."""
        depth_max_mm = self._layout.recipe.depth_max_m * 1000
        return _listed(
            {
                key: picture_stats(np.array(histograms[key]), 1 if channels == 3 else depth_max_mm, rows)
                for key, (_, _, channels) in self._layout.shape.cameras.items()
            }
        )


def without_evidence(numbers: Numbers) -> Numbers:
    """Stamps are nothing to normalise."""
    return {name: column for name, column in numbers.items() if not name.startswith("source.")}


def _listed(stats: dict[str, Stats]) -> Listed:
    return {key: {name: values.tolist() for name, values in entries.items()} for key, entries in stats.items()}
