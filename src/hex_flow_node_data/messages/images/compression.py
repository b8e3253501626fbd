"""Picks and applies the codec of each frame that is stored."""

from dataclasses import dataclass

from . import h264
from .frames import RAW_FORMATS, Frame, as_jpeg, as_png


@dataclass(frozen=True)
class Codecs:
    color: str = "jpeg"
    depth: str = "png"
    jpeg_quality: int = 90


class Compressor:
    """Compresses one topic's frames. With H.264 they must come one at a time, in order."""

    def __init__(self, codecs: Codecs) -> None:
        self._codecs = codecs
        self._video = h264.Encoder() if codecs.color == "h264" else None

    def __call__(self, frame: Frame, arrival_ns: int, *, hurry: bool = False) -> Frame:
        """In a hurry PNG is not deflated. JPEG and H.264 already cost no more than that."""
        codec = self._codecs.depth if frame.is_depth else self._codecs.color
        if frame.format not in RAW_FORMATS or codec == "raw":
            return frame
        if codec == "png":
            return as_png(frame, compress=not hurry)
        if self._video:
            return self._video.encode(frame, arrival_ns)
        return as_jpeg(frame, self._codecs.jpeg_quality)
