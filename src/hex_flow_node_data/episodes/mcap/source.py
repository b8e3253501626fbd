"""A file that is read by position, so that threads and forked processes can share it."""

import hashlib
import os
import resource
import weakref
from pathlib import Path
from typing import Any

_TAIL_BYTES = 4096  # holds the checksum of the summary, which holds the size and place of every chunk


class FileSource:
    """It keeps its file open, and so follows it through a rename, unless descriptors are running out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute = path.absolute()
        self._closed = False
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.size = os.fstat(descriptor).st_size
        self._release = weakref.finalize(self, os.close, descriptor)
        self._descriptor = descriptor
        # Descriptors count up from 0. A data loader may keep thousands of episodes, and needs some of its own.
        soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft_limit < 2 * descriptor:
            self._release()

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSource, (self._absolute,)

    def read(self, offset: int, length: int) -> bytes:
        """Fewer bytes than asked for at the end of the file."""
        if self._closed:
            raise ValueError(f"{self.path} has been closed")
        if not 0 <= offset < self.size:
            return b""
        length = min(length, self.size - offset)
        if self._release.alive:
            return os.pread(self._descriptor, length, offset)
        with self._absolute.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), length, offset)

    def fingerprint(self) -> str:
        """Changes if the file does, and not if it is moved or copied."""
        tail = self.read(max(self.size - _TAIL_BYTES, 0), _TAIL_BYTES)
        return f"{self.size}:{hashlib.sha256(tail).hexdigest()}"

    def close(self) -> None:
        self._closed = True
        self._release()
