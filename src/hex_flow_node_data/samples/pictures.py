"""A camera's pictures as rows show them: cropped and resized."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..arrays import Pixels
from ..episodes.read.images import Images
from ..errors import DataError
from ..messages.images.frames import Frame
from .recipe.definition import CameraRecipe


class ResolutionChangedError(DataError):
    def __init__(self, topic: str, before: tuple[int, ...], after: tuple[int, ...]) -> None:
        super().__init__(topic, before, after)
        self.topic = topic
        self.change = "the resolution changes from {}×{} to {}×{}".format(*before, *after)

    def __str__(self) -> str:
        return f"{self.topic}: {self.change}; trim or discard the episode"


def shaped(pixels: Pixels, recipe: CameraRecipe) -> Pixels:
    if recipe.crop:
        x, y, width, height = recipe.crop
        pixels = np.ascontiguousarray(pixels[y : y + height, x : x + width])
    if recipe.size is None or recipe.size == pixels.shape[1::-1]:
        return pixels
    from PIL import Image  # slow to import, and most sets are not resized

    # A mean of two depths lies on neither surface.
    method = Image.Resampling.NEAREST if pixels.ndim == 2 else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(pixels).resize(recipe.size, method), pixels.dtype)


def frames_at(images: Images, indexes: Iterable[int]) -> Iterator[Frame]:
    """A frame that is held is the same object again."""
    frame: Frame | None = None
    last = None
    for index in map(int, indexes):
        if frame is None or index != last:
            before, frame, last = frame, images.frame(index), index
            if before and (before.width, before.height) != (frame.width, frame.height):
                sizes = (before.width, before.height), (frame.width, frame.height)
                raise ResolutionChangedError(images.addresses.topic, *sizes)
        yield frame


def pictures_at(images: Images, indexes: Iterable[int], recipe: CameraRecipe) -> Iterator[Pixels]:
    indexes, last = list(indexes), None
    for index, frame in zip(indexes, frames_at(images, indexes), strict=True):
        if frame is not last:
            pixels, last = shaped(images.decode(frame, index), recipe), frame
        yield pixels
