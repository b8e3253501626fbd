"""Watches a recorder: its time limit, silent topics and drops, and its status."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ..episodes.folder import number_of
from ..terminal import Throttle, log
from .commands import Command
from .machine import Event
from .recorder import SILENT_NS, Recorder
from .take import Take, free_mb

_STATUS_S = 0.5
_MIN_GAP_S = 0.02  # between two statuses, however many bad commands come

Status = dict[str, Any]


class Monitor:
    def __init__(self, recorder: Recorder, node: str, publish: Callable[[Status], None] | None = None) -> None:
        self._recorder = recorder
        self._node = node
        self._publish = publish
        self._began_ns = recorder.clock.now_ns()
        self._history: deque[tuple[int, dict[str, int]]] = deque(maxlen=5)
        self._watching: Take | None = None
        self._silent: set[str] = set()
        self._dropped: dict[str, int] = {}
        self._warnings = Throttle()
        self._bytes_per_s = 0.0
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="monitor", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._recorder.changed.set()
        self._thread.join(0.2)

    def _run(self) -> None:
        recorder, due_s = self._recorder, 0.0
        while True:
            stopped = self._stopped
            recorder.changed.clear()
            if time.monotonic() >= due_s:
                due_s = max(due_s + _STATUS_S, time.monotonic() + _STATUS_S / 2)
                counts = {name: stream.count for name, stream in recorder.streams.items()}
                self._history.append((recorder.clock.now_ns(), counts))
            wait_s = due_s - time.monotonic()
            if take := recorder.take:
                wait_s = min(wait_s, self._watch(take))
            if self._publish:
                self._publish(self.status())
            if stopped:
                return
            time.sleep(_MIN_GAP_S)
            recorder.changed.wait(wait_s - _MIN_GAP_S)

    def _watch(self, take: Take) -> float:
        """Returns the seconds until the time limit."""
        recorder, now_ns = self._recorder, self._recorder.clock.now_ns()
        if take is not self._watching:
            self._watching, self._silent, self._dropped, self._warnings = take, set(), {}, Throttle()
        subscribed = [name for name, stream in recorder.streams.items() if "origin" not in stream.metadata]
        silent = set(recorder.silent(subscribed)) if now_ns - self._began_ns > SILENT_NS else set()
        if fallen := sorted(silent - self._silent):
            log.warning("silent for over a second: %s", ", ".join(fallen))
        self._silent = silent
        for name, lane in take.pipeline.lanes.items():
            if lane.shed > self._dropped.get(name, 0):
                self._dropped[name] = lane.shed
                self._warnings.warn(
                    name,
                    f"{name}: {lane.shed} dropped so far; the queue (QUEUE_MB) is full, so the disk or CPU is too slow",
                )
        limit_s = recorder.settings.max_episode_s
        left_s = limit_s - (now_ns - take.pressed_ns) / 1e9 if limit_s else _STATUS_S
        if left_s <= 0:
            reason = f"MAX_EPISODE_S={limit_s:g} was reached"
            recorder.obey(Command(Event.FAULT, ended="time_limit", reason=reason), only=take)
        return left_s

    def status(self) -> Status:
        recorder, now_ns = self._recorder, self._recorder.clock.now_ns()
        take = recorder.take
        if take and not (take.opened.done() and take.path):
            take = None  # it may yet be refused
        shown = take or recorder.last
        path = shown.path if shown else None
        elapsed_s = (now_ns - take.pressed_ns) / 1e9 if take else 0.0
        if take and take.output and elapsed_s > 0.9:
            self._bytes_per_s = take.output.tell() / elapsed_s
        try:
            free: float | None = free_mb(recorder.settings.record_path)
        except OSError:
            free = None
        usable_bytes = max((free or 0) - recorder.settings.min_free_mb, 0) * 2**20
        then_ns, counts = self._history[0]
        lanes = shown.pipeline.lanes if shown else {}
        return {
            "node": self._node,
            "state": "recording" if take else "idle",
            "episode": number_of(path.name) if path else None,
            "path": str(path) if path else None,
            "elapsed_s": round(elapsed_s, 2),
            "topics": {
                name: {
                    "hz": round((stream.count - counts.get(name, 0)) * 1e9 / max(now_ns - then_ns, 10**8), 1),
                    "age_s": None if stream.heard_ns is None else round(max(now_ns - stream.heard_ns, 0) / 1e9, 2),
                    "dropped": lanes[name].dropped if name in lanes else 0,
                    "malformed": lanes[name].malformed if name in lanes else 0,
                }
                for name, stream in recorder.streams.items()
            },
            "queue_mb": round(recorder.budget.used_bytes / 2**20, 1),
            "free_mb": None if free is None else round(free),
            "minutes_left": round(usable_bytes / self._bytes_per_s / 60, 1) if self._bytes_per_s else None,
            "error": recorder.error,
            "error_count": recorder.error_count,
        }
