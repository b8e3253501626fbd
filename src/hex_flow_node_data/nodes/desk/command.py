"""`hex-flow-data record` and `run`: a router, a recorder, its keys and the console, with no launch file."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...bus.config import check_remap
from ...bus.router import Multicast
from ...episodes.folder.names import ensure_writable
from ...errors import DataError
from ...launch.files import LaunchFile
from ...launch.launcher import Launcher, print_line
from ...launch.routing import provide_router
from ...launch.signals import Stop
from ...live.server import is_free
from ...messages.topics import resolve_topics
from ...recording import commands
from ...recording.sources.discovery import Discovered, name_keys
from ...settings.nodes import RecordSettings
from ...settings.spelling import read_settings
from ...terminal import log
from ..runtime import flush_log, open_bus, start_logging
from ..service import NODE_NAME, RecorderService, tune_process
from ..tty import Presses, is_foreground, single_keys
from .console_process import START_S, ConsoleProcess
from .day_tally import DayTally
from .keys import KEY_HELP, RecordKeys
from .policy_process import PolicyProcess
from .robot_questions import RobotQuestions, declared_rates
from .status_display import StatusDisplay

_LISTEN_S = 1.2  # hears a topic of 1 Hz
_TIMEOUT_S = 10.0  # with --seconds, nobody is there to wait for
_POLL_S = 0.1


@dataclass(frozen=True)
class DeskRequest:
    folder: Path
    remap: dict[str, str]  # empty: the known keys, unless there are ROS topics
    ros2_topics: list[str]
    task: str | None
    seconds: float | None  # None: record on keys
    policy: PolicyProcess | None = None  # for `run`


def run_record(request: DeskRequest) -> int:
    tune_process()
    settings = _settings_for(request)
    stop = Stop.on_signals()
    with ExitStack() as stack:
        stack.callback(flush_log)
        # Nodes that were told where the router is do not scout for it.
        scouted = not settings.zenoh_connect
        no_nodes = LaunchFile([], Multicast(), False)
        routing = stack.enter_context(provide_router(no_nodes, [], multicast=scouted, apart=True))
        log.info("%s", routing.description)
        if endpoint := routing.environment.get("ZENOH_CONNECT"):
            settings = replace(settings, zenoh_connect=(endpoint,))
        remap, policy = request.remap, request.policy
        if discovers := not (remap or settings.ros2_topics):
            remap = _discover(settings, stop, _TIMEOUT_S if request.seconds else float("inf"))
            if stop.wait(0):
                return 0
        topics = resolve_topics(remap, settings.topic_types, settings.schema_path)
        display = stack.enter_context(closing(StatusDisplay()))
        bus = open_bus(settings, NODE_NAME)
        service = RecorderService(
            settings, bus, topics, display.show, discovers=discovers, declared_hz=declared_rates(request.folder)
        )
        try:
            console = ConsoleProcess(request.folder, remap | {"record": settings.key("record")})
            environment = os.environ | routing.environment
            if console.nodes:
                echo = console.watching(print_line, display)
                stack.enter_context(Launcher(console.nodes, environment, echo, subprocess.DEVNULL))
            questions = None if policy else RobotQuestions(service.recorder)  # a recipe has answered them
            # A policy ends before the recorder does, so that its hold is not kept waiting.
            with policy.running(remap | settings.hex_flow_remap, environment, stop) if policy else nullcontext():
                if request.seconds:
                    _wait(stop, lambda: not console.is_starting, START_S)
                    _record_once(service, request.seconds, stop, must_hear_all=not (discovers or policy))
                    if questions:
                        questions.ask_once(wait=not stop.wait(0))
                elif not stop.wait(0):
                    _record_on_keys(service, display, questions, stop)
            if policy and policy.exit_code and (take := service.recorder.take):
                failure = commands.stop(outcome="failure", note="the policy's node has died, and sent no hold")
                service.recorder.obey(failure, only=take)
        finally:
            safe = service.close()
    if policy and policy.exit_code:
        return policy.exit_code
    if request.seconds and not stop.wait(0):
        take = service.recorder.last
        return 0 if safe and take and take.result.path and not (take.fault or (policy and policy.has_failed)) else 1
    return 0 if safe else 1


def _settings_for(request: DeskRequest) -> RecordSettings:
    """The recorder's variables hold here too, and the arguments win. A mistake is refused before anything starts."""
    reading = read_settings(RecordSettings, os.environ)
    settings = replace(
        reading.settings,
        record_path=request.folder,
        task=request.task or reading.settings.task,
        ros2_topics=tuple(request.ros2_topics) or reading.settings.ros2_topics,
        topic_types=(request.policy.types if request.policy else {}) | reading.settings.topic_types,
    )
    if "FOXGLOVE_PORT" not in os.environ and not is_free(settings.foxglove_host, settings.foxglove_port):
        settings = replace(settings, foxglove_port=0)  # the console gets its pictures from the live view
    if "record" in request.remap:
        raise DataError("--topic cannot name a topic record, which is the recorder's toggle; rename it")
    check_remap(request.remap | settings.hex_flow_remap)
    if request.remap:
        resolve_topics(request.remap, settings.topic_types, settings.schema_path)
    ensure_writable(request.folder, "the folder")
    start_logging(settings.rust_log)
    for warning in reading.warnings:
        log.warning("%s", warning)
    return settings


