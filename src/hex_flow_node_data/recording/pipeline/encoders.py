"""Compresses a take's frames on a pool of threads."""

import threading
from collections.abc import Callable, Iterable
from functools import partial

from ...episodes.read.frame_index import Facts
from ...errors import explain
from ...messages.images.compression import Codecs, Compressor
from ...messages.stored import store_frame
from .budget import OVERHEAD_BYTES, Budget
from .encoder_pool import EncoderPool
from .lane import EncodedFrame, Lane, PendingFrame, StoredFrame
from .streams import Arrival, bytes_of


class FrameEncoder:
    """A frame is charged at its raw size until it is encoded, and then at its stored size."""

    def __init__(self, budget: Budget, pool: EncoderPool, codecs: Codecs) -> None:
        self.hurrying: Callable[[], bool] = lambda: False
        self._budget = budget
        self._pool = pool
        self._codecs = codecs
        self._encode_next = self._encode_next_in_turn if codecs.color == "h264" else self._encode_next_at_once
        self._is_abandoned = False
        self._abandoning = threading.Lock()
        pool.prepare()

    def new_compressor(self) -> Compressor:
        return Compressor(self._codecs)

    def submit(self, lane: Lane, arrival: Arrival) -> None:
        frame = PendingFrame(arrival.time_ns, lane.received, arrival.attachment)
        lane.frames.append(frame)
        lane.unencoded.append((frame, arrival))
        self._pool.submit(partial(self._encode_next, lane))

    def abandon(self, lanes: Iterable[Lane]) -> None:
        """A frame that is not encoded yet is released when the pool comes to it."""
        with self._abandoning:
            self._is_abandoned = True
        for lane in lanes:
            self._budget.release(sum(frame.encoded.charged_bytes for frame in lane.frames if frame.encoded))
            lane.frames.clear()
            lane.compress = None

    def _encode_next_in_turn(self, lane: Lane) -> None:
        with lane.video_turn:
            self._encode_next_at_once(lane)

    def _encode_next_at_once(self, lane: Lane) -> None:
        frame, arrival = lane.unencoded.popleft()
        encoded = self._encode(lane, arrival)
        with self._abandoning:
            if self._is_abandoned:
                self._budget.release(arrival.charged_bytes)
            else:
                self._budget.release(arrival.charged_bytes - encoded.charged_bytes)
                frame.encoded = encoded

    def _encode(self, lane: Lane, arrival: Arrival) -> EncodedFrame:
        compress, to_frame = lane.compress, lane.stream.to_frame
        if compress is None or to_frame is None:  # it has been abandoned
            return EncodedFrame(arrival.charged_bytes)
        try:
            compressed = compress(to_frame(arrival.payload), arrival.time_ns, hurry=self.hurrying())
            stored = StoredFrame(*store_frame(compressed, lane.stream.name), Facts.of(compressed))
        except Exception as error:  # whatever an encoder makes of a frame, its bytes are kept
            return EncodedFrame(arrival.charged_bytes, rejected=bytes_of(arrival.payload), problem=explain(error))
        return EncodedFrame(len(stored.data) + OVERHEAD_BYTES, stored)
