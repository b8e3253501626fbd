r"""A policy that learns the demo's push task from pixels, with NumPy alone.

hex-flow-data demo --scene push --takes 40 --out pushes
python example/push_policy.py pushes
hex-flow-data demo --scene push --takes 20 --out attempts \
    --policy example/push_policy.py:act --recipe push_model/recipe.yml

With --shuffled, each row is trained with another row's picture, and the policy is push_policy.py:shuffled.
"""

import argparse
import os
from functools import cache
from pathlib import Path
from typing import Any

# Before NumPy loads. With matrices this small, threads only wait for each other, and for minutes on a busy machine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import yaml
from numpy.typing import NDArray

from hex_flow_node_data import Samples

Array = NDArray[np.float32]
Weights = dict[str, Array]

MODEL = Path("push_model")
SIDE, HORIZON = 32, 4  # of a picture in pixels, and of a chunk in steps
POINTS, HIDDEN = 8, 128
UPDATES, BATCH, RATE = 10_000, 64, 3e-3
MOVE_M = 0.05  # a usual move, so that the network's outputs are near 1
# The scene stands still while the machine is busy, so a picture may hold for longer than a real camera's should.
RECIPE = {"max_hold_s": 1, "cameras": {"top": {"topic": "top_color", "size": [SIDE, SIDE]}}}
CENTRES = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE
PLACES = 4 * np.stack([np.tile(CENTRES, SIDE), np.repeat(CENTRES[::-1], SIDE)], axis=1) - 2  # of the pixels


def inputs(rows: list[Any]) -> tuple[Array, Array]:
    """A row of `Samples` and an observation of `run` answer to the same keys."""
    pictures = np.array([row["observation.images.top"] for row in rows], np.float32).reshape(len(rows), -1, 3) / 255
    pictures -= pictures.mean(axis=1, keepdims=True)
    return pictures.transpose(0, 2, 1).copy(), np.array([row["observation.state"] for row in rows])


def forward(weights: Weights, pictures: Array, states: Array) -> tuple[Array, ...]:
    """Each filter finds where its colour is, and two layers turn those points into moves. Returns every stage."""
    scores = 20 * weights["colours"] @ pictures
    attention = np.exp(np.maximum(scores - scores.max(axis=2, keepdims=True), -30))
    attention /= attention.sum(axis=2, keepdims=True)
    points = attention @ PLACES
    seen = (points - (4 * states[:, None] - 2)).reshape(len(states), -1)  # from the pusher
    first = np.maximum(seen @ weights["first"] + weights["first_bias"], 0)
    second = np.maximum(first @ weights["second"] + weights["second_bias"], 0)
    return attention, points, seen, first, second, second @ weights["moves"]


def gradients(weights: Weights, pictures: Array, states: Array, wanted: Array) -> Weights:
    """Of the squared error, from the last stage back to the first."""
    attention, points, seen, first, second, moves = forward(weights, pictures, states)
    by_moves = (moves - wanted) / len(wanted)
    by_second = by_moves @ weights["moves"].T * (second > 0)
    by_first = by_second @ weights["second"].T * (first > 0)
    by_points = (by_first @ weights["first"].T).reshape(points.shape)
    by_scores = attention * (by_points @ PLACES.T - (by_points * points).sum(axis=2, keepdims=True))
    return {
        "colours": (by_scores @ pictures.transpose(0, 2, 1)).sum(axis=0),
        "first": seen.T @ by_first,
        "first_bias": by_first.sum(axis=0),
        "second": first.T @ by_second,
        "second_bias": by_second.sum(axis=0),
        "moves": second.T @ by_moves,
    }


def fit(pictures: Array, states: Array, wanted: Array, random: np.random.Generator) -> Weights:
    """By Adam, at a rate that falls to zero."""
    shapes = {"first": (2 * POINTS, HIDDEN), "second": (HIDDEN, HIDDEN), "moves": (HIDDEN, 2 * HORIZON)}
    weights = {name: random.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    weights |= {"first_bias": np.zeros(HIDDEN), "second_bias": np.zeros(HIDDEN)}
    hues = 2 * np.pi * (np.arange(POINTS)[:, None] / POINTS + np.arange(3) / 3)
    weights["colours"] = np.cos(hues)  # spread around the colour wheel
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    means, squares = ({name: np.zeros_like(values) for name, values in weights.items()} for _ in range(2))
    for update in range(UPDATES):
        batch, rate = random.integers(len(wanted), size=BATCH), RATE * min(update / 200, 1 - update / UPDATES)
        for name, gradient in gradients(weights, pictures[batch], states[batch], wanted[batch]).items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.01 * (gradient**2 - squares[name])
            weights[name] -= rate * (
                means[name] / (np.sqrt(squares[name]) + 1e-8) + 0.3 * weights[name] * (name != "colours")
            )
    return weights


def train(folder: str, name: str) -> None:
    samples, random = Samples(folder, RECIPE, outcome="success", action_horizon=HORIZON), np.random.default_rng(0)
    rows = [samples[index] for index in range(len(samples))]
    rows = [row for row in rows if not row["action_is_pad"].any()]
    pictures, states = inputs(rows)
    wanted = np.array([(row["action"] - row["observation.state"]).ravel() / MOVE_M for row in rows])
    weights = fit(random.permutation(pictures) if name == "shuffled" else pictures, states, wanted, random)
    MODEL.mkdir(exist_ok=True)
    np.savez(MODEL / f"{name}.npz", **weights)
    (MODEL / "recipe.yml").write_text(yaml.safe_dump(samples.recipe, sort_keys=False))
    print(
        f"trained on {len(rows)} rows of {len(samples.episode_ends)} takes; saved {name}.npz and recipe.yml in {MODEL}"
    )


@cache
def trained(name: str) -> Weights:
    return dict(np.load(MODEL / f"{name}.npz"))


def act(observation: Any, name: str = "act") -> Array:
    """The next few targets."""
    *_, moves = forward(trained(name), *inputs([observation]))
    return observation["observation.state"] + MOVE_M * moves.reshape(HORIZON, 2)


def shuffled(observation: Any) -> Array:
    return act(observation, "shuffled")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a policy for the demo's push task.")
    parser.add_argument("folder", help="takes of hex-flow-data demo --scene push")
    parser.add_argument("--shuffled", action="store_true", help="mix the pictures up, to see what they are worth")
    arguments = parser.parse_args()
    train(arguments.folder, "shuffled" if arguments.shuffled else "act")
