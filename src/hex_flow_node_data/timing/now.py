"""The clock that stamps arrivals, which is the one that the ecosystem's nodes stamp `ts_ns` with."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..errors import DataError


@dataclass(frozen=True)
class Clock:
    source: str
    now_ns: Callable[[], int]

    def unix_offset_ns(self) -> int:
        """What to add to a reading to get Unix time, as of now."""
        # The thread may be put off between two readings, so trust the quickest of a few tries.
        tries = [(self.now_ns(), time.time_ns(), self.now_ns()) for _ in range(3)]
        _, offset_ns = min((after - before, unix - (before + after) // 2) for before, unix, after in tries)
        return offset_ns


def open_clock(ptp_device: Path | None) -> Clock:
    if ptp_device is None:
        return Clock("monotonic", time.perf_counter_ns)
    try:
        descriptor = os.open(ptp_device, os.O_RDONLY)
        read = partial(time.clock_gettime_ns, (~descriptor << 3) | 3)  # Linux's FD_TO_CLOCKID
        read()
    except OSError as error:
        raise DataError(
            f"HEX_PTP_CLOCK={ptp_device} cannot be read as a clock ({error.strerror}): "
            "expected a device such as /dev/ptp0"
        ) from None
    return Clock(f"ptp:{ptp_device}", read)
