"""Tunes a process that is this package's own. A library call leaves its caller's process as it is."""

import ctypes
import gc
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """glibc hands each frame's pages back to the kernel and faults them in again for the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
        mallopt(_M_ARENA_MAX, 2)


def tune_for_episodes() -> None:
    """For a command that reads episodes, before it imports NumPy. Its workers inherit the variable."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # they spin for a while on each core, and have no work here
    gc.set_threshold(200_000)  # an episode's messages are many objects, and form no cycles
    keep_freed_memory()
