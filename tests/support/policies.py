"""Policies for `run`. What `act` does is the take's task, so that one process can misbehave in many ways."""

import os
import pickle
import time

import numpy as np

STEPS = 10


class Act:
    def __init__(self):
        self.calls = 0

    def reset(self):
        self.calls = 0
        print("policy reset in process", os.getpid(), flush=True)

    def __call__(self, observation):
        self.calls += 1
        state, task = observation["observation.state"], observation["task"]
        if task == "wild":
            return np.random.default_rng(self.calls).choice([-1e6, 1e6], (STEPS, len(state)))
        if task == "far":
            return np.full((STEPS, len(state)), 100.0)
        if self.calls > 1 and task in FAULTS:
            return FAULTS[task](state)
        return state + 0.002 * np.arange(1, STEPS + 1)[:, None]


FAULTS = {
    "nan": lambda state: state * np.nan,
    "narrow": lambda state: state[1:],
    "nothing": lambda state: None,
    "raise": lambda state: 1 / 0,
    "late": lambda state: time.sleep(3) or state + 0.3,
    "never": lambda state: time.sleep(3600),
}
act = Act()


def narrow(observation):
    return [0.0]


def keep(observation):
    """Appends what it is shown to the file in SEEN, and stands still."""
    with open(os.environ["SEEN"], "ab") as file:
        pickle.dump((dict(observation), observation.row), file)
    return np.zeros(int(os.environ["WIDTH"]))


def far(observation):
    """For the ROS 2 robot, which has two velocities beside the columns of its state."""
    return np.full((STEPS, len(observation["observation.state"]) + 2), 100.0)


def far_arm(observation):
    return np.full((STEPS, 3), 100.0)