def _discover(settings: RecordSettings, stop: Stop, timeout_s: float) -> dict[str, str]:
    """Listens until a known key has been heard and a further round brings no new one."""
    keys: set[str] = set()
    found, deadline_s = Discovered({}, []), time.monotonic() + timeout_s
    log.info("listening for what is being published")
    with closing(open_bus(settings, NODE_NAME)) as bus:
        bus.start()
        while not stop.wait(0):
            if bus.connected.wait(_LISTEN_S):
                keys.update(bus.published_keys(_LISTEN_S))
            before, found = found, name_keys(keys, settings.topic_types)
            if found.unknown != before.unknown:
                log.info(
                    "not recorded, since the suffix tells no type (name them with --topic NAME=KEY): %s",
                    ", ".join(found.unknown),
                )
            if found.known and (found.known == before.known or time.monotonic() > deadline_s):
                break
            if time.monotonic() > deadline_s:
                raise DataError(
                    f"no key with a known suffix was published within {timeout_s:g} s at {bus.where}; "
                    "start the robot, or name keys with --topic NAME=KEY"
                )
    return found.known


def _record_once(service: RecorderService, seconds: float, stop: Stop, *, must_hear_all: bool) -> None:
    """A key that was discovered may be one that is sent on change, so only a named one has to be heard first."""
    recorder = service.recorder
    try:
        service.wait_until_ready(_TIMEOUT_S / 2 if must_hear_all else _LISTEN_S)
    except DataError:
        if must_hear_all:
            raise
    if stop.wait(0):
        return
    recorder.obey(commands.start())
    _wait(stop, lambda: recorder.take is None, seconds)
    if (take := recorder.take) and not stop.wait(0):
        recorder.obey(commands.stop(), only=take)
    _wait(stop, lambda: recorder.last is None or recorder.last.result.done.done(), float("inf"))


def _wait(stop: Stop, condition: Callable[[], bool], timeout_s: float) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not condition() and (left_s := deadline_s - time.monotonic()) > 0 and not stop.wait(min(left_s, _POLL_S)):
        pass


def _record_on_keys(
    service: RecorderService, display: StatusDisplay, questions: RobotQuestions | None, stop: Stop
) -> None:
    recorder = service.recorder
    keys, tally = RecordKeys(recorder), DayTally(recorder.settings.record_path)
    with ExitStack() as stack:
        presses = Presses(0) if os.isatty(0) and is_foreground(0) else None
        if presses:
            stack.enter_context(single_keys(0))
        _wait(stop, lambda: service.is_connected, _TIMEOUT_S)
        if presses:
            display.set_note("keys", f"{KEY_HELP}  [Ctrl-C] quit")
            log.info("ready: %s  [Ctrl-C] quit", KEY_HELP)
        else:
            log.info("ready: there is no terminal, so use the console, or %s/cmd", recorder.settings.key("record"))
        with suppress(EOFError):  # the terminal has hung up
            while not stop.wait(0 if presses else _POLL_S):
                for key in presses.read(_POLL_S) if presses else ():
                    keys.press(key)
                if not recorder.take:  # reading the folder would compete with a take
                    display.set_note("tally", tally.line(), logged=True)
                    if questions:
                        questions.ask_once()
