"""The threads that compress frames."""

import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_MAX_THREADS = 16  # more than a desk has cameras
_BEHIND_S = 0.05  # one thread that needs longer for a moment's frames does not keep up with the cameras


class EncoderPool(Executor):
    """One thread does the work while it keeps up, and others join only while frames pile up.

    Cameras send at the same moments. If each frame took a core at once, the router would wait for one, and it drops
    frames after a millisecond. Each thread takes its jobs in order, and one thread at a time may submit.
    """

    def __init__(self) -> None:
        others = min(os.cpu_count() or 1, _MAX_THREADS) - 1
        self._first = ThreadPoolExecutor(1, "encode", _never_preempt)
        self._others = ThreadPoolExecutor(others, "encode", _never_preempt) if others else self._first
        self._first_jobs: deque[tuple[float, Future[Any]]] = deque()  # with the time of their submission

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        jobs, now_s = self._first_jobs, time.monotonic()
        while jobs and jobs[0][1].done():
            jobs.popleft()
        if jobs and now_s - jobs[0][0] > _BEHIND_S:
            return self._others.submit(work, *arguments, **keywords)
        jobs.append((now_s, future := self._first.submit(work, *arguments, **keywords)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for threads in (self._first, self._others):
            threads.shutdown(wait, cancel_futures=cancel_futures)


def _never_preempt() -> None:
    """A batch thread keeps its share of the processor, but takes it from nobody when it wakes."""
    with suppress(AttributeError, OSError):  # only Linux has such threads
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
