"""What each frame of a camera is, without its picture.

The writer stores this as an MCAP attachment, so that aligning an episode reads none of its camera's chunks. For a
file that lacks it, the reader builds the same from the frames' headers.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags
from ...errors import MalformedError
from ...messages.images import h264
from ...messages.images.frames import Frame
from ...messages.stored import load_frame, stamp_of

MEDIA_TYPE = "application/x-hex-flow-frames"
ROW = np.dtype(
    [
        ("arrival_ns", "<i8"),
        ("ts_ns", "<i8"),
        ("sequence", "<u4"),
        ("width", "<u2"),  # 0: not known without decoding
        ("height", "<u2"),
        ("is_depth", "?"),
        ("stands_alone", "?"),  # false for H.264 between keyframes
    ]
)

FrameIndex = NDArray[Any]  # of ROW, in arrival order


class FrameFacts(NamedTuple):
    """The part of a ROW that the frame itself tells."""

    ts_ns: int
    width: int = 0
    height: int = 0
    is_depth: bool = False
    stands_alone: bool = True

    @classmethod
    def of(cls, frame: Frame, size: tuple[int, int] = (0, 0)) -> "FrameFacts":
        """`size` is the width and height of an H.264 frame, whose packet does not say."""
        width, height = (frame.width, frame.height) if frame.width else size
        return cls(frame.ts_ns, width, height, frame.is_depth, frame.format != "h264" or h264.is_keyframe(frame.data))

    def row(self, arrival_ns: int, sequence: int) -> bytes:
        ts_ns, *rest = self
        return np.array((arrival_ns, ts_ns, sequence, *rest), ROW).tobytes()


def attachment_name(topic: str) -> str:
    return f"{topic}/frames"


def describe(schema_name: str, arrival_ns: int, sequence: int, data: bytes, size: tuple[int, int] = (0, 0)) -> bytes:
    """One ROW, from a stored frame."""
    try:
        facts = FrameFacts.of(load_frame(schema_name, data), size)
    except MalformedError:
        facts = FrameFacts(stamp_of(schema_name, data))
    return facts.row(arrival_ns, sequence)


def from_rows(rows: bytes) -> FrameIndex:
    frames = np.frombuffer(rows, ROW)
    return frames[np.argsort(frames["arrival_ns"], kind="stable")]


def decodable(frames: FrameIndex, holes: Flags | None = None) -> Flags:
    """Which frames have a keyframe before them, and every frame since.

    This is for video that may have lost frames after it was encoded, where any hole in the sequence numbers breaks it.
    `holes` marks further frames before which one is missing.
    """
    numbers = np.arange(len(frames))
    follows_hole = np.diff(frames["sequence"].astype(np.int64), prepend=0) > 1
    follows_hole |= False if holes is None else holes
    last_keyframe = np.maximum.accumulate(np.where(frames["stands_alone"], numbers, -1))
    return np.asarray(last_keyframe >= np.maximum.accumulate(np.where(follows_hole, numbers, 0)))
