"""Runs jobs on a Dask cluster."""

import pkgutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from ..errors import DataError, RetryError, require

T = TypeVar("T")
_TIMEOUT_S = 10  # for the scheduler to answer, and for a worker to join it
_PACKAGE = f"{__name__.partition('.')[0]}:__name__"


class Cluster:
    def __init__(self, scheduler: str) -> None:
        require("cluster", "distributed")
        from distributed import Client

        self._address = scheduler
        try:
            self._client: Any = Client(scheduler, timeout=_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DataError(f"no Dask scheduler answers at {scheduler} ({error})") from None
        try:
            self._refuse_without_package("the Dask scheduler", self._client.run_on_scheduler)
            self._wait_for_a_worker()
            self._refuse_without_package("a worker of the Dask scheduler", self._client.run)
        except BaseException:
            self.close()
            raise

    def _refuse_without_package(self, who: str, run: Callable[..., object]) -> None:
        try:
            run(pkgutil.resolve_name, _PACKAGE)  # a function of the standard library, which it can surely load
        except ImportError:
            raise DataError(f"{who} at {self._address} lacks hex_flow_node_data; install it there too") from None

    def _wait_for_a_worker(self) -> None:
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not self._client.nthreads():
            if time.monotonic() > deadline_s:
                raise RetryError(f"the Dask scheduler at {self._address} has no workers; start one with dask worker")
            time.sleep(0.1)

    def close(self) -> None:
        self._client.close()

    def run(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
        import distributed

        # As one callable, so that Dask does not look inside the arguments.
        numbers = {self._client.submit(partial(function, *call), pure=False): n for n, call in enumerate(calls)}
        finished = distributed.as_completed(numbers, loop=self._client.loop)
        try:
            for _ in calls:
                checked_s = time.monotonic()
                while not finished.has_ready():
                    time.sleep(0.02)
                    if time.monotonic() > checked_s + _TIMEOUT_S:
                        self._wait_for_a_worker()
                        checked_s = time.monotonic()
                future = next(finished)
                yield numbers[future], future.result()
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise RetryError(f"the cluster gave up on a job ({type(error).__name__}); run this again") from None
