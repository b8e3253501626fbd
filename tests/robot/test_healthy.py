"""Seeded, healthy robots of many builds raise no alarm, with their own file or with a draft."""

import numpy as np
import pytest

from hex_flow_node_data import import_bag
from tests.support import cases
from tests.support.cases import floats, joints, ticks
from tests.support.processes import cli
from tests.support.rigs import twist

SECONDS, FINE_S = 5, np.arange(0, 5.2, 0.002)
UNITS = {"rad": (1, 0, 0.0015), "deg": (57.3, 0, 0.088), "other": (652, 2048, 1)}  # a radian, the middle, and a tick


class Rig:
    """A leader's motion with pauses, and what lagging, dithering joints make of it."""

    def __init__(self, seed):
        self.random, self.rows, self.parts = np.random.default_rng(seed), [], {}
        self.shared = {}  # joint → its readings at FINE_S, for /joint_states
        for side in self.pick([""], ["left_", "right_"]):
            self.add_arm(side)
            if self.pick(True, True, False):
                self.add_gripper(side)
        if self.pick(True, False):
            self.add_base()
        self.publish("/joint_states", self.shared, self.pick(30, 50, 100))
        self.rows += cases.camera(ticks(30, SECONDS))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def followed(self, target):
        """After a delay, as a motor with inertia."""
        delay, inertia = self.random.integers(10, 40), self.random.uniform(0.05, 0.12)
        position = np.array([target[0]] * len(target))
        for step in range(1, len(target)):
            position[step] = position[step - 1] + (target[max(step - delay, 0)] - position[step - 1]) * 0.002 / inertia
        return position

    def publish(self, topic, columns, hz, keep=lambda t: True):
        times = [t for t in ticks(hz, SECONDS) + self.random.uniform(0, 0.1 / hz, SECONDS * hz) if keep(t)]
        values = np.array(list(columns.values()))
        self.rows += joints(times, topic, list(columns), lambda t: values[:, round(t / 0.002)]) if columns else []

    def send(self, topic, columns, keep):
        times = [t for t in ticks(self.pick(30, 50, 100), SECONDS) if keep(t)]
        self.rows += [floats(t, topic, [column[round(t / 0.002)] for column in columns]) for t in times]

    def add_arm(self, side):
        random, unit = self.random, self.pick(*UNITS)
        (radian, middle, tick), names = UNITS[unit], [f"{side}joint{k}" for k in range(random.integers(3, 8))]
        start_s, length_s = random.uniform(0.5, 2.5), random.uniform(0.4, 2)
        own_s = FINE_S - np.clip(FINE_S - start_s, 0, length_s)
        swings = [random.uniform(0.2, 0.7) * np.sin(random.uniform(0.8, 3) * own_s + k) for k in range(len(names))]
        swings[-1] *= self.pick(1, 0.01)  # a wrist that is hardly used
        targets = [middle + radian * (swing + random.uniform(-1, 1)) for swing in swings]
        dither = random.random((len(names), len(FINE_S))) < 0.2
        readings = (np.round([self.followed(target) / tick for target in targets]) + dither) * tick

        def is_sent(t, is_steady=self.pick(True, False)):  # noqa: B008
            return is_steady or not start_s + 0.05 < t < start_s + length_s

        self.shared |= dict(zip(names, readings, strict=True))
        part = {"state": "joint_states.jnt_pos", "joints": names, "unit": unit}
        if (way := self.pick("named", "unnamed", "leader")) == "unnamed":
            self.send(topic := f"/{side}arm_controller/commands", targets, is_sent)
        else:
            topic = f"/{side}leader/joint_states" if way == "leader" else f"/{side}joint_command"
            self.publish(topic, dict(zip(names, targets, strict=True)), 50, lambda t: way == "leader" or is_sent(t))
        self.parts[f"{side}arm"] = part | {"command": topic}

    def add_gripper(self, side):
        """It closes on an object, and opens again."""
        closes_s, opens_s = self.random.uniform(0.6, 2), self.random.uniform(3, 4.2)
        trigger = np.clip((FINE_S - closes_s) / 0.3, 0, 1) - np.clip((FINE_S - opens_s) / 0.3, 0, 1)
        (unit, stroke), on_change = self.pick(("m", 0.04), ("rad", 0.8)), self.pick(True, False)
        trigger = 1.0 * (trigger > 0.5) if on_change else trigger
        position = stroke * self.followed(trigger).clip(max=self.pick(1, 0.6))
        fingers = {f"{side}finger{k}": position for k in range(self.pick(1, 2))}
        target, topic = trigger * self.pick(stroke, 1), f"/{side}gripper_controller/commands"
        if on_change:
            changes = [0, *np.flatnonzero(np.diff(target)) + 1]
            self.rows += [floats(FINE_S[change], topic, [target[change]]) for change in changes]
        else:
            self.send(topic, [target], lambda t: True)
        state = self.pick("/joint_states", f"/{side}gripper/joint_states")
        self.publish(state, fingers, self.pick(30, 50))
        part = {"state": f"{state}.jnt_pos", "joints": list(fingers), "command": topic, "unit": unit}
        self.parts[f"{side}gripper"] = part | {"on_change": "command" if on_change else False}

    def add_base(self):
        start_s, end_s, speed = self.random.uniform(0.5, 1.5), self.random.uniform(2, 3.5), self.pick(0.2, 1.2)
        turned = np.cumsum(self.followed(speed * (start_s <= FINE_S) * (end_s > FINE_S))) * 0.002 / 0.1
        turned = self.pick(turned, (turned + np.pi) % (2 * np.pi) - np.pi)
        self.shared |= {"left_wheel": turned, "right_wheel": turned}
        times = self.pick(ticks(20, SECONDS), ticks(20, end_s + 0.11, start_s))
        self.rows += [(t, "/cmd_vel", twist(speed * (start_s <= t < end_s))) for t in times]
        wheels = {"state": "joint_states.jnt_pos", "joints": ["left_wheel", "right_wheel"]}
        self.parts["base"] = wheels | {"kind": "velocity", "command": "cmd_vel.linear.0", "timeout_s": 0.5}


def alarms(folder, *options):
    (verdict,) = cli("check", folder, "--json", *options).json["episodes"]
    found = [finding["detail"] for finding in verdict["findings"] if finding["severity"] != "note"]
    return found + [verdict["reason"]] * (verdict["verdict"] != "fit" or verdict["rows"]["count"] < 148)


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))])
def test_a_healthy_robot_is_fit_and_its_draft_pairs_each_joint_with_its_command(tmp_path, seed):
    rig = Rig(seed)
    cases.write(tmp_path / "bag", rig.rows)
    folder = import_bag(tmp_path / "bag", tmp_path / "takes").parent
    (tmp_path / "own.yml").write_text(str({"parts": rig.parts}))
    assert alarms(folder, "--robot", tmp_path / "own.yml") == alarms(folder) == []

    def commanders(parts):
        return {joint: str(part["command"]).strip("/[']").split(".")[0] for part in parts for joint in part["joints"]}

    drafted = cli("robot", folder, "--json").json
    assert commanders(drafted["robot"]["parts"].values()) == commanders(rig.parts.values())
    assert all("leader" in question for question in drafted["questions"])
    assert alarms(folder) == []
