"""Compresses a take's frames on a pool of threads. It gives no futures, whose locks would cost time on every frame."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from ...episodes.read.frame_index import FrameFacts
from ...errors import explain
from ...messages.images.compression import Codecs, Compressor
from ...messages.stored import store_frame
from .budget import OVERHEAD_BYTES, Budget
from .lane import EncodedFrame, Lane, PendingFrame, StoredFrame
from .streams import Arrival, bytes_of

_MAX_THREADS = 16  # more than a desk has cameras
_BEHIND_S = 0.05  # a frame that is this overdue shows that the threads at work do not keep up


class _Job(NamedTuple):
    due_s: float
    work: Callable[[], object]


class EncoderPool:
    """Starts jobs in order, in bursts. One thread does them while it keeps up; others join while frames pile up.

    Cameras send at the same moments. If each frame took a core at once, the router would wait for one, and it drops
    frames after a millisecond.
    """

    def __init__(self, gather_s: float) -> None:
        """A job waits `gather_s` for more to come: several frames in a row find the processor's caches warm."""
        self._gather_s = gather_s
        self._most = min(os.cpu_count() or 1, _MAX_THREADS)
        self._jobs: deque[_Job] = deque()
        self._calls: SimpleQueue[bool] = SimpleQueue()  # each wakes a thread: to work, or with False to end
        self._threads = 0
        self._working = 0
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Makes sure of one thread, so that no later job is left without any."""
        with self._lock:
            if not self._threads:
                self._start_thread()

    def submit(self, work: Callable[[], object]) -> None:
        """`work` must not raise."""
        with self._lock:
            self._jobs.append(_Job(time.monotonic() + self._gather_s, work))
            self._call_a_thread_if_needed()

    def shut_down(self) -> None:
        """Returns at once. The threads end when they have finished what waits."""
        with self._lock:
            self._most = 0
            for _ in range(self._threads):
                self._calls.put(False)

    def _call_a_thread_if_needed(self) -> None:
        is_needed = not self._working or self._overdue_s() > _BEHIND_S
        if not is_needed or self._working >= self._most:
            return
        if self._working == self._threads:
            try:
                self._start_thread()
            except RuntimeError:  # at the system's limit, or while the interpreter exits; the other threads go on
                return
        self._working += 1
        self._calls.put(True)

    def _start_thread(self) -> None:
        threading.Thread(target=self._serve, name="encode", daemon=True).start()
        self._threads += 1

    def _overdue_s(self) -> float:
        """How long ago the oldest job should have begun. It is negative while jobs gather."""
        return time.monotonic() - self._jobs[0].due_s if self._jobs else 0

    def _serve(self) -> None:
        _never_preempt()
        while self._calls.get():
            with self._lock:
                early_s = max(-self._overdue_s(), 0)
            time.sleep(early_s)
            while job := self._next_job():
                job.work()

    def _next_job(self) -> _Job | None:
        with self._lock:
            if not self._jobs:
                self._working -= 1
                return None
            job = self._jobs.popleft()
            self._call_a_thread_if_needed()
            return job


def _never_preempt() -> None:
    """A batch thread keeps its share of the processor, but takes it from nobody when it wakes."""
    with suppress(AttributeError, OSError):  # only Linux has such threads
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class FrameEncoder:
    """A frame is charged at its raw size until it is encoded, and then at its stored size."""

    def __init__(self, budget: Budget, pool: EncoderPool, codecs: Codecs) -> None:
        self.hurrying: Callable[[], bool] = lambda: False
        self._budget = budget
        self._pool = pool
        self._codecs = codecs
        self._encode_next = self._encode_next_in_turn if codecs.color == "h264" else self._encode_next_at_once
        self._is_abandoned = False
        self._abandoning = threading.Lock()
        pool.prepare()

    def new_compressor(self) -> Compressor:
        return Compressor(self._codecs)

    def submit(self, lane: Lane, arrival: Arrival) -> None:
        frame = PendingFrame(arrival.time_ns, lane.received, arrival.attachment)
        lane.frames.append(frame)
        lane.unencoded.append((frame, arrival))
        self._pool.submit(partial(self._encode_next, lane))

    def abandon(self, lanes: Iterable[Lane]) -> None:
        """A frame that is not encoded yet is released when the pool comes to it."""
        with self._abandoning:
            self._is_abandoned = True
        for lane in lanes:
            self._budget.release(sum(frame.encoded.charged_bytes for frame in lane.frames if frame.encoded))
            lane.frames.clear()
            lane.compress = None

    def _encode_next_in_turn(self, lane: Lane) -> None:
        with lane.video_turn:
            self._encode_next_at_once(lane)

    def _encode_next_at_once(self, lane: Lane) -> None:
        frame, arrival = lane.unencoded.popleft()
        encoded = self._encode(lane, arrival)
        with self._abandoning:
            if self._is_abandoned:
                self._budget.release(arrival.charged_bytes)
            else:
                self._budget.release(arrival.charged_bytes - encoded.charged_bytes)
                frame.encoded = encoded

    def _encode(self, lane: Lane, arrival: Arrival) -> EncodedFrame:
        compress, to_frame = lane.compress, lane.stream.to_frame
        if compress is None or to_frame is None:  # it has been abandoned
            return EncodedFrame(arrival.charged_bytes)
        try:
            compressed = compress(to_frame(arrival.payload), arrival.time_ns, hurry=self.hurrying())
            stored = StoredFrame(*store_frame(compressed, lane.stream.name), FrameFacts.of(compressed))
        except Exception as error:  # whatever an encoder makes of a frame, its bytes are kept
            return EncodedFrame(arrival.charged_bytes, rejected=bytes_of(arrival.payload), problem=explain(error))
        return EncodedFrame(len(stored.data) + OVERHEAD_BYTES, stored)
