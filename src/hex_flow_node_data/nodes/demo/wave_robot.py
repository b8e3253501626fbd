"""The demo's synthetic robot: two arms that follow an operator who waves them, and an RGB-D camera."""

import threading

import numpy as np
from PIL import Image, ImageDraw

from ...arrays import Pixels
from ...bus.session import Bus
from ...launch.signals import Stop
from ...messages.flatbuffers.codec import Values
from ...messages.images.frames import from_pixels, to_wire
from ...messages.wire import encode
from ...settings.nodes import NodeSettings
from ...timing.now import open_clock
from ..runtime import open_bus, run_node, ticks

SIDES = ("left", "right")
STATE_HZ, COMMAND_HZ, CAMERA_HZ = 100, 50, 30
_WIDTH, _HEIGHT, _HORIZON = 320, 240, 150
_LINKS = (62, 52, 26)  # lengths in pixels, from the base to the tip
_REST = np.array([0.0, -1.5, 3.0, 0.07, 0.0, 0.0])
_LAG_S = 0.1  # of an arm behind its target
_COLOURS = {"left": (235, 125, 50), "right": (60, 150, 230)}


class WavingArm:
    def __init__(self, side: str) -> None:
        self.side = side
        self._phases = np.arange(6) + (0.0 if side == "left" else 2.0)
        self._rates = np.linspace(1.0, 2.2, 6)

    def joints(self, time_s: float) -> Values:
        angles = self._rates * time_s + self._phases
        return {
            "jnt_pos": _REST + 0.35 * np.sin(angles),
            "jnt_vel": 0.35 * self._rates * np.cos(angles),
            "jnt_eff": -0.8 * np.sin(angles),
        }

    def grip(self, time_s: float) -> Values:
        angle = 1.5 * time_s + self._phases[0]
        return {"jnt_pos": [0.5 + 0.3 * np.sin(angle)], "jnt_vel": [0.45 * np.cos(angle)], "jnt_eff": [0.0]}

    def outline(self, time_s: float) -> list[tuple[float, float]]:
        """The base, elbow, wrist and tip, in pixels."""
        joints = self.joints(time_s)["jnt_pos"]
        headings = np.cumsum([-joints[1], 1.7 - joints[2], joints[3] - 0.8])
        mirror, x, y = (1, 55.0, 195.0) if self.side == "left" else (-1, _WIDTH - 55.0, 195.0)
        points = [(x, y)]
        for length, heading in zip(_LINKS, headings, strict=True):
            x, y = x + mirror * length * np.cos(heading), y - length * np.sin(heading)
            points.append((x, y))
        return points


def render(arms: list[WavingArm], time_s: float) -> tuple[Pixels, Pixels]:
    colour = Image.new("RGB", (_WIDTH, _HEIGHT), (205, 212, 222))
    rows = np.interp(np.arange(_HEIGHT), (_HORIZON, _HEIGHT), (1500, 700)).astype(np.int32)
    depth = Image.fromarray(np.repeat(rows[:, None], _WIDTH, axis=1))
    paint, measure = ImageDraw.Draw(colour), ImageDraw.Draw(depth)
    paint.rectangle((0, _HORIZON, _WIDTH, _HEIGHT), (150, 115, 80))
    x = _WIDTH / 2 + 30 * np.sin(time_s)
    paint.rectangle((x - 12, 176, x + 12, 200), (70, 175, 95))
    measure.rectangle((x - 12, 176, x + 12, 200), 950)
    for arm in arms:
        points = arm.outline(time_s)
        paint.line(points, _COLOURS[arm.side], 12, "curve")
        measure.line(points, 800, 12, "curve")
        for x, y in points:
            paint.ellipse((x - 7, y - 7, x + 7, y + 7), (45, 50, 60))
            measure.ellipse((x - 7, y - 7, x + 7, y + 7), 740)
    return np.asarray(colour), np.asarray(depth).astype(np.uint16)


def _run(settings: NodeSettings, stop: Stop) -> int:
    bus: Bus = open_bus(settings, "demo_robot")
    now_ns = open_clock(settings.hex_ptp_clock).now_ns
    arms = [WavingArm(side) for side in SIDES]
    out = {topic: bus.publisher(key) for topic, key in settings.hex_flow_remap.items()}
    bus.start()

    def film() -> None:
        for _ in ticks(CAMERA_HZ, stop):
            ts_ns = now_ns()
            colour, depth = render(arms, ts_ns / 1e9)
            out["head_color"].put(to_wire(from_pixels(ts_ns, colour[..., ::-1], "bgr")))
            out["head_depth"].put(to_wire(from_pixels(ts_ns, depth)))

    threading.Thread(target=film, daemon=True).start()
    for tick, _ in enumerate(ticks(STATE_HZ, stop)):
        ts_ns = now_ns()
        for arm in arms:
            x, y = arm.outline(ts_ns / 1e9)[-1]
            pose = {"pose_pos": [0.4, (_WIDTH / 2 - x) / 300, (200 - y) / 300], "pose_quat": [1.0, 0.0, 0.0, 0.0]}
            state = {"ts_ns": ts_ns, **arm.joints(ts_ns / 1e9), **pose}
            out[f"{arm.side}_arm_state"].put(encode("HexArmState", **state))
            out[f"{arm.side}_grip_state"].put(encode("HexGripState", ts_ns=ts_ns, **arm.grip(ts_ns / 1e9)))
            if not tick % (STATE_HZ // COMMAND_HZ):
                for part, table, motion in (("arm", "HexArmCtrl", arm.joints), ("grip", "HexGripCtrl", arm.grip)):
                    target = motion(ts_ns / 1e9 + _LAG_S)["jnt_pos"]
                    out[f"{arm.side}_{part}_ctrl"].put(encode(table, ts_ns=ts_ns, ctrl_mode="pos", jnt_pos=target))
    bus.close(0.5)
    return 0


if __name__ == "__main__":
    run_node(NodeSettings, _run)
