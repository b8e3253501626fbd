"""What has been worked out of an episode, kept in a hidden folder beside it so that the work is done once.

An entry counts only for the same file, the same inputs and the same source code of this package. It is plain data,
read into a type that the caller names. Whatever cannot be read or written here is only worked out again.
"""

import hashlib
import os
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from isal.isal_zlib import crc32
from msgspec import MsgspecError, msgpack

from ...jobs.places import Place

T = TypeVar("T")
CACHE_FOLDER = ".hex-flow-cache"
_UNUSABLE = (OSError, ValueError, TypeError, OverflowError, MsgspecError)


class Stamp(NamedTuple):
    """Changes when a file does. A program can put back the time of its last write, but not that of its last change."""

    size: int
    written_ns: int
    changed_ns: int
    inode: int


def stamp_of(path: str | Path) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class CacheEntry(Generic[T]):
    """Holds an episode's latest result of one `purpose`. Make it before the episode is opened, which may then change.

    An episode behind a URL has none.
    """

    def __init__(self, episode: Place, purpose: str, kind: type[T]) -> None:
        folder, _, name = episode.url.rpartition("/")
        self._folder, self._kind = f"{folder}/{CACHE_FOLDER}", kind
        self._path = f"{self._folder}/{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.{purpose}"
        self._stamp = None if episode.is_remote else stamp_of(episode.url)

    def load(self, *inputs: object) -> T | None:
        """`inputs` are all that the result depends on besides the file."""
        if self._stamp is None:
            return None
        with suppress(*_UNUSABLE), open(self._path, "rb", buffering=0) as file:
            head, data = file.read(hashlib.sha256().digest_size), file.read()
            return msgpack.decode(data, type=self._kind, dec_hook=_array) if head == self._head(inputs, data) else None
        return None

    def store(self, value: T, *inputs: object) -> None:
        if self._stamp is None or os.path.islink(self._folder):  # a link may lead anywhere
            return
        scratch = Path(self._folder, uuid.uuid4().hex)
        with suppress(*_UNUSABLE):
            with suppress(FileExistsError):
                os.mkdir(self._folder)
                Path(self._folder, ".gitignore").write_text("*\n")
            data = msgpack.encode(value, enc_hook=_plain)
            try:
                scratch.write_bytes(self._head(inputs, data) + data)
                scratch.replace(self._path)
            finally:
                scratch.unlink(missing_ok=True)

    def _head(self, inputs: object, data: bytes) -> bytes:
        """With the checksum, an entry that was cut or damaged counts no more than an outdated one."""
        return hashlib.sha256(msgpack.encode((_build(), self._stamp, inputs, crc32(data)), enc_hook=_plain)).digest()


@cache
def _build() -> bytes:
    """Of the source itself, since a checkout changes while its version number stays."""
    package, digest = Path(__file__).parents[2], hashlib.sha256(np.__version__.encode())
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.bfbs")]):
        digest.update(path.read_bytes())
    return digest.digest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be kept")


def _array(_: type, stored: Any) -> Any:
    dtype, shape, data = stored
    return np.frombuffer(data, dtype).reshape(shape).copy()
