"""Counts lost messages from the holes in each publisher's sequence numbers."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass


@dataclass
class _Hole:
    publisher: Hashable
    numbers: range
    missing: int
    seen_ns: int


class LossCounter:
    """For one topic. Before Kilted a message does not name its publisher, so its number has to tell."""

    def __init__(self, publishers: Callable[[], tuple[int, int]]) -> None:
        """`publishers` asks the graph how many there are now, and how many there have ever been."""
        self._publishers = publishers
        self._latest: dict[Hashable, int] = {}  # by publisher, the one heard longest ago first
        self._heard = 0
        self._holes: deque[_Hole] = deque()

    def note(self, number: int, publisher: Hashable | None, now_ns: int) -> None:
        for hole in self._holes:
            is_its_own = publisher == hole.publisher if publisher else number - 1 not in self._latest.values()
            if number in hole.numbers and hole.missing and is_its_own:  # it was only late
                hole.missing -= 1
                return
        if publisher is None:
            publisher = self._guess_publisher(number)
        latest = self._latest.pop(publisher, number)
        self._latest[publisher] = max(latest, number)
        if number > latest + 1:
            self._holes.append(_Hole(publisher, range(latest + 1, number), number - latest - 1, now_ns))

    def settle(self, before_ns: int) -> int:
        """How many messages are missing from the holes seen until then. Each hole is counted once."""
        lost = 0
        while self._holes and self._holes[0].seen_ns <= before_ns:
            lost += self._holes.popleft().missing
        return lost

    def _guess_publisher(self, number: int) -> Hashable:
        """The one that is next due to send this number, unless the graph has one that has not been heard yet."""
        behind = [publisher for publisher, latest in self._latest.items() if latest < number]
        nearest = max(behind, key=self._latest.__getitem__, default=None)
        if nearest is not None and self._latest[nearest] + 1 == number:
            return nearest
        present, ever = self._publishers()
        if nearest is not None and ever <= self._heard:
            return nearest
        while len(self._latest) >= max(present, 2):  # one that has gone would hide the holes of its successor
            del self._latest[next(iter(self._latest))]
        self._heard += 1
        return self._heard
