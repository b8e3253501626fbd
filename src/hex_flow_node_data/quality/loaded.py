"""An episode that is read once for all checks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..samples.commands import answering_states
from ..samples.motion import moves
from ..samples.on_change import is_on_change
from ..samples.picking import Flags
from ..samples.recipe import Recipe, TopicRecipe
from ..samples.stillness import Span
from ..samples.vectors import EARLIER, Fields, Vector
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from ..timing.pairing import Times
from ..timing.rhythm import slowest
from .findings import overlap_s
from .series import Series, by_publisher


class LoadedEpisode:
    def __init__(self, reader: Reader, limits: Thresholds, events: Mapping[str, Events], recipe: Recipe) -> None:
        self.reader, self.limits, self.recipe = reader, limits, recipe
        self.loaded = reader.load(reader.specs)
        self.timeline = reader.timeline(reader.filled, events, limits.step_ms)
        self.topics = {name: self._series(self.loaded[name], self.timeline.times_ns[name]) for name in reader.filled}
        self.publishers = {name: self._publishers(whole) for name, whole in self.topics.items()}
        self.steady = [series for parts in self.publishers.values() for series in parts if not series.on_change]
        self.observed = [whole for whole in self.topics.values() if not whole.on_change and not whole.spec.is_command]
        candidates = [whole.name for whole in [w for w in self.observed if w.spec.is_image] or self.observed]
        self.reference = slowest(candidates, self.timeline.times_ns) if candidates else None
        self.responses = self._responses()
        trim_s = reader.facts.get("trim")
        self.trim = Span(*(self.recording_to_common_s(seconds) for seconds in trim_s)) if trim_s else None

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

    def moves(self, series: Series, start_ns: int, end_ns: int) -> bool:
        if series.joints is None:
            return False
        positions = Fields(series.topic, TopicRecipe()).vector("jnt_pos")
        return moves(positions, series.times_ns, start_ns, end_ns, moved_rad=self.limits.moved_rad)

    def _series(self, topic: LoadedTopic, times_ns: Times) -> Series:
        on_change = self.recipe.topic(topic.spec.name).on_change
        if on_change is None:
            describes_set_up = topic.spec.details.get("context") == "true"
            on_change = describes_set_up or is_on_change(topic, times_ns, self.timeline.origin_ns)
        return Series(topic, times_ns, on_change)

    def _publishers(self, whole: Series) -> list[Series]:
        parts = by_publisher(whole)
        if len(parts) == 1:
            return parts
        return [replace(part, on_change=self._series(part.topic, part.times_ns).on_change) for part in parts]

    def _responses(self) -> dict[str, Series]:
        """For each command of joint positions, the measured positions of those joints, in the same order."""
        fields = {name: Fields(whole.topic, TopicRecipe()) for name, whole in self.topics.items()}
        commands = {name: fields[name] for name, whole in self.topics.items() if whole.spec.is_command}
        states = {whole.name: fields[whole.name] for whole in self.observed if whole.joints is not None}
        answers = answering_states(commands, states)
        return {name: state for name, vectors in answers.items() if (state := self._response(name, vectors))}

    def _response(self, command: str, vectors: list[Vector]) -> Series | None:
        if (targets := self.topics[command].joints) is None or len({vector.topic for vector in vectors}) != 1:
            return None
        state, positions = self.topics[vectors[0].topic], np.hstack([vector.values[:EARLIER] for vector in vectors])
        if positions.shape[1] != targets.shape[1]:
            return None
        known = np.isfinite(positions).all(axis=1)
        arrays = {"ts_ns": state.topic.arrays["ts_ns"][known], "jnt_pos": positions[known]}
        return Series(LoadedTopic(state.spec, arrays), state.times_ns[known], on_change=False)
