"""One topic in one take: its counts, and its frames on their way through the encoders."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ...episodes.manifest import topic_counts
from ...episodes.read.frame_index import FrameFacts
from ...episodes.writer import Size
from ...messages.channels import ChannelEncoding
from ...messages.images.compression import Compressor
from ..status.loss import Loss, LossEstimate, has_rhythm
from .streams import Arrival, Stream


class StoredFrame(NamedTuple):
    encoding: ChannelEncoding
    data: bytes
    facts: FrameFacts


class EncodedFrame(NamedTuple):
    charged_bytes: int
    stored: StoredFrame | None = None  # None: it is malformed, or the take gave it up
    rejected: bytes | None = None  # the payload of a malformed frame
    problem: str = ""


@dataclass(slots=True)
class PendingFrame:
    """Without its payload, so that the raw pixels are freed as soon as they are encoded."""

    time_ns: int
    sequence: int
    attachment: bytes | None
    encoded: EncodedFrame | None = None


@dataclass(eq=False)
class Lane:
    """Intake counts `received`, `shed` and `lost`; the take's thread counts the rest."""

    stream: Stream
    compress: Compressor | None  # for a camera
    before: Arrival | None = None  # its last message before the take, until that is written
    frames: deque[PendingFrame] = field(default_factory=deque)  # all that are not written yet
    unencoded: deque[tuple[PendingFrame, Arrival]] = field(default_factory=deque)  # those that no thread has begun
    video_turn: threading.Lock = field(default_factory=threading.Lock)  # video is encoded in order
    size: Size | None = None
    first_ns: int | None = None
    joints_counted_at_bytes: int = 0  # the size of the message in which they were
    joints: int = 0
    received: int = 0
    shed: int = 0
    lost: int = 0
    written: int = 0
    malformed: int = 0
    abandoned: int = 0

    def __post_init__(self) -> None:
        self.estimate = LossEstimate(is_camera=self.compress is not None, hz=self.stream.hz)
        self.estimates_loss = has_rhythm(self.stream.spec, self.stream.hz)

    def estimate_loss(self, *, is_final: bool) -> None:
        """A source may learn only during the take that it can count, or that several publishers' stamps are mixed."""
        if self.stream.counts_loss or self.stream.is_shared:
            self.estimates_loss = False
        if self.estimates_loss:
            self.estimate.update(is_final=is_final)

    @property
    def dropped(self) -> int:
        return self.shed + self.abandoned

    @property
    def estimated_lost(self) -> int | None:
        """What the recorder itself dropped or refused leaves gaps too, and is not counted twice."""
        if self.estimate.missing is None or not self.estimates_loss:
            return None
        return max(self.estimate.missing - self.dropped - self.malformed, 0)

    @property
    def loss(self) -> Loss:
        return Loss(self.stream.spec, self.received, self.lost, self.estimated_lost or 0)

    @property
    def counts(self) -> dict[str, int]:
        """As the manifest has them. `lost` is a part of `dropped` there, so that every reader sees it."""
        lost = {"lost": self.lost} if self.stream.counts_loss else {}
        if (estimated := self.estimated_lost) is not None:
            lost["estimated_lost"] = estimated
        return topic_counts(self.written, self.dropped + self.lost, self.malformed) | lost
