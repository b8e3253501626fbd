"""What a policy is shown, on a robot and in `evaluate` alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..episodes.read.columns import Arrays
from ..messages.images.frames import Frame, to_pixels
from ..samples.pictures import shaped
from ..samples.recipe.definition import CameraRecipe
from .chunks import Link


class Observation(dict[str, Any]):
    """Topic → image or values. It also answers to the keys of `Samples`, such as "task", but does not list them."""

    def __init__(
        self, topics: Mapping[str, Any], others: Mapping[str, Any], cameras: Mapping[str, CameraRecipe]
    ) -> None:
        super().__init__(topics)
        pictures = {key: shaped(topics[camera.topic], camera) for key, camera in cameras.items()}
        self.row = {**others, **pictures}  # the keys of `Samples`

    def __missing__(self, key: str) -> Any:
        return self.row[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self.row

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, self.row.get(key, default))


@dataclass(frozen=True)
class Snapshot:
    """A live observation whose pictures are not decoded yet: that is left to the policy's own process."""

    frames: Mapping[str, Frame]  # by topic
    messages: Mapping[str, Arrays]  # of the other topics
    others: Mapping[str, Any]  # the features that are numbers, the task and the subtask
    cameras: Mapping[str, CameraRecipe]
    link: Link | None

    def decoded(self) -> Observation:
        images = {topic: to_pixels(frame) for topic, frame in self.frames.items()}
        return Observation({**self.messages, **images}, self.others, self.cameras)
