"""A progress bar, for a terminal."""

import sys
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_FEW = 50  # so many quick steps are over before a bar could be read


def with_progress(title: str, items: Iterable[T], total: int) -> Iterator[T]:
    if not (total and sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield from bar.track(items, total, description=title)


def with_progress_if_many(title: str, items: Collection[T]) -> Iterable[T]:
    """For steps of a few milliseconds each."""
    return with_progress(title, items, len(items)) if len(items) > _FEW else items
