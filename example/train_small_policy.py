"""Trains a small policy straight from takes, and scores it on one that it has not seen. It needs NumPy alone.

for take in 1 2 3 4; do hex-flow-data demo --seconds 8 --out takes; done
python example/train_small_policy.py takes
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hex_flow_node_data import Dataset, Samples, evaluate

HORIZON = 10  # steps of an action chunk
RIDGE = 1e-4  # keeps the weights small
ARMS = ("left", "right")
RECIPE = {
    "cameras": {"head": {"topic": "head_color", "size": [8, 6]}},
    "features": {
        "observation.state": [f"{arm}_arm_state.jnt_pos" for arm in ARMS],
        "observation.velocity": [f"{arm}_arm_state.jnt_vel" for arm in ARMS],
        "action": [f"{arm}_arm_ctrl.jnt_pos" for arm in ARMS],
    },
}


def inputs(row: Any) -> NDArray[np.float64]:
    """A row of `Samples` and an observation of `evaluate` answer to the same keys."""
    picture = row["observation.images.head"].mean(axis=2).ravel() / 255
    return np.concatenate([row["observation.state"], row["observation.velocity"], picture, [1.0]])


def main(folder: str) -> None:
    takes = Dataset(folder)
    samples = Samples(takes[:-1], RECIPE, action_horizon=HORIZON)
    rows = [samples[index] for index in range(len(samples))]
    rows = [row for row in rows if not row["action_is_pad"].any()]
    x = np.array([inputs(row) for row in rows])
    y = np.array([(row["action"] - row["observation.state"]).ravel() for row in rows])  # moves from where it is
    weights = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)
    print(f"trained on {len(rows)} rows of {len(takes) - 1} takes")

    policies = {
        "the policy": lambda seen: seen["observation.state"] + (inputs(seen) @ weights).reshape(HORIZON, -1),
        "standing still": lambda seen: np.tile(seen["observation.state"], (HORIZON, 1)),
    }
    for name, policy in policies.items():
        result = evaluate(takes[-1], policy, recipe=samples.recipe)
        print(f"{name}: off by {result.mae_by_step.mean():.4f} rad on the unseen take")


if __name__ == "__main__":
    main(sys.argv[1])
