"""Findings about a camera's pictures: black, frozen, undecodable, or of another size."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags, runs
from ...errors import MalformedError
from ...messages.images.frames import RAW_FORMATS, Frame, to_pixels
from ...messages.images.h264 import BLACK_LUMA, REPEAT_MARK
from ...messages.images.preview import shrunk
from ...messages.stored import COMPRESSED_VIDEO
from ..episode import LoadedEpisode
from ..findings import SEVERITIES, Finding, Severity, counted
from ..series import Series

_NOISY_SHARE = 0.25  # of the values that a real sensor changes from one frame to the next, at the least
# In H.264 each keyframe, and a few frames after it, differ even if the camera's picture does not.
_VIDEO_WINDOW, _VIDEO_REPEATS = 9, 3

_SIDE = 64  # a picture is judged at this size, where noise has evened out
_DEPTH_SIDE = 256
_HOT_PIXELS = 2  # this many bright ones do not make a picture
_TOP_ROWS = 16  # one row of a JPEG's blocks
_BASELINE_FRAME, _START_OF_SCAN = 0xFFC0, 0xFFDA  # JPEG markers


class Pictures(NamedTuple):
    """What each frame of a camera turned out to be."""

    black: Flags
    repeats: Flags  # the frame before it
    sizes: NDArray[np.int64]  # width and height; 0 if it cannot be decoded
    undecodable: dict[int, str]  # frame → why
    is_video: bool

    @property
    def resolution(self) -> str:
        width, height = self.sizes[self.sizes[:, 0].astype(bool).argmax()]
        return f"{width}×{height}"


def scan_pictures(episode: LoadedEpisode, camera: Series) -> Pictures:
    reader, count, level = episode.reader, len(camera), episode.limits.black_level
    black, repeats, sizes = np.zeros(count, bool), np.zeros(count, bool), np.zeros((count, 2), np.int64)
    undecodable, previous, is_video = {}, None, False
    for index, stored in zip(range(count), reader.stored([camera.name]), strict=False):
        is_video = stored.encoding.schema_name == COMPRESSED_VIDEO
        try:
            frame = reader.frame(stored, luma=True)
            repeats[index] = (data := bytes(frame.data)) == previous or (is_video and REPEAT_MARK in stored.data)
            if repeats[index] and index:
                black[index] = black[index - 1]
            elif is_video:  # a picture whose luma is bright is not black, so few need their colours
                black[index] = is_black(frame, level + BLACK_LUMA) and is_black(reader.frame(stored), level)
            else:
                black[index] = is_black(frame, level)
            sizes[index], previous = (frame.width, frame.height), data
        except MalformedError as error:
            undecodable[index], previous = str(error), None
    return Pictures(black, repeats, sizes, undecodable, is_video)


def check_pictures(episode: LoadedEpisode, camera: Series, pictures: Pictures) -> Iterator[Finding]:
    is_whole = episode.reader.decodable(camera.name, camera.hz)
    is_whole = np.ones(len(camera), bool) if is_whole is None else is_whole
    for index in (index for index in pictures.undecodable if is_whole[index]):
        yield Finding.during(
            "malformed", "error", camera.name, episode.span_of(camera, index), pictures.undecodable[index]
        )
    for first, last in (run for run in runs(~is_whole) if run[0]):  # a take may begin between two keyframes
        detail = f"{counted(last - first + 1, 'frame')} of H.264 build on one that is lost"
        yield Finding.during("malformed", "error", camera.name, episode.span_of(camera, first, last), detail)
    yield from _black(episode, camera, pictures.black)
    yield from _frozen(episode, camera, pictures)
    readable = np.flatnonzero(pictures.sizes[:, 0])
    sizes = pictures.sizes[readable]
    for index in np.flatnonzero(np.diff(sizes, axis=0).any(axis=1)).tolist():
        detail = "the resolution changes from {}×{} to {}×{}".format(*sizes[index], *sizes[index + 1])
        yield Finding.during("inconsistent", "error", camera.name, episode.span_of(camera, readable[index + 1]), detail)


def _black(episode: LoadedEpisode, camera: Series, black: Flags) -> Iterator[Finding]:
    kept = black[episode.within_trim(camera.times_ns)]
    is_frequent = kept.sum() > 2 and kept.mean() > episode.limits.missing_share
    what = "no reading" if episode.reader.is_depth(camera.name) else "black"
    for first, last in runs(black):
        span = episode.span_of(camera, first, last)
        severity: Severity = "error" if is_frequent or episode.kept_s(span) > episode.limits.dead_s else "warning"
        yield Finding.during("black", severity, camera.name, span, f"{what} in {counted(last - first + 1, 'frame')}")


def _frozen(episode: LoadedEpisode, camera: Series, pictures: Pictures) -> Iterator[Finding]:
    repeats = pictures.repeats
    if pictures.is_video:
        around = np.convolve(repeats, np.ones(_VIDEO_WINDOW))[_VIDEO_WINDOW // 2 :][: len(repeats)]
        repeats = around >= _VIDEO_REPEATS
    for first, last in runs(repeats & ~pictures.black):
        start_ns, end_ns = int(camera.times_ns[max(first - 1, 0)]), int(camera.times_ns[last])
        if end_ns - start_ns + camera.period_ns < episode.limits.frozen_s * 1e9:
            continue
        moving = any(limb.moves(start_ns, end_ns) for limb in episode.limbs)
        # A still scene repeats too, if it is rendered or H.264 has smoothed its noise away.
        was_video = pictures.is_video or camera.spec.feature
        stuck = not was_video and _is_noisy(episode, camera, first - 2 if first > 1 else last)
        detail = f"the same picture for {(end_ns - start_ns) / 1e9:.2f} s{' while the robot moves' if moving else ''}"
        yield Finding.during("frozen", SEVERITIES[moving + stuck], camera.name, episode.span(start_ns, end_ns), detail)


def _is_noisy(episode: LoadedEpisode, camera: Series, index: int) -> bool:
    """Whether much of a frame differs from the next, as a real sensor's does."""
    if index + 1 >= len(camera):  # it never changes
        return True
    try:
        before, after = (to_pixels(episode.reader.images(camera.name).frame(at)) for at in (index, index + 1))
    except MalformedError:
        return True
    return before.shape != after.shape or bool((before != after).mean() > _NOISY_SHARE)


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
