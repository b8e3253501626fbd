"""One camera's video for an episode, and the histogram of its values."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ....arrays import Indexes, Pixels
from ....episodes.read.images import Images
from ....errors import MalformedError
from ....messages.images.frames import Frame, as_jpeg, from_pixels
from ....messages.images.preview import shrunk
from ....samples.pictures import frames_at, shaped
from ....samples.statistics import SAMPLED_SIDE, Histograms, count_pixels, sampled_rows
from ....samples.table import Camera
from ...video import JpegDecoder, picture_of, write_jpegs, write_video

DEPTH_LEVELS = 2**12  # depth video has 12 bits
_JPEG_QUALITY = 90  # the recorder's default


class CameraVideo:
    def __init__(self, images: Images, camera: Camera, indexes: Indexes, depth_max_m: float) -> None:
        self._images, self._camera, self._indexes = images, camera, indexes
        self._depth_scale = (DEPTH_LEVELS - 1) / (depth_max_m * 1000)
        self.histograms: Histograms = np.zeros((1, DEPTH_LEVELS) if camera.is_depth else (3, 256), np.int64)
        self.copied_all = True

    def write(self, path: Path, fps: int, *, copy: bool) -> None:
        if self._camera.is_depth:
            write_video(path, self._depths(), Fraction(fps))
        elif copy:
            write_jpegs(path, self._jpegs(), Fraction(fps))
        else:
            write_video(path, self._colours(), Fraction(fps))

    def _frames(self) -> Iterator[tuple[int, Frame, bool]]:
        """Each row's index and frame, and whether the statistics take it."""
        sampled = sampled_rows(len(self._indexes))
        for row, frame in enumerate(frames_at(self._images, self._indexes)):
            yield int(self._indexes[row]), frame, row in sampled

    def _pixels(self, frame: Frame, index: int) -> Pixels:
        return shaped(self._images.decode(frame, index), self._camera.recipe)

    def _is_usable(self, frame: Frame) -> bool:
        return frame.format == "jpeg" and self._camera.is_as_recorded

    def _count(self, frame: Frame, index: int) -> None:
        try:
            count_pixels(self.histograms, shrunk(frame, 2 * SAMPLED_SIDE))
        except MalformedError as error:
            raise self._images.located(error, index) from None

    def _depths(self) -> Iterator[Any]:
        levels = np.rint(np.arange(2**16) * self._depth_scale).clip(0, DEPTH_LEVELS - 1).astype(np.uint16)
        for index, frame, is_sampled in self._frames():
            pixels = levels.take(self._pixels(frame, index))
            if is_sampled:
                count_pixels(self.histograms, pixels)
            yield picture_of(pixels)

    def _colours(self) -> Iterator[Any]:
        decode = JpegDecoder()
        for index, frame, is_sampled in self._frames():
            if not (self._is_usable(frame) and (picture := decode(frame))):
                pixels = self._pixels(frame, index)
                frame, picture = from_pixels(0, pixels) if is_sampled else frame, picture_of(pixels)
            if is_sampled:
                self._count(frame, index)
            yield picture

    def _jpegs(self) -> Iterator[Frame]:
        for index, frame, is_sampled in self._frames():
            if not self._is_usable(frame):
                frame, self.copied_all = as_jpeg(from_pixels(0, self._pixels(frame, index)), _JPEG_QUALITY), False
            if is_sampled:
                self._count(frame, index)
            yield frame
