"""When to send each step of a policy's answers, and when to ask for the next answer. No I/O: the time is passed in."""

import math
from collections import deque
from typing import NamedTuple

from ..arrays import Floats

_REMEMBERED_ANSWERS = 8
_SPARE = 1.25  # an answer may take this much longer than the slowest of those, and still be in time
_SPARE_S = 0.005

Link = tuple[str, int]  # the topic and the stamp of the message that an observation was made for


class ChunkStep(NamedTuple):
    action: Floats
    link: Link | None


class Chunks:
    """A queue of steps, which leave it at a steady rate."""

    def __init__(self, fps: float, steps: int | None, answer_s: float, now_s: float) -> None:
        """`steps` is the most to use of a chunk, and `answer_s` what an answer is expected to take."""
        self._period_s = 1 / fps
        self._steps = steps
        self._queue: deque[ChunkStep] = deque()
        self._answers_s = deque([answer_s], _REMEMBERED_ANSWERS)
        self._length = 0  # of the last chunk
        self._covered = 0  # the steps that were still to be sent when the next chunk was asked for
        self.asked_s: float | None = None  # None: no answer is awaited
        self.due_s = now_s  # of the next step

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def ask_s(self) -> float:
        """The last moment to ask for a chunk that is to follow without a pause. Infinite while it is too early to say.

        A chunk that is asked for with more than half of one still waiting would be mostly skipped.
        """
        if self.asked_s is not None or len(self._queue) > self._length // 2:
            return math.inf
        return self.due_s + len(self._queue) * self._period_s - _SPARE * max(self._answers_s) - _SPARE_S

    def ask(self, now_s: float) -> None:
        self.asked_s, self._covered = now_s, len(self._queue)

    def add(self, chunk: Floats, link: Link | None, now_s: float) -> None:
        """Its first steps are skipped, as many as the chunk before carries out in their place."""
        assert self.asked_s is not None
        self._answers_s.append(now_s - self.asked_s)
        if not self._queue:
            self.due_s = max(self.due_s, now_s)
        self._queue.extend(ChunkStep(action, link) for action in chunk[self._covered :][: self._steps])
        self._length, self.asked_s = len(chunk), None

    def pop(self, now_s: float) -> ChunkStep | None:
        """The step that is due, if any. Call `sent` once it has left."""
        return self._queue.popleft() if self._queue and now_s >= self.due_s else None

    def sent(self, now_s: float) -> None:
        """Time that was lost, also while sending, is not made up, since that would be a burst."""
        is_behind = now_s - self.due_s > self._period_s / 2
        self.due_s = (now_s if is_behind else self.due_s) + self._period_s
