"""Watches a recorder: its time limit, silent topics, drops and loss, and its status."""

import threading
import time
from collections import deque
from collections.abc import Callable

from ...episodes.folder.names import number_of
from ...episodes.safe_values import safe_text
from ...messages.spec import Origin
from ...terminal import Throttle, log
from ..commands import Command
from ..machine import Event
from ..pipeline.intake import SILENT_NS
from ..recorder import Recorder
from ..take.file import free_mb, is_full
from ..take.history import tally
from ..take.take import Take
from .loss import has_rhythm
from .message import LastTake, Status, TopicStatus

_STATUS_S = 0.5  # between two statuses, unless something changes
_MIN_GAP_S = 0.02  # between two statuses, however many bad commands come
_RATE_STATUSES = 5  # a rate is the mean over so many
_MIN_RATE_SPAN_NS = 10**8  # or the first status would divide by almost nothing
_FROZEN_S = 1.5  # a status that is this late was not merely held up by a busy machine
_MIN_SIZING_S = 0.9  # of a take, before its size says how fast the disk fills


class Monitor:
    def __init__(
        self,
        recorder: Recorder,
        node: str,
        publish: Callable[[Status], None] | None = None,
        live_url: str | None = None,
    ) -> None:
        self._recorder = recorder
        self._node = node
        self._publish = publish
        self._live_url = live_url
        self._began_ns = recorder.clock.now_ns()
        self._counts: deque[tuple[int, dict[str, int]]] = deque(maxlen=_RATE_STATUSES)
        self._watching: Take | None = None
        self._silent: set[str] = set()
        self._shed: dict[str, int] = {}
        self._loss_warning: str | None = None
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
            if recorder.take and due_s and (late_s := time.monotonic() - due_s) > _FROZEN_S:
                log.warning("the recorder was suspended or starved for %.0f s; messages may be lost or late", late_s)
            if time.monotonic() >= due_s:
                due_s = max(due_s + _STATUS_S, time.monotonic() + _STATUS_S / 2)
                counts = {name: stream.count for name, stream in recorder.streams.items()}
                self._counts.append((recorder.clock.now_ns(), counts))
            wait_s = due_s - time.monotonic()
            if take := recorder.take:
                self._warn(take)
                wait_s = min(wait_s, self._keep_time_limit(take))
            if self._publish:
                self._publish(self.status())
            if stopped:
                return
            time.sleep(_MIN_GAP_S)
            recorder.changed.wait(wait_s - _MIN_GAP_S)

    def _warn(self, take: Take) -> None:
        recorder = self._recorder
        if take is not self._watching:
            self._watching, self._silent, self._shed, self._warnings = take, set(), {}, Throttle()
            take.risks = recorder.risks()
            for risk in take.risks:
                log.warning("%s", risk)
        if recorder.clock.now_ns() - self._began_ns > SILENT_NS:
            subscribed = [name for name, stream in recorder.streams.items() if stream.spec.origin is not Origin.LOG]
            silent = set(recorder.silent(subscribed))
            if fallen := sorted(silent - self._silent):
                log.warning("silent for over a second: %s", ", ".join(fallen))
            self._silent = silent
        for name, lane in take.pipeline.lanes.items():
            if lane.shed > self._shed.get(name, 0):
                self._shed[name] = lane.shed
                self._warnings.warn(
                    name,
                    f"{name}: {lane.shed} dropped so far; the queue (QUEUE_MB) is full, so the disk or CPU is too slow",
                )
        if (warning := take.loss_warning) and warning != self._loss_warning:
            self._warnings.warn(None, warning)
        self._loss_warning = warning

    def _keep_time_limit(self, take: Take) -> float:
        """Returns the seconds until it."""
        if not (limit_s := self._recorder.settings.max_episode_s):
            return _STATUS_S
        left_s = limit_s - self._elapsed_s(take)
        if left_s <= 0:
            reason = f"MAX_EPISODE_S={limit_s:g} was reached"
            self._recorder.obey(Command(Event.FAULT, ended="time_limit", reason=reason), only=take)
        return left_s

    def _elapsed_s(self, take: Take) -> float:
        return (self._recorder.clock.now_ns() - take.pressed_ns) / 1e9

    def status(self) -> Status:
        recorder, settings = self._recorder, self._recorder.settings
        take = recorder.take
        if take and not (take.result.opened.done() and take.result.path):
            take = None  # it may yet be refused
        shown = take or recorder.last
        path = shown.result.path if shown else None
        elapsed_s = self._elapsed_s(take) if take else 0.0
        if take and take.output and elapsed_s > _MIN_SIZING_S:
            self._bytes_per_s = take.output.tell() / elapsed_s
        try:
            free: float | None = free_mb(settings.record_path)
        except OSError:
            free = None
        usable_bytes = max((free or 0) - settings.min_free_mb, 0) * 2**20
        return Status(
            node=self._node,
            id=recorder.id,
            state="recording" if take else "idle",
            episode=number_of(path.name) if path else None,
            path=safe_text(str(path)) if path else None,
            elapsed_s=round(elapsed_s, 2),
            topics=self._topics(shown),
            queue_mb=round(recorder.budget.used_bytes / 2**20, 1),
            free_mb=None if free is None else round(free),
            disk_full=free is not None and is_full(free, settings),
            minutes_left=round(usable_bytes / self._bytes_per_s / 60, 1) if self._bytes_per_s else None,
            error=recorder.error and safe_text(recorder.error),
            error_count=recorder.error_count,
            warning=shown.loss_warning if shown else None,
            folder=safe_text(str(settings.record_path)),
            task=(task := take.task if take else recorder.next_task) and safe_text(task),
            next_task=recorder.next_task and safe_text(recorder.next_task),
            subtask=take.labels.segments.subtask if take else None,
            marks=take.labels.segments.marks if take else 0,
            intervening=take.labels.segments.intervening if take else False,
            overruled=take.labels.segments.overruled if take else False,
            starts=recorder.starts,
            no_episode=(why := recorder.no_episode) and safe_text(why),
            last=self._last_take(),
            tally=tally(recorder.history),
            live_url=self._live_url,
        )

    def _topics(self, take: Take | None) -> dict[str, TopicStatus]:
        streams, now_ns = self._recorder.streams, self._recorder.clock.now_ns()
        then_ns, counts = self._counts[0]
        blocking = self._recorder.silent(self._recorder.settings.required_topics)
        topics = {}
        for name, stream in streams.items():
            lane = take.pipeline.lanes.get(name) if take else None
            topics[name] = TopicStatus(
                hz=round((stream.count - counts.get(name, 0)) * 1e9 / max(now_ns - then_ns, _MIN_RATE_SPAN_NS), 1),
                age_s=None if stream.heard_ns is None else round(max(now_ns - stream.heard_ns, 0) / 1e9, 2),
                dropped=lane.dropped + lane.lost if lane else 0,
                malformed=lane.malformed if lane else 0,
                lost=lane.lost if lane else 0,
                estimated_lost=lane.loss.estimated if lane else 0,
                role=stream.spec.role.value,
                key=stream.spec.key,
                on_change=bool(stream.latched) or not has_rhythm(stream.spec, stream.hz),
                blocks_start=name in blocking,
            )
        return topics

    def _last_take(self) -> LastTake | None:
        for take in reversed(self._recorder.history):
            if path := take.path:
                return LastTake(
                    episode=number_of(path.name),
                    path=safe_text(str(path)),
                    outcome=take.outcome,
                    discarded=take.discarded,
                    saved=take.done.done(),
                    reason=take.reason and safe_text(take.reason),
                )
        return None
