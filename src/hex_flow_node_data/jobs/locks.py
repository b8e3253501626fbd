"""Keeps two programs from writing into one folder, on a disk or in a store."""

import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import DataError
from .places import Place

_RENEW_S = 10  # several renewals may fail before the lease expires
_EXPIRES_S = 60  # allows for a slow store, and for clocks that differ a little


@contextmanager
def exclusive(folder: Place, lease_name: str, refusal: str) -> Iterator[None]:
    """A disk has locks that end with their process. In a store, the owner keeps renewing a file of that name."""
    with _locked(folder, refusal) if folder.local else _leased(folder / lease_name, refusal):
        yield


@contextmanager
def _locked(folder: Place, refusal: str) -> Iterator[None]:
    descriptor = os.open(folder.url, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DataError(refusal) from None
        except OSError:
            pass  # a file system without locks
        yield
    finally:
        os.close(descriptor)


def _is_live(lease: bytes | None) -> bool:
    try:
        owner = json.loads(lease or b"")
        if owner["host"] == socket.gethostname():
            os.kill(owner["pid"], 0)
        return bool(time.time() - owner["time"] < _EXPIRES_S)
    except PermissionError:  # another user's process
        return True
    except (ValueError, KeyError, TypeError, ProcessLookupError):
        return False


@contextmanager
def _leased(place: Place, refusal: str) -> Iterator[None]:
    token, released = uuid.uuid4().hex, threading.Event()

    def write(mode: str) -> None:
        lease = {"token": token, "host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}
        with place.system() as (system, path), suppress(FileExistsError):
            system.pipe_file(path, json.dumps(lease).encode(), mode=mode)

    def renew() -> None:
        while not released.wait(_RENEW_S):
            with suppress(DataError):  # the work itself reports a store that is gone
                write("overwrite")

    if _is_live(lease := place.read()):
        raise DataError(f"{refusal}; if it has died, run this again in a minute")
    if lease is not None:
        place.remove()
    write("create")
    if token.encode() not in (place.read() or b""):
        raise DataError(refusal)
    renewer = threading.Thread(target=renew, name="lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(DataError):
            place.remove()
