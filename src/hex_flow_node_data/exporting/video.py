"""A camera's pictures in the order of the rows, and MP4 files of them."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ..episodes.reader import Reader
from ..episodes.tracks import Indexes
from ..errors import DataError
from ..messages.frames import Pixels

KEYFRAME_INTERVAL, CRF, PRESET = 2, 23, "veryfast"  # a loader decodes from the last keyframe for every sample


class ResolutionChangedError(DataError):
    topic = change = ""


def size_of(reader: Reader, topic: str) -> tuple[int, int]:
    """The height and width of the first frame."""
    frame = reader.stills(topic).frame(0)
    return frame.height, frame.width


def pictures(reader: Reader, topic: str, indexes: Indexes | range) -> Iterator[Pixels]:
    stills, size, last = reader.stills(topic), size_of(reader, topic), -1
    for index in indexes:
        if index != last:
            pixels, last = stills[int(index)], index
        if pixels.shape[:2] != size:
            change = f"the resolution changes from {size[1]}×{size[0]} to {pixels.shape[1]}×{pixels.shape[0]}"
            error = ResolutionChangedError(str(reader.located(ValueError(change), topic, stills.arrival_ns[index])))
            error.topic, error.change = topic, change
            raise error
        yield pixels


def pixel_format(height: int, width: int, depth: bool) -> str:
    return "gray12le" if depth else "yuv444p" if height % 2 or width % 2 else "yuv420p"  # 4:2:0 needs even sides


def write_video(
    path: Path, frames: Iterator[Pixels], rate: Fraction, keyframe_interval: int = KEYFRAME_INTERVAL
) -> None:
    """RGB becomes H.264, and 12-bit depth lossless HEVC. One thread, so that the bytes are the same on any machine."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    stream: Any = None
    scaler = av.video.reformatter.VideoReformatter()
    try:
        with av.open(f"file:{path}", "w", "mp4") as container:
            for number, pixels in enumerate(frames):
                depth = pixels.ndim == 2
                if stream is None:
                    options = {"g": str(keyframe_interval), "bf": "0", "preset": PRESET, "crf": str(CRF)}
                    if depth:
                        options["x265-params"] = "lossless=1:open-gop=0:log-level=none:pools=none:frame-threads=1"
                    else:  # otherwise, with AVX-512, x264's result depends on uninitialised memory
                        options["x264-params"] = "cpu-independent=1"
                    stream = container.add_stream("libx265" if depth else "libx264", rate, options=options)
                    codec = stream.codec_context
                    codec.height, codec.width = pixels.shape[:2]
                    codec.pix_fmt, codec.thread_count = pixel_format(codec.height, codec.width, depth), 1
                if depth:
                    picture = av.VideoFrame(codec.width, codec.height, "gray12le")
                    plane = np.frombuffer(picture.planes[0], "<u2").reshape(codec.height, -1)  # type: ignore[call-overload]
                    plane[:, : codec.width] = pixels
                else:
                    picture = scaler.reformat(av.VideoFrame.from_numpy_buffer(pixels, "rgb24"), format=codec.pix_fmt)
                picture.pts = number
                container.mux(stream.encode(picture))
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise DataError(f"the video {path.name} cannot be written: {error.strerror}") from None
