"""A camera's frames as a lazy sequence."""

import operator
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags, Pixels
from ...errors import MalformedError
from ...messages.images import h264
from ...messages.images.frames import Frame, to_pixels
from ...messages.stored import load_frame
from ..mcap.records import Block, RawMessage, message_at, read_block
from ..mcap.source import FileSource

LOST_KEYFRAME = "the H.264 frames that it builds on are lost"


@dataclass(frozen=True, eq=False)
class FrameAddresses:
    """Where each frame of a camera lies in its file, in arrival order. With this, a frame costs one read."""

    topic: str
    fingerprint: str  # of the file
    start_ns: int  # of the episode
    schema_names: Mapping[int, str]  # by channel
    blocks: NDArray[np.int64]  # a row a frame: the offset and length of its block, and whether that is a chunk
    offsets: NDArray[np.int64]  # within the block
    arrival_ns: NDArray[np.int64]
    decodable: Flags | None = None  # None: no frame is known to be lost


class _Position:
    """What one thread last read, so that reading in order touches each chunk and video frame once."""

    def __init__(self) -> None:
        self.block_offset = -1
        self.records = b""
        self.decoder = h264.Decoder()
        self.decoded: int | None = None


class Images(Sequence[Pixels]):
    """uint8 (H, W, 3) colour, or uint16 (H, W) depth."""

    def __init__(self, source: FileSource, addresses: FrameAddresses, order: str = "rgb") -> None:
        self.addresses = addresses
        self.arrival_ns = addresses.arrival_ns
        self._source, self._order = source, order
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Images, (self._source, self.addresses, self._order)

    def __len__(self) -> int:
        return len(self.arrival_ns)

    def __iter__(self) -> Iterator[Pixels]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Pixels: ...
    @overload
    def __getitem__(self, index: slice) -> list[Pixels]: ...
    def __getitem__(self, index: int | slice) -> Pixels | list[Pixels]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"{self.addresses.topic} has {len(self)} frames, so none at {index}")
        return self.decode(self.frame(index % len(self)), index)

    def decode(self, frame: Frame, index: int) -> Pixels:
        """The pixels of the frame that `frame(index)` gave."""
        try:
            return to_pixels(frame, self._order)
        except MalformedError as error:
            raise self.located(error, index) from None

    def frame(self, index: int, *, luma: bool = False) -> Frame:
        """In a form that needs no other frame: a JPEG or a PNG as it is stored, and H.264 decoded.

        With `luma`, H.264 gives its brightness alone, which is far quicker.
        """
        try:
            frame = self._stored(index)
            if frame.format != "h264":
                return frame
            decoder = self._decoder_at(index, frame)
            return decoder.luma() if luma else decoder.colour()
        except MalformedError as error:
            raise self.located(error, index) from None

    def find(self, arrival_ns: int, data: bytes) -> int:
        """The index of a stored message. Several frames may have one arrival time."""
        first, end = np.searchsorted(self.arrival_ns, (arrival_ns, arrival_ns + 1)).tolist()
        return int(next((index for index in range(first, end - 1) if self._message(index).data == data), end - 1))

    def is_current(self) -> bool:
        """Whether the file is still the one that the addresses are of."""
        return self._source.fingerprint() == self.addresses.fingerprint

    def is_lost(self, index: int) -> bool:
        return self.addresses.decodable is not None and not self.addresses.decodable[index]

    def located(self, error: Exception, index: int) -> MalformedError:
        at_s = (int(self.arrival_ns[index]) - self.addresses.start_ns) / 1e9
        return MalformedError(f"{self._source.path.name}: {self.addresses.topic} at {at_s:.3f} s: {error}")

    @property
    def _position(self) -> _Position:
        position: _Position | None = getattr(self._local, "position", None)
        if position is None:
            self._local.position = position = _Position()
        return position

    def _message(self, index: int) -> RawMessage:
        position, (offset, length, chunked) = self._position, self.addresses.blocks[index].tolist()
        if position.block_offset != offset:
            position.records = read_block(self._source, Block(offset, length, 0, 0, {}, bool(chunked)))
            position.block_offset = offset
        return message_at(position.records, int(self.addresses.offsets[index]))

    def _stored(self, index: int) -> Frame:
        message = self._message(index)
        return load_frame(self.addresses.schema_names[message.channel], message.data)

    def _decoder_at(self, index: int, frame: Frame) -> h264.Decoder:
        position = self._position
        if self.is_lost(index):
            raise MalformedError(LOST_KEYFRAME)
        if position.decoded != index:
            chain, first = [frame], index
            while first > 0 and first - 1 != position.decoded and not _starts_video(chain[-1]):
                first -= 1
                chain.append(self._stored(first))
            position.decoded = None
            for link in reversed(chain):
                if link.format == "h264":
                    position.decoder.advance(link)
            position.decoded = index
        return position.decoder


def _starts_video(frame: Frame) -> bool:
    return frame.format == "h264" and h264.is_keyframe(frame.data)
