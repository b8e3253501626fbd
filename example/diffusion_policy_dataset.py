"""A dataset class for Diffusion Policy's image policies, over a set from `hex-flow-data export --format zarr`.

Copy this file into its `diffusion_policy/dataset/`, and name it in the task's configuration:

    shape_meta:
      obs:
        head_color: {shape: [3, 240, 320], type: rgb}
        state: {shape: [7], type: low_dim}
      action: {shape: [7]}
    dataset:
      _target_: diffusion_policy.dataset.diffusion_policy_dataset.HexFlowDataset
      zarr_path: cups_set
      horizon: ${horizon}
      pad_before: ${eval:'${n_obs_steps}-1'}
      pad_after: ${eval:'${n_action_steps}-1'}
      n_obs_steps: ${n_obs_steps}
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch
import zarr
from diffusion_policy.dataset.base_dataset import BaseImageDataset

IMAGES = "observation.images."


def short_name(key: str) -> str:
    """Its policies keep a module under each name, and a module's name may have no dot."""
    return key.removeprefix(IMAGES).removeprefix("observation.").replace(".", "_")


class HexFlowDataset(BaseImageDataset):
    """Windows of `horizon` rows. Beyond an episode's ends, its first or last row repeats."""

    def __init__(
        self, zarr_path: str, horizon: int, pad_before: int = 0, pad_after: int = 0, n_obs_steps: int | None = None
    ) -> None:
        root = zarr.open(str(zarr_path), "r")
        self.horizon, self.n_obs_steps = horizon, n_obs_steps
        self.actions = root["data/action"][:]
        observed = {key: array for key, array in root["data"].arrays() if key.startswith("observation.")}
        # Numbers are held in memory, and pictures read when they are asked for. Depth is left out.
        self.numbers = {short_name(key): array[:] for key, array in observed.items() if not key.startswith(IMAGES)}
        self.cameras = {
            short_name(key): array for key, array in observed.items() if key.startswith(IMAGES) and array.shape[3] == 3
        }
        ends = root["meta/episode_ends"][:].tolist()
        self.windows: dict[str, list[tuple[int, int, int]]] = {"train": [], "val": []}
        self.is_training = np.zeros(ends[-1], bool)
        for number, episode in enumerate(root.attrs["episodes"]):
            first, end = ends[number - 1] if number else 0, ends[number]
            starts = range(first - pad_before, end - horizon + pad_after + 1)
            self.windows[episode["split"]] += [(start, first, end - 1) for start in starts]
            self.is_training[first:end] = episode["split"] == "train"
        self.split = "train"

    def get_validation_dataset(self) -> HexFlowDataset:
        """The episodes that `--val-fraction` has set aside."""
        other = copy.copy(self)
        other.split = "val"
        return other

    def get_all_actions(self) -> torch.Tensor:
        return torch.from_numpy(self.actions[self.is_training])

    def get_normalizer(self, mode: str = "limits", **options: Any) -> Any:
        from diffusion_policy.common.normalize_util import get_image_range_normalizer
        from diffusion_policy.model.common.normalizer import LinearNormalizer

        features = {name: rows[self.is_training] for name, rows in {**self.numbers, "action": self.actions}.items()}
        normalizer = LinearNormalizer()
        normalizer.fit(features, last_n_dims=1, mode=mode, **options)
        for name in self.cameras:
            normalizer[name] = get_image_range_normalizer()
        return normalizer

    def __len__(self) -> int:
        return len(self.windows[self.split])

    def __getitem__(self, index: int) -> dict[str, Any]:
        start, first, last = self.windows[self.split][index]
        rows = np.clip(np.arange(start, start + self.horizon), first, last)
        seen = rows[: self.n_obs_steps]
        observation = {name: torch.from_numpy(values[seen]) for name, values in self.numbers.items()}
        for name, pictures in self.cameras.items():
            pixels = torch.from_numpy(np.stack([pictures[row] for row in seen.tolist()]))
            observation[name] = pixels.permute(0, 3, 1, 2) / 255
        return {"obs": observation, "action": torch.from_numpy(self.actions[rows])}
