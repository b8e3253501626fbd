"""Decides from moment to moment whether the policy drives, and sends its steps on time."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import DataError
from ..jobs.own_process import Alarm
from ..ros.graph import DISCOVERY_S
from ..settings.nodes import PolicySettings
from ..terminal import Throttle, log
from .chunks import Chunks
from .guard import Guard, Hold, refuse_other_units
from .plan import RunPlan
from .takes import SILENT_S, RunningTake, Takes
from .wiring import Wiring
from .worker import Answer, Worker

READY, TAKE_FAILED = "ready to act", "the take has failed"  # `run` and `demo` listen for these
_RIVAL_S = 1.0  # a key is somebody else's for this long after their last message
_HEARING_S = 10.0  # for the robot and the recorder, at the start
_FROZEN_S = 1.0  # a node that has not run for this long cannot trust the steps that it holds
_SLOW_CAMERA = 1.5  # its period, in periods of the set


@dataclass
class _Stretch:
    """A time in which the policy drives with no break."""

    chunks: Chunks
    frame_s: float  # only a frame that comes after this is asked with
    guard: Guard | None = None  # from the first command on
    answer: Future[Answer] | None = None
    is_paused: bool = False


class Driver:
    def __init__(self, settings: PolicySettings, plan: RunPlan, wiring: Wiring, takes: Takes, worker: Worker) -> None:
        self._settings, self._plan = settings, plan
        self._wiring, self._feed, self._takes, self._worker = wiring, wiring.feed, takes, worker
        self._alarm = Alarm()
        self._warnings = Throttle()
        self._stopped = False
        self._answer_s = 0.0
        self._seen = 0  # the number of the last take
        self._given_up = 0  # the number of the last take in which the policy must not act
        self._stretch: _Stretch | None = None
        self._is_resumed = False  # whether somebody else may have moved the robot in this take
        self._is_credited = False  # whether this take counts as the policy's
        self._is_overruled = False  # whether another program has taken over from it
        self._in_charge_s = 0.0  # since when nobody else should command: the take's start, or an intervention's end
        self._held = Hold(*np.full((2, len(plan.action)), math.nan))
        self._held_s = -math.inf  # a rival that is heard after this has overruled it
        takes.on_change = self._alarm.ring
        for camera in self._feed.cameras:
            camera.on_arrival = self._alarm.ring

    def stop(self) -> None:
        self._stopped = True
        self._alarm.ring()

    def warm_up(self) -> bool:
        """Tries the live topics and the policy, and sends nothing. False if it was stopped."""
        began_s = time.monotonic()
        if not self._wait_for(self._worker.loaded.done):
            return False
        self._worker.loaded.result()
        self._hear_everything()
        for afresh in (True, False):  # the first call may compile the model, so the second is timed
            asked_s = time.monotonic()
            answer = self._ask(self._takes.default_task, "", afresh)
            if not self._wait_for(answer.done):
                return False
            chunk, self._answer_s = answer.result().chunk, time.monotonic() - asked_s
        if self._answer_s > self._settings.policy_timeout_s:
            raise DataError(self._too_late())
        if self._settings.policy_send:
            self._new_guard()
            self._wait_for(lambda: time.monotonic() - began_s > _RIVAL_S)  # until then, a rival may not have shown
            if not self._wait_for(lambda: not self._wiring.missing_listeners(), DISCOVERY_S) and not self._stopped:
                log.warning("%s", "; ".join(self._wiring.missing_listeners()))
        self._warn_of_slowness(len(chunk))
        log.info("the policy answers with %d steps in %.0f ms", len(chunk), self._answer_s * 1e3)
        return True

    def run(self) -> None:
        """Until it is stopped. Raises DataError if the policy dies."""
        if take := self._takes.running(ran_s := time.monotonic()):
            self._seen = self._given_up = take.number
            log.warning("a take is running already; the policy begins with the next")
        outputs = ", ".join(f"{name} ({self._wiring.key_of_output(name)})" for name in self._plan.outputs)
        effect = f"commands {outputs}" if self._settings.policy_send else "moves nothing"
        log.info("%s: during each take, the policy %s", READY, effect)
        try:
            while not self._stopped:
                now_s = time.monotonic()
                due_s, ran_s = self._attend(now_s, now_s - ran_s), now_s
                if death := self._worker.death:
                    self._fail(death)
                    raise DataError(death)
                self._alarm.sleep_until(due_s)
        finally:
            self._end_stretch()

    def _attend(self, now_s: float, absent_s: float) -> float:
        """Returns when to come back."""
        take = self._takes.running(now_s)
        if self._stretch and absent_s > _FROZEN_S:
            self._fail(f"the policy's node did not run for {absent_s:.1f} s")
        elif self._stretch and now_s - self._takes.heard_s >= SILENT_S:
            self._fail("the recorder has gone silent")
        if take and take.number != self._seen:
            self._end_stretch()
            self._begin_take(take)
        if take is None or take.number == self._given_up:
            self._end_stretch()
            return math.inf
        try:
            if self._must_yield(take, now_s):
                self._is_resumed |= take.intervening or self._stretch is not None
                self._end_stretch()
                self._feed.measured()  # follows the quaternions' signs
                return math.inf
            return self._drive(take, now_s)
        except DataError as error:
            self._fail(str(error))
            return math.inf

    def _begin_take(self, take: RunningTake) -> None:
        self._seen, self._is_resumed, self._in_charge_s = take.number, False, time.monotonic()
        self._feed.begin_take()
        self._is_credited = self._is_overruled = False
        self._takes.label({"policy": f"{self._settings.policy} (not sent)"})

    def _credit(self) -> None:
        """Only once it has acted or failed: an operator's success must not count for a policy that only watched."""
        if not self._is_credited:
            self._is_credited = True
            self._takes.label({"policy": str(self._settings.policy)})

    def _must_yield(self, take: RunningTake, now_s: float) -> bool:
        """Another program is marked as an intervention if it takes over from the policy, or keeps it waiting.

        An operator who has just reset the scene or given the robot back has a second in which to let go.
        """
        rivals, rival_s = self._wiring.rivals(now_s - _RIVAL_S), self._wiring.rival_s
        if self._is_overruled and not rivals:
            self._is_overruled = False
            self._takes.intervene(False, max(now_s - rival_s, 0))
        elif take.intervening:
            self._in_charge_s, self._is_overruled = now_s, take.overruled
        elif rivals and not self._is_overruled and (self._stretch or rival_s > self._in_charge_s + _RIVAL_S):
            self._is_overruled = True
            self._takes.intervene(True, max(now_s - (rival_s if self._stretch else self._in_charge_s), 0))
        if rivals and (self._is_overruled or not take.intervening):
            self._warnings.warn("", f"the policy waits, since another program commands {', '.join(rivals)}")
        return self._settings.policy_send if take.intervening else bool(rivals)

    def _drive(self, take: RunningTake, now_s: float) -> float:
        if silent := self._feed.silent(now_s):
            raise DataError(f"{', '.join(silent)} has gone silent")
        if self._stretch is None:
            self._stretch = _Stretch(Chunks(self._plan.fps, self._settings.policy_steps, self._answer_s, now_s), now_s)
        stretch, chunks = self._stretch, self._stretch.chunks
        if chunks.asked_s is not None and stretch.answer:
            if stretch.answer.done():
                chunks.add(*stretch.answer.result(), now_s)
            elif now_s - chunks.asked_s > self._settings.policy_timeout_s:
                raise DataError(self._too_late())
        return min(self._send_due(stretch, now_s), self._ask_if_due(stretch, take, now_s))

    def _send_due(self, stretch: _Stretch, now_s: float) -> float:
        chunks = stretch.chunks
        if step := chunks.pop(now_s):
            if self._settings.policy_send:
                guard = stretch.guard or self._new_guard()
                target = guard.step(step.action, self._measured())
                stretch.guard = guard  # only now does it have a target to hold
                self._wiring.send(target, step.link)
                self._credit()
            self._wiring.propose(step.action, step.link)
            chunks.sent(time.monotonic())
            stretch.is_paused = False
        if len(chunks):
            return chunks.due_s
        if stretch.guard is None or stretch.is_paused or not any(b.is_velocity for b in self._plan.bounds):
            return math.inf
        if now_s < (missed_s := chunks.due_s + 1 / self._plan.fps):
            return missed_s
        self._wiring.send(stretch.guard.pause(), None)  # a base must not drive on while the policy thinks
        stretch.is_paused = True
        return math.inf

    def _ask_if_due(self, stretch: _Stretch, take: RunningTake, now_s: float) -> float:
        """With cameras it asks as a frame arrives: at the last one that leaves the policy enough time."""
        ask_s = stretch.chunks.ask_s
        if cameras := self._feed.cameras:
            frame_s = max(camera.heard_s for camera in cameras)
            is_new, stretch.frame_s = frame_s > stretch.frame_s, max(frame_s, stretch.frame_s)
            period_s = max(camera.period_s for camera in cameras)
            is_overdue = now_s > stretch.chunks.due_s + period_s
            if not (is_new and now_s + period_s >= ask_s and (is_overdue or self._feed.has_matching_frames(now_s))):
                return math.inf
        elif now_s < ask_s:
            return ask_s
        stretch.chunks.ask(now_s)
        stretch.answer = self._ask(take.task, take.subtask, afresh=stretch.answer is None)
        return math.inf

    def _ask(self, task: str, subtask: str, afresh: bool) -> Future[Answer]:
        answer = self._worker.ask(lambda: self._feed.snapshot(task, subtask), afresh=afresh)
        answer.add_done_callback(lambda _: self._alarm.ring())
        return answer

    def _measured(self) -> Floats:
        measured = self._feed.measured()
        for column, number in zip(self._plan.action, measured, strict=True):
            if column.state and not math.isfinite(number):
                raise DataError(self._feed.topics[column.state.topic].lack(column.state))
        return measured

    def _new_guard(self) -> Guard:
        """A robot keeps its last command, so our hold stands until somebody else commands it."""
        plan, held = self._plan, self._held._replace(targets=self._held.targets.copy())
        for topic in self._wiring.rivals(self._held_s):
            held.targets[list(plan.outputs[topic].places)] = math.nan
        refuse_other_units(plan.bounds, measured := self._measured())
        return Guard(plan.bounds, plan.action_quaternions, plan.fps, measured, is_resumed=self._is_resumed, held=held)

    def _end_stretch(self) -> None:
        """Sends the hold, though not on a key that somebody else has taken over."""
        stretch, self._stretch = self._stretch, None
        if stretch and stretch.guard:
            measured = self._feed.just_measured()
            self._held, self._held_s = Hold(stretch.guard.hold(measured), measured), time.monotonic() - _RIVAL_S
            self._wiring.send_last(self._held.targets, but_for=self._wiring.rivals(self._held_s))

    def _fail(self, reason: str) -> None:
        was_acting = self._stretch is not None or self._takes.running(time.monotonic()) is not None
        self._end_stretch()
        if not was_acting or self._given_up == self._seen:
            return
        self._given_up = self._seen
        if self._settings.policy_send:
            self._credit()
            self._takes.fail(reason)
            log.error("%s: %s", TAKE_FAILED, reason)
        else:  # the take is the operator's
            log.warning("nothing more is proposed in this take: %s", reason)

    def _too_late(self) -> str:
        return f"the policy took over {self._settings.policy_timeout_s:g} s to answer (POLICY_TIMEOUT_S)"

    def _hear_everything(self) -> None:
        def unheard() -> list[str]:
            now_s = time.monotonic()
            recorder = [f"the recorder on {self._takes.key}/status"] * (now_s - self._takes.heard_s > SILENT_S)
            return [f"{name} ({self._wiring.key_of(name)})" for name in self._feed.unheard(now_s)] + recorder

        if not self._wait_for(lambda: not unheard(), _HEARING_S) and not self._stopped and (names := unheard()):
            raise DataError(f"nothing came within {_HEARING_S:g} s from {', '.join(names)}")

    def _warn_of_slowness(self, length: int) -> None:
        period_s = 1 / self._plan.fps
        for camera in self._feed.cameras:
            if camera.period_s > _SLOW_CAMERA * period_s:
                log.warning(
                    "%s gives %.0f frames a second; the set has %g", camera.name, 1 / camera.period_s, 1 / period_s
                )
        if self._answer_s > max(length // 2, 1) * period_s:
            log.warning("the robot will pause between chunks: an answer takes longer than half of one lasts")

    def _wait_for(self, condition: Callable[[], bool], timeout_s: float = math.inf) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if self._stopped or time.monotonic() > deadline_s:
                return False
            self._alarm.sleep_until(deadline_s)
        return not self._stopped
