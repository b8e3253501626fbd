"""The threads that compress frames."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_MAX_THREADS = 16  # more than a desk has cameras
_BEHIND_S = 0.05  # a frame that has waited this long shows that the threads at work do not keep up


class _Job(NamedTuple):
    submitted_s: float
    work: Callable[[], Any]
    outcome: Future[Any]


class EncoderPool(Executor):
    """Starts jobs in order. One thread does them while it keeps up, and others join only while frames pile up.

    Cameras send at the same moments. If each frame took a core at once, the router would wait for one, and it drops
    frames after a millisecond.
    """

    def __init__(self) -> None:
        self._most = min(os.cpu_count() or 1, _MAX_THREADS)
        self._threads = ThreadPoolExecutor(self._most, "encode", _never_preempt)
        self._jobs: deque[_Job] = deque()
        self._working = 0
        self._lock = threading.Lock()

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        job = _Job(time.monotonic(), partial(work, *arguments, **keywords), Future())
        with self._lock:
            self._jobs.append(job)
            self._call_a_thread_if_needed()
        return job.outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._most = 0  # the threads at work finish what waits
        self._threads.shutdown(wait)

    def _call_a_thread_if_needed(self) -> None:
        is_behind = bool(self._jobs) and time.monotonic() - self._jobs[0].submitted_s > _BEHIND_S
        if self._working < self._most and (is_behind or not self._working):
            self._threads.submit(self._work)
            self._working += 1

    def _work(self) -> None:
        while job := self._next_job():
            try:
                job.outcome.set_result(job.work())
            except Exception as error:
                job.outcome.set_exception(error)

    def _next_job(self) -> _Job | None:
        with self._lock:
            if not self._jobs:
                self._working -= 1
                return None
            job = self._jobs.popleft()
            with suppress(RuntimeError):  # no thread can be started once the interpreter exits
                self._call_a_thread_if_needed()
            return job


def _never_preempt() -> None:
    """A batch thread keeps its share of the processor, but takes it from nobody when it wakes."""
    with suppress(AttributeError, OSError):  # only Linux has such threads
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
