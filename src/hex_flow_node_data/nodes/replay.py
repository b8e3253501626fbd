"""hex-flow-data-replay: publishes recorded episodes as the robot did."""

import json
import time

from ..bus.publisher import Publisher
from ..episodes.read.reader import Reader
from ..errors import DataError
from ..jobs.own_process import be_punctual, keep_freed_memory
from ..launch.signals import Stop
from ..replaying.control import Control
from ..replaying.plan import ReplayPlan, make_plan, span_ns
from ..replaying.player import Player
from ..replaying.wire import Outgoing, Restamper, WireMaker
from ..settings.nodes import ReplaySettings
from ..terminal import Throttle, log, table
from ..timing.now import open_clock
from .replay_console import console
from .runtime import open_bus, run_node, wait_for_router

_NAME = "data_replay"
_STALL_S = 4.0  # Zenoh cuts a subscriber off after 5 s, some of which its buffers hide


def main() -> None:
    run_node(ReplaySettings, _replay)


def _replay(settings: ReplaySettings, stop: Stop) -> int:
    keep_freed_memory()
    plan = make_plan(settings)
    restamp = Restamper(open_clock(settings.hex_ptp_clock).now_ns) if settings.restamp else None
    bus = open_bus(settings, _NAME)
    publishers = {name: bus.publisher(key, reliable=True) for name, key in plan.keys.items()}
    warnings, wire, sent = Throttle(), WireMaker(settings), 0
    stalls: list[float] = []

    def note_stall(began_s: float) -> None:
        if (waited_s := time.monotonic() - began_s) > _STALL_S:
            stalls.append(waited_s)
            log.error("a subscriber took nothing for %.0f s; Zenoh then cuts it off, and it misses messages", waited_s)

    def emit(_: int, topic: str, message: Outgoing) -> None:
        nonlocal sent
        if not bus.connected.is_set():  # the bus has said so; go on from here once it is back
            player.change(paused=True)
            if not wait_for_router(bus, stop):
                return
            player.change(paused=False)
        if restamp and player.reader:
            message = restamp(player.reader, topic, message)
        began_s = time.monotonic()
        publishers[topic].put(message.payload, message.attachment)
        note_stall(began_s)
        sent += 1

    player = Player(
        wire, emit, speed=settings.speed, rate_hz=settings.rate_hz, catch_up=plan.allow_jumps or not plan.commands
    )
    control = Control(player, plan)

    def perform(payload: bytes) -> bytes:
        refusal = None
        try:
            control.obey_json(payload)
        except DataError as error:
            refusal = str(error)
            warnings.warn(refusal[:20], f"refused a command: {refusal}")
        return json.dumps({"ok": refusal is None, "error": refusal, **control.status()}).encode()

    control_key = f"{settings.hex_flow_node_name or _NAME}/cmd"
    bus.subscribe(control_key, lambda sample: perform(sample.payload.to_bytes()))
    bus.answer(control_key, perform)
    _announce(plan, control_key)
    stop.then(player.stop)
    be_punctual()
    bus.start()
    if wait_for_router(bus, stop):
        _wait_for_subscribers(publishers, settings.wait_for_subscribers_s, stop)
        with console(control, stop):
            _play_all(player, plan, settings)
        if not stop.wait(0):
            began_s = time.monotonic()
            bus.settle(60.0)
            note_stall(began_s)
    log.info("published %d messages%s", sent, f"; {wire.left_out} were left out" if wire.left_out else "")
    bus.close(1.0 if stop.wait(0) else 15.0)
    return 1 if stalls else 0


def _announce(plan: ReplayPlan, control_key: str) -> None:
    for line in table(("topic", "published on"), plan.keys.items()):
        log.info("  %s", line)
    if commands := [name for name in plan.commands if name in plan.keys]:
        log.warning(
            "publishing commands, which move a real robot: %s. The arm must begin at the episode's first pose",
            ", ".join(commands),
        )
    log.info("listening for commands on %s", control_key)


def _wait_for_subscribers(publishers: dict[str, Publisher], timeout_s: float, stop: Stop) -> None:
    deadline_s = time.monotonic() + timeout_s
    while timeout_s and (unheard := [name for name, publisher in publishers.items() if not publisher.has_subscriber]):
        if stop.wait(0.01):
            return
        if time.monotonic() > deadline_s:
            log.warning("starting although nobody subscribes to %s", ", ".join(unheard))
            return


def _play_all(player: Player, plan: ReplayPlan, settings: ReplaySettings) -> None:
    rounds = 0
    while settings.loop or not rounds:
        for path, topics in plan.episodes.items():
            reader = Reader(path)
            if len(plan.episodes) > 1 or not rounds:
                log.info("playing %s (%.1f s)", path, reader.duration_s)
            start_ns, end_ns = span_ns(reader, settings)
            if not player.play(reader, topics, start_ns, min(reader.end_ns, end_ns - 1)):
                return
        rounds += 1


if __name__ == "__main__":
    main()
