"""A hex-flow arm with a gripper and a camera. Like a real one it protects nothing: it is wherever it is told to be."""

import threading
import time
from typing import NamedTuple

import numpy as np
import zenoh

from hex_flow_node_data import encode
from hex_flow_node_data.messages.topics import builtin_codec
from hex_flow_node_data.timing.causality import parse_lineage

from . import wire
from .episodes import START_NS, colour, stream, write_episode

FPS = 20
GAINS = {"mit_kp": [400, 300, 200], "mit_kd": [5, 4, 3]}
TABLES = {"arm": "HexArm", "grip": "HexGrip"}
# Of the demonstration: a sine with this amplitude, at 2 rad a second, which the arm follows by 0.1 s.
AMPLITUDE, SPEED, DISTANCE = 0.4, 0.8, 0.125


def demonstrate(folder, seconds=4, amplitude=AMPLITUDE, **command):
    """`command` has fields for the arm's messages, or functions of the time that give them."""

    def place(ts_ns, joints):
        return amplitude * np.sin(2 * (ts_ns - START_NS) / 1e9 + np.arange(joints) + 5 * (joints == 1))

    def arm_ctrl(_, ts_ns):
        target = place(ts_ns + 10**8, 3)
        fields = {"ctrl_mode": "mit", "jnt_pos": target, "jnt_vel": target * 2, **GAINS}
        fields |= {name: value(ts_ns / 1e9) if callable(value) else value for name, value in command.items()}
        return encode("HexArmCtrl", ts_ns=ts_ns, **fields)

    def grip_ctrl(_, ts_ns):
        return encode("HexGripCtrl", ts_ns=ts_ns, ctrl_mode="pos", jnt_pos=place(ts_ns + 10**8, 1), lim_err=0.01)

    messages = [
        *stream("arm_state", lambda _, ns: encode("HexArmState", ts_ns=ns, jnt_pos=place(ns, 3)), 100, seconds),
        *stream("grip_state", lambda _, ns: encode("HexGripState", ts_ns=ns, jnt_pos=place(ns, 1)), 100, seconds),
        *stream("arm_ctrl", arm_ctrl, 100, seconds),
        *stream("grip_ctrl", grip_ctrl, 100, seconds),
        *stream("head_color", colour, FPS, seconds),
    ]
    return write_episode(folder, messages)


class Command(NamedTuple):
    time_s: float
    values: dict
    link: object

    @property
    def target(self):
        return np.array(self.values["jnt_pos"])

    @property
    def is_hold(self):
        return self.link is not None and self.link.source is None


class Arm:
    """Its keys are those of the demonstration."""

    def __init__(self, desk, joints=3, size=(64, 48)):
        self.place = {"arm": np.full(joints, 0.1), "grip": np.full(1, 0.1)}
        self.commands = {"arm": [], "grip": []}
        self.is_blocked = False
        self.is_filming = True
        self._desk, self._size, self._reporting = desk, size, threading.Lock()
        for part in TABLES:
            callback = zenoh.handlers.Callback(lambda sample, part=part: self._obey(part, sample), indirect=False)
            desk.session.declare_subscriber(f"{part}/{part}_ctrl", callback)
        desk.repeat(self._report, 100)
        desk.repeat(self.film, FPS)

    def _obey(self, part, sample):
        values = builtin_codec(f"{TABLES[part]}Ctrl").decode(sample.payload.to_bytes())
        command = Command(time.monotonic(), values, parse_lineage(sample.attachment and sample.attachment.to_bytes()))
        if not self.is_blocked:
            self.place[part] = command.target
        self.commands[part].append(command)

    def move_by_hand(self, angle):
        self.place = {part: np.full(len(joints), float(angle)) for part, joints in self.place.items()}
        self._report()

    def _report(self):
        with self._reporting:
            for part, table in TABLES.items():
                state = encode(f"{table}State", ts_ns=time.perf_counter_ns(), jnt_pos=self.place[part])
                self._desk.session.put(f"{part}/{part}_state", state)

    def film(self):
        if self.is_filming:
            self._desk.session.put("head/head_color", wire.image(time.perf_counter_ns(), wire.picture(1, *self._size)))
