"""Runs independent jobs in this process, on a process pool, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, TypeVar

from ..errors import DataError, require

T = TypeVar("T")
_CONNECT_S = 10


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=lambda: wait([parent.sentinel]) and os._exit(1), daemon=True).start()


@contextmanager
def _without_main() -> Iterator[None]:
    """A new worker would run the caller's script again, unless that has a __main__ guard. Jobs never need it."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class Runner:
    def __init__(self, jobs: int | None = None, scheduler: str | None = None, progress: bool = True) -> None:
        if jobs is not None and jobs < 1:
            raise DataError(f"--jobs must be 1 or more, not {jobs}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._jobs = jobs or cores or 1
        self._progress = progress and sys.stderr.isatty()
        self._pool: ProcessPoolExecutor | None = None
        self._client: Any = None
        if scheduler:
            require("cluster", "distributed")
            from distributed import Client

            try:
                self._client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise DataError(f"no Dask scheduler answers at {scheduler} ({error})") from None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._client:
            self._client.close()
        if self._pool:
            for process in list(self._pool._processes.values()) if failure else ():
                process.terminate()
            self._pool.shutdown(cancel_futures=True)

    def map(self, title: str, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """The results in order. The first failure is raised."""
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        results: dict[int, T] = {}
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, disable=not self._progress) as bar:
            task = bar.add_task(title, total=len(calls))
            for number, result in self._run(function, calls):
                results[number] = result
                bar.advance(task)
        return [results[number] for number in range(len(calls))]

    def _run(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
        if self._client:
            yield from self._on_cluster(function, calls)
        elif self._jobs == 1 or len(calls) < 2:
            yield from ((number, function(*call)) for number, call in enumerate(calls))
        else:
            context = multiprocessing.get_context("spawn")  # the caller may have threads, which a fork would break
            self._pool = self._pool or ProcessPoolExecutor(self._jobs, context, _follow_parent)
            try:
                with _without_main():
                    futures: dict[Future[T], int] = {self._pool.submit(function, *c): n for n, c in enumerate(calls)}
                yield from ((futures[future], future.result()) for future in as_completed(futures))
            except BrokenExecutor:
                raise DataError(
                    "a worker process died, perhaps out of memory; run this again, with fewer --jobs"
                ) from None

    def _on_cluster(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
        from functools import partial

        import distributed

        # As one callable, so that Dask does not look inside the arguments.
        futures = {self._client.submit(partial(function, *call), pure=False): n for n, call in enumerate(calls)}
        try:
            for future in distributed.as_completed(futures, loop=self._client.loop):
                yield futures[future], future.result()
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise DataError(f"the cluster gave up on a job ({type(error).__name__}); run this again") from None
