"""hex-flow-data-record-test: turns keys into record commands, and holds both arms in a fixed pose."""

import json
import queue
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from ..bus.session import Bus
from ..errors import MalformedError
from ..launch.signals import Stop
from ..messages.flatbuffers.codec import Values
from ..messages.json.documents import parse_json
from ..messages.topics import builtin_codec
from ..recording.status.message import Status
from ..settings.nodes import RecordTestSettings
from ..terminal import Throttle, log
from ..timing.now import Clock, open_clock
from .runtime import open_bus, run_node, ticks, wait_for_router


class _Part(NamedTuple):
    table: str
    target: dict[str, list[float]]
    error_limit: float


# The pose and the gains that the published test node sends.
_ARM = _Part(
    "HexArmCtrl",
    {
        "jnt_pos": [0.0, -1.5, 3.0, 0.07, 0.0, 0.0],
        "mit_kp": [400.0, 400.0, 500.0, 200.0, 100.0, 100.0],
        "mit_kd": [5.0, 5.0, 5.0, 5.0, 2.0, 2.0],
    },
    0.03,
)
_GRIP = _Part("HexGripCtrl", {"jnt_pos": [0.5], "mit_kp": [10.0], "mit_kd": [0.5]}, 0.01)
_MIT, _POS = 0, 2  # of ctrl_mode

# A status that was on its way at a press is out of date, so the press outranks it for this long.
_CONFIRM_S = 0.6
_ABSENT_S = 2.0  # four of a recorder's statuses


def main() -> None:
    run_node(RecordTestSettings, _run)


def _constant_command(part: _Part, mode: str) -> Values:
    if mode == "pos":
        return {**part.target, "ctrl_mode": _POS, "lim_err": part.error_limit}
    zeros = [0.0] * len(part.target["jnt_pos"])
    return {**part.target, "ctrl_mode": _MIT, "jnt_vel": zeros, "mit_tau": zeros}


def _run(settings: RecordTestSettings, stop: Stop) -> int:
    clock = open_clock(settings.hex_ptp_clock)
    bus = open_bus(settings, "data_record_test")
    remote = _Remote(settings, bus, clock)
    commands = [
        (bus.publisher(settings.key(f"{side}_{name}_ctrl")), builtin_codec(part.table), _constant_command(part, mode))
        for name, part, mode in (("arm", _ARM, settings.arm_ctrl_mode), ("grip", _GRIP, settings.grip_ctrl_mode))
        for side in ("left", "right")
        if mode != "none"
    ]
    bus.start()
    if wait_for_router(bus, stop):
        threading.Thread(target=remote.run, name="remote", daemon=True).start()
        log.info("ready: arms %s, grippers %s; %s", settings.arm_ctrl_mode, settings.grip_ctrl_mode, key_help(settings))
        for _ in ticks(settings.rate_hz, stop):
            for publisher, codec, values in commands:
                publisher.put(codec.encode(values | {"ts_ns": clock.now_ns()}))
    bus.close(0.5)
    return 0


def key_help(settings: RecordTestSettings) -> str:
    return "  ".join(f"[{letter.upper()}] {meaning}" for letter, meaning in settings.key_meanings().items())


class _RecorderState(NamedTuple):
    recording: bool
    intervening: bool
    error_count: object


class _Remote:
    """Acts on each press at once, whatever RATE_HZ is, and follows the recorder's status."""

    def __init__(self, settings: RecordTestSettings, bus: Bus, clock: Clock) -> None:
        self._key = settings.key("record")
        self._meanings = settings.key_meanings()
        self._clock = clock
        self._toggle = bus.publisher(self._key, reliable=True)
        self._commands = bus.publisher(f"{self._key}/cmd", reliable=True)
        self._inbox: queue.SimpleQueue[tuple[bool, bytes]] = queue.SimpleQueue()
        bus.subscribe(settings.key("keys"), lambda sample: self._inbox.put((True, sample.payload.to_bytes())))
        bus.subscribe(f"{self._key}/status", lambda sample: self._inbox.put((False, sample.payload.to_bytes())))
        self._warnings = Throttle()
        self._held: set[str] = set()
        self._recording = False
        self._intervening = False
        self._refused = False
        self._pressed_s = -_CONFIRM_S
        self._heard_s = 0.0
        self._absent = False
        self._recorders: dict[str, _RecorderState] = {}

    def run(self) -> None:
        self._heard_s = time.monotonic()
        while True:
            with suppress(queue.Empty):
                is_keys, payload = self._inbox.get(timeout=0.25)
                try:
                    if is_keys:
                        self._on_keys(payload)
                    else:
                        self._on_status(parse_json(payload))
                except (MalformedError, KeyError, TypeError, AttributeError) as error:
                    self._warnings.warn(is_keys, f"ignored a bad message on {'keys' if is_keys else 'status'}: {error}")
            if not self._absent and time.monotonic() - self._heard_s > _ABSENT_S:
                self._absent = True
                self._recorders.clear()
                log.warning("no recorder answers on %s/status", self._key)

    def _on_keys(self, payload: bytes) -> None:
        keys = builtin_codec("HexTeleopKeyboard").decode(payload)
        held = {letter for letter in self._meanings if keys[f"key_{letter}"]}
        pressed, self._held = held - self._held, held
        for letter in sorted(pressed):
            self._press(self._meanings[letter])

    def _press(self, meaning: str) -> None:
        if meaning == "mark":
            self._send(op="mark")
        elif meaning == "intervene":
            self._intervening = not self._intervening
            self._send(op="intervene", on=self._intervening)
        elif meaning == "start/stop":
            self._recording, self._intervening, self._refused = not self._recording, False, False
            self._toggle.put(builtin_codec("HexBool").encode({"ts_ns": self._clock.now_ns(), "data": self._recording}))
            meaning = "start" if self._recording else "stop"
        elif self._refused and not self._recording:
            self._refused = False
            log.warning(
                "the start was refused, so nothing was recorded; press again to mark the take before as %s", meaning
            )
            return
        else:
            if meaning == "discard":
                self._send(op="discard")
            else:
                self._send(op="stop" if self._recording else "label", outcome=meaning)
            self._recording = self._intervening = self._refused = False
        self._pressed_s = time.monotonic()
        if self._absent:
            log.warning("sent %s, but no recorder answers on %s/status", meaning, self._key)
        else:
            log.info("sent %s", meaning)

    def _send(self, **command: object) -> None:
        self._commands.put(json.dumps(command).encode())

    def _on_status(self, status: Status) -> None:
        name, recording = str(status.get("node")), status["state"] == "recording"
        errors = status.get("error_count")
        failed = bool(status.get("error")) and name in self._recorders and errors != self._recorders[name].error_count
        intervening = bool(status.get("intervening")) and not status.get("overruled")
        self._recorders[name] = _RecorderState(recording, intervening, errors)
        if failed:
            log.warning("%s: %s", name, status["error"])
            self._refused |= self._recording and not recording and bool(status.get("no_episode"))
        if self._absent:
            log.info("the recorder %s answers", name)
        self._heard_s, self._absent = time.monotonic(), False
        if failed or self._heard_s - self._pressed_s > _CONFIRM_S:
            # With several recorders, S stops them all if any one records.
            self._recording = any(state.recording for state in self._recorders.values())
            self._intervening = any(state.intervening for state in self._recorders.values())


if __name__ == "__main__":
    main()
