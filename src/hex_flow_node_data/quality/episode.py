"""An episode that is read once for all checks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Flags, Times
from ..episodes.read.reader import Reader
from ..robot.episode import RobotEpisode
from ..robot.fields import split_entry
from ..samples.recipe.definition import Recipe
from ..samples.stillness import Span
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from ..timing.rhythm import slowest
from .findings import overlap_s
from .series import Series, by_publisher

_NEAR_PERIODS = 2


class LoadedEpisode(RobotEpisode):
    def __init__(self, reader: Reader, limits: Thresholds, events: Mapping[str, Events], recipe: Recipe) -> None:
        super().__init__(reader, recipe.whole_robot, events, limits)
        self.recipe = recipe
        self.topics = {name: self._series(name) for name in reader.filled}
        self.publishers = {name: self._publishers(whole) for name, whole in self.topics.items()}
        self.steady = [series for parts in self.publishers.values() for series in parts if not series.on_change]
        observed = [whole for whole in self.topics.values() if not whole.on_change and not whole.is_command]
        candidates = [whole for whole in observed if whole.spec.is_image] or observed
        self.reference = slowest({whole.name: whole.period_ns for whole in candidates}) if candidates else None
        trim_s = reader.facts.get("trim")
        self.trim = self._on_common_clock(*trim_s) if trim_s else None

    def seconds(self, time_ns: int | np.integer) -> float:
        return round(max(self.timeline.seconds(time_ns), 0.0), 4)

    def span(self, start_ns: int | np.integer, end_ns: int | np.integer) -> Span:
        return Span(*sorted((self.seconds(start_ns), self.seconds(end_ns))))

    def span_of(self, series: Series, first: int, last: int | None = None) -> Span:
        """From one message to another, or the moment of one."""
        return self.span(series.times_ns[first], series.times_ns[first if last is None else last])

    def arrival_s(self, arrival_ns: int) -> float:
        return self.seconds(self.timeline.place(np.array([arrival_ns]))[0])

    def recording_to_common_s(self, recording_s: float) -> float:
        return self.arrival_s(min(self.reader.time_ns(recording_s), self.reader.end_ns + 1))

    def kept_s(self, span: Span) -> float:
        """How much of it lies within the trim; negative if it lies outside."""
        return overlap_s(span, self.trim or span)

    def within_trim(self, times_ns: Times) -> Flags:
        start_s, end_s = self.trim or (-np.inf, np.inf)
        seconds = ((times_ns - self.timeline.origin_ns) / 1e9).clip(0)
        return np.asarray((seconds >= start_s) & (seconds <= end_s))

    def _on_common_clock(self, start_s: float, end_s: float) -> Span:
        """A trim. Rows are kept by when their frames arrived, so it reaches from the first such frame to the last."""
        start, end = self.recording_to_common_s(start_s), self.recording_to_common_s(end_s)
        if self.reference:
            frames = self.topics[self.reference]
            arrival_s = (frames.topic.stamps.arrival_ns - self.reader.start_ns) / 1e9
            kept = np.flatnonzero((arrival_s >= start_s) & (arrival_s < end_s))
            near_s = _NEAR_PERIODS * frames.period_ns / 1e9  # an end that lies in a gap keeps its own time
            if len(kept) and start_s > 0 and arrival_s[kept[0]] - start_s <= near_s:
                start = self.seconds(frames.times_ns[kept[0]])
            if len(kept) and end_s < self.reader.duration_s and end_s - arrival_s[kept[-1]] <= near_s:
                end = self.seconds(frames.times_ns[kept[-1]])
        return Span(start, max(start, end))

    def _series(self, name: str) -> Series:
        is_listed = any(split_entry(entry, [name]) for entries in self.recipe.features.values() for entry in entries)
        commands = (column.topic for limb in self.limbs for column in limb.command.values())
        topic, on_change = self.loaded[name], not self.is_steady(name, is_listed=is_listed)
        return Series(
            topic, self.times_ns(name), on_change, topic.spec.is_command or name in commands, self.robot.topic(name).hz
        )

    def _publishers(self, whole: Series) -> list[Series]:
        return [
            replace(part, on_change=whole.on_change or self.is_on_change(whole.name, *columns))
            for part, columns in by_publisher(whole, self.fields.get(whole.name))
        ] or [whole]
