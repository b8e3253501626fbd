"""One key's sender, which outlives the sessions that it is declared on."""

from contextlib import suppress

import zenoh

from ..terminal import log
from .tuning import LARGE_BYTES


class Publisher:
    def __init__(self, key: str, reliable: bool) -> None:
        self._key = key
        self._reliable = reliable
        self._for_small: zenoh.Publisher | None = None
        self._for_large: zenoh.Publisher | None = None

    def declare(self, session: zenoh.Session) -> None:
        if not self._reliable:
            drop = zenoh.CongestionControl.DROP
            self._for_small = self._for_large = session.declare_publisher(self._key, congestion_control=drop)
            return
        # Our router waits with a large message only if it is `express`. Small ones are cheaper in batches.
        block = zenoh.CongestionControl.BLOCK
        self._for_small = session.declare_publisher(self._key, congestion_control=block)
        self._for_large = session.declare_publisher(self._key, congestion_control=block, express=True)

    def put(self, payload: bytes, attachment: bytes | None = None) -> None:
        """Does nothing while there is no router, which the bus reports."""
        is_large = len(payload) + len(attachment or b"") >= LARGE_BYTES
        try:
            if (publisher := self._for_large if is_large else self._for_small) is not None:
                publisher.put(payload, attachment=attachment)
        except zenoh.ZError as error:
            log.debug("%s was not sent: %s", self._key, error)

    @property
    def has_subscriber(self) -> bool:
        if self._for_small is not None:
            with suppress(zenoh.ZError):
                return bool(self._for_small.matching_status.matching)  # type: ignore[attr-defined]
        return False
