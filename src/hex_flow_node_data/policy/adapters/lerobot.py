"""A policy that is a LeRobot checkpoint. LeRobot's own processors prepare its inputs and its actions."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import DataError, MissingExtraError
from ..observation import Observation


class LeRobotPolicy:
    def __init__(self, folder: Path) -> None:
        folder = _model_folder(folder)
        if find_spec("lerobot") is None:
            raise MissingExtraError(
                f"{folder} needs LeRobot in this environment: install both in one, or serve the policy on ws://"
            )
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors

        self._config = config = PreTrainedConfig.from_pretrained(folder)  # its device is one that this machine has
        self._model = get_policy_class(config.type).from_pretrained(folder, config=config).eval()
        self._before, self._after = make_pre_post_processors(
            config, str(folder), preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        # These keep a history of observations or of chunks, which is right only if they see every step.
        self._is_stepwise = config.n_obs_steps > 1 or getattr(config, "temporal_ensemble_coeff", None) is not None
        steps = self._before.steps
        self._renamed = {old: new for step in steps for old, new in getattr(step, "rename_map", {}).items()}

    def reset(self) -> None:
        for part in (self._model, self._before, self._after):
            part.reset()

    def __call__(self, observation: Observation) -> Any:
        import torch
        from lerobot.policies.utils import prepare_observation_for_inference

        arrays = {key: value for key, value in observation.row.items() if isinstance(value, np.ndarray)}
        self._refuse_other_inputs(arrays)
        with torch.inference_mode():
            device = torch.device(self._config.device)
            batch = self._before(prepare_observation_for_inference(arrays, device, observation["task"]))
            if self._is_stepwise:
                actions = self._model.select_action(batch)
            else:
                actions = self._model.predict_action_chunk(batch)[:, : getattr(self._config, "n_action_steps", None)]
            return self._after(actions)[0].float().cpu().numpy()

    def _refuse_other_inputs(self, arrays: dict[str, Any]) -> None:
        """A network takes a picture of any size without a word, and then acts badly."""
        for key, array in arrays.items():
            feature = self._config.input_features.get(key) if key not in self._renamed else None
            shape = (array.shape[2], *array.shape[:2]) if array.ndim == 3 else array.shape
            if feature and tuple(feature.shape) != shape:
                raise DataError(
                    f"the checkpoint takes {key} shaped {tuple(feature.shape)}, but the recipe gives {shape}; "
                    "use the recipe.yml of the set that it was trained on"
                )
        given = {self._renamed.get(key, key) for key in arrays}
        missing = [key for key in self._config.input_features if key not in given]
        if missing and not self._renamed:  # a model that is fine-tuned under other names may have cameras to spare
            raise DataError(f"the checkpoint takes {missing[0]}, but the recipe gives only {', '.join(arrays)}")


def _model_folder(folder: Path) -> Path:
    """Also from the folder of a checkpoint, or of a whole training run."""
    for inner in ("", "pretrained_model", "checkpoints/last/pretrained_model"):
        if (folder / inner / "config.json").is_file():
            return folder / inner
    raise DataError(f"{folder} is no LeRobot checkpoint: it has no config.json")
