"""Small pictures for people to look at."""

from functools import cache
from math import ceil

import numpy as np
import simplejpeg

from ...arrays import Pixels
from .frames import Frame, as_jpeg, from_pixels, jpeg_of, to_pixels

# Near is warm and far is cool.
_RAMP = ((170, 10, 10), (250, 130, 30), (235, 225, 60), (80, 225, 120), (40, 170, 235), (70, 60, 180))
_RANGE_PERCENTILES = (2, 98)  # a few stray readings do not stretch the colours


def shrunk(frame: Frame, max_side: int) -> Pixels:
    """RGB or depth pixels with no side above `max_side`."""
    if frame.format == "jpeg" and max(frame.width, frame.height) >= 2 * max_side:
        scale = max_side / max(frame.width, frame.height)
        try:  # libjpeg scales while it decodes, for a fraction of the cost
            pixels: Pixels = simplejpeg.decode_jpeg(
                frame.data, min_width=int(frame.width * scale), min_height=int(frame.height * scale), strict=False
            )
        except ValueError:
            pixels = to_pixels(frame)  # raises the usual error
    else:
        pixels = to_pixels(frame)
    step = ceil(max(pixels.shape[:2]) / max_side)
    return pixels[::step, ::step]


@cache
def _palette() -> Pixels:
    """Each colour is one number, whose bytes are R, G, B and a filler. Those are copied far quicker than three."""
    stops = np.linspace(1, 255, len(_RAMP))
    palette = np.zeros((256, 4), np.uint8)
    for number, channel in enumerate(zip(*_RAMP, strict=True)):
        palette[1:, number] = np.interp(np.arange(1, 256), stops, channel)
    return palette.view(np.uint32).ravel()


class Previewer:
    """JPEG previews of one topic. Depth is coloured over a range that follows the scene without flicker."""

    def __init__(self, max_side: int, quality: int = 75) -> None:
        self._max_side = max_side
        self._quality = quality
        self._range: Pixels | None = None

    def __call__(self, frame: Frame) -> Frame:
        if not frame.is_depth and max(frame.width, frame.height) <= self._max_side:
            return as_jpeg(frame, self._quality)
        pixels = shrunk(frame, self._max_side)
        if not frame.is_depth:
            return as_jpeg(from_pixels(frame.ts_ns, pixels), self._quality)
        return jpeg_of(frame.ts_ns, self._rgbx(pixels), "rgbx", self._quality)

    def paint(self, depth: Pixels) -> Pixels:
        return self._rgbx(depth)[..., :3]

    def _rgbx(self, depth: Pixels) -> Pixels:
        sample = depth[::4, ::4]
        if (valid := sample[sample > 0]).size:
            seen = np.percentile(valid, _RANGE_PERCENTILES)
            self._range = seen if self._range is None else 0.9 * self._range + 0.1 * seen
        near, far = (0.0, 1.0) if self._range is None else map(float, self._range)
        levels = (np.arange(int(depth.max()) + 1, dtype=np.float32) - near) * (254 / max(far - near, 1.0)) + 1
        colours = _palette().take(np.clip(levels, 1, 255).astype(np.uint8))
        colours[0] = 0  # no reading stays black
        return np.asarray(colours.take(depth)[..., None].view(np.uint8))
