"""Reads an episode once for all checks."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..episodes.catalog import TopicInfo
from ..episodes.columns import Arrays
from ..episodes.reader import Reader
from ..errors import MalformedError
from ..messages.frames import Frame
from ..messages.preview import shrunk
from ..messages.stored import COMPRESSED_VIDEO, stamp_of
from ..samples.on_change import is_on_change
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from ..timing.pairing import Times
from ..timing.rhythm import period_ns, slowest
from .findings import Finding

_GLANCE_SIDE = 64


@dataclass(eq=False)
class Track:
    info: TopicInfo
    arrays: Arrays  # for images: brightness, size, and whether each repeats the one before
    absent: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    times_ns: Times = field(default_factory=lambda: np.empty(0, np.int64))  # on the common clock
    period_ns: float = 0.0
    event_like: bool = False
    is_depth: bool = False
    is_lossy_video: bool = False

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def joints(self) -> NDArray[np.float64] | None:
        positions = self.arrays.get("jnt_pos")
        usable = positions is not None and positions.ndim == 2 and positions.dtype.kind in "fiu" and positions.size
        return positions.astype(float, copy=False) if positions is not None and usable else None


class Survey:
    def __init__(self, reader: Reader, limits: Thresholds, events: Mapping[str, Events]) -> None:
        self.reader = reader
        self.limits = limits
        self.findings: list[Finding] = []
        self._unreadable: list[tuple[str, int, str]] = []
        self.loaded = reader.load(reader.specs)
        self.tracks = {name: self._read(info) for name, info in reader.filled.items()}
        self.timeline = reader.timeline(self.tracks, events, limits.step_ms)
        for name, track in self.tracks.items():
            track.times_ns = self.timeline.times_ns[name]
            track.period_ns = period_ns(track.times_ns)
            track.event_like = is_on_change(self.loaded[name], track.times_ns, self.timeline.origin_ns)
        self.findings += [
            Finding("malformed", "error", n, self.arrival_s(ns), text) for n, ns, text in self._unreadable
        ]
        self.steady = [track for track in self.tracks.values() if not track.event_like]
        self.observed = [track for track in self.steady if track.info.kind != "actions"]
        candidates = [track for track in self.observed if track.info.kind == "video"] or self.observed
        self.reference = slowest([track.name for track in candidates], self.timeline.times_ns) if candidates else None

    def at(self, track: Track, index: int) -> float:
        return self.seconds(track.times_ns[index])

    def seconds(self, time_ns: int | np.integer) -> float:
        return round(max(self.timeline.seconds(time_ns), 0.0), 4)

    def arrival_s(self, arrival_ns: int) -> float:
        return self.seconds(self.timeline.place(np.array([arrival_ns]))[0])

    def state_of(self, command: Track) -> Track | None:
        """The topic that measures the joints which a command moves: named alike, or the only one that fits."""
        if (targets := command.joints) is None:
            return None
        fitting = [t for t in self.observed if (joints := t.joints) is not None and joints.shape[1] == targets.shape[1]]
        if command.name.endswith("ctrl"):
            return next((track for track in fitting if track.name == command.name.removesuffix("ctrl") + "state"), None)
        names = command.info.metadata.get("joint_names")
        fitting = [track for track in fitting if names in (None, track.info.metadata.get("joint_names"))]
        return fitting[0] if len(fitting) == 1 else None

    def _read(self, info: TopicInfo) -> Track:
        if info.kind == "video":
            return self._glance(info)
        topic = self.loaded[info.name]
        if change := topic.shape_change:
            self.findings.append(Finding("inconsistent", "error", info.name, change.at_s, change.change))
        return Track(info, topic.arrays, topic.absent)

    def _glance(self, info: TopicInfo) -> Track:
        rows, track, last, level = [], Track(info, {}), None, 255.0
        for stored in self.reader.stored([info.name]):
            track.is_lossy_video = stored.form.schema_name == COMPRESSED_VIDEO
            try:
                frame = self.reader.frame(stored)
                checksum, size = zlib.crc32(frame.data), (frame.width, frame.height)
                level = level if checksum == last else _brightness(frame)
                track.is_depth = frame.is_depth
            except MalformedError as error:
                self._unreadable.append((info.name, stored.arrival_ns, str(error)))
                checksum, size = None, (0, 0)
            # A video's keyframe differs from the frame before it even if the camera's picture does not.
            repeats = checksum is not None and checksum == last
            rows.append(
                (stamp_of(stored.form.schema_name, stored.data), stored.arrival_ns, round(level), repeats, *size)
            )
            last = checksum
        columns = np.array(rows, np.int64).T
        track.arrays = dict(
            zip(("ts_ns", "arrival_ns", "brightness", "repeats", "width", "height"), columns, strict=True)
        )
        return track


def _brightness(frame: Frame) -> float:
    """Of the brightest parts; for depth, 255 if there is any reading."""
    if not frame.is_depth:
        return float(np.sort(shrunk(frame, _GLANCE_SIDE).max(axis=2), axis=None)[-3:].min())
    # An empty picture that was deflated is tiny, so most need no decoding.
    pixels = frame.width * frame.height
    return 255.0 if pixels / 10 + 200 < len(frame.data) < 2 * pixels or shrunk(frame, 4 * _GLANCE_SIDE).any() else 0.0
