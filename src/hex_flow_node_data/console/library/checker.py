"""Checks episodes in a process of low priority, so that a recorder on the same machine comes first."""

import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from ...episodes.labels.values import Labels
from ...episodes.read.reader import Reader
from ...episodes.safe_values import safe_value
from ...errors import DataError
from ...jobs.places import Place
from ...jobs.runner import follow_parent
from ...quality.batch import KeptVerdict
from ...quality.check import judge
from ...quality.comparison import slimmed
from ...quality.verdicts import Verdict
from ...settings.thresholds import Thresholds
from .outlook import Outlook, outlook_of
from .robots import Basis, settled_for

_NICENESS = 10  # a tenth of a core that something else wants; with less, a busy machine would never finish a check


class Checker:
    """Its process starts with the first check."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def check(self, path: Path, labels: Labels, basis: Basis) -> tuple[Verdict, Outlook]:
        context = multiprocessing.get_context("spawn")  # the server has threads, which a fork would break
        self._pool = self._pool or ProcessPoolExecutor(1, context, _start_worker, (os.getpid(),))
        try:
            return self._pool.submit(_check, path, labels, basis).result()
        except BrokenExecutor:
            self._pool = None
            raise DataError("the process that checked it died, perhaps out of memory") from None


def _start_worker(console: int) -> None:
    """The console gives its own id, since it may be gone by now, and the parent then another process."""
    os.nice(_NICENESS)
    follow_parent(console)


def _check(path: Path, labels: Labels, basis: Basis) -> tuple[Verdict, Outlook]:
    settled, mistake = settled_for(path, basis)
    kept = KeptVerdict(Place(str(path)), settled, Thresholds(), {})
    with closing(Reader(path, labels=labels, quiet=True)) as reader:
        judged = judge(reader, str(path), Thresholds(), {}, settled)
        kept.store(judged, reader.facts)  # so `check` need not do this again
        verdict: Verdict = safe_value(slimmed(judged.verdict))
        return verdict, outlook_of(judged, mistake)
