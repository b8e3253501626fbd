"""A camera's frame for each row of an episode, from a video or from a column of images. One is in memory at a time."""

import io
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Pixels
from ...errors import DataError, MalformedError
from ...messages.images.frames import MAX_PIXELS, Frame, compressed_frame, from_pixels
from .features import SetFeature
from .meta import Clip, SetEpisode, SetMeta, reading, within
from .rows import SetRows

_DEPTH_FORMAT, _DEPTH_LEVELS = "gray12le", 4095
_SEEK_EARLY_S = 0.5  # with B-frames, a seek to the very time can land behind the first frames

Frames = Generator[Frame, None, None]


def frames_of(layout: SetMeta, episode: SetEpisode, rows: SetRows, camera: SetFeature) -> Frames:
    """Exactly one a row, with no stamp. A wrong count is raised at the end, so read until then."""
    if camera.dtype == "video":
        return _video_frames(episode, episode.clips[camera.key], layout.fps, camera.info)
    return _image_frames(layout.root, episode.data, rows.cells(camera.key), camera)


def _video_frames(episode: SetEpisode, clip: Clip, fps: float, info: Mapping[str, Any]) -> Frames:
    import av

    count, scaler = 0, av.video.reformatter.VideoReformatter()
    with reading(clip.path):
        try:
            for count, picture in enumerate(_decode(clip, fps), 1):
                if count > episode.length:
                    continue
                if picture.format.name == _DEPTH_FORMAT:
                    yield from_pixels(0, _millimetres(picture, info))
                else:
                    yield from_pixels(0, scaler.reformat(picture, format="bgr24").to_ndarray(), "bgr")
        except av.FFmpegError as error:
            raise DataError(f"{clip.path} cannot be decoded ({error.strerror}); copy or download it again") from None
    if count != episode.length:
        raise DataError(f"{clip.path} has {count} frames for the {episode.length} rows of episode {episode.index}")


def _decode(clip: Clip, fps: float) -> Iterator[Any]:
    import av

    # The format is given, because a playlist under the name of a video could lead to any file or host.
    with av.open(f"file:{clip.path}", format="mp4") as container:
        if not container.streams.video:
            return
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1  # the pool has a process for each core
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        start_s, end_s = (time_s - 0.5 / fps for time_s in clip.span_s or (-np.inf, np.inf))
        if start_s > _SEEK_EARLY_S:
            container.seek(int((start_s - _SEEK_EARLY_S) * av.time_base))
        for picture in container.decode(stream):
            if picture.time >= end_s:
                return
            if picture.time >= start_s:
                yield picture


def _millimetres(picture: Any, info: Mapping[str, Any]) -> Pixels:
    """The levels are spread evenly between two depths, or between their logarithms. The lowest means no reading."""
    plane = picture.planes[0]
    levels = np.frombuffer(plane, "<u2").reshape(plane.height, -1)[:, : plane.width]
    near_m, far_m, shift_m = info.get("depth_min", 0.01), info.get("depth_max", 10), info.get("shift", 3.5)
    spread = np.geomspace if info.get("use_log", True) else np.linspace
    depths_m = spread(near_m + shift_m, far_m + shift_m, _DEPTH_LEVELS + 1) - shift_m
    return _whole(np.append(0, depths_m[1:] * 1000)).take(levels, mode="clip")


def _whole(millimetres: Pixels) -> Pixels:
    return np.asarray(np.rint(np.nan_to_num(millimetres, posinf=0)).clip(0, 65535).astype(np.uint16))


def _image_frames(root: Path, data: Path, cells: Iterator[Any], camera: SetFeature) -> Frames:
    """A cell has the bytes of an image, or only its path."""
    with reading(data):
        for row, cell in enumerate(cells):
            if not (content := cell["bytes"]):
                with reading(file := within(root, cell["path"], data)):
                    content = file.read_bytes()
            try:
                yield compressed_frame(0, content) or _from_tiff(content, camera.info)
            except MalformedError as error:
                raise DataError(f"{data} has no picture of {camera.key} in row {row}: {error}") from None


def _from_tiff(content: bytes, info: Mapping[str, Any]) -> Frame:
    """As LeRobot keeps depth: whole millimetres, or metres."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=["TIFF"]) as image:
            pixels = np.array(image)
    except (OSError, Image.DecompressionBombError):
        raise MalformedError("it is no JPEG, PNG or TIFF") from None
    is_in_metres = (info.get("depth_unit") or ("m" if pixels.dtype.kind == "f" else "mm")) == "m"
    return from_pixels(0, pixels if pixels.dtype == np.uint8 else _whole(pixels * (1000.0 if is_in_metres else 1.0)))
