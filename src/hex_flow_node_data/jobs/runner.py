"""Runs independent jobs in this process, on a process pool, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from typing import Any, TypeVar

from ..errors import DataError, RetryError, explain
from .cluster import Cluster
from .own_process import keep_freed_memory
from .progress import with_progress, with_progress_if_many

T = TypeVar("T")
_ORPHAN_CHECK_S = 0.2


def follow_parent(parent: int) -> None:
    """For a worker. Ctrl-C is its parent's to handle, and it must not outlive that."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_ORPHAN_CHECK_S)
        os._exit(1)

    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Runner:
    def __init__(self, jobs: int | None = None, scheduler: str | None = None, progress: bool = True) -> None:
        if jobs is not None and jobs < 1:
            raise DataError(f"`jobs` must be 1 or more, not {jobs}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._jobs = jobs or cores or 1
        self._progress = progress
        self._pool: Any = None
        self._cluster = Cluster(scheduler) if scheduler else None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._cluster:
            self._cluster.close()
        self._stop_pool(kill=failure is not None)

    def _stop_pool(self, *, kill: bool) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(kill_workers=kill)

    def map(self, title: str, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """The results in order. The first failure is raised, and stops the pool's other jobs."""
        done = self._run(function, calls)
        results = dict(with_progress(title, done, len(calls)) if self._progress else done)
        return [results[number] for number in range(len(calls))]

    def map_missing(
        self, title: str, function: Callable[..., T], calls: Sequence[tuple[Any, ...]], kept: Callable[..., T | None]
    ) -> list[T]:
        """As `map`, but each call goes to `kept` first, in this process, which answers it or gives None."""
        found = [kept(*call) for call in with_progress_if_many(title, calls)]
        missing = [call for call, result in zip(calls, found, strict=True) if result is None]
        made = iter(self.map(title, function, missing) if missing else ())
        return [next(made) if result is None else result for result in found]

    def _run(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
        if self._cluster:
            return self._cluster.run(function, calls)
        if self._jobs == 1 or len(calls) < 2:
            return ((number, function(*call)) for number, call in enumerate(calls))
        return self._on_pool(function, calls)

    def _on_pool(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
        self._pool = self._pool or self._start_pool(min(self._jobs, len(calls)))
        try:
            numbers = {self._pool.submit(function, *call): number for number, call in enumerate(calls)}
            yield from ((numbers[future], future.result()) for future in as_completed(numbers))
        except BaseException as error:
            self._stop_pool(kill=True)
            if isinstance(error, BrokenExecutor):
                raise RetryError(
                    "a worker process died, perhaps out of memory; run this again, with fewer `jobs`"
                ) from None
            raise

    def _start_pool(self, size: int) -> Any:
        """loky's workers are new interpreters that do not run the caller's script again, as the standard pool's do."""
        try:
            from loky import ProcessPoolExecutor

            self._pool = ProcessPoolExecutor(size, initializer=follow_parent, initargs=(os.getpid(),))
            self._pool.submit(os.getpid).result()
        except (OSError, RuntimeError, NotImplementedError, ImportError) as error:
            self._stop_pool(kill=True)
            cause = "its workers exit at once" if isinstance(error, BrokenExecutor) else explain(error)
            raise RetryError(f"the process pool cannot start ({cause}); `jobs=1` needs none") from None
        return self._pool
