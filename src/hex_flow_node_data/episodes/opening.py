"""Opens an episode, whether it is on this machine or behind a URL."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..jobs.places import Place
from .labels import Labels, labels_path, parse_labels
from .mcap.records import Source
from .reader import Reader


class _RemoteSource(Source):
    """Reads ranges, so that an episode's summary costs a few small requests."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.path = Path(place.url)
        with place.system() as (system, path):
            self.size = system.size(path)

    def read(self, offset: int, length: int) -> bytes:
        if not 0 <= offset < self.size or length <= 0:
            return b""
        with self._place.system() as (system, path):
            return bytes(system.cat_file(path, start=offset, end=min(offset + length, self.size)))

    def close(self) -> None:
        """Nothing is held open."""


def _remote_labels(episode: Place) -> Labels:
    place = episode.parent / labels_path(Path(episode.name)).name
    return parse_labels(place.read() or b"", str(place))


def open_reader(episode: Place) -> Reader:
    """A remote episode is read in place, a range at a time."""
    if episode.local:
        return Reader(episode.local, quiet=True)
    return Reader(Path(episode.name), _RemoteSource(episode), _remote_labels(episode), quiet=True)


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
