"""The robot of the demo's push scene. It also plays the operator, ends each take with its outcome, and sets up anew."""

import json
import queue
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...errors import MalformedError
from ...launch.signals import Stop
from ...messages.images.frames import from_pixels, to_wire
from ...messages.topics import builtin_codec
from ...messages.wire import encode
from ...recording.status.message import Status
from ...settings import kinds
from ...settings.declare import setting
from ...settings.nodes import NodeSettings
from ...timing.causality import lineage
from ...timing.now import open_clock
from ..runtime import open_bus, run_node, ticks
from .push_scene import PushScene

STATE_HZ, CAMERA_HZ = 100, 20
_PATIENCE_S = 4.0  # a take with no success by then is a failure
_GAINS = {"mit_kp": [400.0, 400.0], "mit_kd": [5.0, 5.0], "lim_err": 0.05}  # a real arm needs them in each command


@dataclass(frozen=True)
class PushSettings(NodeSettings):
    """The demo's push scene."""

    push_operator: bool = setting(kinds.BOOLEAN, "true", "The operator drives whole takes, not only interventions.")


class _Robot:
    def __init__(self, settings: PushSettings) -> None:
        self._settings = settings
        self._now_ns = open_clock(settings.hex_ptp_clock).now_ns
        self._random = np.random.default_rng()
        self._scene = PushScene(self._random)
        self._take: Status | None = None
        self._left_s = 0.0  # of the take; 0 once it has an outcome
        self._statuses: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.bus = bus = open_bus(settings, "push_robot")
        self._out = {name: bus.publisher(settings.key(name)) for name in ("arm_state", "arm_ctrl", "top_color")}
        self._recorder = bus.publisher(f"{settings.key('record')}/cmd", reliable=True)
        bus.subscribe(settings.key("arm_ctrl"), lambda sample: self._obey(sample.payload.to_bytes()))
        bus.subscribe(f"{settings.key('record')}/status", lambda sample: self._statuses.put(sample.payload.to_bytes()))

    def _obey(self, payload: bytes) -> None:
        """Between takes the scene is being set up, and a hold from the take before would undo that."""
        with suppress(MalformedError):
            target = np.array(builtin_codec("HexArmCtrl").decode(payload).get("jnt_pos", ()))
            if self._take and target.shape == (2,):
                self._scene.target = target

    def tick(self, number: int) -> None:
        while not self._statuses.empty():
            self._follow(json.loads(self._statuses.get()))
        scene, ts_ns = self._scene, self._now_ns()
        scene.advance(1 / STATE_HZ)
        self._out["arm_state"].put(encode("HexArmState", ts_ns=ts_ns, jnt_pos=scene.pusher))
        if not number % (STATE_HZ // CAMERA_HZ):
            self._out["top_color"].put(to_wire(from_pixels(ts_ns, scene.picture()[..., ::-1], "bgr")))
            if self._take and (self._settings.push_operator or self._take["intervening"]):
                target = scene.operators_target()
                command = encode("HexArmCtrl", ts_ns=self._now_ns(), ctrl_mode="pos", jnt_pos=target, **_GAINS)
                self._out["arm_ctrl"].put(command, lineage("top_color", ts_ns))
        if self._take and self._left_s:
            self._judge(self._take)

    def _follow(self, status: Status) -> None:
        take = status if status["state"] == "recording" else None
        path, before = take and take["path"], self._take and self._take["path"]
        self._take = take
        if path != before:
            self._left_s = _PATIENCE_S
            if before:
                self._scene = PushScene(self._random)

    def _judge(self, take: Status) -> None:
        self._left_s = _PATIENCE_S if take["intervening"] else max(self._left_s - 1 / STATE_HZ, 0)
        if self._scene.is_solved or not self._left_s:
            self._left_s = 0
            outcome = "success" if self._scene.is_solved else "failure"
            self._recorder.put(json.dumps({"op": "stop", "outcome": outcome}).encode())


def _run(settings: PushSettings, stop: Stop) -> int:
    robot = _Robot(settings)
    robot.bus.start()
    for number, _ in enumerate(ticks(STATE_HZ, stop)):
        robot.tick(number)
    robot.bus.close(0.5)
    return 0


if __name__ == "__main__":
    run_node(PushSettings, _run)
