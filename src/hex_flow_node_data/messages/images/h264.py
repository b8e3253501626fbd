"""H.264 as Foxglove wants it: Annex B, no B-frames, one frame a message, SPS and PPS on each keyframe."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Pixels
from ...errors import MalformedError, require
from .frames import MAX_PIXELS, Frame, as_raw, from_pixels

_KEYFRAME_NS = 1_000_000_000  # a seek decodes at most this much video
BLACK_LUMA = 16
_LUMA_FIRST = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")  # in a plane of 8 bits
_NAL_START = re.compile(b"\x00\x00\x01(.)", re.DOTALL)
_NAL_TYPE_MASK = 0x1F
# The encoder goes on refining a picture that stands still, so its decoded frames differ. This unit, of user data
# that decoders pass over, says that the camera's did not.
REPEAT_MARK = b"\x00\x00\x00\x01\x06\x05\x10hex-flow repeats\x80"
SLICE, IDR_SLICE, SEQUENCE_PARAMETERS = 1, 5, 7  # types of NAL unit; the first two hold a picture


def nal_units(data: bytes | memoryview) -> Iterator[tuple[int, int]]:
    """The type and the offset of each."""
    return ((ord(match.group(1)) & _NAL_TYPE_MASK, match.start()) for match in _NAL_START.finditer(data))


def is_keyframe(data: bytes | memoryview) -> bool:
    return next((kind for kind, _ in nal_units(data) if kind in (SLICE, IDR_SLICE)), None) == IDR_SLICE


class Encoder:
    """Encodes one topic's frames, which must come in order."""

    def __init__(self) -> None:
        require("video", "av")
        self._context: Any = None
        self._scaler: Any = None
        self._keyframe_ns = 0
        self._previous_ns = 0
        self._count = 0
        self._previous: Any = None

    def encode(self, frame: Frame, arrival_ns: int) -> Frame:
        import av

        if self._context is None or (self._context.width, self._context.height) != (frame.width, frame.height):
            self._open(frame.width, frame.height)
        pixels = np.frombuffer(as_raw(frame).data, np.uint8).reshape(frame.height, frame.width, 3)
        picture = self._scaler.reformat(av.VideoFrame.from_numpy_buffer(pixels, "bgr24"), format=self._context.pix_fmt)
        picture.pts = self._count
        # Now, if waiting for the next frame would leave more than a second between keyframes.
        if not self._count or 2 * arrival_ns - self._previous_ns - self._keyframe_ns > _KEYFRAME_NS:
            picture.pict_type = av.video.frame.PictureType.I
            self._keyframe_ns = arrival_ns
        self._count += 1
        self._previous_ns = arrival_ns
        data = b"".join(bytes(packet) for packet in self._context.encode(picture))
        # Most frames differ in their first row already.
        repeats = self._previous is not None and all(
            np.array_equal(pixels[rows], self._previous[rows]) for rows in (0, slice(None))
        )
        self._previous = pixels
        return Frame(frame.ts_ns, "h264", frame.width, frame.height, REPEAT_MARK * repeats + data)

    def _open(self, width: int, height: int) -> None:
        import av

        context: Any = av.CodecContext.create("libx264", "w")
        context.width, context.height = width, height
        context.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"  # 4:2:0 needs even sides
        context.time_base, context.framerate = Fraction(1, 30), Fraction(30)
        context.thread_count = 1
        context.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "crf": "23",
            "forced-idr": "1",
            "x264-params": "repeat-headers=1:annexb=1:bframes=0:keyint=infinite:scenecut=0",
        }
        self._context, self._scaler, self._count = context, av.video.reformatter.VideoReformatter(), 0


class Decoder:
    """Decodes one topic's H.264 frames, in order from a keyframe."""

    def __init__(self) -> None:
        self._context: Any = None
        self._scale: Any = None
        self._picture: Any = None
        self._ts_ns = 0

    def advance(self, frame: Frame) -> None:
        """Converting a picture costs more than decoding it, so that waits until `colour` asks for it."""
        if self._context is None:
            require("video", "av")
        import av

        if self._context is None:
            self._context = av.CodecContext.create("h264", "r")
            self._context.thread_count = 1  # threads would delay frames, and do not survive a fork
            self._context.options = {"max_pixels": str(MAX_PIXELS)}
            # From PyAV 17 on a scaler has threads too. A forked child that frees it would wait for them forever.
            one_thread: Any = {"threads": 1} if int(av.__version__.partition(".")[0]) >= 17 else {}
            self._scale = partial(av.video.reformatter.VideoReformatter().reformat, format="bgr24", **one_thread)
        try:
            pictures = self._context.decode(av.Packet(bytes(frame.data)))
        except av.FFmpegError as error:
            raise MalformedError(f"the H.264 frame cannot be decoded: {error}") from None
        if not pictures:
            raise MalformedError("the H.264 frame has no keyframe before it")
        self._picture, self._ts_ns = pictures[-1], frame.ts_ns

    def colour(self) -> Frame:
        """The latest picture as bgr8."""
        pixels: Pixels = self._scale(self._picture).to_ndarray()
        return from_pixels(self._ts_ns, pixels, "bgr")

    def luma(self) -> Frame:
        """As mono8 on the video's own scale, where black may be as high as BLACK_LUMA."""
        if self._picture.format.name not in _LUMA_FIRST:
            return self.colour()
        plane = self._picture.planes[0]
        return from_pixels(self._ts_ns, np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width])
