"""A camera's frames as a lazy sequence."""

import operator
import os
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..errors import MalformedError
from ..messages import h264
from ..messages.frames import Frame, Pixels, to_pixels
from ..messages.stored import load_frame
from .mcap.records import message_at

if TYPE_CHECKING:
    from .reader import Reader


class _Position:
    """What one thread last read, so that reading in order touches each chunk and video frame once."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.block = -1
        self.records = b""
        self.decoder = h264.Decoder()
        self.decoded = -2
        self.picture: Frame | None = None


class Images(Sequence[Pixels]):
    """uint8 (H, W, 3) colour, or uint16 (H, W) depth."""

    def __init__(self, reader: "Reader", topic: str, order: str) -> None:
        self._reader, self._topic, self._order = reader, topic, order
        channels = reader.topic(topic).channels
        self._blocks = reader._index.blocks_of(channels)
        entries = [reader._index.entries(block, channels).astype(np.int64) for block in self._blocks]
        owners = np.repeat(np.arange(len(entries)), [len(rows) for rows in entries])
        rows = np.concatenate(entries) if entries else np.empty((0, 2), np.int64)
        by_time = np.argsort(rows[:, 0], kind="stable")
        self.arrival_ns = rows[by_time, 0]
        self._offsets, self._owners = rows[by_time, 1], owners[by_time]
        self._local = threading.local()
        self._inherited: list[_Position] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Images, (self._reader, self._topic, self._order)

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
            raise IndexError(f"{self._topic} has {len(self)} frames, so none at {index}")
        try:
            return to_pixels(self._still(index % len(self)), self._order)
        except MalformedError as error:
            raise self._reader.located(error, self._topic, int(self.arrival_ns[index])) from None

    @property
    def _position(self) -> _Position:
        position: _Position | None = getattr(self._local, "position", None)
        if position is None or position.process != os.getpid():
            if position:
                self._inherited.append(position)  # freeing a decoder would wait for threads lost in the fork
            self._local.position = position = _Position()
        return position

    def _stored(self, index: int) -> Frame:
        position, block = self._position, int(self._owners[index])
        if position.block != block:
            position.records, position.block = self._reader._index.read(self._blocks[block]), block
        _, channel, _, _, data = message_at(position.records, int(self._offsets[index]))
        return load_frame(self._reader.forms[channel].schema_name, data)

    def _still(self, index: int) -> Frame:
        """The frame in a form that needs no other frame."""
        frame, position = self._stored(index), self._position
        if frame.format != "h264":
            return frame
        if position.decoded != index or position.picture is None:
            chain, first = [frame], index
            while first > 0 and first != position.decoded + 1 and not _starts_video(chain[-1]):
                first -= 1
                chain.append(self._stored(first))
            position.decoded = -2
            for link in reversed(chain):
                position.picture = position.decoder.decode(link)
            position.decoded = index
        assert position.picture
        return position.picture


def _starts_video(frame: Frame) -> bool:
    return frame.format == "h264" and h264.is_keyframe(frame.data)


class Stills(Images):
    """For this package's own use: frames without decoding what need not be."""

    def __init__(self, reader: "Reader", topic: str) -> None:
        super().__init__(reader, topic, "rgb")

    def frame(self, index: int) -> Frame:
        try:
            return self._still(index)
        except MalformedError as error:
            raise self._reader.located(error, self._topic, int(self.arrival_ns[index])) from None
