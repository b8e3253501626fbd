"""Topics lined up with a reference topic or a fixed rate."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from ...arrays import Times
from ...errors import DataError
from ...timing.clocks import Events
from ...timing.pairing import NO_RESIDUAL, Pairing, pair
from .columns import Arrays
from .images import Images
from .reader import Reader


@dataclass(frozen=True, eq=False)
class Sample:
    """`sample[topic]` is that topic's image or dict of values, and None where it is unmatched."""

    frames: "Frames"
    position: int

    def __getitem__(self, topic: str) -> Any:
        return self.frames._data(topic, self.position)

    @property
    def time_ns(self) -> int:
        return int(self.frames.time_ns[self.position])

    @property
    def index(self) -> dict[str, int]:
        """Each topic's message, or -1."""
        return {name: int(pairing.index[self.position]) for name, pairing in self.frames.pairings.items()}

    @property
    def residual_ns(self) -> dict[str, int | None]:
        residuals = {name: int(pairing.residual_ns[self.position]) for name, pairing in self.frames.pairings.items()}
        return {name: None if value == NO_RESIDUAL else value for name, value in residuals.items()}

    @property
    def unmatched(self) -> dict[str, str]:
        """Topic → reason."""
        reasons = {name: pairing.reason[self.position] for name, pairing in self.frames.pairings.items()}
        return {name: reason for name, reason in reasons.items() if reason}

    def __repr__(self) -> str:
        return f"Sample(time_ns={self.time_ns}, residual_ns={self.residual_ns}, unmatched={self.unmatched})"


def fixed_rate(times: Iterable[Times], rate_hz: float) -> Times:
    """Ticks over the span that all streams cover."""
    if not 0 < rate_hz < 1e6:
        raise DataError(f"the rate must be above 0 and below a million, not {rate_hz}")
    spans = [(int(stream.min()), int(stream.max())) for stream in times]
    start_ns, end_ns = max(first for first, _ in spans), min(last for _, last in spans)
    count = math.floor((end_ns - start_ns + 1) * rate_hz / 1e9) + 1
    return start_ns + np.rint(np.arange(max(count, 0)) * 1e9 / rate_hz).astype(np.int64)


class Frames(Sequence[Sample]):
    time_ns: Times  # of each sample, on the common clock
    times_ns: dict[str, Times]  # of each topic's messages, on that clock
    pairings: dict[str, Pairing]
    conversions: dict[str, str]  # how each topic's stamps were put on that clock
    degraded: list[str]  # topics that could be placed by arrival time only

    def __init__(
        self,
        reader: Reader,
        reference: str | float,
        topics: Iterable[str] | None,
        tolerance_ms: float,
        rule: str,
        events: Mapping[str, Events] | None,
    ) -> None:
        self._reader = reader
        self._loaded: dict[str, Images | Arrays] = {}
        names = [name for name, topic in reader.filled.items() if not topic.opaque] if topics is None else list(topics)
        names = list(dict.fromkeys([reference, *names] if isinstance(reference, str) else names))
        for name in events or ():
            reader.topic(name)
        if not names:
            raise DataError(f"{reader.path.name} has no topic to align")
        if empty := [name for name in names if not reader.topic(name).count]:
            raise DataError(f"{reader.path.name}: {empty[0]} has no message")
        timeline = reader.timeline(events).of(names)
        self.times_ns = times = timeline.times_ns
        steady = [times[name] for name in names if reader.topics[name].kind != "actions" and len(times[name]) > 2]
        self.time_ns = (
            times[reference] if isinstance(reference, str) else fixed_rate(steady or times.values(), reference)
        )
        self.pairings = {name: pair(self.time_ns, times[name], tolerance_ms * 1e6, rule) for name in names}
        if isinstance(reference, str):  # of two frames with one stamp, each is its own sample
            self.pairings[reference].index[:] = np.arange(len(self.time_ns))
        self.conversions, self.degraded = timeline.conversions, timeline.degraded

    def __len__(self) -> int:
        return len(self.time_ns)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | list[Sample]:
        positions = range(len(self))
        if isinstance(index, slice):
            return [Sample(self, position) for position in positions[index]]
        return Sample(self, positions[index])

    def _data(self, topic: str, position: int) -> Any:
        info = self._reader.topic(topic)
        if topic not in self.pairings:
            raise DataError(f"{topic} was not aligned; aligned topics: {', '.join(self.pairings)}")
        if (index := int(self.pairings[topic].index[position])) < 0:
            return None
        if topic not in self._loaded:
            video = info.kind == "video"
            self._loaded[topic] = self._reader.images(topic, "rgb") if video else self._reader.arrays(topic)
        loaded = self._loaded[topic]
        return (
            loaded[index]
            if isinstance(loaded, Images)
            else {name: column[index].copy() for name, column in loaded.items()}
        )
