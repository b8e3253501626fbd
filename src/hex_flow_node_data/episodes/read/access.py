"""Opens an episode, whether it is on this machine or behind a URL."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ...errors import DataError
from ...jobs.places import Place
from ..labels.places import labels_place, parse_labels
from ..labels.values import Labels
from ..mcap.source import FileSource
from .catalog import Catalog
from .images import FrameAddresses, Images
from .reader import Reader

C = TypeVar("C", bound=Catalog)
_READ_AHEAD_BYTES = 2**16  # a chunk's message indexes follow it


class GoneError(DataError):
    """An episode was found, and has been discarded or moved since."""


class _RemoteSource(FileSource):
    """Reads ranges, so that an episode's summary costs a few small requests."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._last = (0, b"")
        self.path = Path(place.name)
        with place.system() as (system, path):
            self.size = system.size(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteSource, (self._place,)

    def read(self, offset: int, length: int) -> bytes:
        end, (start, data) = min(offset + length, self.size), self._last
        if not 0 <= offset < end:
            return b""
        if offset < start or end > start + len(data):
            with self._place.system() as (system, path):
                start, data = offset, system.cat_file(path, start=offset, end=min(end + _READ_AHEAD_BYTES, self.size))
            self._last = start, data
        return bytes(data[offset - start : end - start])

    def close(self) -> None:
        """Nothing is held open."""


def open_images(episode: Place, addresses: FrameAddresses) -> Images:
    """Without reading the episode's summary again."""
    return Images(FileSource(episode.local) if episode.local else _RemoteSource(episode), addresses)


def _remote_labels(episode: Place) -> Labels:
    place = labels_place(episode)
    return parse_labels(place.read() or b"", str(place))


def _open(kind: Callable[..., C], episode: Place) -> C:
    """A remote episode is read in place, a range at a time."""
    try:
        if episode.local:
            return kind(episode.local)
        return kind(Path(episode.name), _RemoteSource(episode), _remote_labels(episode))
    except (DataError, FileNotFoundError):
        if episode.exists() or os.path.islink(episode.url):
            raise
        raise GoneError(f"{episode} is no longer there") from None


def open_catalog(episode: Place) -> Catalog:
    return _open(Catalog, episode)


def open_reader(episode: Place) -> Reader:
    return _open(partial(Reader, quiet=True), episode)


@contextmanager
def opened(episode: Place, *, whole: bool = True) -> Iterator[Reader]:
    """For work that reads the `whole` of a remote episode, that is downloaded first."""
    if episode.local or not whole:
        with closing(open_reader(episode)) as reader:
            yield reader
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, episode.name)
        with episode.system() as (system, path):
            system.get_file(path, str(copy))
        with closing(Reader(copy, labels=_remote_labels(episode), quiet=True)) as reader:
            yield reader
