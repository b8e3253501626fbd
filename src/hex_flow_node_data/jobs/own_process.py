"""Tunes a process that is this package's own, for speed and for sending on time without a real-time kernel or root.

A library call leaves its caller's process as it is.
"""

import ctypes
import gc
import os
import platform
import struct
import sys
import threading
import time
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # the system call's number; Python has no wrapper for it
_SCHED_ATTR = struct.Struct("=IIQiIQQQ")  # size, policy, flags, nice, priority, time slice, deadline, period
_SHORT_SLICE_NS, _LONG_SLICE_NS = 100_000, 20_000_000
_SWITCH_INTERVAL_S = 0.0001
_LONGEST_SLEEP_S = 0.1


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


class Alarm:
    """One thread sleeps until something is due, and any other can wake it."""

    def __init__(self) -> None:
        self._silent = threading.Lock()  # an Event would make a lock for each wait, and take another twice
        self._silent.acquire()

    def ring(self) -> None:
        """Ends the present sleep, or else the next."""
        with suppress(RuntimeError):  # it has rung already
            self._silent.release()

    def sleep_until(self, due_s: float) -> None:
        """By the monotonic clock. It may return early, so the caller looks again at what is due."""
        self._silent.acquire(timeout=min(max(due_s - time.monotonic(), 0), _LONGEST_SLEEP_S))


def be_punctual() -> None:
    """For the sending thread of a process that is our own, once it is set up. Threads that it starts inherit this."""
    # Sending needs the interpreter back at once, from other threads and from the garbage collector.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.freeze()
    _ask_for_slices(_SHORT_SLICE_NS)


def give_way() -> None:
    """For a thread that computes beside a punctual one. Unlike nice, this cannot starve it."""
    _ask_for_slices(_LONG_SLICE_NS)


def _ask_for_slices(length_ns: int) -> None:
    """From Linux 6.12, a thread that wakes preempts those with longer time slices. Its share stays the same."""
    is_ordinary = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER  # else the user has chosen
    if is_ordinary and (number := _SCHED_SETATTR.get(platform.machine())):
        attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_OTHER, 0, os.nice(0), 0, length_ns, 0, 0)
        ctypes.CDLL(None).syscall(number, 0, attributes, 0)  # for this thread alone
