"""MP4 files of a camera's frames. Encoders run on one thread, so that the bytes are the same on any machine."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Pixels
from ..errors import NO_ROOM, DataError
from ..messages.images.frames import Frame

KEYFRAME_INTERVAL = 2  # a loader decodes from the last keyframe for every sample
CRF, PRESET = 24.7, "ultrafast"  # nearly the quality and size of veryfast at 23, and far quicker
# Unless it is told to be independent of the CPU, x264's result with AVX-512 depends on uninitialised memory.
_X264 = "cpu-independent=1"
_X265 = "lossless=1:open-gop=0:log-level=none:pools=none:frame-threads=1"
DEPTH_FORMAT = "gray12le"


def color_format(width: int, height: int) -> str:
    return "yuv444p" if height % 2 or width % 2 else "yuv420p"  # 4:2:0 needs even sides


@contextmanager
def _mp4(path: Path) -> Iterator[Any]:
    import av

    try:
        with av.open(f"file:{path}", "w", "mp4") as container:
            yield container
    except av.FFmpegError as error:
        if error.errno in NO_ROOM:
            raise OSError(error.errno, error.strerror) from None  # no fault of the episode
        raise DataError(f"the video {path.name} cannot be written: {error.strerror}") from None


def write_video(
    path: Path, pictures: Iterable[Any], rate: Fraction, keyframe_interval: int = KEYFRAME_INTERVAL
) -> None:
    """`pictures` are from `picture_of` or a `JpegDecoder`. Colour becomes H.264, and depth lossless HEVC."""
    import av

    stream: Any = None
    scaler = av.video.reformatter.VideoReformatter()
    with _mp4(path) as container:
        for number, picture in enumerate(pictures):
            is_depth = picture.format.name == DEPTH_FORMAT
            if stream is None:
                options = {"g": str(keyframe_interval), "bf": "0", "preset": PRESET, "crf": str(CRF)}
                options |= {"x265-params": _X265, "preset": "veryfast"} if is_depth else {"x264-params": _X264}
                stream = container.add_stream("libx265" if is_depth else "libx264", rate, options=options)
                codec = stream.codec_context
                codec.width, codec.height, codec.thread_count = picture.width, picture.height, 1
                codec.pix_fmt = DEPTH_FORMAT if is_depth else color_format(picture.width, picture.height)
            if not is_depth:  # JPEG's levels span 0 to 255, and those of video 16 to 235
                picture = scaler.reformat(picture, format=codec.pix_fmt, src_color_range="JPEG", dst_color_range="MPEG")
            picture.pts, picture.time_base, picture.pict_type = number, 1 / rate, av.video.frame.PictureType.NONE
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def picture_of(pixels: Pixels) -> Any:
    """From RGB, or from depth in 12 bits."""
    import av

    if pixels.ndim == 3:
        return av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
    height, width = pixels.shape
    picture = av.VideoFrame(width, height, DEPTH_FORMAT)
    np.frombuffer(picture.planes[0], "<u2").reshape(height, -1)[:, :width] = pixels  # type: ignore[call-overload]
    return picture


class JpegDecoder:
    """Gives a JPEG's own YUV, which saves converting it to RGB and back."""

    def __init__(self) -> None:
        import av

        self._context = av.CodecContext.create("mjpeg", "r")
        self._context.thread_count = 1
        self._context.options = {"err_detect": "explode"}

    def __call__(self, frame: Frame) -> Any:
        """None if it takes the usual decoder, which is more forgiving and reports what it cannot read."""
        import av

        try:
            return next(iter(self._context.decode(av.Packet(bytes(frame.data)))), None)
        except av.FFmpegError:
            return None


def write_jpegs(path: Path, frames: Iterable[Frame], rate: Fraction) -> None:
    """Motion JPEG: each frame's bytes as they are."""
    import av

    stream: Any = None
    with _mp4(path) as container:
        for number, frame in enumerate(frames):
            if stream is None:
                stream = container.add_stream("mjpeg", rate)
                stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, "yuvj420p"
            packet = av.Packet(bytes(frame.data))
            packet.stream, packet.time_base, packet.is_keyframe = stream, 1 / rate, True
            packet.pts = packet.dts = number
            packet.duration = 1
            container.mux(packet)
