"""Compresses a take's frames on a pool of threads."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait

from ..episodes.frame_index import Facts
from ..errors import explain
from ..messages.compression import Codecs, Compressor
from ..messages.stored import store_frame
from .budget import OVERHEAD_BYTES, Budget
from .lane import EncodedFrame, Lane, PendingFrame, StoredFrame
from .streams import Arrival, bytes_of


class FrameEncoder:
    """A frame is charged at its raw size until it is encoded, and then at its stored size."""

    def __init__(self, budget: Budget, pool: Executor, codecs: Codecs) -> None:
        self.hurrying: Callable[[], bool] = lambda: False
        self._budget = budget
        self._pool = pool
        self._codecs = codecs

    def new_compressor(self) -> Compressor:
        return Compressor(self._codecs)

    def submit(self, lane: Lane, arrival: Arrival) -> None:
        previous = lane.newest_frame if self._codecs.color == "h264" else None
        lane.newest_frame = self._pool.submit(self._encode, lane, arrival, previous)
        lane.frames.append(PendingFrame(arrival.time_ns, lane.received, arrival.attachment, lane.newest_frame))

    def abandon(self, lane: Lane) -> None:
        lane.newest_frame = lane.compress = None
        while lane.frames:
            lane.frames.popleft().encoded.add_done_callback(self._release)

    def _release(self, encoded: "Future[EncodedFrame]") -> None:
        self._budget.release(encoded.result().charged_bytes)

    def _encode(self, lane: Lane, arrival: Arrival, previous: "Future[EncodedFrame] | None") -> EncodedFrame:
        """Runs on the pool, which starts jobs in order, so `previous` is running or done."""
        if previous:  # video is encoded in order
            wait([previous])
        compress, to_frame = lane.compress, lane.stream.to_frame
        if compress is None or to_frame is None:  # it has been abandoned
            return EncodedFrame(arrival.charged_bytes)
        try:
            frame = to_frame(arrival.payload)
            compressed = compress(frame, arrival.time_ns, hurry=self.hurrying())
            stored = StoredFrame(*store_frame(compressed, lane.stream.name), Facts.of(compressed))
        except Exception as error:  # whatever an encoder makes of a frame, its bytes are kept
            return EncodedFrame(arrival.charged_bytes, rejected=bytes_of(arrival.payload), problem=explain(error))
        charged_bytes = len(stored.data) + OVERHEAD_BYTES
        self._budget.release(arrival.charged_bytes - charged_bytes)
        return EncodedFrame(charged_bytes, stored)
