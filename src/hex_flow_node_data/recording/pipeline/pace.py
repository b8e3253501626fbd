"""The pace at which a take's queue is written and flushed."""

import math
import threading
import time

from ...episodes.writer import EpisodeWriter
from .pipeline import Pipeline

_FLUSH_S = 0.2  # with the time that frames gather for the encoders, a kill loses about 0.35 s at most
# Intake gets little of the interpreter while states are written, so a fast stream is written in smaller, more
# frequent batches: what arrives meanwhile has to fit the socket's buffer.
_MIN_POLL_S = 0.004
_STATES_A_POLL = 400
_DRAIN_POLL_S = 0.002  # while the last frames are encoded
_ESTIMATE_S = 1.0  # between two looks at the gaps in the stamps
# After a signal: when to stop compressing, and when to give up what still waits.
_HURRY_S = 0.7
_GIVE_UP_S = 1.9


class Deadline:
    """How long a take may still write, once a signal has come."""

    def __init__(self) -> None:
        self._signalled_s = math.inf

    def set(self) -> None:
        self._signalled_s = min(self._signalled_s, time.monotonic())

    @property
    def is_set(self) -> bool:
        return self._signalled_s < math.inf

    def is_near(self) -> bool:
        return time.monotonic() > self._signalled_s + _HURRY_S

    def has_passed(self) -> bool:
        return time.monotonic() >= self._signalled_s + _GIVE_UP_S


def drain(pipeline: Pipeline, writer: EpisodeWriter, closed: threading.Event, deadline: Deadline) -> None:
    """Writes until the take is closed and nothing waits, a write fails, or the deadline passes."""
    began_s, poll_s = time.monotonic(), _MIN_POLL_S
    flush_s, estimate_s = began_s + _FLUSH_S, began_s + _ESTIMATE_S
    while not writer.output.error and not deadline.has_passed():
        is_closed = closed.is_set()
        behind = pipeline.write_states(writer) or pipeline.write_frames(writer)
        if time.monotonic() >= flush_s:
            flush_s = time.monotonic() + _FLUSH_S
            pipeline.write_earlier_messages(writer)
            writer.flush()
        if time.monotonic() >= estimate_s:
            estimate_s = time.monotonic() + _ESTIMATE_S
            pipeline.estimate_loss()
        if is_closed and pipeline.is_drained:
            break
        if behind:
            continue
        if is_closed:
            time.sleep(_DRAIN_POLL_S)
        else:
            pause_s = min(poll_s, flush_s - time.monotonic())
            closed.wait(pause_s)
            full_batch_s = pause_s * _STATES_A_POLL / (pipeline.waiting_states + 1)
            poll_s = max(min(full_batch_s, 2 * pipeline.budget.gather_s), _MIN_POLL_S)
    pipeline.write_earlier_messages(writer)
    pipeline.estimate_loss(is_final=True)
