"""Whether a picture is black, for as little decoding as gives a sure answer."""

import struct
from dataclasses import replace

import numpy as np

from ...messages.images.frames import RAW_FORMATS, Frame
from ...messages.images.preview import shrunk

_SIDE = 64  # a picture is judged at this size, where noise has evened out
_DEPTH_SIDE = 256
_HOT_PIXELS = 2  # this many bright ones do not make a picture
_TOP_ROWS = 16  # one row of a JPEG's blocks
_BASELINE_FRAME, _START_OF_SCAN = 0xFFC0, 0xFFDA  # JPEG markers


def is_black(frame: Frame, level: float) -> bool:
    """For depth, whether it has no reading. Raises MalformedError if it cannot be decoded."""
    if frame.is_depth:
        # An empty picture that was deflated is tiny, so most need no decoding.
        pixels = frame.width * frame.height
        return not (pixels / 10 + 200 < len(frame.data) < 2 * pixels or _any_reading(frame))
    # A picture whose top is bright is not black, and the top of nearly every picture is.
    top = _top_of(frame)
    return (top is None or _brightness(top) < level) and _brightness(frame) < level


def _any_reading(frame: Frame) -> bool:
    return bool(shrunk(frame, _DEPTH_SIDE).any())


def _brightness(frame: Frame) -> int:
    pixels = shrunk(frame, _SIDE)
    brightest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    return int(np.sort(brightest, axis=None)[-_HOT_PIXELS - 1 :][0])


def _top_of(frame: Frame) -> Frame | None:
    """Its first rows as a picture of their own, if its format allows that."""
    if frame.height <= _TOP_ROWS:
        return None
    if frame.format in RAW_FORMATS:
        return replace(frame, height=_TOP_ROWS, data=frame.data[: len(frame.data) // frame.height * _TOP_ROWS])
    if frame.format != "jpeg" or (at := _height_offset(frame.data)) is None:
        return None
    # The decoder stops at the height that the header gives. It still reads every marker after that, so it fails on
    # the same damage. No library offers this, and even at an eighth of the size a whole picture takes 5 times as long.
    data = memoryview(frame.data)
    return replace(frame, height=_TOP_ROWS, data=b"".join((data[:at], _TOP_ROWS.to_bytes(2, "big"), data[at + 2 :])))


def _height_offset(jpeg: bytes | memoryview) -> int | None:
    """Each segment of the header is a marker and a length. The frame's goes on with precision and height."""
    at = 2
    while at + 7 <= len(jpeg):
        marker, length = struct.unpack_from(">HH", jpeg, at)
        if marker == _BASELINE_FRAME:
            return at + 5
        if marker == _START_OF_SCAN or not 0xFF00 < marker < 0xFFFF:
            break
        at += 2 + length
    return None
